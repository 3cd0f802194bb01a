"""The fuzzer can fail: each test plants a fault in the product, and expects it to be named."""

import asyncio
import dataclasses
import shlex

import pytest

from stoker import Engine, Rejected
from stoker.plugin import NotFound, Refused
from stoker_openstack.apis.cinder import VOLUMES
from stoker_openstack.apis.neutron import NETWORKS
from stoker_openstack.cinder.volume import Volume
from stoker_openstack.neutron.network import Net
from tests.openstack.fuzz.__main__ import main
from tests.openstack.fuzz.changes import draw_case
from tests.openstack.fuzz.reporting import describe_case
from tests.openstack.fuzz.shrinking import shrink
from tests.openstack.fuzz.trial import play

IMAGES = {"given": "tiny"}, {"given": "other-image"}


def design(**resources):
    """One resource of each given kind, with the given properties."""
    plain = {"place": "", "spelling": {}}
    return {
        "places": {},
        "resources": {
            kind: {"kind": kind, "name": kind, "properties": properties, **plain}
            for kind, properties in resources.items()
        },
    }


def pair(a, b, **options):
    plain = {"changes": [], "drift": [], "move": False, "refresh": False, "ending": "stay"}
    return {"a": a, "b": b} | plain | options


def renaming(**options):
    return pair(design(network={"name": "old"}), design(network={"name": "new"}), **options)


def server(image):
    none = [{"allocate_network": "none"}]
    return design(server={"flavor": {"given": "m1.tiny"}, "image": image, "networks": none})


async def fault_of(case):
    outcome = await play(case)
    assert not outcome.not_created
    return outcome.fault and outcome.fault.kind


def after_update(monkeypatch, cls, extra):
    handle_update = cls.handle_update

    async def update_and_more(self, ctx, old):
        await handle_update(self, ctx, old)
        await extra(self, ctx)

    monkeypatch.setattr(cls, "handle_update", update_and_more)


def misreport(monkeypatch, edit):
    """Have the caller see other steps than the run has."""
    plan, start, real = Engine.plan, Engine.start, {}

    async def false_plan(self, *arguments, **options):
        real[self] = await plan(self, *arguments, **options)
        return dataclasses.replace(real[self], steps=tuple(edit(real[self].steps)))

    monkeypatch.setattr(Engine, "plan", false_plan)
    monkeypatch.setattr(
        Engine, "start", lambda self, _, **options: start(self, real[self], **options)
    )


async def do_nothing(self, ctx, old=None):
    pass


@pytest.mark.parametrize("ending", ["stay", "rollback", "back"])
async def test_with_no_fault_planted_there_is_none(ending):
    assert await fault_of(renaming(ending=ending)) is None


async def test_an_update_that_does_nothing(monkeypatch):
    monkeypatch.setattr(Net, "handle_update", do_nothing)
    assert await fault_of(renaming()) == "unlike a fresh create after the update: name of a network"


@pytest.mark.parametrize(("ending", "stage"), [("rollback", "a rollback"), ("back", "going back")])
async def test_an_update_that_is_not_undone(monkeypatch, ending, stage):
    after_update(monkeypatch, Net, lambda self, ctx: NETWORKS.update(ctx, ctx.id, {"name": "new"}))
    found = await fault_of(renaming(ending=ending))
    assert found == f"unlike a fresh create after {stage}: name of a network"


async def test_an_update_that_fails(monkeypatch):
    async def refuse(self, ctx, old):
        raise Refused("no")

    monkeypatch.setattr(Net, "handle_update", refuse)
    assert await fault_of(renaming()) == "an update failed: UPDATE of OS::Neutron::Net: no"


async def test_an_update_that_changes_more_than_its_plan_names(monkeypatch):
    after_update(monkeypatch, Net, lambda self, ctx: NETWORKS.update(ctx, ctx.id, {"mtu": 1300}))
    assert await fault_of(renaming()) == "not in the plan: mtu of a network changed"


async def test_a_write_that_no_step_accounts_for(monkeypatch):
    misreport(monkeypatch, lambda steps: ())
    after_update(monkeypatch, Net, lambda self, ctx: NETWORKS.update(ctx, ctx.id, {"name": "old"}))
    assert await fault_of(renaming()) == "not in the plan: a network was written to"


