"""Things that only workflows know how to make, change and delete."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Invalid,
    Json,
    NotFound,
    NotYetKnown,
    Proposal,
    Refused,
    ResourceError,
    Session,
    Struct,
    Verdict,
    dump,
    is_known,
    prop,
)
from stoker_openstack.apis.mistral import EXECUTIONS, Mistral, WorkflowName, decoded, execute
from stoker_openstack.resource import CloudResource


class Run(Struct):
    workflow: WorkflowName = prop("The workflow, by name or ID.")
    params: dict[str, Json] = prop("The execution's parameters, such as env.", default={})

    def validate(self) -> None:
        if not isinstance(self.params.get("env", {}), dict):
            raise Invalid("must be a map, as the earlier outputs are added to it", "params", "env")


class Runs(Struct):
    CREATE: Run | None = prop("What makes it. A change replaces it.", default=None)
    UPDATE: Run | None = prop("What changes it, when its input changes.", default=None)
    SUSPEND: Run | None = prop("What suspends it.", default=None)
    RESUME: Run | None = prop("What resumes it.", default=None)
    DELETE: Run | None = prop("What deletes it.", default=None)


class ExternalResource(CloudResource, reference="resource_id"):
    """Runs a workflow for each of its actions.

    Each workflow after the first reads the earlier outputs as `env().heat_extresource_data`.
    """

    # Its data: `outputs`; `executions`, which its delete removes; `running`, the request that the
    # last of those is for, until it has ended; and `is_deleted`, once DELETE has succeeded.

    actions: Runs = prop("The workflow for each action.", update_allowed=True)
    input: dict[str, Json] = prop(
        "The input of every workflow.", default={}, update_allowed=True, partial=True
    )
    description: str = prop(
        "The executions' description.", default="Heat managed", update_allowed=True
    )
    replace_on_change_inputs: list[str] = prop(
        "The inputs whose change replaces it.", default=[], update_allowed=True
    )
    always_update: bool = prop("Only false is supported.", default=False, update_allowed=True)

    attributes = {
        "output": Attribute("JSON text of all that its workflows have put out."),
        "resource_id": Attribute(
            "What `get_resource` gives: the output of that name, or else the first execution's ID."
        ),
    }

    def validate(self) -> None:
        if self.always_update:
            hint = "give it an input that changes whenever UPDATE should run"
            message = "is not supported, as an unchanged stack plans no change"
            raise Invalid(message, "always_update", hint=hint)

    def needs_replacement(self, old: Self) -> str | None:
        for name in self.replace_on_change_inputs:
            if not is_known(self.input.get(name)):
                raise NotYetKnown
            if self.input.get(name) != old.input.get(name):
                return f'its input "{name}" changed'
        return None if self.actions.CREATE == old.actions.CREATE else "its CREATE changed"

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            await Mistral.require(ctx)
        if (
            proposal.action is Action.UPDATE
            and proposal.current
            and "input" not in proposal.changed
        ):
            return Verdict(attributes=proposal.current.attributes)
        return None

    async def handle_create(self, ctx: Context) -> str:
        await self._start(ctx)
        return _execution_id(ctx, 0)

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            return str((await EXECUTIONS.show(ctx, _execution_id(ctx, 0)))["id"])
        return None

    async def handle_import(self, ctx: Context) -> None:
        await ctx.save(outputs=decoded(ctx.data.get("outputs") or ctx.attributes.get("output")))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if "input" in ctx.changed:
            await self._start(ctx)

    async def handle_suspend(self, ctx: Context) -> None:
        await self._start(ctx)

    async def handle_resume(self, ctx: Context) -> None:
        await self._start(ctx)

    async def handle_delete(self, ctx: Context) -> None:
        if not ctx.id:  # its create started nothing
            await ctx.save(running=None)
        elif "is_deleted" not in ctx.data:
            await self._start(ctx)

    async def _start(self, ctx: Context) -> None:
        """Run the action's workflow. A repeated call sends the same ID, and so starts no other."""
        run: Run | None = getattr(self.actions, ctx.action.name)
        request, ids = [ctx.action.value, dump(self)], ctx.data.get("executions", [])
        if ctx.data.get("running") not in (None, request):
            with suppress(ResourceError):
                await self._collect(ctx)
            if "running" in ctx.data:
                raise Busy("the workflow of an earlier action is still running")
        if run is None:
            return
        if "running" not in ctx.data:
            ids = [*ids, _execution_id(ctx, len(ids))]
            await ctx.save(executions=ids, running=request)
        params = dict(run.params)
        if ctx.action is not Action.CREATE:
            earlier = {"heat_extresource_data": ctx.data.get("outputs", {})}
            params["env"] = params.get("env", {}) | earlier
        try:
            await execute(
                ctx, run.workflow, self.input, params, id=ids[-1], description=self.description
            )
        except NotFound as error:  # which must not pass for a finished delete
            raise Refused(f"cannot run its {ctx.action.name}: {error}") from None

    async def _collect(self, ctx: Context) -> None:
        """If the running execution has ended, keep its output or raise its error."""
        id = ctx.data["executions"][-1]
        try:
            live = await EXECUTIONS.show(ctx, id)
        except NotFound:
            live = {"state": "ERROR", "state_info": "it has been deleted"}
        if live["state"] in ("ERROR", "CANCELLED"):
            await ctx.save(running=None)
            reason = str(live.get("state_info") or live["state"])[:600]
            raise ResourceError(f"the execution {id} failed: {reason}")
        if live["state"] == "SUCCESS":
            outputs = ctx.data.get("outputs", {}) | decoded(live["output"])
            is_deleted = ctx.data["running"][0] == Action.DELETE or None
            await ctx.save(outputs=outputs, running=None, is_deleted=is_deleted)

    async def check_complete(self, ctx: Context) -> bool:
        if "running" in ctx.data:
            await self._collect(ctx)
        if "running" in ctx.data:
            ctx.progress(f"waiting for the execution {ctx.data['executions'][-1]}")
            return False
        for id in ctx.data.get("executions", ()) if ctx.action is Action.DELETE else ():
            with suppress(NotFound):
                await EXECUTIONS.delete(ctx, id)
        return True

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        outputs = ctx.data.get("outputs", {})
        return {
            "output": json.dumps(outputs),
            "resource_id": str(outputs.get("resource_id") or ctx.id),
        }


def _execution_id(ctx: Context, number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"stoker:{ctx.token}/{number}"))
