"""Decides what to do with one resource. A plan and its apply both use these pure functions.

For a name that the goal has, `decide` says keep, update, replace or create, and `choose` also
considers the retired rows. For a row that the goal does not want, `decide_removal` gives its fate.
"""

import contextlib
import enum
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from typing import NamedTuple

from stoker.catalog.catalog import Catalog
from stoker.converge.plan import Op
from stoker.converge.resource.ownership import is_same_object
from stoker.converge.resource.preflight import NO_VERDICT
from stoker.converge.walk.goal import ResolvedType
from stoker.ledger.records import Row
from stoker.ledger.state import StackState
from stoker.plugin import UNKNOWN, Action, Invalid, Json, NotYetKnown, Struct, Verdict, is_known
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import same
from stoker.secrecy import Secrecy, Secrets
from stoker.template import Values


class Desired(NamedTuple):
    """What a definition asks for, after its properties have been evaluated and translated."""

    type: ResolvedType
    values: Mapping[str, Json]
    secret: Secrets = {}
    lookups: Mapping[str, Json] = {}
    metadata: Json = {}
    secret_metadata: Secrecy = False
    update_policy: Struct | None = None
    raw_update_policy: Json = {}
    external_id: Json = None
    parameters: Values | None = None
    """For a template that is used as a type, this holds `values` bound as its parameters."""
    run: str = ""
    """The ID of the request that is running. It is empty in a plan."""
    secret_policy: Secrecy = False
    restored: Mapping[str, Sequence[Json]] = {}
    """As `Row.restored`. `values` has the copies' IDs."""
    restoring: frozenset[str] = frozenset()
    """Those of them that this request has yet to restore, even if they have not changed."""
    write_only: Mapping[str, Json] = {}
    """The whole value of each property from which `values` leaves a write-only part out."""


class Decision(NamedTuple):
    """What to do with one row, and why."""

    op: Op
    reason: str = ""
    certain: bool = True
    """False if the decision rests on an unknown value. `op` is then the most that may happen."""
    changed: frozenset[str] = frozenset()
    forcing: frozenset[str] = frozenset()
    """The changed properties that cannot be updated in place."""
    respelt: frozenset[str] = frozenset()
    """The properties whose new values describe the object as it is, and need only be recorded."""


class Choice(NamedTuple):
    """A decision, and the row that it is about."""

    decision: Decision
    row: Row | None
    """The current row, or the retired one to restore."""
    current: Row | None
    verdict: Verdict = NO_VERDICT
    """What the type's `preflight` has said of the chosen create or update."""

    @property
    def restores(self) -> bool:
        """Whether the chosen row is to take the place of the current one."""
        return self.row is not self.current

    @property
    def erases(self) -> str:
        """The data that an update loses. An uncertain replacement may turn out to be an update."""
        is_sure_new = self.is_new and self.decision.certain
        return "" if is_sure_new or self.decision.op is Op.KEEP else self.verdict.erases

    @property
    def is_new(self) -> bool:
        """Whether a new object is to be made."""
        return self.row is None or self.row.has_no_object or self.decision.op is Op.REPLACE


class WillFail(Invalid):
    """An error that, as in Heat, fails only this resource and does not refuse the request."""


_KEEP, _CREATE = Decision(Op.KEEP), Decision(Op.CREATE)


def decide(row: Row | None, desired: Desired, verdict: Verdict = NO_VERDICT) -> Decision:
    """Compare a row with what is desired, and return the operation that brings it there.

    `verdict` is what the type has said of updating the row's object. `CREATE` for a row that has an
    object means that its unfinished create is to be finished. A forbidden change raises `Invalid`.
    """
    if row is None or row.has_no_object or (row.nested and not row.plugin and desired.type.nested):
        return _CREATE
    if row.plugin != desired.type.identity:
        return Decision(Op.REPLACE, f"its type was {row.type}, which is another kind of thing")
    if desired.external_id is not None:
        return _decide_external(row, desired)
    changed = _changed(row, desired)
    if reason := _why_unusable(row, desired):
        return Decision(Op.REPLACE, reason, not row.in_doubt, changed)
    if verdict.changed is None:
        return _decide_changes(row, desired, changed, verdict)
    same_meaning = changed.difference(verdict.changed, row.unsure)
    respelt = frozenset(key for key in same_meaning if is_known(desired.values.get(key)))
    changed = changed.union(verdict.changed) - respelt
    row = row.copy(properties=with_new_spelling(row, desired, respelt))
    return _decide_changes(row, desired, changed, verdict)._replace(respelt=respelt)


def with_new_spelling(row: Row, desired: Desired, respelt: Collection[str]) -> Mapping[str, Json]:
    return {**row.properties, **{key: desired.values.get(key) for key in respelt}}


