"""Cron triggers."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Final

from stoker.plugin import (
    Attribute,
    Context,
    Custom,
    Invalid,
    Json,
    Normalize,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Struct,
    Verdict,
    prop,
)
from stoker_openstack.apis.mistral import CRON_TRIGGERS, WorkflowName, decoded
from stoker_openstack.marks import METADATA_KEY
from stoker_openstack.mistral.names import check_free, generated_name
from stoker_openstack.namesakes import NameAsId

_MINUTE: Final = "%Y-%m-%d %H:%M"


def _as_minute(text: str) -> str:
    try:
        return text and datetime.strptime(text, _MINUTE).strftime(_MINUTE)
    except ValueError:
        raise Invalid("must be a time in UTC, such as 2030-12-31 23:59") from None


class Target(Struct):
    name: WorkflowName = prop("The workflow, by name or ID.")
    input: dict[str, Json] | None = prop("Its input.", default=None)


class CronTrigger(NameAsId):
    """Runs a workflow at set times. Mistral deletes one that has had its last run."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    workflow: Target = prop("What it runs.")
    pattern: Annotated[str, Custom("cron_expression")] | None = prop(
        "When it runs, as in a crontab.", default=None
    )
    first_time: Annotated[str, Normalize(_as_minute)] | None = prop(
        "When it first runs, as YYYY-MM-DD HH:MM in UTC.", default=None
    )
    count: Annotated[int, Range(min=1)] | None = prop(
        "How often it runs; with a pattern, by default for ever.", default=None
    )

    attributes = {
        "next_execution_time": Attribute("When it runs next.", live=True),
        "remaining_executions": Attribute("How many runs are left, if they end.", live=True),
    }

    collection = CRON_TRIGGERS
    deletes_at_once = True

    def validate(self) -> None:
        if not (self.pattern or self.first_time):
            raise Invalid('give "pattern" or "first_time"')
        if (self.count or 1) > 1 and not self.pattern:
            raise Invalid('needs a "pattern" to be more than 1', "count")

    def holds(self) -> Iterable[str]:
        return self.provides()

    def fingerprint(self, live: Json) -> str:
        return str(live["id"])

    def body(self, ctx: Context) -> dict[str, Json]:
        body = {
            "name": self.name or generated_name(ctx),
            "workflow_name": self.workflow.name,
            "workflow_input": json.dumps(self.workflow.input or {}),
            "workflow_params": json.dumps({METADATA_KEY: ctx.token}),
            "pattern": self.pattern,
            "first_execution_time": self.first_time,
            "remaining_executions": self.count,
        }
        return {key: each for key, each in body.items() if each}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        with suppress(NotYetKnown):
            if self.first_time and self.first_time <= _minute_at(ctx.now() + 60):
                raise Refused("Mistral needs a first_time that is over a minute away, in UTC")
        return await check_free(ctx, proposal, CRON_TRIGGERS, self.name)

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "workflow":
            return self._runs_the_same(live)
        return name == "name" and self.name == live["name"]

    def _runs_the_same(self, live: Json) -> bool:
        is_named = self.workflow.name in (live["workflow_name"], live["workflow_id"])
        return is_named and decoded(live["workflow_input"]) == (self.workflow.input or {})

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        try:
            return await super().preflight(ctx, proposal)
        except NotFound:
            if proposal.current and self.stored(proposal)._has_an_end():  # `read` judges that
                return None
            raise

    async def handle_create(self, ctx: Context) -> str:
        return str((await CRON_TRIGGERS.create(ctx, self.body(ctx)))["name"])

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            live = await CRON_TRIGGERS.show(ctx, self.body(ctx)["name"])
            if decoded(live["workflow_params"]).get(METADATA_KEY) == ctx.token:
                return str(live["name"])
        return None

    async def handle_import(self, ctx: Context) -> None:
        with suppress(NotFound):  # `read` judges that
            await super().handle_import(ctx)

    async def poll(self, ctx: Context) -> Json:
        return await self.read(ctx)

    async def read(self, ctx: Context) -> Json:
        try:
            return await super().read(ctx)
        except NotFound:
            # It has not vanished if it may have had its last run, and must not run again.
            due = ctx.attributes.get("next_execution_time", "9")
            if self._has_an_end() and (due is None or due[:16] <= _minute_at(ctx.now() + 60)):
                return {"next_execution_time": None, "remaining_executions": 0}
            raise

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        # The engine uses no `read_many` that is inherited from above a `read`.
        return await super().read_many(ctx, peers)

    def _has_an_end(self) -> bool:
        return bool(self.count or not self.pattern)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        if "name" not in live:
            return {}
        held = {"name": live["workflow_name"], "input": decoded(live["workflow_input"])}
        seen = {"pattern": live["pattern"]} if self.pattern else {}
        return seen | ({} if self._runs_the_same(live) else {"workflow": held})


def _minute_at(seconds: float) -> str:
    return time.strftime(_MINUTE, time.gmtime(seconds))
