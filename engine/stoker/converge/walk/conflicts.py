"""Finds what must be taken down before an object can be created, updated or deleted.

A *holder* has something unique that the object needs, and a *dependant* stands on an object that is
to go. A plan lists these take-downs, and its run finds them again and carries them out. Whatever
the goal still wants then comes back by an ordinary visit.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from stoker.converge.plan import Op
from stoker.converge.resource import actions, preflight
from stoker.converge.resource.context import as_peer
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.preflight import NO_VERDICT
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.status import explain
from stoker.converge.walk.decide import Choice, Desired, Fate
from stoker.converge.walk.desired import Node
from stoker.converge.walk.guard import has_nothing_to_lose, protection, restriction
from stoker.converge.walk.progress import DecideAgain, Visit
from stoker.converge.walk.row_index import keys_of
from stoker.converge.walk.walker import Walk
from stoker.ledger.records import ActionState, Row
from stoker.plugin import (
    Action,
    Json,
    NotYetKnown,
    Peer,
    Refused,
    Resource,
    ResourceError,
    Verdict,
    dump,
    is_known,
)
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import same

_DESTROYED = Fate.DELETE, Fate.SNAPSHOT


class Means(enum.Enum):
    """How an object is got out of the way."""

    LET_GO = "update it to the properties that its type's `without` gives"
    RELEASE = "call its `handle_release`"
    DELETE = "delete it"
    READ_AGAIN = "leave it, and read it again afterwards, since it may have gone too"
    UPDATE_AGAIN = "leave it, and have its next update apply some of its properties again"


class Prospect(enum.Enum):
    """What the goal has in store for a row, as far as the walk knows."""

    LEAVES = "it is to be removed or replaced"
    STAYS = "its visit is done, and has kept it"
    UNDECIDED = "its visit cannot come before the take-down"
    UNORDERED = "a plan cannot tell whether a rolling update comes to it first"


@dataclass(eq=False)
class TakeDown:
    """One step that gets one object out of the way of another."""

    row: Row
    means: Means
    other: Peer
    """The object that needs what it holds, or that it stands on."""
    cause: str
    """The path of the resource for whose sake all this is done."""
    prospect: Prospect
    keys: Collection[str] = ()
    """The keys that it must give up."""
    certain: bool = True
    after: list[TakeDown] = field(default_factory=list)
    """The take-downs of its own dependants, which come first."""
    changed: frozenset[str] = frozenset()
    """The properties that its next update must apply, even if the template has not changed them."""


async def before_action(walk: Walk, node: Node, desired: Desired, choice: Choice) -> list[TakeDown]:
    """Return the take-downs that a create or an update needs, each after those that it awaits.

    It raises `Refused` if something cannot be got out of the way, and `DecideAgain` after a wait.
    """
    cls, row, verdict = desired.type.cls, choice.row, choice.verdict
    keys = keys_of(cls, desired.values)
    if row and not (choice.is_new or row.pending or row.reclaimable):
        keys = [key for key in keys if key not in keys_of(cls, row.properties)]
    namesakes = _namesakes(walk, desired, choice) if cls.implements("may_hold") else []
    if not (keys or namesakes or verdict.conflicts or verdict.dependants or verdict.outdates):
        return []
    search = _Search(walk, node.path, node, choice)
    kept = None if choice.is_new else row
    claimant = Peer(kept.physical_id if kept else "", build(cls, desired.values), {}, {})
    certain = node.certain and choice.decision.certain
    stack_id, holders = node.stack.address.stack_id, dict[Row, list[str]]()
    for key in keys:
        for holder in walk.index.holders(stack_id, key):
            holders.setdefault(holder, []).append(key)
    in_the_way = await search.rows_named(
        stack_id, verdict.conflicts, "has what it needs", verdict.certain
    )
    for holder, prospect in await search.prospects([*holders, *in_the_way]):
        is_sure = holder in holders or verdict.certain
        if holder is kept or not (is_sure or prospect is Prospect.LEAVES):
            continue
        if prospect is not Prospect.STAYS and not holder.external:
            await search.add_holder(holder, claimant, holders.get(holder, ()), certain and is_sure)
        elif holder in in_the_way and not _moves_away(walk, holder, claimant):
            advice = "have it give that up in an earlier apply, or --replace it"
            path = walk.run.state.path(holder)
            raise Refused(f"{path} has what it needs, and keeps that; {advice}")
    for other, prospect in await search.prospects(namesakes):
        is_undecided = prospect is Prospect.UNDECIDED
        if prospect is Prospect.LEAVES or (is_undecided and await walk.will_replace(other)):
            await search.add_holder(other, claimant, (), certain)
        elif is_undecided and kept:
            path = walk.run.state.path(other)
            raise Refused(f"{path} has its new name; have it give that up in an earlier apply")
    if row and verdict.dependants:
        search.is_for_update = True
        await search.add_dependants(row, verdict, certain)
    await search.add_outdated(stack_id, verdict, claimant, certain and verdict.certain)
    return search.found


def _namesakes(walk: Walk, desired: Desired, choice: Choice) -> list[Row]:
    """Return the objects that may have a name which an action is to give."""
    cls, kept = desired.type.cls, None if choice.is_new else choice.row
    has_names = kept and keys_of(cls, kept.properties, "may_hold")
    if desired.external_id is not None or has_names == keys_of(cls, desired.values, "may_hold"):
        return []
    found = walk.index.namesakes(cls, desired.values)
    return [row for row in found if row is not kept and not row.external]


def _moves_away(walk: Walk, row: Row, claimant: Peer) -> bool:
    """In a plan, whether the update that is listed for a row may get it out of the way."""
    if (planned := walk.planned_values(row)) is None:
        return False
    if class_of(walk.run, row).implements("without") and is_known(dump(claimant.resource)):
        with contextlib.suppress(NotYetKnown):
            return same(without(walk.run, row, planned, claimant), planned)
    return True


async def before_removal(
    walk: Walk, row: Row, *, certain: bool = True, only_staying: bool = False
) -> list[TakeDown]:
    """Return the take-downs that the delete of a leaving row needs, once the walk has ended.

    A plan asks for `only_staying`, since the rows that are to be deleted have their steps already.
    """
    search = _Search(walk, walk.run.state.path(row))
    search.only_staying, search.deleting = only_staying, {row}
    if verdict := await search.ask(row, Action.DELETE, row.properties):
        await search.add_dependants(row, verdict, certain)
    return search.found


def without(run: RunContext, row: Row, values: Mapping[str, Json], other: Peer) -> Json:
    """Return the properties with which a row is out of another object's way, or None."""
    cls = class_of(run, row)
    changes = build(cls, values).without(other, as_peer(run, row))
    if changes is None and values is row.properties and row.unsure:
        # An unfinished update may have put it in the way.
        changes = build(cls, {**values, **row.unsure}).without(other, as_peer(run, row))
    if changes is None:
        return None
    if fixed := changes.keys() - schema_of(cls).updatable:
        raise ResourceError(f'`without` named "{min(fixed)}", which no update can change')
    return {**values, **changes}


