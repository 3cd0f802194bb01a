"""Draws resources, and whole designs."""

from contextlib import suppress

from tests.openstack.fuzz.design import clone, drop_empty_places, group_of, mentioned, of_kind
from tests.openstack.fuzz.kinds import FAMILIES, KINDS
from tests.openstack.fuzz.validity import MOST_RESOURCES, broken, requirements

_TRIES = 12
_MOST_DRAWS = 60
"""A small family may run out of names before a design has its size."""


class NoChoice(Exception):
    """This draw leads to no valid design, so another is made."""


class Drawing:
    """What a function that draws a property of one resource is given."""

    def __init__(self, random, design, key, properties, prefer=None):
        self.random, self.design, self.key, self.properties = random, design, key, properties
        self._prefer = prefer

    def value(self, choices):
        if callable(choices):
            return choices(self)
        return clone(choose(self.random, choices))

    def needed(self, name):
        """Another property of the resource, without which this one cannot be drawn."""
        if name not in self.properties:
            raise NoChoice
        return self.properties[name]

    def reference(self, *kinds, where=None):
        """A reference to a resource of one of the kinds. Now and then that is a new resource."""
        fitting = [
            key
            for kind in kinds
            for key, properties in of_kind(self.design, kind).items()
            if key != self.key and (not where or where(properties))
        ]
        if self._prefer in fitting:
            return {"ref": self._prefer}
        if fitting and self.random.random() < 0.8:
            return {"ref": self.random.choice(fitting)}
        key = new_resource(self.random, self.design, kinds[0])
        if where and not where(self.design["resources"][key]["properties"]):
            raise NoChoice
        return {"ref": key}


def choose(random, choices):
    if not (choices := list(choices)):
        raise NoChoice
    return random.choice(choices)


def attempt(design, edit, tries=_TRIES):
    """Make an edit to a design, trying again until the result is valid. Return what it returns."""
    for _ in range(tries):
        trial = clone(design)
        with suppress(NoChoice):
            result = edit(trial)
            if len(trial["resources"]) <= MOST_RESOURCES and not broken(trial):
                drop_empty_places(trial)
                design.update(trial)
                return result
    raise NoChoice


def new_key(design, stem):
    """A key that neither this design nor one that it came from has had."""
    design["keys"] += 1
    return f"{stem}{design['keys']}"


def new_resource(random, design, name, prefer=None):
    """Add a resource of a kind, with what it brings. It refers to `prefer` if it can."""

    def add(design):
        key, properties = new_key(design, name), {}
        drawing = Drawing(random, design, key, properties, prefer)
        for each, prop in kind.props.items():
            if random.random() < prop.chance:
                properties[each] = drawing.value(prop.draw)
        spelling = {
            each: "name" for each, value in properties.items() if mentioned(value) and by_name
        }
        design["resources"][key] = {
            "kind": name,
            "name": key,
            "place": "",
            "properties": properties,
            "spelling": spelling,
        }
        return key

    kind, by_name = KINDS[name], random.random() < 0.2
    if name in design.get("left_out", ()):
        raise NoChoice
    if design.setdefault("depth", 0) > 4:  # a listener may ask for a pool, and that for a listener
        raise NoChoice
    design["depth"] += 1
    try:
        key = attempt(design, add, max(2, _TRIES // design["depth"]))
        for other, chance in kind.brings.items():
            if random.random() < chance:
                with suppress(NoChoice):
                    new_resource(random, design, other, key)
    finally:
        design["depth"] -= 1
    return key


def any_kind(random, design):
    names = [name for family in design["theme"] for name in FAMILIES[family].kinds]
    return random.choices(names, [KINDS[name].weight for name in names])[0]


def rolling_policy(random):
    return {
        "max_batch_size": random.randint(1, 2),
        "min_in_service": random.randint(0, 2),
        "pause_time": 0,
    }


def _closure(design, keys, neighbours):
    keys = list(keys)
    for key in keys:
        keys += [each for each in neighbours(design, key) if each not in keys]
    return keys


def _dependants(design, key):
    return [each for each in design["resources"] if key in requirements(design, each)]


def _add_place(design, keys, **place):
    """Put resources that are in one place into a new place within it."""
    [within, *others] = {design["resources"][each]["place"] for each in keys}
    if others or group_of(design, keys[0]):
        raise NoChoice
    key = new_key(design, "group" if "count" in place else "nested")
    design["places"][key] = {"name": key, "within": within, **place}
    for each in keys:
        design["resources"][each]["place"] = key


def nest(random, design):
    """Move a resource into a nested template, with its dependants, its requirements or neither."""
    key = choose(random, design["resources"])
    neighbours = random.choice([_dependants, requirements, lambda design, key: ()])
    place = design["resources"][key]["place"]
    keys = _closure(design, [key], neighbours)
    _add_place(design, [each for each in keys if design["resources"][each]["place"] == place])


def _group(random, design):
    """Make a group of a resource, the ports and volumes that it uses, and their dependants."""

    def neighbours(design, key):
        used = mentioned(design["resources"][key]["properties"])
        own = [each for each in used if design["resources"][each]["kind"] in personal]
        return [*own, *_dependants(design, key)]

    personal = ("port", "volume", "floating_ip", "server")
    servers = list(of_kind(design, "server"))
    keys = _closure(design, [choose(random, [*design["resources"], *servers * 6])], neighbours)
    if len(keys) > 6:
        raise NoChoice
    place = {"count": random.choice([1, 2, 2, 3])}
    if len(keys) == 1 and random.random() < 0.6:
        place["inline"] = True
    if random.random() < 0.5:
        place["rolling"] = rolling_policy(random)
    _add_place(design, keys, **place)


def draw_design(random, most, theme, left_out=()):
    """It aims at up to `most` resources, and gets more if the last ones need others."""
    design = {"resources": {}, "places": {}, "keys": 0}
    design |= {"theme": list(theme), "left_out": list(left_out)}
    size = random.randint(4, most)
    for _ in range(_MOST_DRAWS):
        if len(design["resources"]) < size:
            with suppress(NoChoice):
                new_resource(random, design, any_kind(random, design))
    for arrange, chance in (_group, 0.35), (nest, 0.35), (nest, 0.15):
        if random.random() < chance:
            with suppress(NoChoice):
                attempt(design, lambda design, arrange=arrange: arrange(random, design))
    return design
