"""Finds the session that reaches a row's object, and checks that it is for the right place."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import partial

from stoker.converge.resource.plugins import instance_of
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.session import RunSession
from stoker.ledger.records import TEMPLATE, Row
from stoker.plugin import Nested, NotYetKnown, Refused, Resource, is_known

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)


def session_of(run: RunContext, stack_id: str) -> RunSession:
    """Return the session of a stack's members. A walk sets it for each stack that it opens."""
    if stack_id not in run.sessions:
        if (entry := run.state.entry(stack_id)) is None:
            return run.session
        run.sessions[stack_id] = outer = session_of(run, entry.stack_id)
        if entry.plugin not in ("", TEMPLATE):
            # If its plugin is missing, the check of each member's scope still guards that member.
            with suppress(Refused):
                run.sessions[stack_id] = session_within(outer, instance_of(run, entry))
    return run.sessions[stack_id]


def session_within(outer: RunSession, holder: Resource) -> RunSession:
    """Return the session of a nested stack's members, given that of their holder."""
    if not isinstance(holder, Nested) or (access := holder.member_access()) is None:
        return outer
    if not is_known(access):
        raise NotYetKnown
    key = id(type(holder)), json.dumps(storable(access, "member_access"), sort_keys=True)
    return outer.derive(key, holder.member_clients)


def can_mean(run: RunContext, stack_id: str, name: str, row: Row) -> bool:
    """Whether an ID or a key that a member of one stack gives can mean a row.

    Under other clients the same name is another object, unless it is a UUID.
    """
    is_near = stack_id == row.stack_id or session_of(run, stack_id) is session_of(run, row.stack_id)
    return is_near or _UUID.fullmatch(name) is not None


async def scope_of(run: RunContext, stack_id: str, resource: Resource) -> str:
    with run.question_deadline():
        get_scope = partial(resource.get_scope, session_of(run, stack_id))
        return str(await run.config.calls.run("get_scope", get_scope))


class WrongScope(Refused):
    """The run's credentials are for another place than the one in which an object was made."""


async def check_scope(run: RunContext, row: Row) -> None:
    """Refuse credentials for another place than the row's, where every 404 would mislead."""
    if (
        row.scope
        and (scope := await scope_of(run, row.stack_id, instance_of(run, row))) != row.scope
    ):
        raise WrongScope(
            f"it was made in {row.scope}, but this run is in {scope}; "
            "use the credentials of the first"
        )
