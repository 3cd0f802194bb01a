"""Describes a decision as a step with its changed values, and suggests moves for deletes."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from stoker.converge.plan import Difference, Op, Step
from stoker.converge.runtime.secrets import masked, redact, shown_id
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.guard import has_nothing_to_lose
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Json, is_known
from stoker.plugin.values import MASK, same
from stoker.secrecy import Secrecy, by_name, either, mask_change


def step_for(node: Node, desired: Desired, choice: Choice) -> Step:
    """Return the step that shows a choice, with its secrets masked."""
    decision, row = choice.decision, choice.row
    op, reason = decision.op, decision.reason
    if choice.restores and op is not Op.IMPORT:
        op, reason = Op.RESTORE, "an earlier object is still there, and fits"
    if op is Op.CREATE and desired.external_id is not None:
        op, reason = Op.IMPORT, "it is external, so it will not be changed or deleted"
    differences = _property_differences(row, desired, choice)
    policy = node.spec.deletion_policy
    if row and not row.has_no_object and op is not Op.IMPORT and policy != row.deletion_policy:
        differences += (difference("(deletion_policy)", row.deletion_policy, policy),)
    is_empty = choice.current is None or has_nothing_to_lose(choice.current)
    return Step(
        node.path,
        node.spec.type,
        op,
        decision.certain and node.certain,
        redact(reason, node.secrets),
        differences,
        nested=desired.type.nested,
        nothing_lost=is_empty and op in (Op.REPLACE, Op.RESTORE),
        erases=redact(choice.erases, node.secrets),
    )


def difference(
    name: str, old: Json, new: Json, secret: Secrecy = False, **more: Json
) -> Difference:
    """Describe one change, with secrets masked and unknown values spelt out."""
    known = is_known(new)
    if secret:
        old, new = mask_change(old, new, secret)
    return Difference(name, old, new if known else _spell_unknown(new), known, **more)


def _property_differences(
    row: Row | None, desired: Desired, choice: Choice
) -> tuple[Difference, ...]:
    decision, values = choice.decision, desired.values
    if row is None or row.has_no_object or row.plugin != desired.type.identity:
        return tuple(
            _with_names(
                difference(name, None, each, desired.secret.get(name, False)), desired.lookups
            )
            for name, each in values.items()
            if each is not None
        )
    found, secrecy = [], row.secrecy
    for key in sorted(decision.changed):
        old, new = row.properties.get(key), values.get(key)
        old = row.unsure.get(key, old) if same(old, new) else old
        if same(old, new):  # it is only applied again
            continue
        secret = either(desired.secret.get(key, False), secrecy.get(key, False))
        flags = {"forces_replacement": key in decision.forcing, "drifted": key in row.drift}
        change = difference(key, old, new, secret, **flags)
        found.append(change if secret else _with_names(change, {**row.lookups, **desired.lookups}))
    if not same(row.metadata, desired.metadata):
        secret = either(row.secret_metadata, desired.secret_metadata)
        found.append(difference("(metadata)", row.metadata, desired.metadata, secret))
    return tuple(found)


def with_properties(
    step: Step, resolved_type: str, row: Row | None, desired: Desired | None
) -> Step:
    """Add a step's type and whole properties. What is secret on either side is masked on both."""
    secret = desired.secret if desired else {}
    if row and row.secret:
        secret = by_name(either(row.secrecy, secret), {})
    before = after = None
    unknown: tuple[str, ...] = ()
    if row:
        before = masked(row.properties, secret)
    if desired:
        after = masked(desired.values, secret)
        for name, each in desired.values.items():
            if each is not None and not is_known(each):
                after[name] = _spell_unknown(after[name])
                unknown += (name,)
    shown = shown_id(row) if row else ""
    return step._replace(
        resolved_type=resolved_type, id=shown, before=before, after=after, unknown=unknown
    )


def with_texts(value: Json, change: Callable[[str], str]) -> Json:
    """Return a value in which each text, at any depth, has been through a function."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def masked_step(step: Step, secrets: Container[str]) -> Step:
    def mask(value: Json) -> Json:
        return with_texts(value, lambda text: MASK if text in secrets else text)

    differences = tuple(e._replace(old=mask(e.old), new=mask(e.new)) for e in step.differences)
    return step._replace(before=mask(step.before), after=mask(step.after), differences=differences)


def _with_names(change: Difference, lookups: Mapping[str, Json]) -> Difference:
    """Add the names that were resolved to the IDs which a difference shows."""
    names = {}
    for key, found in lookups.items():
        path, _, written = key.partition("=")
        if path.partition(".")[0] == change.name and isinstance(found, str):
            name = json.loads(written)
            name = name[0] if isinstance(name, list) and name else name  # with `within`
            shown = json.dumps([change.old, change.new])
            if isinstance(name, str) and name != found and found in shown and MASK not in shown:
                names[found] = name
    return change._replace(names=names) if names else change


def _spell_unknown(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _spell_unknown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spell_unknown(item) for item in value]
    return UNKNOWN.value if value is UNKNOWN else value


class MoveCandidate(NamedTuple):
    """A resource that a plan would create or delete."""

    path: str
    plugin: str
    """Its plugin's identity, or its template's file."""
    values: Mapping[str, Json]


def suggest_moves(
    deleted: Sequence[MoveCandidate], created: Sequence[MoveCandidate]
) -> dict[str, str]:
    """Map each deleted path to a created one that has the same plugin and known values."""
    moves: dict[str, str] = {}
    taken: set[str] = set()
    indexes: dict[tuple[str, tuple[str, ...]], dict[str, dict[str, MoveCandidate]]] = {}
    for new in sorted(created, key=lambda each: each.path.count("/")) if deleted else ():
        if _is_inside(new.path, taken):
            continue
        known = tuple(sorted(name for name, value in new.values.items() if is_known(value)))
        if (new.plugin, known) not in indexes:
            indexes[new.plugin, known] = _index(deleted, new.plugin, known)
        matches = indexes[new.plugin, known].get(_key(new.values, known), {})
        name = _name(new.path)
        old = matches.pop(name if name in matches else next(iter(matches), ""), None)
        if old and old.path != new.path and not _is_inside(f"{old.path}/", moves):
            moves[old.path] = new.path
            taken.add(new.path)
    return moves


def _index(
    deleted: Iterable[MoveCandidate], plugin: str, names: Sequence[str]
) -> dict[str, dict[str, MoveCandidate]]:
    """Group a plugin's deleted resources by their values of the named properties."""
    index: dict[str, dict[str, MoveCandidate]] = {}
    for old in deleted:
        if old.plugin == plugin:
            matches = index.setdefault(_key(old.values, names), {})
            matches[old.path if _name(old.path) in matches else _name(old.path)] = old
    return index


def _key(values: Mapping[str, Json], names: Sequence[str]) -> str:
    return json.dumps([values.get(name) for name in names], sort_keys=True)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_inside(path: str, parents: Container[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in parents:
            return True
    return False
