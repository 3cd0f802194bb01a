"""Drift: what a person or another tool does to a stack's objects, through the services.

Each act names the `key` of a resource, and one thing to do to its first object:

    {"edit": PROPERTY}              give the property the value that its `by_hand` has
    {"remove": NOUN, "which": N}    remove the object, or one of its parts or links
    {"add": true}                   add a key or a rule, as its kind's `foreign` does
"""

from stoker.plugin import Refused
from tests.openstack.fuzz.design import paths
from tests.openstack.fuzz.kinds import KINDS
from tests.openstack.fuzz.kinds.base import FOREIGN
from tests.openstack.fuzz.kinds.nova import remove_foreign_key
from tests.openstack.fuzz.snapshot import look
from tests.openstack.nova.support import until


async def carry_out(act, design, snapshot, project):
    """Whether it was done. A service may refuse, as it does the delete of what is in use."""
    kind, path = KINDS[design["resources"][act["key"]]["kind"]], paths(design, act["key"])[0]
    thing, session = snapshot.things.get(snapshot.ids[path]), project.session
    if "remove" in act:
        own = [
            each
            for each in snapshot.things.values()
            if each.noun == act["remove"] and path in snapshot.owners(each)
        ]
        # The services list in no fixed order, and a replay must remove the same thing.
        labels = dict(zip(snapshot.things, snapshot.describe(), strict=True))
        own.sort(key=lambda each: labels[each.id])
        thing = own[act["which"] % len(own)] if own else None
    if thing is None:
        return False
    try:
        if "remove" in act:
            await thing.remove(session)
            await until(lambda: _is_gone(project, thing))  # a detach shows no state while it lasts
        elif "add" in act:
            await kind.foreign(session, thing)
        elif callable(edit := kind.props[act["edit"]].by_hand):
            await edit(session, thing)
        else:
            await thing.collection.update(session, thing.id, {act["edit"]: edit})
    except Refused:
        return False
    return True


async def _is_gone(project, thing):
    return all(each.id != thing.id for each in await look(project))


def foreign_things(snapshot):
    """The things that another tool added, or added a key to."""
    return [
        each
        for each in snapshot.things.values()
        if FOREIGN in (each.fields.get("description"), *each.fields.get("metadata", ()))
    ]


async def remove_foreign(thing, session):
    if thing.fields.get("description") == FOREIGN:
        await thing.remove(session)
    else:
        await remove_foreign_key(session, thing)
