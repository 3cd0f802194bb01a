"""Calls a type's `preflight`, which looks at the world before an action and changes nothing."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from stoker.converge.resource.actions import has_vanished
from stoker.converge.resource.context import as_peer, find_peer
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.scopes import check_scope, session_of
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.retry import retry
from stoker.ledger.records import Row
from stoker.plugin import (
    Action,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Resource,
    ResourceError,
    Verdict,
)
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import same

NO_VERDICT = Verdict()


def takes_proposal(cls: type[Resource]) -> bool:
    """Whether a type has the full form of `preflight`. The short form checks only a create."""
    return cls.implements("preflight") and _count_parameters(cls.preflight) > 2


@cache
def _count_parameters(function: Callable[..., object]) -> int:
    return len(inspect.signature(function).parameters)


async def ask(run: RunContext, stack_id: str, cls: type[Resource], proposal: Proposal) -> Verdict:
    """Return a type's verdict. A plan does not try again, since somebody is waiting for it."""
    own = proposal._replace(values=copy.deepcopy(proposal.values))
    session, arguments = session_of(run, stack_id), (own,) if takes_proposal(cls) else ()

    async def judge() -> Verdict | None:
        try:
            return await build(cls, proposal.values).preflight(session, *arguments)
        except NotYetKnown:
            return None

    async def call() -> Verdict | None:
        async with run.slots:
            with run.question_deadline():
                return await run.config.calls.run("preflight", judge)

    with run.deadline():
        verdict = await (retry(run.stopper, call, lambda error: None) if run.id else call())
    return _checked(cls, verdict) if arguments and verdict is not None else NO_VERDICT


async def ask_about(
    run: RunContext,
    row: Row,
    action: Action,
    values: Mapping[str, Json],
    managed: Callable[[str, str], Sequence[Peer]],
    release: bool = False,
) -> Verdict | None:
    """Return the verdict on an action that no definition asks for. None says that it is gone."""
    cls = class_of(run, row)
    if row.vanished:
        return None
    if not (takes_proposal(cls) and row.physical_id):
        return NO_VERDICT
    await check_scope(run, row)
    changed = changed_names(row, values) if action is Action.UPDATE else frozenset()
    peer, own = partial(find_peer, run, row.stack_id), partial(managed, row.stack_id)
    proposal = Proposal(action, values, as_peer(run, row), changed, frozenset(), release, peer, own)
    try:
        return await ask(run, row.stack_id, cls, proposal)
    except NotFound:
        if await has_vanished(run, row):
            return None
        raise


def changed_names(row: Row, values: Mapping[str, Json]) -> frozenset[str]:
    stored = row.properties
    differing = (name for name, value in values.items() if not same(stored.get(name), value))
    return frozenset((*differing, *row.unsure))


def _checked(cls: type[Resource], verdict: object) -> Verdict:
    if not isinstance(verdict, Verdict):
        raise ResourceError(f"preflight gave {type(verdict).__name__}, not a Verdict")
    for field in ("changed", "forcing", "conflicts", "dependants"):
        if isinstance(getattr(verdict, field), str):
            raise ResourceError(f"preflight gave text as its {field}, not a collection of texts")
    if names := {*(verdict.changed or ()), *verdict.forcing} - schema_of(cls).properties.keys():
        raise ResourceError(f'preflight named "{min(names)}", which is no property')
    return verdict._replace(attributes=storable(verdict.attributes, "preflight"))