class _Search:
    """The search for one resource's take-downs. With no node, the walk has ended."""

    def __init__(
        self, walk: Walk, cause: str, node: Node | None = None, choice: Choice | None = None
    ) -> None:
        self._walk, self._run, self._state, self._cause = walk, walk.run, walk.run.state, cause
        self._visit, self._choice = Visit(node.stack, node.name) if node else None, choice
        self._node = node
        self._seen: dict[tuple[Row, str, Means], TakeDown | None] = {}
        self.found: list[TakeDown] = []
        self.only_staying = False
        self.is_for_update = False
        """True once the search has come to the dependants of the object that is to be updated."""
        self.deleting: set[Row] = set()
        """The rows whose dependants are being searched. One that is met again must let go."""

    # What becomes of a row

    async def prospects(self, rows: Iterable[Row]) -> list[tuple[Row, Prospect]]:
        """Let the rows have their own visits, where those can come first. They may move away."""
        rows, has_waited = list(dict.fromkeys(rows)), False
        for row in rows:
            while not self._is_unordered(row) and (
                self._visit and (visit := self._walk.progress.visit_of(row)) and not visit.is_done
            ):
                if not await self._walk.progress.wait(self._visit, visit):
                    break
                has_waited = True
        if has_waited or any(map(self._was_updated_meanwhile, rows)):
            raise DecideAgain
        return [(row, self._prospect(row)) for row in rows]

    def _was_updated_meanwhile(self, row: Row) -> bool:
        """Whether a verdict that names a row may rest on what its object was before."""
        node = self._node
        return node is not None and self._run.last_update.get(row, 0) > node.updates_before

    def _is_unordered(self, row: Row) -> bool:
        return self._visit is not None and self._walk.progress.is_unordered(self._visit, row)

    def _planned_values(self, row: Row) -> Mapping[str, Json] | None:
        return None if self._is_unordered(row) else self._walk.planned_values(row)

    def _prospect(self, row: Row) -> Prospect:
        if self._is_unordered(row):
            return Prospect.UNORDERED
        visit, choice = self._walk.progress.visit_of(row), self._choice
        if choice and visit == self._visit and (choice.is_new or row is not choice.row):
            return Prospect.LEAVES
        if visit and not visit.is_done:
            return Prospect.UNDECIDED
        return Prospect.STAYS if visit and not self._walk.is_leaving(row) else Prospect.LEAVES

    def _fate(self, row: Row) -> Fate:
        walk = self._walk
        leaving = filter(walk.is_leaving, self._state.ancestors(row))
        if any(walk.removal_of(entry).fate is Fate.DETACH for entry in leaving):
            return Fate.DETACH
        return walk.removal_of(row).fate

    async def rows_named(
        self, stack_id: str, names: Iterable[str], relation: str, certain: bool
    ) -> list[Row]:
        """Return the rows that a verdict names. A stranger's object cannot be taken down."""
        rows = []
        for name in names:
            if not self._walk.index.named(stack_id, name):
                if name in self._run.deleted_ids:
                    continue
                certain &= await self._settle_doubts()
            owned = [row for row in self._walk.index.named(stack_id, name) if not row.external]
            if certain and not owned:
                raise Refused(f"{name}, which this stack does not manage, {relation}")
            rows += owned
        return rows

    async def _settle_doubts(self) -> bool:
        """Find the objects of unanswered creates. Return whether all of the stack's are known."""
        doubtful = [row for row in self._state.rows.values() if row.in_doubt]
        for row, _ in await self.prospects(doubtful):
            await self._walk.settle_doubt(row)
        stack = self._state.stack
        # A plan has a copy of the rows, and a run that is under way may have made more since.
        is_behind = not self._run.id and stack.run and stack.action_state == ActionState.IN_PROGRESS
        return not (is_behind or any(row.in_doubt for row in doubtful))

    # Holders and dependants

    async def add_holder(
        self, row: Row, claimant: Peer, keys: Collection[str], certain: bool
    ) -> None:
        is_released = (row.released or row.reclaimable) and not row.holds
        if not is_released and self._fate(row) is not Fate.DROP:
            await self._add(
                row, claimant, [Means.LET_GO, Means.RELEASE, Means.DELETE], certain, keys
            )

    async def add_dependants(self, row: Row, verdict: Verdict, certain: bool) -> list[TakeDown]:
        """Add the take-downs of the objects that a verdict says stand on a row."""
        base, steps = as_peer(self._run, row)._replace(leaving=row in self.deleting), []
        relation = f"stands on {self._state.path(row)}"
        named = await self.rows_named(
            row.stack_id, verdict.dependants or (), relation, verdict.certain
        )
        for dependant, prospect in await self.prospects(each for each in named if each is not row):
            means, is_sure = [Means.LET_GO, Means.DELETE], certain and verdict.certain
            is_going = prospect is Prospect.LEAVES and self._fate(dependant) in _DESTROYED
            if dependant.vanished or (is_going and self.only_staying):
                continue
            if (planned := self._planned_values(dependant)) is not None:
                # The service has named it as it is, but its own update may take it away.
                ids, is_sure = {base.id}, False
                if _mentions(dependant.properties, ids) and not _mentions(planned, ids):
                    continue
            steps.append(await self._add(dependant, base, means, is_sure))
        return list(filter(None, steps))

    async def add_outdated(
        self, stack_id: str, verdict: Verdict, cause: Peer, certain: bool
    ) -> None:
        """Add a step for each object that an action leaves out of date."""
        outdated = {
            row: frozenset(names)
            for name, names in verdict.outdates.items()
            for row in self._walk.index.named(stack_id, name)
            if not (row.external or row.pending == Action.CREATE)
        }
        for row, prospect in await self.prospects(outdated):
            if prospect is not Prospect.LEAVES:
                step = TakeDown(row, Means.UPDATE_AGAIN, cause, self._cause, prospect, (), certain)
                step.changed = outdated[row]
                self.found.append(step)

    async def _add_users(self, row: Row, certain: bool) -> list[TakeDown]:
        """Add take-downs for the rows that require one whose type does not name its dependants."""
        base, steps = as_peer(self._run, row)._replace(leaving=True), []
        # An ID that is one of its own properties, such as a name, outlasts the object.
        ids = {each for each in (row.physical_id, row.reference) if each}
        passing = {each for each in ids if not _mentions(row.properties, {each})}
        users, left_standing = await self._users(row), []
        for user, prospect in users:
            fixed = {**user.properties}  # a new ID in one of these is going to replace it
            for name in schema_of(class_of(self._run, user)).updatable:
                fixed.pop(name, None)
            if prospect is Prospect.LEAVES:
                is_kept = self._fate(user) not in _DESTROYED
                means = [] if is_kept else [Means.LET_GO, Means.DELETE]
            elif _mentions(fixed, passing) or await self._is_replaced_too(user):
                means = [Means.LET_GO, Means.DELETE]
            elif _mentions([user.properties, user.unsure], ids):
                may_stay = _is_whole(user) and not user.unhealthy
                means = [Means.LET_GO, Means.READ_AGAIN] if may_stay else [Means.DELETE]
            else:
                means = [Means.READ_AGAIN]
            step = await self._add(user, base, means, certain) if means else None
            steps.append(step)
            if step and step.means is Means.READ_AGAIN:
                left_standing.append(user)
        seen = set(left_standing)
        for each in left_standing:  # if one goes with the object, so may its own users
            for user, prospect in await self._users(each):
                if prospect is not Prospect.LEAVES and user not in seen:
                    seen.add(user)
                    left_standing.append(user)
                    steps.append(await self._add(user, base, [Means.READ_AGAIN], certain))
        return list(filter(None, steps))

    async def _is_replaced_too(self, user: Row) -> bool:
        """Ask a type whose schema does not say what replaces it. Its visit comes too late."""
        plans_changes = class_of(self._run, user).traits.plans_changes
        return plans_changes and self._visit is not None and await self._walk.will_replace(user)

    async def _users(self, row: Row) -> list[tuple[Row, Prospect]]:
        # A visit has moved a row's edges away from every row that is not going to stay.
        stays = self._prospect(row) is Prospect.STAYS
        found = await self.prospects(self._walk.index.objects_using(row))
        return [each for each in found if stays or each[1] is not Prospect.STAYS]

    # One object

    async def _add(
        self, row: Row, other: Peer, means: list[Means], certain: bool, keys: Collection[str] = ()
    ) -> TakeDown | None:
        """Add a row's take-down by the first of the means that works, after its dependants'."""
        key = row, other.id, means[0]
        if key in self._seen or self._walk.is_deleted(row):
            return self._seen.get(key)
        self._seen[key] = None
        certain &= (prospect := self._prospect(row)) is not Prospect.UNORDERED
        step = TakeDown(row, means[0], other, self._cause, prospect, keys, certain)
        obstacle = "each of the two stands on the other"
        possible = self._possible(row, means)
        for step.means in possible:
            try:
                verdict = await self._try(step)
            except Refused as error:
                obstacle = explain(error)
                continue
            if verdict is None:
                return None
            if obstacle := self._restriction(step):
                break
            known = len(self.found), len(self._seen), set(self.deleting)
            try:
                step.after = await self._add_first(step, verdict)
            except Refused:
                if step.means is not Means.DELETE or possible[-1] is not Means.LET_GO:
                    raise
                self._undo(*known)
                continue
            self._seen[key] = step
            if step.means is not Means.READ_AGAIN or _can_be_read(class_of(self._run, row)):
                self.found.append(step)
            return step
        message = f"{self._state.path(row)} is in the way, but {obstacle}"
        if certain:
            raise Refused(message)
        self._walk.warn(f"{self._cause} may fail: {message}")
        return None

    def _undo(self, found: int, seen: int, deleting: set[Row]) -> None:
        """Drop what the search has added since it had that many steps."""
        del self.found[found:]
        self._seen, self.deleting = dict(islice(self._seen.items(), seen)), deleting

    def _restriction(self, step: TakeDown) -> str:
        """Say why the environment forbids the change that a take-down makes to a wanted row."""
        root, row = self._walk.progress.root, step.row
        if root is None or step.prospect is Prospect.LEAVES or step.means is Means.READ_AGAIN:
            return ""
        names = [each.name for each in (row, *self._state.ancestors(row))]
        op = Op.REPLACE if step.means is Means.DELETE else Op.UPDATE
        return restriction(root.address.registry, names[::-1], op)

    async def _add_first(self, step: TakeDown, verdict: Verdict) -> list[TakeDown]:
        """Add the take-downs that must come before one."""
        if step.means is Means.READ_AGAIN:
            return []
        if step.means is not Means.DELETE:
            return await self.add_dependants(step.row, verdict, step.certain)
        self.deleting.add(step.row)
        if verdict.dependants is None:
            first = await self._add_users(step.row, step.certain)
        else:
            first = await self.add_dependants(step.row, verdict, step.certain)
            # The service no longer names a vanished object, but that may have left parts behind.
            for user in self._walk.index.objects_using(step.row):
                if user.vanished:
                    cleared = await self._add(user, step.other, [Means.DELETE], step.certain)
                    first += filter(None, [cleared])
        self.deleting.remove(step.row)
        return first

    def _possible(self, row: Row, means: list[Means]) -> list[Means]:
        """Return those of the means that a row allows, in the order in which to try them."""

        def is_possible(each: Means) -> bool:
            if each is Means.LET_GO:
                return _is_whole(row) and class_of(self._run, row).implements("without")
            if each is Means.RELEASE:
                return actions.can_release(self._run, row)
            return each is Means.READ_AGAIN or row not in self.deleting

        possible = list(filter(is_possible, means))
        # A leaving object that has failed to let go must not hold up every later run. It is asked
        # again only if it cannot be deleted.
        if row.failed and (row.unhealthy or self._prospect(row) is Prospect.LEAVES):
            possible.sort(key=lambda each: each is Means.LET_GO)
        return possible

    async def _try(self, step: TakeDown) -> Verdict | None:
        """Return the verdict on a take-down, or None if none is needed. It may raise `Refused`."""
        row = step.row
        if step.means is Means.READ_AGAIN:
            self._check_may_be_lost(row, step.other)
            return NO_VERDICT
        if not row.vanished and self._fate(row) in (Fate.RETAIN, Fate.DETACH):
            # The clean-up may drop a retained row at any time, unless this visit replaces it.
            is_own = self._visit is not None and self._walk.progress.visit_of(row) == self._visit
            if step.means is Means.DELETE or (step.prospect is Prospect.LEAVES and not is_own):
                raise Refused("it is retained; give it the deletion_policy Delete first")
        if step.means is Means.LET_GO:
            return await self._try_letting_go(step)
        if step.means is Means.DELETE and step.prospect is Prospect.STAYS and self.is_for_update:
            raise Refused(f"it would be made again too early; have it depend on {self._cause}")
        release = step.means is Means.RELEASE
        verdict = await self.ask(row, Action.DELETE, row.properties, release=release)
        return verdict or Verdict(dependants=())

    def _check_may_be_lost(self, row: Row, base: Peer) -> None:
        """Refuse to delete an object from under one that must stay, and may go with it."""
        if has_nothing_to_lose(row) or not _can_be_read(class_of(self._run, row)):
            return
        if reason := protection(self._state, row):
            raise Refused(f"it may be lost with that, and {reason}")
        # Other types name their dependants where a delete takes those along.
        if base.resource.traits.plans_changes and self._fate(row) is Fate.RETAIN:
            raise Refused("it may be lost with that, and is retained; forget it first")

    async def _try_letting_go(self, step: TakeDown) -> Verdict | None:
        row, cls = step.row, class_of(self._run, step.row)
        before = self._planned_values(row) or row.properties
        try:
            values = without(self._run, row, before, step.other)
        except NotYetKnown:
            values = without(self._run, row, before := row.properties, step.other)
        if values is None or not {*step.keys}.isdisjoint(keys_of(cls, values)):
            raise Refused("it cannot let go")
        # A part that has drifted away from it may be what is in the way. An update clears that up.
        if same(values, before) and not (row.pending or (row.drift and before is row.properties)):
            return None
        step.changed = frozenset(key for key in values if not same(values[key], before.get(key)))
        verdict = await self.ask(row, Action.UPDATE, values)
        if verdict is None or verdict.replace or verdict.forcing or verdict.erases:
            raise Refused("it cannot let go")
        return verdict

    async def ask(
        self, row: Row, action: Action, values: Mapping[str, Json], release: bool = False
    ) -> Verdict | None:
        """Return a type's verdict on taking an object down, or None if the object is gone."""
        with self._walk.tolerating_outage(self._state.path(row)):
            managed = self._walk.managed
            return await preflight.ask_about(self._run, row, action, values, managed, release)
        return NO_VERDICT


def _is_whole(row: Row) -> bool:
    """Whether a row's object can be updated. One that cannot has to be made anew anyway."""
    is_lost = row.vanished or row.released or row.reclaimable
    return row.pending in ("", Action.UPDATE) and not is_lost


def _can_be_read(cls: type[Resource]) -> bool:
    return cls.implements("read") or cls.implements("observe")


def _mentions(value: Json, ids: Collection[str]) -> bool:
    if isinstance(value, Mapping):
        return any(key in ids or _mentions(item, ids) for key, item in value.items())
    if isinstance(value, list):
        return any(_mentions(item, ids) for item in value)
    return isinstance(value, str) and value in ids
