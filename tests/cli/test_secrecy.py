"""Seeded templates mix secrets with other values. All of the first is masked, and nothing else."""

import json
import os
import random
from itertools import count

import pytest

from tests.cli.templates import group, resource, text, thing, write

MASK = "******"
SEEDS = int(os.environ.get("STOKER_TEST_SEEDS", 25))
READINGS = ("show s", "resources s", "events s", "history s", "timeline s", "graph s", "diff s")


def value(held):
    return resource("OS::Heat::Value", value=held)


class Draw:
    """Each method gives an expression, and its value as it should be shown."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.parameters, self.resources, self.outputs, self.shown = {}, {}, {}, {}
        self.readable = []
        """What earlier resources hold, each with the `get_attr` that reads it."""
        for _ in range(6):
            self.add_resource()

    def word(self, kind):
        return f"{kind}{next(self.numbers):03}x"

    def parameter(self, is_secret):
        name, given = self.word("p"), self.word("SECRET" if is_secret else "public")
        self.parameters[name] = text(given, hidden=is_secret)
        return {"get_param": name}, MASK if is_secret else given

    def text(self, depth):
        kind = self.random.randrange(7 if depth else 3)
        if kind < 2:
            return self.parameter(is_secret=bool(kind))
        if kind == 2:
            return (literal := self.word("literal")), literal
        (one, first), (other, second) = self.text(depth - 1), self.text(depth - 1)
        joined = MASK if MASK in (first, second) else f"{first}-{second}"
        if kind == 3:
            return {"list_join": ["-", [one, other]]}, joined
        if kind == 4:
            call = {"template": "$a-$b", "params": {"$a": one, "$b": other}}
            return {"str_replace": call}, joined
        if kind == 5:
            return {"if": [False, one, other]}, second
        hidden = self.parameter(is_secret=True)[0]
        return {"digest": ["sha256", hidden]}, MASK

    def list(self, depth):
        items = [self.any(depth - 1) for _ in range(self.random.randint(1, 3))]
        written, shown = map(list, zip(*items, strict=True))
        if self.random.random() < 0.3:
            return {"list_concat": [written[:1], written[1:]]}, shown
        return written, shown

    def map(self, depth):
        items = {self.word("key"): self.any(depth - 1) for _ in range(self.random.randint(1, 3))}
        written, shown = ({key: each[i] for key, each in items.items()} for i in (0, 1))
        if self.random.random() < 0.3:
            return {"map_merge": [{key: each} for key, each in written.items()]}, shown
        return written, shown

    def read(self):
        path, shown = self.random.choice(self.readable)
        while not isinstance(shown, str) and self.random.random() < 0.6:
            key = self.random.choice([*shown] if isinstance(shown, dict) else range(len(shown)))
            path, shown = [*path, key], shown[key]
        return {"get_attr": path}, shown

    def any(self, depth):
        if self.readable and self.random.random() < 0.25:
            return self.read()
        return self.random.choice([self.text, self.list, self.map][: 3 if depth else 1])(depth)

    def add_resource(self):
        name, (written, shown) = self.word("r"), self.map(2)
        kind, path = self.random.randrange(3), [name, "value"]
        if kind == 0:
            self.resources[name] = value(written)
        elif kind == 1:
            self.resources[name] = resource("inner.yaml", given=written)
        else:
            self.resources[name] = group(2, resource("inner.yaml", given=written))
            path = [name, "resource.1.value"]
        self.readable.append((path, shown))
        self.outputs[name], self.shown[name] = {"get_attr": path}, shown

    def write(self, **more):
        inner = {"parameters": {"given": {"type": "json"}}, "v": value({"get_param": "given"})}
        write("inner.yaml", **inner, outputs={"value": {"get_attr": ["v", "value"]}})
        write(parameters=self.parameters, outputs=self.outputs, **self.resources, **more)


def held(plan):
    """What a plan shows for the value of each resource that holds one, by its root's name."""
    for step in plan["steps"]:
        for each in step["differences"]:
            if step["type"] == "OS::Heat::Value" and each["name"] == "value":
                yield step["path"].partition("/")[0], each["new"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_is_made_from_a_secret_is_masked_and_nothing_else(stoker, seed):
    (draw := Draw(seed)).write()
    plan = stoker.json("plan s -t main.yaml")
    assert dict(held(plan)) == draw.shown
    printed = [json.dumps(plan), stoker("plan s -t main.yaml").output]
    result = stoker.json("apply s -t main.yaml")
    assert result["outputs"] == draw.shown

    hidden = [name for name, each in draw.parameters.items() if each["hidden"]]
    for each in draw.parameters.values():
        each["default"] += "2"
    secret_text = {"list_join": ["", [{"get_param": name} for name in hidden]]}
    draw.write(bad=thing(value=secret_text, fail=True) | {"depends_on": list(draw.resources)})
    printed += [stoker(f"plan s -t main.yaml{form}").output for form in ("", " --json")]
    printed += [stoker("apply s -t main.yaml --yes", 1).output, json.dumps(result)]
    printed += [stoker(each + form).output for each in READINGS for form in ("", " --json")]
    assert "SECRET" not in "".join(printed)
    rows = {each["path"]: each for each in stoker.json("resources s")}
    for name, shown in draw.shown.items():
        row = rows.get(f"{name}/1/v") or rows.get(f"{name}/v") or rows[name]
        assert json.dumps(row["properties"]["value"]).replace("x2", "x") == json.dumps(shown)


def test_an_update_policy_keeps_its_secrecy_in_a_nested_stack(stoker):
    write("inner.yaml", v=value({"resource_facade": "update_policy"}))
    nested = resource("inner.yaml") | {"update_policy": {"a": {"get_param": "word"}, "b": "plain"}}
    write(parameters={"word": text("SECRET-word", hidden=True)}, n=nested)
    shown = stoker("plan s -t main.yaml").output
    assert "plain" in shown and "SECRET" not in shown


def test_one_hidden_parameter_leaves_the_rest_of_a_group_to_be_read(stoker):
    script = {"list_join": ["=", [{"get_param": "tag"}, {"get_param": "password"}]]}
    write(
        "member.yaml",
        parameters={"password": text(hidden=True), "tag": text()},
        version=value({"get_param": "tag"}),
        script=value(script),
    )
    given = {name: {"get_param": name} for name in ("password", "tag")}
    write(
        parameters={"password": text("SECRET-word", hidden=True), "tag": text("v1")},
        nodes=group(1, resource("member.yaml", **given)),
    )
    stoker("apply s -t main.yaml")
    shown = stoker("plan s -t main.yaml -P tag=v2").stdout
    assert 'tag: "v1" -> "v2"' in shown and "SECRET" not in shown
    assert f"value: {MASK} -> {MASK}" in shown.replace('"', "")
