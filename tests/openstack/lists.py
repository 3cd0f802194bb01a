"""Checks that a type's `read_many` gives what its `read` does, on a fake or on a real service.

The kit's own rule makes do with one object if two samples cannot exist together, and one object is
read with no list. So here a list is always asked for.
"""

import uuid

from stoker.catalog.catalog import Catalog
from stoker.converge.resource.readings import reads_many
from stoker.plugin import Action
from stoker_openstack.collection import Collection
from tests.openstack.contracts import tables

TYPES = Catalog().usable()
CASES = {
    case.type: (table, case)
    for table in tables().values()
    for case in table.cases
    if reads_many(TYPES[case.type].cls)
}
CHANGES_BY_ITSELF = ("age",)


def list_even_one(monkeypatch):
    """Have each list ask for one more object, which does not exist."""
    show_many = Collection.show_many
    monkeypatch.setattr(
        Collection,
        "show_many",
        lambda kind, session, ids: show_many(kind, session, [*ids, str(uuid.uuid4())]),
    )


async def check_list_agrees(case, kit, project):
    internals = kit._harness.internals
    async with case.samples(kit, project=project) as samples:
        stack = await kit.apply(
            {"heat_template_version": "wallaby", "resources": {"it": samples[0]}}
        )
        try:
            [row] = await kit._harness.rows(stack.name)
            listed = await internals.read_many(stack.name, [row])
            shown = await internals.query(stack.name, row, Action.CHECK, "read")
        finally:
            await stack.delete()
    unsteady = dict.fromkeys(CHANGES_BY_ITSELF)
    assert {id: each | unsteady for id, each in listed.items()} == {
        row.physical_id: shown | unsteady
    }
