"""Protection and secrecy stay with a stack that is exported, adopted or retained."""

import json

import pytest

from stoker import Conflict, plain
from tests.engine.support import attr, hot, of, ref, thing

SECRET = "Zq8-hunter2"
HIDDEN = {"pw": {"type": "string", "hidden": True}}
PARAMETER = {"p": {"type": "string", "default": "none"}}
INNER = hot({"o": {"get_param": "p"}}, PARAMETER, x=thing(note={"get_param": "p"}))


async def hand_over(lab, name="s"):
    data = json.loads(json.dumps(await lab.engine.abandon(name)))
    await (await lab.engine.adopt(name, data)).outputs()


async def all_that_is_shown(engine, name):
    views = [await engine.stack(name), await engine.resources(name), await engine.history(name)]
    views.append((await engine.definition(name)).environment)
    return str(plain([*views, [each async for each in engine.events(name)]]))


@pytest.mark.parametrize("path", ["", "db", "n", "n/x"])
async def test_protection_survives_an_export(lab, path):
    await lab.apply(hot(db=thing(), n=of("inner.yaml")), files={"inner.yaml": INNER})
    await lab.engine.protect("s", path)
    await hand_over(lab)
    with pytest.raises(Conflict, match=f"stoker protect {f's {path}'.strip()} --lift"):
        await lab.engine.delete("s")
    await lab.engine.protect("s", path, False)
    await lab.delete()


async def test_a_secret_that_was_read_from_a_peer_survives_an_export(lab):
    template = hot(
        {"o": attr("m", "config")},
        HIDDEN,
        c=of("OS::Heat::SoftwareConfig", config={"get_param": "pw"}),
        m=of("OS::Heat::MultipartMime", parts=[{"config": ref("c")}]),
    )
    await lab.apply(template, parameters={"pw": SECRET})
    await hand_over(lab)
    assert SECRET not in await all_that_is_shown(lab.engine, "s")
    assert SECRET in (await lab.engine.outputs("s"))["o"].value


GIVEN = {"p": {"get_param": "pw"}}
NESTED = {
    "template": of("inner.yaml", **GIVEN),
    "stack": of("AWS::CloudFormation::Stack", TemplateURL="inner.yaml", Parameters=GIVEN),
}


@pytest.mark.parametrize("kind", NESTED)
async def test_a_retained_stack_keeps_its_secrets_and_protections(lab, kind):
    parent = hot({}, HIDDEN, n=NESTED[kind] | {"deletion_policy": "Retain"})
    await lab.apply(parent, files={"inner.yaml": INNER}, parameters={"pw": SECRET})
    await lab.engine.protect("s", "n/x")
    await lab.apply(hot())
    engine, (name,) = lab.engine, [e.name for e in await lab.engine.stacks() if e.name != "s"]
    shown = []
    for step in ({"existing": True}, {"template": INNER, "parameters": {"p": f"{SECRET}-2"}}):
        run = await engine.apply(name, **step)
        await run.outputs()
        shown += [run.plan.to_json(), await all_that_is_shown(engine, name)]
    shown += [await engine.diff(name), (await engine.plan(name, INNER)).to_json()]
    await hand_over(lab, name)
    assert SECRET not in str([shown, await all_that_is_shown(engine, name)])
    with pytest.raises(Conflict, match="protected"):
        await engine.delete(name)
