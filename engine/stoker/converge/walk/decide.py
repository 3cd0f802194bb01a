"""What to do with one resource. Pure, and the same for a plan as for its apply."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stoker.converge.plan import Op
from stoker.converge.walk.goal import ResolvedType
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Action, Invalid, Json, NotYetKnown, Struct, is_known
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import same
from stoker.template import Values


class Desired(NamedTuple):
    """A definition after the property pipeline."""

    type: ResolvedType
    values: Mapping[str, Json]
    secret: frozenset[str] = frozenset()
    lookups: Mapping[str, Json] = {}
    metadata: Json = {}
    secret_metadata: bool = False
    update_policy: Struct | None = None
    raw_update_policy: Json = {}
    external_id: Json = None
    parameters: Values | None = None
    """For a template resource, `values` as its template takes them."""
    run: str = ""
    """The request that wants it; empty in a plan."""


class Decision(NamedTuple):
    op: Op
    reason: str = ""
    certain: bool = True
    """If not, `op` is the most that may be needed."""
    changed: frozenset[str] = frozenset()
    forcing: frozenset[str] = frozenset()
    """The changed properties that cannot be updated in place."""


class Choice(NamedTuple):
    """A decision, and the row that it is about."""

    decision: Decision
    row: Row | None
    """The current row, or the retired one to restore."""
    current: Row | None

    @property
    def restores(self) -> bool:
        return self.row is not self.current

    @property
    def is_new(self) -> bool:
        """Whether an object is to be made."""
        return self.row is None or self.row.has_no_object or self.decision.op is Op.REPLACE


class WillFail(Invalid):
    """As in Heat, this fails the resource in its turn, and does not refuse the whole request."""


_KEEP = Decision(Op.KEEP)


def decide(row: Row | None, desired: Desired) -> Decision:
    """Raises `Invalid` for a change that may not be made at all.

    `CREATE` of a row that is not blank means that its unfinished create is to be finished.
    """
    if row is None or row.has_no_object or (row.nested and not row.plugin and desired.type.nested):
        return Decision(Op.CREATE)
    if row.plugin != desired.type.identity:
        return Decision(Op.REPLACE, f"it was a {row.type}, which is another kind of thing")
    if desired.external_id is not None:
        return _decide_external(row, desired)
    if reason := _unfit(row, desired):
        return Decision(Op.REPLACE, reason, not row.in_doubt, _changed(row, desired))

    changed = _changed(row, desired)
    if not (changed or row.pending or row.reclaimable) and same(row.metadata, desired.metadata):
        return _KEEP
    sure = frozenset(key for key in changed if is_known(desired.values.get(key)))
    if row.reclaimable:  # with other properties, what it held may no longer be its to take
        if changed:
            return Decision(Op.REPLACE, "it has given up what it held", bool(sure), changed)
        return Decision(Op.UPDATE, "it takes back what it gave up")
    if row.pending == Action.CREATE and not row.nested:
        if not changed:
            return Decision(Op.CREATE, "its create is unfinished")
        reason = f"its create is unfinished, and {_listed(changed)} changed"
        return Decision(Op.REPLACE, reason, bool(sure) and not row.in_doubt, changed, changed)
    if replacement := _replacement(row, desired, changed, sure):
        return replacement
    if row.pending:
        op = Op.CREATE if row.pending == Action.CREATE else Op.UPDATE
        return Decision(op, f"its {row.pending.lower()} is unfinished", True, changed)
    if changed:
        new_metadata = is_known(desired.metadata) and not same(row.metadata, desired.metadata)
        return Decision(
            Op.UPDATE, f"{_listed(changed)} changed", bool(sure) or new_metadata, changed
        )
    return Decision(Op.UPDATE, "its metadata changed", is_known(desired.metadata))


def choose(current: Row | None, retired: Sequence[Row], desired: Desired) -> Choice:
    """Decide for the current row, unless a retired one is nearer to what is wanted."""
    best = Choice(decide(current, desired), current, current)
    for row in retired:
        if best.decision.op is Op.KEEP:
            break
        if row.released or row.in_doubt or row.has_no_object:
            continue
        try:
            decision = decide(row, desired)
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
    if decision.op is Op.REPLACE or row is None or row.has_no_object:
        return 2
    return int(decision.op is not Op.KEEP)


def _decide_external(row: Row, desired: Desired) -> Decision:
    if desired.external_id is UNKNOWN:
        return Decision(Op.UPDATE, "its external_id is not yet known", certain=False)
    if desired.external_id == row.physical_id and row.pending != Action.DELETE:
        return _KEEP if row.external else Decision(Op.UPDATE, "it becomes external")
    raise WillFail("its external_id is not the ID that it has", hint="give the resource a new name")


def _unfit(row: Row, desired: Desired) -> str:
    """Why a row's object cannot serve, whatever its properties."""
    if row.vanished:
        return "it has vanished"
    if row.released or (row.reclaimable and not desired.type.cls.implements("handle_reclaim")):
        return "it has given up what it held"
    if row.unhealthy:
        return "it is marked for replacement"
    if row.pending == Action.DELETE and not row.nested:
        return "its delete has begun"
    if desired.type.cls.traits.replace_always and row.run != desired.run:
        return "its type is replaced by every update"
    beyond_repair = row.pending == Action.CREATE or desired.type.cls.traits.replace_failed_update
    if row.failed and beyond_repair and not row.nested:
        return f"its {row.pending.lower()} failed"
    return ""


def _changed(row: Row, desired: Desired) -> frozenset[str]:
    changed, cls = _differing(row, desired), desired.type.cls
    if (changed or desired.secret) and cls.implements("revise_changes"):
        new, old = build(cls, desired.values), build(cls, row.properties)
        with contextlib.suppress(NotYetKnown):
            changed = frozenset(new.revise_changes(old, changed, desired.secret - {*row.secret}))
    return changed.union(row.unsure) if row.unsure else changed


def _differing(row: Row, desired: Desired) -> frozenset[str]:
    stored, values = row.properties, desired.values
    if same(stored, values):
        return frozenset()
    if desired.type.template is None:
        # A property that the plugin has gained had its default; one that it has lost is nothing.
        known = schema_of(desired.type.cls).properties
        stored = {name: stored.get(name, each.default) for name, each in known.items()}
    return frozenset(
        key for key in {*stored, *values} if not same(stored.get(key), values.get(key))
    )


def _replacement(
    row: Row, desired: Desired, changed: frozenset[str], sure: frozenset[str]
) -> Decision | None:
    resolved = desired.type
    if fixed := sorted(key for key in sure & resolved.immutable if key in row.properties):
        raise Invalid("it is immutable, so its value cannot change", fixed[0])
    if not changed or resolved.template is not None:
        return None
    forcing = changed - schema_of(resolved.cls).updatable - resolved.immutable
    if forcing & sure:
        return Decision(Op.REPLACE, f"{_listed(forcing & sure)} changed", True, changed, forcing)
    unclear = bool(forcing)
    if resolved.cls.implements("needs_replacement"):
        try:
            old = build(resolved.cls, row.properties)
            if reason := build(resolved.cls, desired.values).needs_replacement(old):
                return Decision(Op.REPLACE, str(reason), bool(sure), changed, changed)
        except NotYetKnown:
            unclear, forcing = True, forcing or changed - sure
    if unclear:
        return Decision(Op.REPLACE, f"{_listed(forcing)} may change", False, changed, forcing)
    return None


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names))
