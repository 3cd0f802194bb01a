"""The tables that say how to draw a type of resource, and how to see its objects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stoker_openstack.client import Service
from stoker_openstack.collection import Collection


def _nothing(*_):
    return ()


@dataclass(frozen=True)
class Prop:
    """One property of a kind."""

    draw: list | Callable
    """The values to choose from, or a function that is given a `Drawing`."""
    chance: float = 0.2
    """How often a new resource has it."""
    required: bool = False
    default: Any = None
    """The value that means the same as leaving it out."""
    formerly: str = ""
    synonyms: dict = field(default_factory=dict)
    """Other ways to write the texts in it."""
    ordered: bool = False
    """Whether the order of its items has a meaning."""
    by_name: bool = True
    """Whether a reference in it may be a name."""
    grows_only: bool = False
    """Whether the service cannot take an increase back, so that no rollback can."""
    sets: tuple = ()
    """The fields of the object that a change may touch, besides the field of its own name."""
    inherited: bool = False
    """Whether its default is the property of the same name in another resource."""
    by_hand: Any = None
    """Drift: a value for its field, or an async function of a session and the object's `Thing`."""
    guards: bool = False
    """Whether it has drift also where a template relies on its default, as security does."""


def required(draw, **options):
    return Prop(draw, 1, required=True, **options)


@dataclass(frozen=True)
class Kind:
    """A type of resource. Each function is given the design, a resource's key and its properties.

    A design is drawn again until every resource `fits`, and no two have one of the same `claims`.
    """

    type: str
    props: dict[str, Prop]
    weight: float = 1
    """How often it is added, beside the other kinds."""
    alias: str = ""
    extension: str = ""
    """The extension of Neutron that it needs."""
    brings: dict = field(default_factory=dict)
    """The chance that a new one comes with a resource of another kind, by that kind."""
    fits: Callable = lambda design, key, properties: True
    """Whether a fresh create of it works, and has only one possible result."""
    claims: Callable = _nothing
    """Tuples that only one resource may have. In a group, each must have a key from the group."""
    needs: Callable = _nothing
    """The keys that it waits for without naming them. Across templates, that takes `depends_on`."""
    depends_on: Callable = _nothing
    """The keys that it always has in `depends_on`."""
    implies: Callable = _nothing
    """The references to what it joins or parts without naming it, such as a VPC's routers."""
    borrows_id: bool = False
    """Whether its ID is that of another resource's object."""
    shares_names: bool = False
    """Whether two of it may have one name, as far as their `claims` allow."""
    vanishing: tuple = ()
    """Drift: the nouns of the things of this resource that someone may remove."""
    foreign: Callable | None = None
    """An async function of a session and its `Thing`, which adds what another tool might.

    What it adds has the text `FOREIGN`, as a key of metadata or as a part's description.
    """


FOREIGN = "other-tool"
OWNER = "OWNER"
"""Stands for a word of each project's own, in a name that must be unique in the whole cloud."""


@dataclass(frozen=True)
class Listing:
    """How to see the objects of one collection. Every field that it does not name is compared."""

    collection: Collection
    query: Callable = lambda project: {}
    """The filters that leave only the objects of the project with this ID."""
    under: Collection | None = None
    """The collection of its parents, if it is listed for each parent."""
    only: Callable = lambda project, live: True
    """Whether a listed object counts, where no filter can say so."""
    is_shared: bool = False
    """Whether its objects belong to no project. Those that a project's requests made count."""
    is_history: bool = False
    """Whether its objects record past actions. They are not compared, but none may be left."""
    busy: str = r"PENDING_.*|BUILD|REBUILD|RESIZE|DELETED|reserved|(?!error).*ing(-backup)?"
    """A pattern for the states in which the service is at work on an object."""
    repeats: tuple = ()
    """The fields that only repeat what another object or a link says."""
    unused: Callable = _nothing
    """Gives the fields of an object that have no effect, and that no request can clear."""
    generated: tuple = ()
    """The fields, at any depth, that the service chooses unless the template gives the value."""
    copied: tuple = ()
    """The fields that may hold a copy of a port's generated address."""
    derived: tuple = ()
    """The fields that follow from other objects, and so may change without a step of their own."""
    ordered: tuple = ()
    """The lists whose order has a meaning."""
    links: Callable = _nothing
    """Yields the `Link`s that an object lists."""
    holders: Callable = _nothing
    """For an object that is no resource: the IDs that the resource which made it names."""
    identity: tuple = ()
    """For such an object: the fields that tell it from the others of its holders."""
    more: Callable | None = None
    """An async function of a `Project` and an object, which gives further or tidier fields."""
    remove: Callable | None = None
    """An async function of a session and an object, where a plain delete will not do."""
    goes_with_parent: bool = False
    """Whether emptying a project leaves it to the removal of its parent."""


@dataclass(frozen=True)
class Link:
    """A tie that has no ID, such as a route. The resource that made it names all its ends."""

    noun: str
    ends: tuple
    remove: Callable | None = None
    """An async function of a session."""
    fields: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Family:
    """The kinds of one service, or of a few that are drawn together."""

    service: type[Service]
    kinds: dict[str, Kind]
    listings: list[Listing]
    """Each comes after those of the objects that it refers to."""
    fakes: tuple = ()
    """The fake services that it needs besides those of the core, or in their place."""
    given: dict = field(default_factory=dict)
    """The collection of each further object that its kinds name as `given`."""
    admin_paths: str = ""
    """A pattern for the paths whose requests are sent as an admin."""
    is_beneath: bool = False
    """Whether the core's objects refer to its own, and not the other way round."""
    is_live: bool = True
    """Whether two projects of one real cloud can each have its objects."""


# What many kinds draw


def ref(*kinds, where=None):
    return lambda draw: draw.reference(*kinds, where=where)


def some(items, most=2):
    """A list of up to so many different values."""

    def draw_list(draw):
        drawn = [draw.value(items) for _ in range(draw.random.randint(1, most))]
        return [each for at, each in enumerate(drawn) if each not in drawn[:at]]

    return draw_list


def given(*names):
    return [{"given": name} for name in names]


def draw_name(draw):
    return f"{draw.key}-{draw.random.choice('abc')}"


def draw_unique_name(draw):
    return f"{draw_name(draw)}-{OWNER}"


def some_keys(keys, values):
    """A map with some of the keys."""
    return lambda draw: {key: draw.value(values) for key in some(keys, len(keys))(draw)}


NAME = Prop(draw_name, 0.5, by_hand="renamed-by-hand")
DESCRIPTION = Prop(["For the shop", "For the blog"], by_hand="Edited by hand")
KEYS = some_keys(["role", "tier", "port"], ["web", "db", 80])
ENABLED = Prop([False], 0.05, default=True, by_hand=False, guards=True)
TAGS = some(["web", "prod", "blue", "Team A"], 3)
