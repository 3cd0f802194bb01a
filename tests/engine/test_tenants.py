"""Tenants cannot see each other's stacks, and each has its own limits and types."""

import pytest

from stoker import (
    InvalidInput,
    Limits,
    Missing,
    Plan,
)
from tests.engine.support import DELAY, hot, many, of, thing


async def test_tenants_are_apart_and_have_their_own_terms(lab):
    red = lab.engine.tenant("red", actor="ann", allow=["OS::Heat::*"], limits=Limits(resources=3))
    blue = lab.engine.tenant("blue")
    run = await red.apply("s", DELAY)
    for peek in (
        blue.stack("s"),
        blue.stack(run.stack_id),
        blue.run(run.id),
        blue.locate(run.stack_id),
    ):
        with pytest.raises(Missing):
            await peek
    assert (await run.wait()).actor == "ann"
    with pytest.raises(InvalidInput, match="not allowed"):
        await red.apply("t", hot(t=thing()))
    with pytest.raises(InvalidInput, match='past the limit "resources"'):
        await red.apply("t", many(5, of("OS::Heat::None")))
    with pytest.raises(InvalidInput, match="turned off"):
        await blue.apply("t", hot(f=of("Local::Directory", path="/tmp/never")))


async def test_other_namespaces_are_resumed_on_their_own_terms(lab):
    async with lab.crashing_engine() as engine:
        run = await engine.tenant("red").apply("s", DELAY)
    async with lab.new_engine(resume=True):
        assert (await lab.engine.tenant("red").stack("s")).interrupted
    engine = lab.new_engine(resume=lambda namespace: engine.tenant(namespace))
    async with engine:
        await (await engine.tenant("red").run(run.id)).outputs()


@pytest.mark.parametrize("deleting", [True, False])
async def test_a_plan_from_json_cannot_name_another_tenants_stack(lab, deleting):
    red, blue = lab.engine.tenant("red"), lab.engine.tenant("blue")
    theirs = await red.apply("s", DELAY)
    await theirs.wait()
    plan = await (red.plan_delete("s") if deleting else blue.plan("s", hot()))
    edited = plan.to_json() | {"namespace": "blue", "stack_id": theirs.stack_id}
    with pytest.raises(Missing):
        await blue.start(Plan.from_json(edited), exact=False)
    assert len(await red.history("s")) == 1


async def test_a_misspelt_name_gets_a_hint_from_its_tenants_names_alone(lab, monkeypatch):
    await (await lab.engine.apply("shop", hot())).wait()
    monkeypatch.setattr(lab.store, "stacks", None)
    with pytest.raises(Missing, match='did you mean "shop"'):
        await lab.engine.stack("shpo")
    with pytest.raises(Missing, match=r'"shpo"$'):
        await lab.engine.tenant("other").stack("shpo")
