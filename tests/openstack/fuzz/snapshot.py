"""Asks the services what a project has, and describes that so that two projects can be compared.

Everything that is compared comes from the services' own lists. The ledger is asked only which path
an ID belongs to, in order to pair the objects of two projects and to find an object's step in a
plan. A ledger that is wrong about that makes the two differ; it cannot make them agree.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import anyio

from stoker.plugin import NotFound
from stoker_openstack.apis.neutron import Extended
from stoker_openstack.collection import Collection
from tests.openstack.fuzz.design import address, is_reference, path_seen_from, paths
from tests.openstack.fuzz.kinds import CORE_LISTINGS, KINDS
from tests.openstack.fuzz.kinds.base import OWNER, Listing

STACK = "fz"
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MARK = re.compile(r" ?\[stoker:[^\]]+\]$")
_UNCOMPARED = {
    # IDs
    *("id", "project_id", "tenant_id", "user_id", "links", "hostId", "standard_attr_id"),
    *("os-vol-tenant-attr:tenant_id", "service_uuid", "project"),
    # Times and counts of changes
    *("created", "updated", "created_at", "updated_at", "revision_number", "rebuilds"),
    "OS-SRV-USG:launched_at",
    # The key of metadata that has the create token
    "stoker",
}
_MADE_UNASKED = {"port", "volume", "security group", "security group rule"}


@dataclass
class Thing:
    """An object or a link, as its service has it."""

    noun: str
    id: str
    fields: dict
    holders: tuple
    """What a resource names if this is its part or its link."""
    listing: Listing
    collection: Collection | None
    """None for a link."""
    remove: Callable
    is_default: bool = False
    """Whether it is the project's default security group, or a rule of that."""


async def look(project):
    """All that a project has, once no service is at work on it."""
    for _ in range(120):
        things = await _list(project)
        if not any(map(_is_busy, things)):
            break
        await anyio.sleep(1)
    defaults = {
        each.id
        for each in things
        if (each.noun, each.fields.get("name")) == ("security group", "default")
    }
    for each in things:
        each.is_default = bool(defaults & {each.id, *each.holders})
    return things


def _is_busy(thing):
    state = thing.fields.get("provisioning_status") or thing.fields.get("status") or ""
    return bool(
        thing.fields.get("OS-EXT-STS:task_state") or re.fullmatch(thing.listing.busy, state)
    )


async def _list(project):
    objects, links = [], []
    for listing in project.listings:
        if _is_untouched(project, listing):
            continue
        parents = [each.id for each in objects if each.collection is listing.under]
        for parent in parents if listing.under else [None]:
            collection = listing.collection.under(parent) if parent else listing.collection
            if _is_unwritten(project, collection):
                continue
            for live in await _list_one(project, listing, collection):
                objects.append(_object(listing, collection, live, parent))
                links += [_link(listing, each) for each in listing.links(live)]
    return objects + links


def _is_untouched(project, listing):
    """Whether a collection is empty because nothing was ever sent to it, which saves a request.

    A service makes ports, volumes, groups and rules for a project without being asked. The
    listings beyond the core are there only in a trial that uses them.
    """
    if listing.under or listing.collection.noun in _MADE_UNASKED:
        return False
    if not any(listing is each for each in CORE_LISTINGS):
        return False
    return not any(path.endswith(listing.collection.path) for path in project.recorder.paths)


def _is_unwritten(project, collection):
    """Likewise for an extension's collection under a parent, which a cloud may not even have."""
    paths = project.recorder.paths
    return isinstance(collection, Extended) and not any(
        it.endswith(collection.path) for it in paths
    )


async def _list_one(project, listing, collection):
    """An object that goes while it is read is left out."""
    try:
        listed = await collection.list(project.session, **listing.query(project.id))
        return [
            each | (await listing.more(project, each) if listing.more else {})
            for each in listed
            if listing.only(project, each)
            if not listing.is_shared or project.recorder.has_made(collection, each)
        ]
    except NotFound:
        return [] if listing.under else await _list_one(project, listing, collection)


