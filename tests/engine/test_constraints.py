"""A parameter's constraint asks its service only about a value that the stack does not have yet."""

import json

import pytest

from stoker import InvalidInput
from stoker.plugin import NotFound
from tests.engine.support import failing, hot, of, value


@pytest.fixture
def offered(lab):
    """The values that meet the constraint `sim.offered`."""
    offered = {"a", "b"}

    async def check(session, name):
        if name not in offered:
            raise NotFound(f"{name} is withdrawn")

    lab.catalog.add_constraint("sim.offered", check)
    return offered


def constrained(kind="string", hidden=False, **resources):
    declared = {
        "type": kind,
        "hidden": hidden,
        "constraints": [{"custom_constraint": "sim.offered"}],
    }
    return hot(
        parameters={"p": declared, "other": {"type": "string"}},
        v=value({"get_param": "other"}),
        **resources,
    )


def request(place, given, **declared):
    """The template and the options that give these parameters to a root or a nested stack."""
    inner = constrained(**declared)
    if place == "root":
        return inner, {"parameters": given}
    holder = {
        "type": of("inner.yaml", **given),
        "stack": of("AWS::CloudFormation::Stack", TemplateURL="inner.yaml", Parameters=given),
    }[place]
    return hot(n=holder), {"files": {"inner.yaml": json.dumps(inner)}}


@pytest.mark.parametrize("place", ["root", "type", "stack"])
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    ("kind", "grown"), [("string", "b"), ("comma_delimited_list", "a,b")], ids=["string", "list"]
)
async def test_a_withdrawn_value_blocks_nothing_until_it_is_new(
    lab, offered, place, hidden, kind, grown
):
    async def apply(p, other):
        template, options = request(place, {"p": p, "other": other}, kind=kind, hidden=hidden)
        await (await lab.engine.apply("s", template, **options)).outputs()

    await apply("a", "1")
    offered.remove("a")
    await apply("a", "2")
    await apply(grown, "3")
    with pytest.raises(InvalidInput, match="does not meet"):
        await apply("c", "4")


async def test_a_rollback_returns_to_a_withdrawn_value(lab, offered):
    await (
        await lab.engine.apply("s", constrained(), parameters={"p": "a", "other": "1"})
    ).outputs()
    offered.remove("a")
    broken, given = constrained(bad=failing()), {"p": "b", "other": "1"}
    run = await lab.engine.apply("s", broken, parameters=given, rollback=True)
    assert (await run.wait()).status == "ROLLBACK_COMPLETE"