async def test_a_replacement_that_the_plan_calls_an_update(monkeypatch):
    misreport(monkeypatch, lambda steps: (each._replace(op="update") for each in steps))
    a, b = (design(volume={"size": 1, "image": each}) for each in IMAGES)
    assert await fault_of(pair(a, b)) == "not in the plan: a volume was deleted"


async def test_a_rebuild_that_the_plan_does_not_mark(monkeypatch):
    misreport(monkeypatch, lambda steps: (each._replace(erases="") for each in steps))
    assert await fault_of(pair(*map(server, IMAGES))) == "not in the plan: a server was rebuilt"
    found = await fault_of(pair(*map(server, IMAGES), ending="rollback"))
    assert found == "not in the plan that was rolled back: a server was lost"


async def test_a_replacement_for_a_spelling(monkeypatch):
    plan = Engine.plan

    async def replacing(self, *arguments, **options):
        forced = ["network"] if await self.stacks() else []
        return await plan(self, *arguments, replace=forced, **options)

    monkeypatch.setattr(Engine, "plan", replacing)
    a, b = design(network={}), design(network={})
    b["resources"]["network"]["spelling"] = {"admin_state_up": "default"}
    assert await fault_of(pair(a, b)) == "destroyed with no change of meaning: a network"


async def test_a_refusal_that_comes_after_a_change(monkeypatch):
    start = Engine.start

    async def refuse_late(self, plan, **options):
        await (run := await start(self, plan, **options)).wait()
        if plan.action == "UPDATE":
            raise Rejected("too late")
        return run

    monkeypatch.setattr(Engine, "start", refuse_late)
    assert await fault_of(renaming()) == "a refused update wrote: PUT"


async def test_an_update_that_erases_the_key_of_another_tool(monkeypatch):
    after_update(
        monkeypatch, Volume, lambda self, ctx: VOLUMES.update(ctx, ctx.id, {"metadata": {}})
    )
    a, b = design(volume={"size": 1, "metadata": {"role": "web"}}), design(volume={"size": 1})
    found = await fault_of(pair(a, b, drift=[{"key": "volume", "add": True}]))
    assert found == "what another tool added: an update removed a key of a volume"


async def test_drift_that_a_refresh_does_not_see(monkeypatch):
    async def see_nothing(self, ctx):
        return {}

    monkeypatch.setattr(Net, "observe", see_nothing)
    same = design(network={"name": "old"})
    case = pair(same, same, drift=[{"key": "network", "edit": "name"}], refresh=True)
    assert await fault_of(case) == "unlike a fresh create after the update: name of a network"


async def test_drift_that_is_not_there(monkeypatch):
    async def imagine(self, ctx):
        return {"name": "imagined"}

    monkeypatch.setattr(Net, "observe", imagine)
    assert (await fault_of(renaming())).startswith("a check failed after the update")


async def test_a_delete_that_leaves_its_object(monkeypatch):
    async def forget(self, ctx):
        raise NotFound(ctx.id)

    monkeypatch.setattr(Net, "handle_delete", forget)
    assert await fault_of(renaming()) == "left after a delete: a network"


async def first_fault(word):
    for case in map(draw_case, range(100)):
        if (outcome := await play(case)).fault and word in outcome.fault.kind:
            return case, outcome
    pytest.fail("no seed met the fault")


def test_a_drawn_case_meets_a_fault_and_is_shrunk_and_replayed(monkeypatch, capsys):
    async def forget(self, ctx):
        raise NotFound(ctx.id)

    monkeypatch.setattr(Net, "handle_delete", forget)
    case, outcome = asyncio.run(first_fault("left after a delete"))
    case, outcome = asyncio.run(shrink(case, outcome))
    assert [each["kind"] for each in case["b"]["resources"].values()] == ["network"]

    text = describe_case(case, outcome, live=False)
    assert text.count("type: OS::Neutron::Net") == 2  # in A and in B
    assert main(shlex.split(text.splitlines()[-1])[3:]) == 1
    assert f"Fault: {outcome.fault.kind}" in capsys.readouterr().out
