"""Points a resource at its copy in a snapshot, and keeps it so while its template is unchanged."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.converge.walk.decide import Desired
from stoker.ledger.records import Row
from stoker.plugin.values import same


def with_copy(desired: Desired, row: Row | None, asked: Mapping[str, str] | None) -> Desired:
    """Return what is desired of an object, with a copy's ID in place of the template's value.

    `asked` has the copy that this request restores. Without one, the copy that the row was last
    restored from stays, or else the next apply would erase the object once more.
    """
    values = desired.values
    if asked:
        is_done = row and desired.run and desired.run in (row.run, row.restored_by)
        desired = desired._replace(restoring=frozenset(() if is_done else asked))
    elif row and row.restored:
        asked = {key: id for key, (id, was) in row.restored.items() if same(was, values.get(key))}
    if not asked:
        return desired
    restored = {key: [id, values.get(key)] for key, id in asked.items()}
    return desired._replace(values={**values, **asked}, restored=restored)
