"""A rollback ends with the original objects, whatever the failed run had done to the ledger."""

import pytest

from stoker.plugin import Refused
from tests.engine.support import failing, hot, of, steps, thing
from tests.simulation.cloud import ReclaimingThing


def group(count, **more):
    return of("OS::Heat::ResourceGroup", count=count, resource_def=thing(), **more)


def fleet(size):
    limits = {"min_size": 0, "max_size": 9, "desired_capacity": size}
    return of("OS::Heat::AutoScalingGroup", resource=thing(), **limits)


CASES = {
    "a fleet shrinks": ({"g": fleet(3)}, {"g": fleet(1)}, {}),
    "a member is removed": (
        {"g": group(2)},
        {"g": group(1, removal_policies=[{"resource_list": ["0"]}])},
        {},
    ),
    "a rename": ({"old": thing()}, {"new": thing()}, {"moves": {"old": "new"}}),
    "a name is moved and used again": (
        {"db": thing(), "web": thing()},
        {"old_db": thing(), "db": thing(), "site": thing()},
        {"moves": {"db": "old_db", "web": "site"}},
    ),
    "a move and a replacement": ({"a": thing()}, {"b": thing(shape=1)}, {"moves": {"a": "b"}}),
    "a replacement that was asked for": ({"db": thing()}, {"db": thing()}, {"replace": ["db"]}),
    "one that was never reached": (
        {"db": thing()},
        {"first": failing(), "db": thing({"depends_on": "first"})},
        {"replace": ["db"]},
    ),
}


@pytest.mark.parametrize("later", [False, True], ids=["at once", "after a cancel"])
@pytest.mark.parametrize(("before", "after", "options"), CASES.values(), ids=CASES)
async def test_the_originals_come_back(lab, before, after, options, later):
    await lab.apply(hot(**before))
    ids, objects = await lab.ids(), set(lab.cloud.objects)
    if later and "first" not in after:
        slow = of("OS::Heat::Delay", {"depends_on": list(after)}, min_wait=50)
        await lab.engine.apply("s", hot(**after, slow=slow), rollback=True, **options)
        await lab.until("slow", "CREATE_IN_PROGRESS")
        await (await lab.engine.cancel("s", rollback=False)).wait()
        result = await (await lab.engine.rollback("s")).wait()
    else:
        result = await lab.attempt(hot(**after, last=failing(*after)), rollback=True, **options)
    assert result.status == "ROLLBACK_COMPLETE"
    assert (await lab.ids(), set(lab.cloud.objects)) == (ids, objects)


@pytest.mark.parametrize("cancel", [False, True])
async def test_a_stack_that_never_completed_is_not_rolled_back_to_nothing(lab, cancel):
    await lab.attempt(hot(db=thing(), bad=failing("db")))
    objects = set(lab.cloud.objects)
    slow = of("OS::Heat::Delay", min_wait=20)
    run = await lab.engine.apply(
        "s", hot(db=thing(), slow=slow, worse=failing("slow")), rollback=True
    )
    if cancel:
        run = await lab.engine.cancel("s")
    assert (await run.wait()).status == "ROLLBACK_FAILED"
    assert set(lab.cloud.objects) == objects


def reclaiming(**properties):
    return of("Sim::ReclaimingThing", key="k", **properties)


@pytest.fixture
async def original_ids(lab):
    """The IDs of a stack whose one object holds a key that it can give up and take back."""
    lab.catalog.add_type("Sim::ReclaimingThing", ReclaimingThing)
    await lab.apply(hot(t=reclaiming()))
    return await lab.ids()


async def has_its_key_back(lab, ids):
    keys = {name: each.fields["key"] for name, each in lab.cloud.objects.items()}
    return await lab.ids() == ids and keys == {ids["t"]: "k"}


@pytest.mark.parametrize(("shape", "replace"), [(1, []), (0, ["t"])])
async def test_an_object_reclaims_what_it_released(lab, original_ids, shape, replace):
    goal = hot(t=reclaiming(shape=shape), bad=failing("t"))
    assert (await lab.attempt(goal, replace=replace, rollback=True)).status == "ROLLBACK_COMPLETE"
    assert await has_its_key_back(lab, original_ids)


@pytest.mark.parametrize("handler", ["handle_create", "handle_release"])
async def test_a_later_goal_restores_an_object_that_released_its_key(
    lab, original_ids, monkeypatch, handler
):
    async def refuse(self, ctx):
        raise Refused("not today")

    monkeypatch.setattr(ReclaimingThing, handler, refuse)
    assert (await lab.attempt(hot(t=reclaiming(shape=1)))).status == "UPDATE_FAILED"
    # A release that failed came before the successor's row, so the old row is still current.
    is_retired = handler == "handle_create"
    changed = [("t", "create"), ("t", "delete")] if is_retired else [("t", "replace")]
    assert steps(await lab.plan(hot(t=reclaiming(size=1)))) == changed
    same = [("t", "restore" if is_retired else "update")]
    assert steps(await lab.plan(hot(t=reclaiming()), refresh=True)) == same
    await lab.apply(hot(t=reclaiming()))
    assert await has_its_key_back(lab, original_ids)


async def test_a_reclaim_that_failed_shows_and_is_tried_again(lab, original_ids, monkeypatch):
    async def refuse(self, ctx):
        raise Refused("not today")

    with monkeypatch.context() as patched:
        patched.setattr(ReclaimingThing, "handle_reclaim", refuse)
        goal = hot(t=reclaiming(shape=1), bad=failing("t"))
        assert (await lab.attempt(goal, rollback=True)).status == "ROLLBACK_FAILED"
    assert (await (await lab.engine.check("s")).wait()).status == "CHECK_FAILED"
    await lab.apply(hot(t=reclaiming()))
    assert await has_its_key_back(lab, original_ids)