def can_update(row: Row, desired: Desired) -> bool:
    """Whether only its properties decide what becomes of a row, so that its type may be asked."""
    is_whole = bool(row.physical_id) and row.pending != Action.CREATE
    return is_whole and row.plugin == desired.type.identity and not _why_unusable(row, desired)


def _decide_changes(
    row: Row, desired: Desired, changed: frozenset[str], verdict: Verdict
) -> Decision:
    if verdict.replace or verdict.forcing:
        forcing = frozenset(verdict.forcing)
        is_sure = not forcing or any(is_known(desired.values.get(key)) for key in forcing)
        reason = verdict.replace or f"{_listed(forcing)} {'changed' if is_sure else 'may change'}"
        judged = Decision(Op.REPLACE, reason, is_sure and verdict.certain, changed, forcing)
        own = _decide_changes(row, desired, changed, NO_VERDICT)
        return own if own.op is Op.REPLACE and own.certain else judged
    if not (changed or row.pending or row.reclaimable) and same(row.metadata, desired.metadata):
        return _KEEP
    # In a plan, a changed property whose value is unknown may turn out to be unchanged.
    known = frozenset(key for key in changed if is_known(desired.values.get(key)))
    if row.reclaimable:  # it is safe to reclaim only with the properties that it had
        if changed:
            return Decision(Op.REPLACE, "it has given up what it held", bool(known), changed)
        return Decision(Op.UPDATE, "it takes back what it gave up")
    if row.pending == Action.CREATE and not row.nested:
        if not changed:
            return Decision(Op.CREATE, "its create is unfinished")
        reason = f"its create is unfinished, and {_listed(changed)} changed"
        return Decision(Op.REPLACE, reason, bool(known) and not row.in_doubt, changed, changed)
    if replacement := _replacement(row, desired, changed, known):
        return replacement
    if row.pending:
        op = Op.CREATE if row.pending == Action.CREATE else Op.UPDATE
        return Decision(op, f"its {row.pending.lower()} is unfinished", True, changed)
    if changed:
        new_metadata = is_known(desired.metadata) and not same(row.metadata, desired.metadata)
        return Decision(
            Op.UPDATE, f"{_listed(changed)} changed", bool(known) or new_metadata, changed
        )
    return Decision(Op.UPDATE, "its metadata changed", is_known(desired.metadata))


def choose(
    current: Row | None, retired: Sequence[Row], decide: Callable[[Row | None], Decision]
) -> Choice:
    """Decide for the current row, or restore a retired row if that takes less work."""
    best = Choice(decide(current), current, current)
    for row in retired:
        if best.decision.op is Op.KEEP:
            break
        if row.released or row.in_doubt or row.has_no_object:
            continue
        try:
            decision = decide(row)
        except Invalid:
            continue
        if not (decision.certain and best.decision.certain):
            if decision.op is Op.REPLACE and decision.certain:
                continue
            reason = "it may give way to an earlier object, which is still there"
            op = Op.CREATE if current is None or current.has_no_object else Op.REPLACE
            best = Choice(
                best.decision._replace(op=op, reason=reason, certain=False), current, current
            )
        elif _cost(row, decision) < _cost(best.row, best.decision):
            best = Choice(decision, row, current)
    return best


def _cost(row: Row | None, decision: Decision) -> int:
    """Rank a decision: 0 keeps an object, 1 changes it, and 2 makes a new one."""
    if decision.op is Op.REPLACE or row is None or row.has_no_object:
        return 2
    return int(decision.op is not Op.KEEP)


def _decide_external(row: Row, desired: Desired) -> Decision:
    """Decide for a definition with an `external_id`, whose object stoker never changes."""
    if desired.external_id is UNKNOWN:
        return Decision(Op.UPDATE, "its external_id is not yet known", certain=False)
    is_managed_state = desired.type.cls.traits.keeps_state and not row.external
    own = row.reference if is_managed_state else row.physical_id
    if desired.external_id == own and row.pending != Action.DELETE:
        return _KEEP if row.external else Decision(Op.UPDATE, "it becomes external")
    raise WillFail("its external_id is not the ID that it has", hint="give the resource a new name")


def _why_unusable(row: Row, desired: Desired) -> str:
    """Say why a row's object must be replaced whatever its properties, or return empty text."""
    if row.vanished:
        return "it has vanished"
    if row.released or (row.reclaimable and not desired.type.cls.implements("handle_reclaim")):
        return "it has given up what it held"
    if row.unhealthy:
        return "it is marked for replacement"
    if desired.restoring and not desired.restoring <= schema_of(desired.type.cls).updatable:
        return "only a new object can be made from its snapshot"
    pending, traits = "" if row.nested else row.pending, desired.type.cls.traits
    if pending == Action.DELETE:
        return "its delete has begun"
    if traits.replace_always and row.run != desired.run:
        return "its type is replaced by every update"
    if pending and row.failed and (pending == Action.CREATE or traits.replace_failed_update):
        return f"its {pending.lower()} failed"
    return ""


