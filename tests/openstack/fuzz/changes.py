"""Draws a case: the design A, the changes that make it B, any drift, and how the trial ends.

A case is plain data:

    a, b      the designs
    changes   the kind of each change that was drawn, for the mix
    move      whether the update is told which resources were renamed
    drift     what is done by hand before the update; see `by_hand`
    refresh   whether the update reads the cloud first
    ending    "stay"; "rollback" to first try the update with a failure at its end; or "back" to A
"""

from contextlib import suppress
from functools import partial
from random import Random

from tests.openstack.fuzz.design import (
    clone,
    group_of,
    is_reference,
    mentioned,
    node,
    of_kind,
    paths,
)
from tests.openstack.fuzz.drawing import (
    Drawing,
    NoChoice,
    any_kind,
    attempt,
    choose,
    draw_design,
    nest,
    new_key,
    new_resource,
    rolling_policy,
)
from tests.openstack.fuzz.kinds import CORE, FURTHER, KINDS
from tests.openstack.fuzz.rendering import SPELLINGS, names_used, render
from tests.openstack.fuzz.validity import broken, remove

SIZE = 14
_FURTHER_SHARE = 0.25
"""How many of the cases are about one of the families beyond the core."""


def _any_property(random, design, wanted):
    """A resource's key and a property's name, for which `wanted(prop, value)` holds."""
    return choose(
        random,
        (
            (key, name)
            for key, resource in design["resources"].items()
            for name, prop in KINDS[resource["kind"]].props.items()
            if wanted(prop, resource["properties"].get(name))
        ),
    )


def _redraw(random, design, key, name):
    """Give a property another value. A list may keep some of its items."""
    resource = design["resources"][key]
    prop, old = KINDS[resource["kind"]].props[name], resource["properties"].get(name)
    new = Drawing(random, design, key, resource["properties"]).value(prop.draw)
    if isinstance(old, list) and callable(prop.draw):
        kept = random.choice([[], old[:1], old[1:], old])[:2]
        new = kept + [each for each in new[: 1 if kept else None] if each not in kept]
    # Most who resize a volume know that it cannot shrink.
    if new == old or (prop.grows_only and new < old and random.random() < 0.7):
        raise NoChoice
    design["resources"][key]["properties"][name] = new  # a draw may have copied the resources


def _mend(random, design, *fixed):
    """Change what a change has left unfitting, as an author would, but no property in `fixed`."""
    for _ in range(4):
        if not (keys := broken(design)):
            return
        key = keys[-1]
        props = KINDS[design["resources"][key]["kind"]].props
        names = [name for name in props if (key, name) not in fixed and props[name].draw]
        for name in random.sample(names, len(names)):
            trial = clone(design)
            properties = trial["resources"][key]["properties"]
            with suppress(NoChoice):
                if name in properties and not props[name].required and random.random() < 0.4:
                    del properties[name]
                else:
                    _redraw(random, trial, key, name)
                if key not in (broken(trial) or ()):
                    design.update(trial)
                    break
        else:
            raise NoChoice


def set_property(random, design):
    key, name = _any_property(random, design, lambda prop, value: prop.draw and value is None)
    _redraw(random, design, key, name)
    _mend(random, design, (key, name))


def change_property(random, design):
    groups = [each for each in design["places"].values() if "count" in each]
    if groups and random.random() < 0.3:
        return _change_group(random, random.choice(groups))
    key, name = _any_property(
        random,
        design,
        lambda prop, value: value is not None and prop.draw and not is_reference(value),
    )
    _redraw(random, design, key, name)
    return _mend(random, design, (key, name))


def _change_group(random, group):
    if random.random() < 0.8:
        group["count"] = random.choice([each for each in range(4) if each != group["count"]])
    elif not group.pop("rolling", None):
        group["rolling"] = rolling_policy(random)


def unset_property(random, design):
    key, name = _any_property(
        random, design, lambda prop, value: value is not None and not prop.required
    )
    del design["resources"][key]["properties"][name]
    _mend(random, design, (key, name))


