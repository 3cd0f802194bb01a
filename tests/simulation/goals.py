"""Random goals as plain data, the templates that say them, and the world that they mean.

A goal maps names to resources. Each `uses` or is `pinned` to earlier ones, or to `^`: what its
nested stack was given. Every resource hands on a list of objects' IDs.
"""

import copy

from tests.simulation.cloud import ZONES

NAMES = "abcdef"
KEYS = ("k1", "k2", "k3")
NESTED_KINDS = ("nested", "group", "fleet")


def random_goal(random, depth=0):
    names = random.sample(NAMES, random.randint(1, 3 if depth else 5))
    goal = {}
    for name in names:
        goal[name] = _random_resource(random, list(goal), depth)
    return goal


def _random_resource(random, earlier, depth):
    kinds = ["thing"] * 5 + ["value"] + [["nested"] * 2 + ["group", "fleet"], ["nested"], []][depth]
    resource = {"kind": random.choice(kinds), **_random_edges(random, earlier, depth)}
    if resource["kind"] == "thing":
        resource |= {"size": 0, "shape": 0, "note": "", "zone": "north"}
        resource["keyed"] = not depth and random.random() < 0.2
    elif resource["kind"] in NESTED_KINDS:
        resource["members"] = random_goal(random, depth + 1 if resource["kind"] == "nested" else 2)
        resource |= {"count": random.randint(0, 2), "rolling": random.choice((None, None, 0, 2))}
    return resource


def _random_edges(random, earlier, depth):
    provided = [*earlier, *["^"] * bool(depth)]
    return {
        "uses": [name for name in provided if random.random() < 0.4],
        "pinned": [name for name in provided if random.random() < 0.15],
    }


def mutated(random, goal):
    goal = copy.deepcopy(goal)
    for _ in range(random.randint(1, 3)):
        _mutate(random, goal, 0)
    return goal


def _mutate(random, goal, depth):
    name = random.choice(NAMES if random.random() < 0.2 or not goal else list(goal))
    resource, roll = goal.get(name), random.random()
    if resource is None or roll < 0.08:
        earlier = list(goal)[: list(goal).index(name)] if resource else list(goal)
        goal[name] = _random_resource(random, earlier, depth)
    elif roll < 0.2:
        del goal[name]
    elif roll < 0.35:  # a new order, so that edges turn round
        for each in random.sample(list(goal), len(goal)):
            goal[each] = goal.pop(each)
        for position, each in enumerate(goal.values()):
            each.update(_random_edges(random, list(goal)[:position], depth))
    elif resource["kind"] == "thing":
        key = random.choice(("size", "shape", "shape", "note", "zone"))
        choices = {"note": ("", "x", "y"), "zone": (*ZONES, *ZONES.values())}
        resource[key] = random.choice(choices.get(key, (0, 1, 2)))
    elif resource["kind"] in NESTED_KINDS and roll < 0.5:
        resource["count"] = random.randint(0, 3)
    elif resource["kind"] in NESTED_KINDS:
        _mutate(random, resource["members"], depth + 1 if resource["kind"] == "nested" else 2)


class Keys:
    """Hands a few keys and roles round among the things of one goal after another."""

    def __init__(self, random, roles):
        self._random, self._roles, self._given = random, roles, {}

    def assign(self, goal):
        goal, random = copy.deepcopy(goal), self._random
        things = dict(_single_things(goal))
        for key in KEYS if things else ():
            if self._given.get(key) not in things or random.random() < 0.3:
                self._given[key] = random.choice(sorted(things))
        keys = {self._given.get(key): key for key in KEYS}
        for path, thing in things.items():
            thing["keyed"] = keys.get(path)
            if self._roles:
                role = random.choice(("", "host", "guest"))
                thing["role"] = self._given.setdefault(f"role of {path}", role)
        return goal


def _single_things(goal, prefix=""):
    """The things that are in no group, with their paths."""
    for name, each in goal.items():
        if each["kind"] == "thing":
            yield prefix + name, each
        elif each["kind"] == "nested":
            yield from _single_things(each["members"], f"{prefix}{name}/")


def _key(name, thing):
    return name if thing["keyed"] is True else thing["keyed"] or None


def _edges(goal, name, key):
    """Those of a resource's edges that still lead somewhere."""
    earlier = list(goal)[: list(goal).index(name)]
    return [each for each in goal[name][key] if each == "^" or each in earlier]


def request(goal, respelt=False):
    """The arguments of `apply`. Respelt, every type and file has another name."""
    files, registry = {}, {"Site::Thing": "Sim::OldThing"}
    template = _template(goal, "r", files, registry, respelt)
    return {"template": template, "files": files, "environments": [{"resource_registry": registry}]}


