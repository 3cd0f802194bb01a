"""A saved plan is stale only when something that it relied on has changed."""

import pytest

from stoker import Engine, MemoryStore, Missing, Plan, StalePlan
from stoker.engine import staleness
from tests.engine.support import DELAY, hot, thing

FIRST, NEXT = hot(a=thing(), b=thing()), hot(a=thing(size=1), b=thing())


async def ended(starting):
    return await (await starting).wait()


async def saved(lab, kind):
    await lab.apply(FIRST)
    plan = await (lab.plan(NEXT) if kind == "update" else lab.engine.plan_delete("s"))
    return Plan.from_json(plan.to_json())


HARMLESS = {
    "a check": lambda lab: ended(lab.engine.check("s")),
    "the same apply": lambda lab: lab.apply(FIRST),
    "a refresh": lambda lab: lab.apply(FIRST, refresh=True),
    "a new description": lambda lab: lab.apply(FIRST | {"description": "new"}),
    "an export": lambda lab: lab.engine.export("s"),
}


@pytest.mark.parametrize("kind", ["update", "delete"])
@pytest.mark.parametrize("event", HARMLESS)
async def test_it_outlasts(lab, kind, event):
    plan = await saved(lab, kind)
    await HARMLESS[event](lab)
    assert (await ended(lab.engine.start(plan))).status == f"{kind.upper()}_COMPLETE"


async def test_it_outlasts_the_replacement_of_something_else(lab):
    plan = await saved(lab, "update")
    await lab.apply(FIRST, replace=["b"])
    assert (await ended(lab.engine.start(plan))).phase == "succeeded"


@pytest.mark.parametrize(
    ("kind", "template", "options", "message"),
    [
        ("update", NEXT, {}, "a: the plan was to update it, and would now leave it alone"),
        (
            "update",
            hot(a=thing(size=2), b=thing()),
            {},
            "size was to go from 0 to 1, and would now",
        ),
        ("update", hot(a=thing(), b=thing(), c=thing()), {}, "c: .* would now delete it"),
        ("update", hot({"o": 1}, a=thing(), b=thing()), {}, "the output o was to stay as it is"),
        ("update", FIRST, {"replace": ["a"]}, "a: its object was object-., and is now object-2"),
        ("delete", hot(a=thing(), b=thing(), c=thing()), {}, "c: .* would now delete it"),
        ("delete", FIRST, {"replace": ["a"]}, "a: its object was"),
    ],
)
async def test_a_stale_plan_says_what_differs(lab, kind, template, options, message):
    plan = await saved(lab, kind)
    await lab.apply(template, **options)
    with pytest.raises(StalePlan, match=message):
        await lab.engine.start(plan)


async def test_it_does_not_overwrite_a_secret_that_was_changed_since(lab):
    template = hot(
        None, {"word": {"type": "string", "hidden": True}}, a=thing(note={"get_param": "word"})
    )
    await lab.apply(template, parameters={"word": "first"})
    plan = await lab.plan(template, parameters={"word": "second"})
    await lab.apply(template, parameters={"word": "third"})
    with pytest.raises(StalePlan, match="a secret") as refusal:
        await lab.engine.start(plan)
    assert "third" not in str(refusal.value)


async def test_it_is_stale_once_what_it_destroys_is_protected(lab):
    await lab.apply(FIRST)
    plan = await lab.plan(hot())
    await lab.engine.protect("s", "a")
    with pytest.raises(StalePlan, match="it is protected"):
        await lab.engine.start(plan)


async def test_it_does_not_cut_a_later_run_short(lab):
    await lab.apply(DELAY)
    plan = await lab.plan(DELAY)
    await lab.engine.apply("s", DELAY, replace=["d"])
    with pytest.raises(StalePlan, match="UPDATE_IN_PROGRESS"):
        await lab.engine.start(plan)


@pytest.mark.parametrize("has_namesake", [False, True])
@pytest.mark.parametrize("is_create", [False, True])
async def test_the_wrong_state_is_not_taken_for_a_change(lab, has_namesake, is_create):
    plan = await (lab.plan(hot()) if is_create else saved(lab, "update"))
    async with Engine(MemoryStore()) as other:
        if has_namesake:
            await ended(other.apply("s", hot()))
        with pytest.raises(Missing, match="made on another state"):
            await other.start(Plan.from_json(plan.to_json()))


async def test_a_check_that_slips_in_as_it_starts_does_not_stop_it(lab, monkeypatch):
    plan, confirm = await saved(lab, "update"), staleness.confirm

    async def confirm_then_check(*args):
        monkeypatch.undo()
        confirmed = await confirm(*args)
        await ended(lab.engine.check("s"))
        return confirmed

    monkeypatch.setattr(staleness, "confirm", confirm_then_check)
    assert (await ended(lab.engine.start(plan))).status == "UPDATE_COMPLETE"
