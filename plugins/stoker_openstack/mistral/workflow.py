"""Workflows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Final, Literal

import yaml

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Invalid,
    Json,
    Length,
    NotFound,
    OutcomeUnknown,
    Peer,
    Proposal,
    Refused,
    Replace,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.mistral import (
    CRON_TRIGGERS,
    EXECUTIONS,
    WORKFLOWS,
    Mistral,
    WorkflowName,
    decoded,
    execute,
)
from stoker_openstack.client import segment
from stoker_openstack.mistral.cron_trigger import CronTrigger
from stoker_openstack.mistral.names import check_free, generated_name
from stoker_openstack.namesakes import NameAsId
from stoker_openstack.verdicts import are_known, of_kind

_POLICIES: Final = ("retry", "wait_before", "wait_after", "pause_before", "timeout", "concurrency")
_SHOWN: Final = ("id", "workflow_name", "created_at", "updated_at", "state")


class TaskDefaults(Struct):
    on_success: list[Json] | None = prop("The tasks that follow a success.", default=None)
    on_error: list[Json] | None = prop("The tasks that follow an error.", default=None)
    on_complete: list[Json] | None = prop("The tasks that follow either.", default=None)
    requires: list[Json] | None = prop("In a reverse workflow, those before it.", default=None)
    retry: dict[str, Json] | None = prop("How it is repeated after an error.", default=None)
    wait_before: int | None = prop("Seconds to wait before it.", default=None)
    wait_after: int | None = prop("Seconds to wait after it.", default=None)
    pause_before: bool | None = prop("Whether the workflow is paused before it.", default=None)
    timeout: int | None = prop("The seconds after which it fails.", default=None)
    concurrency: int | None = prop("With with_items, how many run at once.", default=None)

    def spec(self) -> dict[str, Json]:
        """As Mistral's language has it."""
        given = {
            key: each for key, each in dump(self).items() if each is not None and key != "name"
        }
        if str(given.get("join")).isdecimal():
            given["join"] = int(given["join"])
        return {key.replace("_", "-"): each for key, each in given.items()}


class Task(TaskDefaults):
    name: str = prop("Its name.")
    description: str | None = prop("What it is for.", default=None)
    action: str | None = prop("The action that it runs.", default=None)
    workflow: WorkflowName | None = prop("The workflow that it runs instead.", default=None)
    input: dict[str, Json] | None = prop("The input of that.", default=None)
    publish: dict[str, Json] | None = prop("The variables that it sets.", default=None)
    with_items: str | None = prop("The items for each of which it runs.", default=None)
    keep_result: bool | None = prop("Whether its result is stored.", default=None)
    target: str | None = prop("The executor that runs it.", default=None)
    join: str | None = prop("How many branches it waits for: all, or a number.", default=None)

    rules = tuple(Replace(f"policies.{name}", name) for name in _POLICIES)

    def validate(self) -> None:
        if bool(self.action) == bool(self.workflow):
            raise Invalid('give either "action" or "workflow"')
        if self.concurrency is not None and self.with_items is None:
            raise Invalid('needs "with_items"', "concurrency")


