"""Lets a type's `preflight` have its say on what a walk has chosen for one resource."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Protocol

from stoker.converge.plan import Edits, Op
from stoker.converge.resource import actions, preflight
from stoker.converge.resource.context import as_peer
from stoker.converge.resource.plugins import is_made_by
from stoker.converge.resource.preflight import NO_VERDICT, takes_proposal
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import secrets_of
from stoker.converge.runtime.status import explain
from stoker.converge.walk.decide import Choice, Decision, Desired, can_update, choose
from stoker.converge.walk.desired import Node
from stoker.converge.walk.relatives import WalkRelatives
from stoker.converge.walk.restoring import with_copy
from stoker.converge.walk.row_index import RowIndex
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Action, Invalid, Json, NotFound, Peer, Proposal, Refused, Verdict
from stoker.plugin.schema import Path
from stoker.plugin.struct import build
from stoker.plugin.values import same

WOULD_FAIL = "would fail"
"""The words that mark a refusal which rests on the world, and not on the template alone."""


class Reviewing(Protocol):
    """What a review needs of the walk. `Walk` documents each of these."""

    run: RunContext
    edits: Edits
    index: RowIndex

    def decide(self, row: Row | None, desired: Desired, verdict: Verdict) -> Decision: ...
    def asks(self, node: Node, action: Action) -> bool: ...
    def tolerating_outage(
        self, path: str, secrets: Json = None
    ) -> AbstractContextManager[None]: ...
    def refuse(self, node: Node, message: str, certain: bool, at: Path = ()) -> None: ...
    def is_leaving(self, row: Row) -> bool: ...
    def managed(self, stack_id: str, id_or_key: str) -> list[Peer]: ...
    def note_vanished(self, row: Row) -> None: ...
    def allows_missing(self, node: Node) -> bool: ...
    def peer(self, node: Node, reference: str) -> Peer | None: ...


class Review:
    """Asks the type of one resource about the actions that are proposed for it."""

    def __init__(self, walk: Reviewing, node: Node, desired: Desired) -> None:
        self._walk, self._node, self._desired = walk, node, desired

    def _asks(self, action: Action) -> bool:
        cls = self._desired.type.cls
        is_managed = self._desired.external_id is None or (
            action is Action.ADOPT and cls.traits.keeps_state
        )
        can_answer = takes_proposal(cls)
        return can_answer and is_managed and self._walk.asks(self._node, action)

    async def choose(
        self, current: Row | None, retired: Sequence[Row], *, is_import: bool = False
    ) -> Choice:
        """Choose a row and an operation. A verdict on one row may make another the better one.

        Each row is judged with the copy, if any, that it was itself restored from.
        """
        walk, node = self._walk, self._node
        wanted = partial(with_copy, self._desired, asked=walk.edits.restore.get(node.path))
        verdicts: dict[Row | None, Verdict] = {}

        def decide(row: Row | None) -> Decision:
            return walk.decide(row, wanted(row), verdicts.get(row, NO_VERDICT))

        while True:
            choice = choose(current, retired, decide)
            row = choice.row
            if row in verdicts:
                return choice._replace(verdict=verdicts[row])
            if not (self._asks(Action.UPDATE) and row and can_update(row, wanted(row))):
                return choice
            is_unread = is_import and self._desired.type.cls.traits.plans_changes
            if choice.decision.op is Op.KEEP and not (walk.edits.refresh or is_unread):
                return choice
            verdicts[row] = await Review(walk, node, wanted(row))._update(row, choice.decision)

    async def _update(self, row: Row, decision: Decision) -> Verdict:
        walk = self._walk
        try:
            return await self._ask(Action.UPDATE, row, decision)
        except Refused as error:
            if isinstance(error, NotFound) and await actions.has_vanished(walk.run, row):
                walk.note_vanished(row)
            elif row.retired:
                return Verdict(replace=explain(error))
            else:
                # If it may be replaced instead, the run could still stop here halfway.
                self._refuse("update", error, certain=True)
        return NO_VERDICT

    async def create(self, choice: Choice) -> Choice:
        """Add the verdict on creating a new object to a choice."""
        return await self.check_create(choice) if self._asks(Action.CREATE) else choice

    async def check_create(self, choice: Choice) -> Choice:
        """Ask about a create, in whichever form the type's `preflight` has."""
        decision, update = choice.decision, choice.verdict
        try:
            verdict = await self._ask(Action.CREATE, choice.current, Decision(Op.CREATE))
        except Refused as error:
            self._refuse("create", error, decision.certain)
            verdict = NO_VERDICT
        if decision.certain:
            return choice._replace(verdict=verdict._replace(dependants=None))
        # It may turn out to be an update, and the plan must list what either would take down.
        conflicts = [*verdict.conflicts, *update.conflicts]
        either = Verdict(conflicts=conflicts, dependants=update.dependants, certain=verdict.certain)
        outdates = {**verdict.outdates, **update.outdates}
        alike = {
            name: value
            for name, value in verdict.attributes.items()
            if same(value, update.attributes.get(name, UNKNOWN))
        }
        either = either._replace(outdates=outdates, erases=update.erases, attributes=alike)
        return choice._replace(verdict=either)

    async def restore(self, choice: Choice) -> Choice:
        """Add what a restore leaves out of date, which is what a new object in its place would."""
        if self._asks(Action.CREATE):
            with suppress(Refused):  # the object to restore may well be in a new one's way
                verdict = await self._ask(Action.CREATE, choice.current, Decision(Op.CREATE))
                outdates = {**verdict.outdates, **choice.verdict.outdates}
                return choice._replace(verdict=choice.verdict._replace(outdates=outdates))
        return choice

    async def canonical_id(self, physical_id: str) -> str:
        """Return the ID of an object to import, in the one spelling that the ledger compares."""
        if not self._asks(Action.ADOPT):
            return physical_id
        cls, values = self._desired.type.cls, self._desired.values
        proposal = Proposal(Action.ADOPT, values, Peer(physical_id, build(cls, values), {}, {}))
        return (await self._send(self._in_context(proposal, None))).id or physical_id

    async def _ask(self, action: Action, row: Row | None, decision: Decision) -> Verdict:
        walk, node, desired = self._walk, self._node, self._desired
        identity, provider = desired.type.identity, desired.type.provider
        exists = row and row.physical_id and is_made_by(walk.run, row, identity, provider)
        current = as_peer(walk.run, row) if row and exists else None
        if row and current and (secrets := secrets_of(row)):
            node.secrets.append(secrets)  # the type may quote the stored properties
        values = {**desired.values, **desired.write_only}
        proposal = Proposal(action, values, current, decision.changed, decision.forcing)
        return await self._send(self._in_context(proposal, row))

    def _in_context(self, proposal: Proposal, row: Row | None) -> Proposal:
        walk, node, desired = self._walk, self._node, self._desired
        return proposal._replace(
            peer=partial(walk.peer, node),
            managed=partial(walk.managed, node.stack.address.stack_id),
            secret=frozenset(desired.secret),
            after_create=walk.allows_missing(node),
            after_change=node.after_change,
            restoring=bool(desired.restoring),
            restored={name: own for name, (_, own) in desired.restored.items()},
            relatives=WalkRelatives(walk.run, walk.index, walk.is_leaving, node, row),
        )

    async def _send(self, proposal: Proposal) -> Verdict:
        with self._walk.tolerating_outage(self._node.path, self._node.secrets):
            stack_id = self._node.stack.address.stack_id
            return await preflight.ask(self._walk.run, stack_id, self._desired.type.cls, proposal)
        if proposal.changed and self._desired.type.cls.traits.plans_changes:
            return Verdict(replace="its service could not say what the change takes", certain=False)
        return NO_VERDICT

    def _refuse(self, action: str, error: Refused, certain: bool) -> None:
        # The short form has no way to tell what the plan makes first, whatever it raises.
        may_be_missing = isinstance(error, NotFound) or not takes_proposal(self._desired.type.cls)
        may_appear = may_be_missing and self._walk.allows_missing(self._node)
        message = f"its {action} {WOULD_FAIL}: {explain(error)}"
        at = ("properties", *error.path) if isinstance(error, Invalid) and error.path else ()
        self._walk.refuse(self._node, message, certain and not may_appear, at)
