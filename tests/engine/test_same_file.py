"""A template plans empty whether it came as a file or through Heat's client."""

import json
from dataclasses import replace

import pytest
import yaml

from stoker import Source
from tests.engine.support import hot, many, of, steps, thing, value

ENDS_IN_A_SCRIPT = """\
heat_template_version: 2021-04-16
resources:
  config:
    type: OS::Heat::SoftwareConfig
    properties:
      config: |
        #!/bin/sh
        echo one
"""


def as_client_sends(text):
    return json.dumps(yaml.safe_load(text.strip()), default=str)


def forms(is_nested):
    texts = ENDS_IN_A_SCRIPT, ENDS_IN_A_SCRIPT.strip(), as_client_sends(ENDS_IN_A_SCRIPT)
    if is_nested:
        return [{"template": hot(n=of("n.yaml")), "files": {"n.yaml": each}} for each in texts]
    return [{"template": each} for each in texts]


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(("first", "then"), [(0, 1), (1, 0), (2, 0), (2, 1)])
async def test_the_last_newline_of_a_file_changes_nothing(lab, is_nested, first, then):
    await lab.apply(**forms(is_nested)[first])
    ids = await lab.ids()
    assert steps(await lab.plan(**forms(is_nested)[then])) == []
    await lab.apply(**forms(is_nested)[then])
    assert steps(await lab.plan(existing=True)) == [] and await lab.ids() == ids


@pytest.mark.parametrize("edit", [("one", "two"), ("|", "|-")])
async def test_a_real_change_to_the_last_value_is_planned(lab, edit):
    await lab.apply(ENDS_IN_A_SCRIPT)
    assert steps(await lab.plan(ENDS_IN_A_SCRIPT.replace(*edit))) == [("config", "replace")]


async def test_white_space_that_no_client_takes_away_is_a_change(lab):
    await lab.apply(ENDS_IN_A_SCRIPT.replace("one", "one \\ "))
    assert steps(await lab.plan(ENDS_IN_A_SCRIPT.replace("one", "one \\")))
    sent = [json.dumps(hot(config=value(each))) for each in ("Password:", "Password: ")]
    first, then = (replace(Source.of(each), from_heat_api=True) for each in sent)
    await lab.apply(first)
    assert steps(await lab.plan(then))


@pytest.mark.parametrize("header", ["config: |", "config:\n        |"])
async def test_each_file_is_held_to_its_own_earlier_version(lab, header):
    script = ENDS_IN_A_SCRIPT.replace("config: |", header)
    files = {"a.yaml": script, "b.yaml": script + "outputs: {o: {value: 1}}\n"}
    sent = {f"file:///{name}": as_client_sends(text) for name, text in files.items()}
    await lab.apply(hot(**{name[-6]: of(name) for name in sent}), files=sent)
    assert steps(await lab.plan(hot(**{name[0]: of(name) for name in files}), files=files)) == []


def scaled(name, member):
    sizes = {"min_size": 0, "max_size": 5, "desired_capacity": 1}
    group = of("OS::Heat::AutoScalingGroup", resource={"type": name}, **sizes)
    template = many(2, {"type": name})
    template["resources"]["scaled"] = group
    return Source.of(template, files={name: json.dumps(member)})


async def test_a_members_template_may_be_named_by_its_url(lab):
    await lab.apply(scaled("file:///home/member.yaml", hot(t=thing())))
    grow = {"adjustment_type": "exact_capacity", "scaling_adjustment": 3}
    await (await lab.engine.signal("s", "scaled", grow)).wait()
    assert steps(await lab.plan(scaled("member.yaml", hot(t=thing())))) == []
    emptied = steps(await lab.plan(scaled("member.yaml", hot())))
    assert [op for path, op in emptied if path.endswith("/t")] == ["delete"] * 5