def respell(random, design):
    spelling = random.choice([*SPELLINGS, "default", "name"])
    before = render(design)
    options = [
        (resource, name)
        for resource in design["resources"].values()
        for name in ["type"] * (spelling == "alias") or KINDS[resource["kind"]].props
    ]
    for resource, name in random.sample(options, len(options)):
        if (name in resource["properties"]) == (spelling in ("default", "alias")):
            continue
        was = dict(resource["spelling"])
        if resource["spelling"].pop(name, None) != spelling:
            resource["spelling"][name] = spelling
        if render(design) != before:
            return
        resource["spelling"] = was
    raise NoChoice


def rewire(random, design):
    key, name = _any_property(random, design, lambda prop, value: mentioned(value))
    old = mentioned(design["resources"][key]["properties"][name])
    _redraw(random, design, key, name)
    if set(mentioned(design["resources"][key]["properties"][name])) == set(old):
        raise NoChoice
    _mend(random, design, (key, name))


def swap(random, design):
    """Two resources of a kind trade the value of a property, or their names in the template."""
    one = choose(random, design["resources"])
    kind = design["resources"][one]["kind"]
    other = choose(random, (each for each in of_kind(design, kind) if each != one))
    first, second = design["resources"][one], design["resources"][other]
    if random.random() < 0.15:
        first["name"], second["name"] = second["name"], first["name"]
        return
    values = first["properties"], second["properties"]
    differing = [name for name in KINDS[kind].props if values[0].get(name) != values[1].get(name)]
    in_both = [name for name in differing if name in values[0] and name in values[1]]
    name = choose(random, differing + in_both * 4)
    for properties, value in zip(
        values, [each.pop(name, None) for each in values[::-1]], strict=True
    ):
        if value is not None:
            properties[name] = value
    _mend(random, design, (one, name), (other, name))


def reorder(random, design):
    """The items of a list, the positions of policies, or the resources get another order."""
    policies = [each for each in of_kind(design, "l7policy").values() if "position" in each]
    if len(policies) > 1 and random.random() < 0.7:
        first, second = random.sample(policies, 2)
        if first["position"] == second["position"]:
            raise NoChoice
        first["position"], second["position"] = second["position"], first["position"]
    elif len(design["resources"]) > 1 and random.random() < 0.05:
        design["resources"] = dict(reversed(design["resources"].items()))
    else:
        key, name = _any_property(
            random, design, lambda prop, value: isinstance(value, list) and len(value) > 1
        )
        items = design["resources"][key]["properties"][name]
        items.append(items.pop(0))


def rename(random, design):
    """A resource or a place gets another name, or resources move to another template."""
    how = random.random()
    if how < 0.15:
        nest(random, design)
    elif how < 0.3:
        key = choose(random, (key for key in design["resources"] if not group_of(design, key)))
        templates = ["", *(key for key, each in design["places"].items() if "count" not in each)]
        resource = design["resources"][key]
        resource["place"] = choose(
            random, (each for each in templates if each != resource["place"])
        )
    else:
        named = (
            key for key in design["resources"] if not (group_of(design, key) or {}).get("inline")
        )
        key = choose(random, [*named, *design["places"]])
        node(design, key)["name"] = new_key(design, "renamed")


def add(random, design):
    key = new_resource(random, design, any_kind(random, design))
    if design["places"] and random.random() < 0.5:
        design["resources"][key]["place"] = random.choice(list(design["places"]))


