"""Deployments: a config with its inputs filled in, which a server runs and then reports on."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Mailboxes,
    NotFound,
    Refused,
    Resource,
    ResourceError,
    Struct,
    dump,
    prop,
)
from stoker_core import mailboxes
from stoker_core.configs import empty_config, find_config
from stoker_core.signals import fields_of


class DeploymentProperties(Struct):
    """The properties that a deployment and a group of deployments share."""

    config: str | None = prop(
        "The config to run, from `get_resource` or the API.", default=None, update_allowed=True
    )
    input_values: dict[str, Json] = prop(
        "Values for the config's inputs.",
        default={},
        update_allowed=True,
        partial=True,
        as_text=True,
    )
    actions: list[Literal["CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"]] = prop(
        "The actions that run the config.", default=["CREATE", "UPDATE"], update_allowed=True
    )
    name: str | None = prop(
        "The name by which the server orders its configs.", default=None, update_allowed=True
    )
    signal_transport: Literal[
        "CFN_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "TEMP_URL_SIGNAL", "ZAQAR_SIGNAL"
    ] = prop(
        "Where the server reports. With TEMP_URL_SIGNAL or ZAQAR_SIGNAL that is Swift, if the "
        "cloud has it. Otherwise it is `stoker serve`. With NO_SIGNAL, nothing is waited for.",
        default="CFN_SIGNAL",
    )


class SubstitutionProperties(Struct):
    """The further properties of a structured deployment, and of a group of them."""

    input_key: str = prop("The key that marks an input in the config.", default="get_input")
    input_values_validate: Literal["LAX", "STRICT"] = prop(
        "Whether an input that does not exist is null, or an error.", default="LAX"
    )


class SoftwareDeployment(
    DeploymentProperties,
    Resource,
    effect_free=True,
    open_attributes=True,
    replace_failed_update=True,
):
    """Hands a config to a server, and waits for a signal that reports the result.

    The signal is a map of `deploy_stdout`, `deploy_stderr`, `deploy_status_code` and the config's
    outputs, each of which becomes an attribute. A status code other than 0 fails the deployment.
    """

    # Its data: `source`, the config as it was found, so that a delete needs no other row;
    # `derived_config`, what the server should run now, and `queued`, what it should run next;
    # `round`, which counts those handed over, as a server runs each config ID only once;
    # `status`, with `reason` after a failure; `outputs`; and `request`, to tell a repeated call.
    # An adopted one has `ran_elsewhere` and no `derived_config`, which would be run again.
    # `feed` is where its server polls, if not at its signal URL. It has a `mailbox` while it waits.

    server: str = prop("The server's ID.")

    attributes = {
        "deploy_stdout": Attribute("What the config printed."),
        "deploy_stderr": Attribute("What it printed as errors."),
        "deploy_status_code": Attribute("Its exit status.", reported=True),
    }

    def awaits_signal(self) -> bool:
        return self.signal_transport != "NO_SIGNAL" and bool(self.actions)

    def deploys_to(self) -> str | None:
        return self.server if self.actions else None

    def uses_mailboxes(self) -> bool:
        return self.signal_transport in mailboxes.TRANSPORTS

    async def handle_create(self, ctx: Context) -> None:
        await self._deploy(ctx, await self._find_source(ctx))

    async def handle_import(self, ctx: Context) -> None:
        source, outputs = await self._find_source(ctx), ctx.data.get("outputs")
        ran = self._derive(ctx, source, Action.CREATE) is not None
        await ctx.save(**dict.fromkeys(ctx.data))  # Heat's user and keys, which no longer serve
        await ctx.save(source=source, outputs=outputs, ran_elsewhere=ran)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        source, earlier = await self._find_source(ctx), ctx.data.get("source", empty_config())
        had = _values(old._fill(ctx, earlier, Action.UPDATE))
        must_recreate = ("derived_config" in ctx.data or ctx.data.get("ran_elsewhere")) and any(
            each.get("replace_on_change") and had.get(each["name"], each["value"]) != each["value"]
            for each in self._fill(ctx, source, Action.UPDATE)
        )
        if must_recreate:
            undo = old._derive(ctx, earlier, Action.DELETE)
            await self._start(ctx, source, undo, self._derive(ctx, source, Action.CREATE))
        else:
            await self._deploy(ctx, source)

    async def handle_delete(self, ctx: Context) -> None:
        await self._deploy(ctx, ctx.data.get("source"))

    async def handle_suspend(self, ctx: Context) -> None:
        await self._deploy(ctx, ctx.data.get("source"))

    async def handle_resume(self, ctx: Context) -> None:
        await self._deploy(ctx, ctx.data.get("source"))

    async def check_complete(self, ctx: Context) -> bool:
        is_own = ctx.data.get("request", [None])[0] == ctx.action
        if is_own and ctx.data["status"] == "IN_PROGRESS" and "mailbox" in ctx.data:
            topic = str(ctx.data["round"])
            for report in await mailboxes.signals_in(ctx, ctx.data["mailbox"], topic):
                if topic == str(ctx.data["round"]):  # or a signal came meanwhile by another way
                    await self.handle_signal(ctx, report)
        status = ctx.data["status"] if is_own else "COMPLETE"
        if status != "IN_PROGRESS":
            await mailboxes.close_own(ctx)
        if "feed" in ctx.data:
            await self._publish(
                ctx, is_leaving=ctx.action is Action.DELETE and status == "COMPLETE"
            )
        if status == "FAILED":
            raise ResourceError(f"the server reported failure: {ctx.data['reason']}")
        if status == "IN_PROGRESS":
            ctx.progress("waiting for a signal from the server")
            is_polled = ctx.data.keys() & {"mailbox", "feed"}
            ctx.poll_in(mailboxes.pause(ctx) if is_polled else 3600)
        return bool(status == "COMPLETE")

    async def _publish(self, ctx: Context, *, is_leaving: bool) -> None:
        """Keep its config in the server's feed. Each poll does so, as another may overwrite it."""
        config = None if is_leaving else ctx.data.get("derived_config")
        if config:
            config |= {
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{ctx.id}/{ctx.data['round']}")),
                "creation_time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ctx.created)),
            }
        try:
            await ctx.client(Mailboxes).deploy(ctx.data["feed"], ctx.id, config)
        except NotFound:
            if ctx.action is not Action.DELETE:
                raise ResourceError("the object that its server polls has been deleted") from None
            await mailboxes.close_own(ctx)
            raise  # no server is left to run anything

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        report = fields_of(data)
        if ctx.data.get("status") != "IN_PROGRESS":
            ctx.warn("ignored a signal, as the deployment is not waiting for one")
            return
        ran, outputs = ctx.data["derived_config"], dict(ctx.data.get("outputs", {}))
        reported = [each for each in ran["outputs"] if each["name"] in report]
        if _values(ran["inputs"])["deploy_action"] != Action.DELETE:
            outputs |= {each["name"]: report[each["name"]] for each in reported}
            outputs |= {name: report.get(name) for name in SoftwareDeployment.attributes}

        faults = [f"{o['name']}: {report[o['name']]}" for o in reported if o["error_output"]]
        if (code := report.get("deploy_status_code")) and str(code) != "0":
            faults.insert(0, f"exit status {code}")
        if faults:
            await ctx.save(outputs=outputs, status="FAILED", reason="; ".join(faults))
        elif queued := ctx.data.get("queued"):
            next_round = ctx.data.get("round", 0) + 1
            await ctx.save(
                outputs=outputs, derived_config=queued[0], queued=queued[1:], round=next_round
            )
        else:
            await ctx.save(outputs=outputs, status="COMPLETE")

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        declared = [each["name"] for each in ctx.data.get("source", empty_config())["outputs"]]
        outputs = ctx.data.get("outputs", {})
        return {name: outputs.get(name) for name in (*SoftwareDeployment.attributes, *declared)}

    def render(self, config: Json, inputs: Mapping[str, Json]) -> Json:
        """The config as the server gets it."""
        return config or ""

    async def _find_source(self, ctx: Context) -> dict[str, Json]:
        if not self.config:
            return empty_config()
        if (found := await find_config(ctx, self.config)) is None:
            message = "must be a software config of this stack, or one made through the API"
            raise Invalid(message, "config")
        return found

    async def _deploy(self, ctx: Context, source: Json) -> None:
        if source is not None:
            await self._start(ctx, source, self._derive(ctx, source, ctx.action))

    async def _start(self, ctx: Context, source: Json, *steps: Json) -> None:
        """Hand over the first of the derived configs that are not None, and queue the rest."""
        request = [ctx.action.value, dump(self)]
        if ctx.data.get("request") == request and ctx.data["status"] == "IN_PROGRESS":
            return
        due = [each for each in steps if each is not None]
        if self.signal_transport == "NO_SIGNAL":
            del due[:-1]  # nothing would say when to hand over the next
        if due:
            due = await self._addressed(ctx, due)
        ctx.index(f"deployments:{self.server}")
        await ctx.save(
            source=source,
            request=request,
            derived_config=due[0] if due else ctx.data.get("derived_config"),
            queued=due[1:],
            round=ctx.data.get("round", 0) + bool(due),
            status="IN_PROGRESS" if due and self.signal_transport != "NO_SIGNAL" else "COMPLETE",
        )

    async def _addressed(self, ctx: Context, due: list[Json]) -> list[Json]:
        """Find any feed of the server, and tell each coming round where in the cloud to report."""
        if "feed" not in ctx.data and (servers := await ctx.indexed(f"feed:{self.server}")):
            # A feed that is out of reach must not be recorded, or the delete would be refused too.
            with suppress(NotFound):
                await ctx.client(Mailboxes).deploy(servers[0]["feed"], ctx.id, None)
            await ctx.save(feed=servers[0]["feed"])
        rounds = [str(ctx.data.get("round", 0) + 1 + at) for at in range(len(due))]
        if self.uses_mailboxes() and await mailboxes.is_possible(ctx):
            mailbox = await mailboxes.open_own(ctx, keeps_all=False)
            urls = [ctx.client(Mailboxes).address(mailbox, each) for each in rounds]
        elif "feed" in ctx.data and self.signal_transport != "NO_SIGNAL":
            if ctx.signal_url is None:
                raise Refused("its server could not report; use TEMP_URL_SIGNAL, or `stoker serve`")
            urls = [f"{ctx.signal_url}?round={each}" for each in rounds]
        else:
            return due
        for config, url in zip(due, urls, strict=True):
            for each in config["inputs"]:
                if each["name"] == "deploy_signal_id":
                    each["value"] = url
        return due

    def _derive(self, ctx: Context, source: Json, action: Action) -> dict[str, Json] | None:
        """What the server runs for an action, if anything."""
        configs = source["config"] if source["group"] == "component" else None
        if isinstance(configs, dict) and "configs" in configs:
            runs = any(action.value in each["actions"] for each in configs["configs"])
        else:
            runs = action.value in self.actions
        if not runs:
            return None
        inputs = self._fill(ctx, source, action)
        config = self.render(source["config"], _values(inputs))
        name = self.name or ctx.physical_name
        return {**source, "name": name, "inputs": inputs, "config": config}

    def _fill(self, ctx: Context, source: Json, action: Action) -> list[dict[str, Json]]:
        """The declared inputs, the undeclared, and those that tell the server where it stands."""
        values = dict(self.input_values)
        declared = [
            {**each, "value": values.pop(each["name"], each.get("default"))}
            for each in source["inputs"]
        ]
        values |= {
            "deploy_server_id": self.server,
            "deploy_action": action.value,
            "deploy_stack_id": f"{ctx.stack_name}/{ctx.stack_id}",
            "deploy_resource_name": ctx.name,
            "deploy_signal_transport": self.signal_transport,
        }
        if self.signal_transport != "NO_SIGNAL":
            # An agent sends a PUT again after a 503 or a lost connection, but never a POST.
            values |= {"deploy_signal_id": ctx.signal_url, "deploy_signal_verb": "PUT"}
        return declared + [{"name": k, "type": "String", "value": v} for k, v in values.items()]


def _values(inputs: list[dict[str, Json]]) -> dict[str, Json]:
    return {each["name"]: each["value"] for each in inputs}


class StructuredDeployment(SubstitutionProperties, SoftwareDeployment):
    """A SoftwareDeployment that puts each input's value in place of `{get_input: NAME}`."""

    def render(self, config: Json, inputs: Mapping[str, Json]) -> Json:
        return self._substitute(config, inputs) or {}

    def _substitute(self, value: Json, inputs: Mapping[str, Json]) -> Json:
        if isinstance(value, list):
            return [self._substitute(item, inputs) for item in value]
        if not isinstance(value, dict):
            return value
        name = value.get(self.input_key)
        if len(value) != 1 or not isinstance(name, str):
            return {key: self._substitute(item, inputs) for key, item in value.items()}
        if name not in inputs and self.input_values_validate == "STRICT":
            raise Invalid(f'the config reads the input "{name}", which is missing', "input_values")
        return inputs.get(name)
