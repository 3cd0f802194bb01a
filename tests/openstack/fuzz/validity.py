"""Says whether a design's templates would create, and mends a design that a change has broken."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from tests.openstack.fuzz.design import drop_empty_places, group_of, mentioned, parting
from tests.openstack.fuzz.kinds import KINDS

MOST_RESOURCES = 26


def requirements(design, key):
    """The keys of the resources that must exist before this one."""
    resource = design["resources"][key]
    kind, own = KINDS[resource["kind"]], (design, key, resource["properties"])
    return [*mentioned(resource["properties"]), *kind.needs(*own), *kind.depends_on(*own)]


def broken(design):
    """The keys of the first resources found that keep the design from creating. None if it does."""
    resources = design["resources"]
    for key, resource in resources.items():
        if not resources.keys() >= {*mentioned(resource["properties"])}:
            return [key]
    claimed = {}
    for key, resource in resources.items():
        kind, properties = KINDS[resource["kind"]], resource["properties"]
        lacks = any(each.required and name not in properties for name, each in kind.props.items())
        if lacks or not kind.fits(design, key, properties):
            return [key]
        claims = [*kind.claims(design, key, properties)]
        if group_of(design, key) and not all(_is_per_member(design, key, each) for each in claims):
            return [key]
        if "name" in properties and not kind.shares_names:
            claims.append(("name", kind.type, properties["name"]))
        for claim in claims:
            if claim in claimed:
                return [claimed[claim], key]
            claimed[claim] = key
    return _misplaced(design)


def _is_per_member(design, key, claim):
    place = design["resources"][key]["place"]
    return any(design["resources"].get(part, {}).get("place") == place for part in claim)


def _misplaced(design):
    """Resources that reach into a group, crowd an inline one, or make a cycle in a template."""
    graph, causes, crowd = defaultdict(set), {}, {}
    for key, resource in design["resources"].items():
        is_inline = (group_of(design, key) or {}).get("inline")
        if is_inline and crowd.setdefault(resource["place"], key) != key:
            return [key]
        for other in requirements(design, key):
            is_apart = design["resources"][other]["place"] != resource["place"]
            if other == key or (is_apart and group_of(design, other)):
                return [key]
            shared, own, theirs = parting(design, key, other)
            graph[own[shared]].add(theirs[shared])
            causes[own[shared], theirs[shared]] = key
    try:
        TopologicalSorter({key: sorted(each) for key, each in graph.items()}).prepare()
    except CycleError as error:
        return [causes[error.args[1][1], error.args[1][0]]]
    return None


def remove(design, key):
    """Remove a resource, the optional properties that name it, and whatever then cannot stay."""
    doomed = [key]
    while doomed:
        del design["resources"][doomed[-1]]
        for resource in design["resources"].values():
            for name, value in [*resource["properties"].items()]:
                if doomed[-1] not in mentioned(value):
                    continue
                others = isinstance(value, list) and [
                    each for each in value if doomed[-1] not in mentioned(each)
                ]
                if others:
                    resource["properties"][name] = others
                elif not KINDS[resource["kind"]].props[name].required:
                    del resource["properties"][name]
        doomed = broken(design)
    drop_empty_places(design)