def _object(listing, collection, live, parent):
    def remove(session):
        return listing.remove(session, live) if listing.remove else collection.delete(session, id)

    id = live[collection.id_key]
    fields = {key: each for key, each in live.items() if key not in listing.repeats}
    fields |= dict.fromkeys(listing.unused(live))
    fields |= {"parent": parent} if parent else {}
    holders = tuple(filter(None, listing.holders(live)))
    return Thing(collection.noun, id, fields, holders, listing, collection, remove)


def _link(listing, link):
    id = " ".join([link.noun, *link.ends])
    return Thing(link.noun, id, link.fields, link.ends, listing, None, link.remove or _no_removal)


async def _no_removal(session):
    """The link goes with one of its ends."""


class Snapshot:
    """What a project has, with the path of the resource that each thing belongs to."""

    def __init__(self, project, things, design, ids):
        """`ids` is the ID at each path, and `design` what the stack was last brought to."""
        self.things = {each.id: each for each in things if not each.listing.is_history}
        self.ids = ids
        self._project, borrowed = project, set()
        self.former_owners = {}
        """For a part whose object has been removed by hand, what `owners` gave before that."""
        self._named, self._implying = {}, set()
        """The IDs and other values that each resource has or names, and those that imply some."""
        for key, resource in design["resources"].items():
            kind, properties = KINDS[resource["kind"]], resource["properties"]
            implied = [*kind.implies(design, key, properties)]
            for index, path in enumerate(paths(design, key)):
                texts = self._texts(design, key, index, [properties, implied])
                self._named[path] = {ids.get(path), *texts}
                self._implying |= {path} if implied else set()
                if kind.borrows_id:
                    borrowed.add(path)
        self.paths = {
            id: path for path, id in ids.items() if id in self.things and path not in borrowed
        }

    def _texts(self, design, key, index, value):
        if is_reference(value):
            yield self.ids.get(path_seen_from(design, value["ref"], index))
        elif isinstance(value, dict) and "given" in value:
            yield self._project.given[value["given"]]["id"]
        elif isinstance(value, dict) and "in" in value:
            subnet = design["resources"][value["in"] or key]
            yield address(subnet["properties"], value["host"])
        elif isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from self._texts(design, key, index, each)
        else:
            yield value.replace(OWNER, self._project.word) if isinstance(value, str) else value

    def owners(self, thing):
        """The paths of the resources whose object, part or link a thing may be."""
        if thing.id in self.paths:
            return [self.paths[thing.id]]
        ends = self.ends(thing)
        if len(ends) == 1 and (path := self.paths.get(*ends)):
            return [path]
        owners = [path for path, named in self._named.items() if ends and ends <= named]
        return owners or self.former_owners.get(thing.id, [])

    def ends(self, thing):
        """What a resource names if a thing is its part or its link."""
        return {each for end in self._holders(thing) for each in self._whole(end)}

    def implying(self, ends):
        """The paths of the resources that may make or remove another's link with these ends."""
        return [path for path in self._implying if ends and ends <= self._named[path]]

    def _holders(self, thing):
        """A balancer's port need not name the balancer, which names it."""
        naming = (
            each.id for each in self.things.values() if each.fields.get("vip_port_id") == thing.id
        )
        return tuple(naming) or thing.holders

    def _whole(self, id):
        """An ID, or for a part such as a server's own port, those of its holders."""
        is_part = id in self.things and id not in self.paths
        return self.ends(self.things[id]) if is_part else [id]

    def users(self, id):
        """The paths of the resources that have or name an object, or what it is a part of."""
        whole = {*self._whole(id)}
        users = [path for path, named in self._named.items() if whole and whole <= named]
        return users or self.former_owners.get(id, [])

    def describe(self):
        """The fields of each thing by its label, with nothing in them that is chosen by chance."""
        words = {id: f"<{path}>" for id, path in self.paths.items()}
        for key, each in self._project.given.items():
            words |= {each["id"]: key, each["name"]: key}
        labels = {}
        for thing in self.things.values():
            label = words.get(thing.id) or self._label(thing, words)
            while label in labels.values():
                label += " again"
            labels[thing.id] = words[thing.id] = label
        generated = {id: self._generated(thing) for id, thing in self.things.items()}
        # What copies a generated address, as a pool's member does, must copy the right one.
        addresses = {
            value: f"an address of {labels[id]}"
            for id, values in generated.items()
            for field, value in values
            if field == "ip_address"
        }

        def rewrite(id, field, value):
            if (field, value) in generated[id]:
                return "(generated)"
            if field in self.things[id].listing.copied:
                return addresses.get(value, value)
            if not isinstance(value, str):
                return value
            if field != "name":
                value = words.get(value) or _ID.sub(word_for, value)
            return value.replace(self._project.word, OWNER)

        def word_for(found):
            return words.get(found[0], "(an ID from outside the project)")

        return {
            labels[id]: _plain(thing.fields, thing.listing, partial(rewrite, id))
            for id, thing in self.things.items()
        }

    def _label(self, thing, words):
        parts = [*self._holders(thing)]
        parts += [thing.fields[each] for each in thing.listing.identity if thing.collection]
        return f"{thing.noun} ({', '.join(str(words.get(each, each)) for each in parts if each)})"

    def _generated(self, thing):
        """The fields and values of a thing that were made up, since no template gave them."""
        named = {each for path in self.owners(thing) for each in self._named.get(path, ())}
        # A router's interface takes its subnet's gateway address.
        named |= {each.fields.get("gateway_ip") for each in self.things.values()}
        is_part = thing.id not in self.paths
        return {
            (field, value)
            for field, value in _leaves(thing.fields)
            if (field in thing.listing.generated and value not in named)
            or (field == "name" and (is_part or str(value).startswith(f"{STACK}-")))
        }