def _changed(row: Row, desired: Desired) -> frozenset[str]:
    """Name the properties that changed, and those that an unfinished update left unsure."""
    changed, cls = _differing(row, desired), desired.type.cls
    if (changed or desired.secret) and cls.implements("revise_changes"):
        new, old = build(cls, desired.values), build(cls, row.properties)
        with contextlib.suppress(NotYetKnown):
            changed = frozenset(
                new.revise_changes(old, changed, frozenset(desired.secret) - {*row.secret})
            )
    return (
        changed.union(row.unsure, desired.restoring) if row.unsure or desired.restoring else changed
    )


def _differing(row: Row, desired: Desired) -> frozenset[str]:
    stored, values = row.properties, desired.values
    if same(stored, values):
        return frozenset()
    if desired.type.template is None:
        # A property that the plugin has gained counts as its default. One it has lost is ignored.
        declared = schema_of(desired.type.cls).properties
        stored = {name: stored.get(name, each.default) for name, each in declared.items()}
    return frozenset(
        key for key in {*stored, *values} if not same(stored.get(key), values.get(key))
    )


def _replacement(
    row: Row, desired: Desired, changed: frozenset[str], known: frozenset[str]
) -> Decision | None:
    """Return a decision to replace if the changes need one or may, and otherwise None."""
    resolved = desired.type
    if immutable := sorted(key for key in known & resolved.immutable if key in row.properties):
        raise Invalid("it is immutable, so its value cannot change", immutable[0])
    if not changed or resolved.template is not None:
        return None
    forcing = changed - schema_of(resolved.cls).updatable - resolved.immutable
    if forcing & known:
        return Decision(Op.REPLACE, f"{_listed(forcing & known)} changed", True, changed, forcing)
    unclear = bool(forcing)
    if resolved.cls.implements("needs_replacement"):
        try:
            old = build(resolved.cls, row.properties)
            if reason := build(resolved.cls, desired.values).needs_replacement(old):
                return Decision(Op.REPLACE, str(reason), bool(known), changed, changed)
        except NotYetKnown:
            unclear, forcing = True, forcing or changed - known
    if unclear:
        return Decision(Op.REPLACE, f"{_listed(forcing)} may change", False, changed, forcing)
    return None


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names))


# Removing a row that the goal does not want


class Fate(enum.Enum):
    """What happens to a row that is removed."""

    DELETE = "delete its object"
    SNAPSHOT = "take a snapshot, and then delete its object"
    RETAIN = "leave its object as it is"
    DETACH = "make its nested stack a root stack"
    DROP = "drop the row alone, which has no object of its own"


class Removal(NamedTuple):
    """A row's fate, and the reason for it."""

    fate: Fate
    reason: str = ""

    @property
    def destroys(self) -> bool:
        return self.fate in (Fate.DELETE, Fate.SNAPSHOT)


def decide_removal(
    state: StackState,
    row: Row,
    catalog: Catalog,
    action: str,
    policy: Json = None,
    leaving: Container[Row] = (),
) -> Removal:
    """Decide the fate of an unwanted row. The planner lists it, and the clean-up carries it out.

    A plan passes the deletion `policy` that the run would have recorded by then, and the other rows
    that would be `leaving`. If several rows have one object, only the last to be removed deletes
    it.
    """
    if row.has_no_object:
        return Removal(Fate.DROP)
    policy = policy or row.deletion_policy
    is_unowned = row.external or (row.adopted is not None and not row.nested)
    is_undone_import = action == Action.ROLLBACK and row.token in state.stack.imported
    if policy == "Retain" or is_unowned or is_undone_import:
        return Removal(Fate.DETACH if row.nested else Fate.RETAIN, "it is retained")
    for stack, other in state.shared.get(row.physical_id, ()):
        if is_same_object(row, other, catalog):
            name = (
                stack.name if stack.namespace == state.stack.namespace else "of another namespace"
            )
            return Removal(Fate.RETAIN, f"the stack {name} holds it too")
    for other in () if row.nested else state.known_as(row.physical_id):
        if other is row or other in leaving or (other.external and state.is_leaving(other)):
            continue
        if other.adopted is None and is_same_object(row, other, catalog):
            return Removal(Fate.DROP, f"its object lives on as {state.path(other)}")
    return Removal(Fate.SNAPSHOT if policy == "Snapshot" else Fate.DELETE)
