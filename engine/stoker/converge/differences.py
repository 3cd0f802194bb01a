"""Values before and after, as a plan shows them."""

from __future__ import annotations

from stoker.converge.decide import Choice, Wanted, same
from stoker.converge.plan import Difference
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Json, is_known
from stoker.plugin.values import MASK


def difference(name: str, old: Json, new: Json, secret: bool = False, **flags: bool) -> Difference:
    known = is_known(new)
    if secret:
        old, new = (None if each is None else MASK for each in (old, new))
    return Difference(name, old, new if known else _spell_unknown(new), known, **flags)


def property_differences(row: Row | None, wanted: Wanted, choice: Choice) -> tuple[Difference, ...]:
    decision, values = choice.decision, wanted.values
    if row is None or row.blank or row.plugin != wanted.kind.identity:
        given = (item for item in values.items() if item[1] is not None)
        return tuple(difference(key, None, value, key in wanted.secret) for key, value in given)
    found = []
    for key in sorted(decision.changed):
        old, new = row.properties.get(key), values.get(key)
        old = row.unsure.get(key, old) if same(old, new) else old
        secret = key in wanted.secret or key in row.secret
        flags = {"forces_replacement": key in decision.forcing, "drifted": key in row.drift}
        found.append(difference(key, old, new, secret, **flags))
    if not same(row.metadata, wanted.metadata):
        secret = row.secret_metadata or wanted.secret_metadata
        found.append(difference("(metadata)", row.metadata, wanted.metadata, secret))
    return tuple(found)


def _spell_unknown(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _spell_unknown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spell_unknown(item) for item in value]
    return UNKNOWN.value if value is UNKNOWN else value
