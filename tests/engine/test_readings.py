"""A check and a refresh read each object once, and many at once where their type can."""

import pytest

from stoker.plugin import Refused
from tests.engine.support import many, of, steps
from tests.simulation.cloud import Cloud, Thing


@pytest.fixture
async def reads(lab):
    class Listed(Thing):
        requests = []

        async def read(self, ctx):
            Listed.requests.append("one")
            return await super().read(ctx)

        @classmethod
        async def read_many(cls, ctx, peers):
            Listed.requests.append("many")
            objects = ctx.client(Cloud).objects
            return {peer.id: dict(objects[peer.id].fields) for peer in peers if peer.id in objects}

    lab.catalog.add_type("Sim::Listed", Listed)
    await lab.apply(many(4, of("Sim::Listed")))
    Listed.requests.clear()
    return Listed


async def test_one_request_serves_drift_and_attributes(lab, reads):
    lab.cloud.get((await lab.ids())["g/2"]).fields["size"] = 9
    assert ("g/2", "update") in steps(await lab.plan(existing=True, refresh=True))
    assert "g/2: it has drifted: size" in (await (await lab.engine.check("s")).wait()).reason
    assert reads.requests == ["many", "many"]


async def test_an_object_that_a_listing_lacks_is_read_alone(lab, reads):
    lab.cloud.vanish((await lab.ids())["g/1"])
    assert ("g/1", "replace") in steps(await lab.plan(existing=True, refresh=True))
    assert reads.requests == ["many", "one"]


async def test_each_is_read_once_if_the_listing_fails(lab, reads, monkeypatch):
    async def forbid(cls, ctx, peers):
        raise Refused("you may not list")

    monkeypatch.setattr(reads, "read_many", classmethod(forbid))
    assert (await lab.plan(existing=True, refresh=True)).empty
    assert reads.requests == ["one"] * 4


async def test_a_subclass_with_its_own_read_is_not_given_its_parents(lab, reads):
    class Richer(reads):
        async def read(self, ctx):
            return await super().read(ctx) | {"size": 5}

    lab.catalog.add_type("Sim::Listed", Richer)
    assert len(steps(await lab.plan(existing=True, refresh=True))) == 5
    assert "many" not in reads.requests


@pytest.mark.parametrize(("warns", "looks"), [(False, 4), (True, 8)])
async def test_a_run_observes_again_only_what_warned_its_plan(
    lab, reads, monkeypatch, warns, looks
):
    observed = []

    async def observe(self, ctx):
        observed.append(await self.read(ctx))
        if warns:
            ctx.warn("it looks odd")
        return {}

    monkeypatch.setattr(reads, "observe", observe)
    await lab.apply(existing=True, refresh=True)
    warnings = [each for each in await lab.events() if each.reason == "it looks odd"]
    assert (len(observed), len(warnings)) == (looks, 4 * warns)
