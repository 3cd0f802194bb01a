"""A design: a stack as plain data, from which its templates are written.

A design has `resources` and `places`, each by a key that stays the same from A to B.

Its resources are drawn from the families of its `theme`, along with whatever those refer to. The
kinds that are `left_out` are never drawn for it.

A resource has its `kind`, its `name` in the template, the key of its `place` ("" is the root), its
`properties`, and the `spelling` of any property that is not written in the plainest way.

A place is a nested template, with a `name`, and the key of the place that it is `within`. If it has
a `count`, it is the member of a group, which may be `rolling`. An `inline` group has one resource,
and no template.

Three forms of value stand for what is known only later:

    {"ref": KEY}, {"ref": KEY, "attr": [...]}    another resource, or an attribute of it
    {"in": KEY, "host": "100.5"}                 an address in a subnet; "" is the resource itself
    {"given": "public"}                          an object that every project starts with
"""

import pickle


def clone(data):
    return pickle.loads(pickle.dumps(data))  # far quicker than copy.deepcopy


def is_reference(value):
    """A container's entry has a key `ref` too, whose value is a reference."""
    return isinstance(value, dict) and isinstance(value.get("ref"), str)


def mentioned(value):
    """The keys of the resources that a value names, at any depth."""
    if isinstance(value, dict):
        if key := value["ref"] if is_reference(value) else value.get("in"):
            return [key]
        value = list(value.values())
    return [key for each in value for key in mentioned(each)] if isinstance(value, list) else []


def properties_of(design, reference):
    """The properties of the resource that a reference or an address names."""
    return design["resources"][reference.get("ref") or reference["in"]]["properties"]


def of_kind(design, kind, **wanted):
    """The properties of the resources of a kind that have these values, by key."""
    return {
        key: each["properties"]
        for key, each in design["resources"].items()
        if each["kind"] == kind and wanted.items() <= each["properties"].items()
    }


def address(subnet, host):
    """A host, which is the last two numbers of an address, in the subnet with these properties."""
    cidr = subnet.get("cidr") or subnet["CidrBlock"]
    return ".".join([*cidr.split(".")[:2], host])


def lineage(design, key):
    """The keys of the places around a resource, from the outermost, and then its own key."""
    keys, place = [key], design["resources"][key]["place"]
    while place:
        keys.insert(0, place)
        place = design["places"][place]["within"]
    return keys


def node(design, key):
    """A resource or a place."""
    return design["resources"].get(key) or design["places"][key]


def group_of(design, key):
    """The group that a resource is in, or None. A group has no place within it."""
    place = design["places"].get(design["resources"][key]["place"])
    return place if place and "count" in place else None


def paths(design, key):
    """The path of a resource in the stack. In a group it has one for each member."""
    *around, name = (node(design, each)["name"] for each in lineage(design, key))
    if not (group := group_of(design, key)):
        return ["/".join([*around, name])]
    last = [] if group.get("inline") else [name]
    return ["/".join([*around, str(index), *last]) for index in range(group["count"])]


def path_seen_from(design, key, index):
    """The path that a reference means, in the group's member of that index or outside a group."""
    return paths(design, key)[index if group_of(design, key) else 0]


def parting(design, one, other):
    """How many places two resources share, and the lineage of each."""
    first, second = lineage(design, one), lineage(design, other)
    shared = next(at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return shared, first, second


def drop_empty_places(design):
    used = {place for key in design["resources"] for place in lineage(design, key)}
    design["places"] = {key: each for key, each in design["places"].items() if key in used}


def moves(a, b):
    """The `moves` that keep every object whose resource or place has another path in B."""
    found = {}
    for key, place in a["places"].items():
        if key in b["places"] and (old := _place_path(a, place)) != (
            new := _place_path(b, b["places"][key])
        ):
            found[old] = new
    carried = dict(found)
    for key in a["resources"]:
        news = paths(b, key) if key in b["resources"] else ()
        for old, new in zip(paths(a, key), news, strict=False):
            if moved_path(old, carried) != new:
                found[old] = new
    return found


def moved_path(path, moves):
    """Where a path is after the moves."""
    for old in sorted(moves, key=len, reverse=True):
        if f"{path}/".startswith(f"{old}/"):
            return moves[old] + path.removeprefix(old)
    return path


def _place_path(design, place):
    around = design["places"].get(place["within"])
    return f"{_place_path(design, around)}/{place['name']}" if around else place["name"]
