"""A plan's steps have whole properties, and a policy can refuse them."""

import httpx
import pytest

from stoker import InvalidInput, Plan
from stoker.api import Api, StaticTokens
from stoker.plugin import hookimpl
from tests.engine.support import attr, hot, of, ref, thing

TOKEN = "a-token-of-the-default-project"


def small(plan):
    for step in plan.steps:
        if step.resolved_type == "Sim::Thing" and step.after and step.after["size"] > 5:
            yield step.path, "it is too large"


def keeps(plan):
    return [(step.path, "it must stay") for step in plan.destroys]


async def test_a_step_has_its_type_and_all_its_properties(lab):
    hidden = {"word": {"type": "string", "hidden": True, "default": "hunter2"}}
    await lab.apply(hot(None, hidden, a=thing(note="hunter2"), gone=thing(size=4)))
    mapping = {"resource_registry": {"My::Thing": "Sim::OldThing"}}
    a = of("My::Thing", size=1, note={"get_param": "word"}, uses=[ref("new"), "known"])
    plan = await lab.plan(hot(None, hidden, a=a, new=thing()), environments=[mapping])
    assert Plan.from_json(plan.to_json()) == plan and "hunter2" not in str(plan.to_json())
    a, gone, new = plan.to_json()["steps"]
    assert {each["resolved_type"] for each in (a, gone, new)} == {"Sim::Thing"}
    assert (a["type"], a["id"], a["unknown"]) == ("My::Thing", (await lab.ids())["a"], ["uses"])
    assert a["before"]["note"] == a["after"]["note"] == "******"
    assert (a["before"]["zone"], a["after"]["uses"]) == ("zone-1", ["(known after apply)", "known"])
    assert (gone["before"]["size"], gone["after"], new["before"], new["id"]) == (4, None, None, "")


async def test_a_refusal_has_the_reason_the_path_and_the_line(lab):
    lab.catalog.add_policy("small", small)
    inner = (
        "heat_template_version: wallaby\nresources:\n  t: {type: Sim::Thing, properties: {size: 6}}"
    )
    with pytest.raises(InvalidInput) as refusal:
        await lab.apply(hot(n={"type": "inner.yaml"}), files={"inner.yaml": inner})
    [fault] = refusal.value.faults
    assert fault.message == 'the policy "small" refuses n/t: it is too large'
    assert fault.location[:2] == ("inner.yaml", 3) and not await lab.engine.stacks()


async def test_it_holds_for_every_way_to_a_goal(lab):
    await lab.apply(hot(t=thing(size=6)))
    await lab.apply(hot(t=thing(size=1)))
    saved = Plan.from_json((await lab.plan(hot(t=thing(size=7)))).to_json())
    delete = await lab.engine.plan_delete("s")
    lab.catalog.add_policy("small", small)
    lab.catalog.add_policy("keeps", keeps)
    tenant = lab.engine.tenant("default", allow=["Sim::*"], share_credentials=True)
    for request in (
        lambda: tenant.apply("s", hot(t=thing(size=6))),
        lambda: lab.engine.start(saved),
        lambda: lab.engine.start(saved, exact=False),
        lambda: lab.engine.rollback("s"),
        lambda: lab.engine.delete("s"),
        lambda: lab.engine.start(delete),
    ):
        with pytest.raises(InvalidInput, match="the policy"):
            await request()
    assert (await lab.fields("t"))["size"] == 1


async def test_it_holds_for_heats_api(lab):
    lab.catalog.add_policy("small", small)
    transport = httpx.ASGITransport(Api(lab.engine, auth=StaticTokens({"default": TOKEN})))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        body = {"stack_name": "s", "template": hot(t=thing(size=6))}
        reply = await client.post("/v1/default/stacks", json=body, headers={"X-Auth-Token": TOKEN})
    assert reply.status_code == 400 and "too large" in reply.text


@pytest.mark.parametrize(
    "policy", [lambda plan: 1 / 0, lambda plan: ["no"], lambda plan: True, "missing_module:policy"]
)
async def test_a_policy_that_is_broken_refuses_every_plan(lab, policy):
    class Plugin:
        @hookimpl
        def stoker_policies(self):
            return {"broken": policy}

    lab.catalog.register(Plugin())
    with pytest.raises(InvalidInput, match=r'policy "broken" .*failed'):
        await lab.plan(hot(t=thing()))


async def test_a_hook_that_raises_refuses_every_plan(lab):
    class Plugin:
        @hookimpl
        def stoker_policies(self):
            raise OSError("rules.json is missing")

    lab.catalog.register(Plugin())
    with pytest.raises(InvalidInput, match=r"rules\.json is missing"):
        await lab.plan(hot(t=thing()))


async def test_a_start_that_is_not_exact_destroys_nothing_unseen(lab):
    lab.catalog.add_policy("keeps", keeps)
    await lab.apply(hot(a=thing()))
    plan = await lab.plan(hot(a=thing(size=1)))
    await lab.apply(hot(a=thing(), db=thing()))
    with pytest.raises(InvalidInput, match="refuses db"):
        await lab.engine.start(plan, exact=False)


async def test_a_value_that_is_now_secret_is_masked_in_what_leaves(lab):
    values, given = {"word": "hunter2-of-old"}, thing(note={"get_param": "word"})
    await lab.apply(hot(None, {"word": {"type": "string"}}, a=given), parameters=values)
    hidden = hot(None, {"word": {"type": "string", "hidden": True}}, b=given)
    assert "hunter2" not in str((await lab.plan(hidden, parameters=values)).to_json())


async def test_a_policy_cannot_change_what_is_applied(lab):
    lab.catalog.add_policy("meddles", lambda plan: plan.steps[0].after["value"].append(2))
    template = hot({"o": attr("v", "value")}, v=of("OS::Heat::Value", value=[1]))
    assert await lab.apply(template) == {"o": [1]}
