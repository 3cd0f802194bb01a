"""Makes a failing case as simple as it can be while it fails in the same way."""

from contextlib import suppress

from tests.openstack.fuzz.changes import is_fair
from tests.openstack.fuzz.design import clone, drop_empty_places, mentioned, paths
from tests.openstack.fuzz.kinds import KINDS
from tests.openstack.fuzz.trial import play
from tests.openstack.fuzz.validity import broken, remove


async def shrink(case, outcome, live=False, most_plays=400):
    """The simplest case found, and its outcome."""
    case = case | {"changes": []}
    is_simpler = True
    while is_simpler:
        is_simpler = False
        for edit in list(_edits(case)):
            if not (simpler := _edited(case, edit)):
                continue
            if (most_plays := most_plays - 1) < 0:
                return case, outcome
            result = await play(simpler, live)
            if result.fault and result.fault.kind == outcome.fault.kind:
                case, outcome, is_simpler = simpler, result, True
    return case, outcome


def _edited(case, edit):
    """The case after an edit, or None if that changes nothing or makes it invalid."""
    new = clone(case)
    with suppress(KeyError):  # an earlier edit has removed what this one is about
        edit(new)
        a, b = new["a"], new["b"]
        if new == case or any(not each["resources"] or broken(each) for each in (a, b)):
            return None
        for design in (a, b):
            drop_empty_places(design)
            names = [each["name"] for each in design["resources"].values()]
            if len(set(names)) < len(names):
                return None
        new["drift"] = [
            act for act in new["drift"] if act["key"] in a["resources"] and paths(a, act["key"])
        ]
        return new if is_fair(new) else None
    return None


def _edits(case):
    """Functions that each make a case simpler, the boldest first."""
    a, b = case["a"], case["b"]
    keys = list(a["resources"] | b["resources"])
    yield lambda case: case.update(ending="stay")
    yield lambda case: case.update(b=clone(case["a"]))
    for act in case["drift"]:
        yield lambda case, act=act: case.update(drift=[x for x in case["drift"] if x != act])
    yield lambda case: case.update(refresh=any("add" not in act for act in case["drift"]))
    yield lambda case: case.update(move=False)
    for key in keys:
        yield _in_both(remove, key)
    for key in a["places"] | b["places"]:
        yield _in_both(_flatten, key)
        yield _in_both(_simplify_group, key)
    yield _in_both(_strip, None)
    for key in keys:
        yield _in_both(_strip, key)
        yield lambda case, key=key: _undo(case, key, "name", "place")
        yield lambda case, key=key: _undo(case, key, "properties")
        yield _in_both(lambda design, key: design["resources"][key]["spelling"].clear(), key)
    for key in keys:
        values = [design["resources"].get(key, {}).get("properties", {}) for design in (a, b)]
        for name in values[0] | values[1]:
            yield _in_both(_unset, key, name)
            yield lambda case, key=key, name=name: _undo_property(case, key, name)
            for item in [
                x for each in values if isinstance(each.get(name), list) for x in each[name]
            ]:
                yield _in_both(_drop_item, key, name, item)


def _in_both(edit, *arguments):
    def edit_case(case):
        for design in (case["a"], case["b"]):
            with suppress(KeyError):  # only one of the designs has it
                edit(design, *arguments)

    return edit_case


def _flatten(design, key):
    within = design["places"].pop(key)["within"]
    for each in (*design["resources"].values(), *design["places"].values()):
        for field in ("place", "within"):
            if each.get(field) == key:
                each[field] = within


def _simplify_group(design, key):
    if not design["places"][key].pop("rolling", None) and design["places"][key]["count"] > 1:
        design["places"][key]["count"] -= 1


def _strip(design, only):
    """Unset every optional property that names nothing, of one resource or of all."""

    for key, resource in design["resources"].items():
        for name, value in [*resource["properties"].items()] if only in (None, key) else ():
            if KINDS[resource["kind"]].props[name].chance < 0.7 and not mentioned(value):
                del resource["properties"][name]


def _unset(design, key, name):
    del design["resources"][key]["properties"][name]


def _drop_item(design, key, name, item):
    items = design["resources"][key]["properties"][name]
    if item in items and len(items) > 1:
        items.remove(item)


def _undo(case, key, *fields):
    old, new = (case[each]["resources"][key] for each in "ab")
    new |= {each: clone(old[each]) for each in fields}


def _undo_property(case, key, name):
    old, new = (case[each]["resources"][key]["properties"] for each in "ab")
    new[name] = clone(old[name])