def remove_resource(random, design):
    size = len(design["resources"])
    remove(design, choose(random, design["resources"]))
    if len(design["resources"]) < max(1, size // 2):
        raise NoChoice


CHANGES = {
    "set": (set_property, 1.25),
    "change": (change_property, 1.5),
    "unset": (unset_property, 1.1),
    "respell": (respell, 1.2),
    "rename": (rename, 1.05),
    "rewire": (rewire, 1.1),
    "swap": (swap, 1.3),
    "reorder": (reorder, 1.4),
    "add": (add, 1),
    "remove": (remove_resource, 1.2),
    "drift": (None, 1.4),
    "other tool": (None, 1.4),
}
"""How to make each kind of change to a design, and its weight."""


def _drift(random, design, is_foreign):
    options = []
    for key, resource in design["resources"].items():
        kind = KINDS[resource["kind"]]
        if not paths(design, key):
            continue
        if is_foreign:
            options += [{"key": key, "add": True}] * bool(kind.foreign)
            continue
        which = random.randrange(6)
        options += [{"key": key, "remove": noun, "which": which} for noun in kind.vanishing]
        options += [
            {"key": key, "edit": name}
            for name, prop in kind.props.items()
            if prop.by_hand is not None
            if name in resource["properties"] or prop.guards
        ]
    return choose(random, options)


def is_fair(case):
    """Whether the law speaks of this case."""
    a, b = case["a"], case["b"]
    is_final = _grows(a, b) or _gives_a_router_a_port(case) or _covers_a_zone(a, b)
    if case["ending"] == "rollback" and is_final:
        return False
    return not _keeps_a_name(case)


def _identity(case, design, key):
    """What two resources of A and B have in common if they have the same object."""
    type = KINDS[design["resources"][key]["kind"]].type
    return key if case["move"] else (type, *paths(design, key)[:1])


def _gives_a_router_a_port(case):
    """Whether a router takes a port that exists. To undo that would delete the port."""

    def routed(design):
        ports = (each["port"]["ref"] for each in of_kind(design, "port_interface").values())
        return {_identity(case, design, key) for key in ports}

    a = case["a"]
    free = {_identity(case, a, key) for key in of_kind(a, "port")} - routed(a)
    return bool(free & routed(case["b"]))


def _covers_a_zone(a, b):
    """Whether a zone is made above one that exists. Designate would not delete it again."""
    old, new = ({each["name"] for each in of_kind(design, "zone").values()} for design in (a, b))
    return any(below.endswith(f".{above}") for below in old for above in new - old)


def _keeps_a_name(case):
    """Whether an unchanged name means another object in B, while the one that it meant stays.

    The law leaves out the ID that such a name resolved to before.
    """
    identity = partial(_identity, case)
    old, new = (
        {
            (identity(design, user), name): identity(design, meant)
            for (user, name), meant in names_used(design).items()
        }
        for design in (case["a"], case["b"])
    )
    staying = {identity(case["b"], key) for key in case["b"]["resources"]}
    return any(old[use] != new[use] and old[use] in staying for use in old.keys() & new.keys())


def _grows(a, b):
    """Whether a property that no rollback can take back differs, under one key or one path."""

    def sizes(design):
        return {
            (place, name): value
            for key, resource in design["resources"].items()
            for name, value in resource["properties"].items()
            if KINDS[resource["kind"]].props[name].grows_only or name == "flavor"  # and so its disk
            for place in (key, *paths(design, key))
        }

    old, new = sizes(a), sizes(b)
    return any(old[each] != new[each] for each in old.keys() & new.keys())


def _theme(seed, left_out):
    """It has a generator of its own, so that a seed gives the same case with `only` its theme."""
    random = Random(f"theme {seed}")
    offered = [name for name, each in FURTHER.items() if each.kinds.keys() - {*left_out}]
    return [random.choice(offered)] if offered and random.random() < _FURTHER_SHARE else CORE


def draw_case(seed, size=SIZE, left_out=(), only=()):
    random = Random(seed)
    a = draw_design(random, size, only or _theme(seed, left_out), left_out)
    while True:
        case = {"a": a, "b": clone(a), "changes": [], "drift": [], "move": random.random() < 0.5}
        count = random.choice([1, 1, 2, 2, 3, 4])
        while len(case["changes"]) < count:
            [name] = random.choices(list(CHANGES), [weight for _, weight in CHANGES.values()])
            with suppress(NoChoice):
                if change := CHANGES[name][0]:
                    attempt(case["b"], lambda design, change=change: change(random, design))
                else:
                    case["drift"].append(_drift(random, a, is_foreign=name == "other tool"))
                case["changes"].append(name)
        case["refresh"] = "drift" in case["changes"] or random.random() < 0.15
        case["ending"] = random.choice(["stay", "stay", "rollback", "back"])
        if is_fair(case):
            return case
