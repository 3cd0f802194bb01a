"""A rollback ends with the original objects, whatever the failed run had done to the ledger."""

import pytest

from tests.engine.support import failing, hot, of, thing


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