def _leaves(value, field=""):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else [(field, x) for x in value]:
            yield from _leaves(each, key)
    else:
        yield field, value


def _plain(value, listing, rewrite=lambda field, value: value, field=""):
    """A value without times, IDs of its own and create tokens, and with its sets in order."""
    if field == "description" and value is None:  # Neutron's default rules have none
        return ""
    if isinstance(value, dict):
        return {
            key: _plain(each, listing, rewrite, key)
            for key, each in value.items()
            if key not in _UNCOMPARED or (key == "id" and field)
        }
    if isinstance(value, list):
        kept = [each for each in value if not str(each).startswith("stoker:")]
        items = [_plain(each, listing, rewrite, field) for each in kept]
        return items if field in listing.ordered else sorted(items, key=_text)
    return rewrite(field, _MARK.sub("", value) if isinstance(value, str) else value)


def _text(value):
    return json.dumps(value, sort_keys=True)


def changed_fields(old, new):
    """The fields in which a thing is not as it was, apart from those that follow from others."""
    before, after = (_plain(each.fields, each.listing) for each in (old, new))
    differing = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    return differing - {*old.listing.derived}


def differences(updated, fresh):
    """How one project differs from another: each time a summary, and the particulars."""
    one, other = updated.describe(), fresh.describe()
    nouns = {
        label: thing.noun
        for snapshot, described in ((updated, one), (fresh, other))
        for label, thing in zip(described, snapshot.things.values(), strict=True)
    }
    for label, noun in nouns.items():
        if label not in other:
            yield f"a {noun} too many", f"{label} is there, and not in a fresh create"
        elif label not in one:
            yield f"a {noun} is missing", f"{label} is in a fresh create, and not there"
        else:
            for field in sorted(one[label].keys() | other[label].keys()):
                if (value := one[label].get(field)) != (wanted := other[label].get(field)):
                    found = f"{label} has {_text(value)}, and a fresh create {_text(wanted)}"
                    yield f"{field} of a {noun}", found