class Workflow(NameAsId):
    """A workflow. A signal runs it, and its delete takes the executions that signals started."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    type: Literal["direct", "reverse"] = prop(
        "Whether tasks name those that follow them, or those before them.", update_allowed=True
    )
    tasks: Annotated[list[Task], Length(min=1)] = prop("Its tasks.", update_allowed=True)
    task_defaults: TaskDefaults | None = prop(
        "Defaults for its tasks.", default=None, update_allowed=True
    )
    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    tags: list[str] | None = prop("Its labels.", default=None, update_allowed=True)
    input: dict[str, Json] | None = prop(
        "Its inputs, with their defaults. Mistral requires one whose default is null.",
        default=None,
        update_allowed=True,
    )
    output: dict[str, Json] | None = prop(
        "Its output, which may hold expressions.", default=None, update_allowed=True
    )
    params: dict[str, Json] | None = prop(
        "The parameters of a signal's execution. A reverse workflow needs task_name.",
        default=None,
        update_allowed=True,
    )
    use_request_body_as_input: bool | None = prop(
        "Whether a signal is the input itself, and not a map of input and params.",
        default=None,
        update_allowed=True,
    )

    attributes = {
        "data": Attribute("Its name and its input."),
        "alarm_url": Attribute(
            "Where to post a signal. Null with no server.", secret=True, live=True, signal_url=True
        ),
        "executions": Attribute("The executions that signals started.", live=True, example=[]),
    }

    collection = WORKFLOWS
    deletes_at_once = True

    def validate(self) -> None:
        if self.name == "version":
            raise Invalid("is a word of Mistral's language", "name", hint="choose another")
        if self.type == "reverse" and not (self.params or {}).get("task_name"):
            raise Invalid('a reverse workflow needs "task_name", the task to reach', "params")
        for at, task in enumerate(self.tasks):
            if task.requires is not None and self.type == "direct":
                raise Invalid("is only for a reverse workflow", "tasks", at, "requires")
            if any(task.name == other.name for other in self.tasks[:at]):
                raise Invalid("is that of an earlier task", "tasks", at, "name")

    def holds(self) -> Iterable[str]:
        return self.provides()

    def fingerprint(self, live: Json) -> str:
        return str(live["id"])

    def _spec(self) -> dict[str, Json]:
        """Each part of the definition, under the name of its property."""
        inputs = [
            name if each is None else {name: each} for name, each in (self.input or {}).items()
        ]
        return {
            "type": self.type,
            "description": self.description,
            "tags": self.tags,
            "input": inputs,
            "output": self.output,
            "task_defaults": self.task_defaults and self.task_defaults.spec(),
            "tasks": {each.name: each.spec() for each in self.tasks},
        }

    def _definition(self, name: str, token: str) -> str:
        """The create token is in a comment, since a tag would pass to each execution."""
        spec = {key.replace("_", "-"): each for key, each in self._spec().items() if each}
        plain = json.loads(json.dumps({"version": "2.0", name: spec}))  # Mistral takes no aliases
        return f"# stoker:{token}\n{yaml.safe_dump(plain, sort_keys=False)}"

    # Plans

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        await self._check_definition(ctx, proposal)
        return await check_free(ctx, proposal, WORKFLOWS, self.name)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> None:
        await self._check_definition(ctx, proposal)

    async def _check_definition(self, ctx: Session, proposal: Proposal) -> None:
        if are_known(proposal, *proposal.values.keys() - {"name", "params"}):
            text, mistral = self._definition("workflow", ""), ctx.client(Mistral)
            try:
                reply = await mistral.send_text("POST", WORKFLOWS.url("validate"), text)
            except OutcomeUnknown as error:  # this POST changes nothing
                raise Busy(str(error)) from None
            if not reply["valid"]:
                raise Refused(f"Mistral refuses its definition: {str(reply.get('error'))[:600]}")

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        id = (await WORKFLOWS.show(ctx, current.id))["id"]
        listed = await CRON_TRIGGERS.list(ctx, workflow_id=id)
        names = [each["name"] for each in listed if each["workflow_id"] == id]
        named = (of_kind(proposal, CronTrigger, n) or [f'the cron trigger "{n}"'] for n in names)
        return Verdict(dependants=[name for each in named for name in each])

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return {} if "input" in changed else {"data": {"name": live["name"], "input": self.input}}

    # Actions

    async def handle_create(self, ctx: Context) -> str:
        name = self.name or generated_name(ctx)
        await ctx.client(Mistral).send_text(
            "POST", WORKFLOWS.path, self._definition(name, ctx.token)
        )
        return name

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            live = await WORKFLOWS.show(ctx, self.name or generated_name(ctx))
            return str(live["name"]) if f"# stoker:{ctx.token}" in live["definition"] else None
        return None

    async def handle_update(self, ctx: Context, old: Any) -> None:
        if not ctx.changed.isdisjoint(self._spec()):
            live = await self.read(ctx)
            path = f"{WORKFLOWS.url(live['id'])}?scope={segment(live['scope'])}"
            await ctx.client(Mistral).send_text("PUT", path, self._definition(ctx.id, ctx.token))

    async def handle_delete(self, ctx: Context) -> None:
        for each in await _executions(ctx):
            with suppress(NotFound):
                await EXECUTIONS.delete(ctx, each["id"], force="true")
        await super().handle_delete(ctx)

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        sent = {"input": data} if self.use_request_body_as_input else data or {}
        if not isinstance(sent, dict):
            raise Invalid("a signal's data must be a map")
        given, params = sent.get("input") or {}, sent.get("params") or {}
        if not (isinstance(given, dict) and isinstance(params, dict)):
            raise Invalid("a signal's input and params must be maps")
        if unknown := given.keys() - (self.input or {}).keys():
            raise Invalid(f'the workflow has no input "{min(unknown)}"')
        given, params = (self.input or {}) | given, (self.params or {}) | params
        await execute(
            ctx, (await self.read(ctx))["id"], given, params, description=_started_by(ctx)
        )

    # Reading

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held, own, seen = yaml.safe_load(live["definition"]).get(live["name"], {}), dump(self), {}
        for name, wanted in self._spec().items():
            found = held.get(name.replace("_", "-"))
            # Heat gives Mistral the inputs' names alone.
            is_heats = name == "input" and sorted(found or (), key=str) == sorted(self.input or ())
            agrees = is_heats or (found or None) == (wanted or None)
            seen[name] = own[name] if agrees else _as_property(name, found)
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        listed = (
            await _executions(ctx, include_output="true") if ctx.action != Action.CREATE else []
        )
        return {
            "data": {"name": ctx.id, "input": self.input},
            "alarm_url": ctx.signal_url,
            "executions": [
                {key: each.get(key) for key in _SHOWN}
                | {key: decoded(each.get(key)) for key in ("input", "output")}
                for each in reversed(listed)
            ],
        }


def _as_property(name: str, spec: Json) -> Json:
    if name == "input":
        items = (each if isinstance(each, dict) else {each: None} for each in spec or ())
        return {key: value for each in items for key, value in each.items()}
    if name == "task_defaults" and spec:
        return _as_fields(TaskDefaults(), spec)
    if name == "tasks":
        return [_as_fields(Task(name=key), each) for key, each in (spec or {}).items()]
    return spec


def _as_fields(blank: Struct, spec: Mapping[str, Json]) -> dict[str, Json]:
    return {key: spec.get(key.replace("_", "-"), each) for key, each in dump(blank).items()}


def _started_by(ctx: Context) -> str:
    return f"A signal to {ctx.id} [stoker:{ctx.token}]"[-255:]


async def _executions(ctx: Context, **query: Json) -> list[Json]:
    listed = await EXECUTIONS.list(ctx, workflow_name=ctx.id, **query)
    return [each for each in listed if each["description"] == _started_by(ctx)]