def _template(goal, label, files, registry, respelt):
    def ids_of(name):
        if name == "^":
            return {"get_param": "given"}
        kind = goal[name]["kind"]
        if kind in ("group", "fleet"):
            attribute = ["outputs_list", "ids"] if kind == "fleet" else ["ids"]
            return {"list_concat": {"get_attr": [name, *attribute]}}
        if kind == "thing":
            return [{"get_resource": name}]
        return {"get_attr": [name, "value" if kind == "value" else "ids"]}

    def ids(name, key):
        return {"list_concat": [ids_of(each) for each in _edges(goal, name, key)]}

    resources = {}
    for name, each in goal.items():
        kind = each["kind"]
        if kind == "thing":
            files[f"{label}{name}.txt"] = each["note"]
            properties = {key: each[key] for key in ("size", "shape", "zone")} | {
                "note": {"get_file": f"{label}{name}.txt"},
                "uses": ids(name, "uses"),
                "pinned": ids(name, "pinned"),
                "key": _key(name, each),
                "role": each.get("role", ""),
            }
            thing = "Site::Thing" if respelt else "Sim::Thing"
            resources[name] = {"type": thing, "properties": properties}
        elif kind == "value":
            resources[name] = {
                "type": "OS::Heat::Value",
                "properties": {"value": ids(name, "uses")},
            }
        else:
            file = f"{label}{name}{'-too' * respelt}.yaml"
            files[file] = _template(each["members"], label + name, files, registry, respelt)
            member = {"type": file, "properties": {"given": ids(name, "uses")}}
            if respelt and kind == "nested":
                member["type"] = f"Site::{label}{name}"
                registry[member["type"]] = file
            resources |= _nested_resources(name, each, member)
    return {
        "heat_template_version": "wallaby",
        "parameters": {"given": {"type": "json", "default": []}},
        "resources": resources,
        "outputs": {"ids": {"value": {"list_concat": [ids_of(name) for name in list(goal)[-2:]]}}},
    }


def _nested_resources(name, each, member):
    rolling = {"max_batch_size": 1, "min_in_service": each["rolling"]}
    if each["kind"] == "nested":
        return {name: member}
    if each["kind"] == "group":
        group = {"count": each["count"], "resource_def": member}
        policy = {} if each["rolling"] is None else {"rolling_update": rolling}
        return {
            name: {"type": "OS::Heat::ResourceGroup", "properties": group, "update_policy": policy}
        }
    fleet = {"min_size": min(each["count"], 1), "max_size": 3, "resource": member}
    policies = {
        f"{name}-{direction}": {
            "type": "OS::Heat::ScalingPolicy",
            "properties": {
                "auto_scaling_group_id": {"get_resource": name},
                "adjustment_type": "change_in_capacity",
                "scaling_adjustment": step,
            },
        }
        for direction, step in (("up", 2), ("down", -1))
    }
    return {name: {"type": "OS::Heat::AutoScalingGroup", "properties": fleet}, **policies}


def expected_objects(goal, fleets, prefix="", given=()):
    """Each object that a goal means, by path, with paths for IDs; and what the goal hands on.

    `fleets` gives the names of an autoscaling group's members, which signals decide.
    """
    objects, provided = {}, {"^": list(given)}
    for name, each in goal.items():
        path = prefix + name
        uses, pinned = (
            [one for edge in _edges(goal, name, key) for one in provided[edge]]
            for key in ("uses", "pinned")
        )
        if each["kind"] == "thing":
            provided[name] = [path]
            objects[path] = {key: each[key] for key in ("size", "shape", "note")} | {
                "zone": ZONES.get(each["zone"], each["zone"]),
                "uses": uses,
                "pinned": pinned,
                "key": _key(name, each),
                "role": each.get("role", ""),
            }
        elif each["kind"] == "value":
            provided[name] = uses
        else:
            members = fleets(path) if each["kind"] == "fleet" else range(each["count"])
            provided[name] = []
            for stack in [path] if each["kind"] == "nested" else (f"{path}/{n}" for n in members):
                inner, inner_ids = expected_objects(each["members"], fleets, f"{stack}/", uses)
                objects |= inner
                provided[name] += inner_ids
    return objects, [one for name in list(goal)[-2:] for one in provided[name]]


def smaller(goal):
    """Goals that are one step simpler."""
    for name, each in goal.items():
        yield {key: value for key, value in goal.items() if key != name}
        for key in ("uses", "pinned"):
            if each[key]:
                yield goal | {name: each | {key: []}}
        for members in smaller(each.get("members", {})):
            yield goal | {name: each | {"members": members}}
