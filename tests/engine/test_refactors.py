"""Refactors come with every request, and are each made once."""

import pytest

from stoker import Conflict, InvalidInput, Plan
from tests.engine.support import failing, hot, steps, thing


async def test_a_trade_of_names_is_made_once(lab):
    await lab.apply(hot(a=thing(shape=1), b=thing(shape=2)))
    before, traded = await lab.ids(), hot(b=thing(shape=1), a=thing(shape=2))
    refactors = {"moves": {"a": "b", "b": "a"}}
    plan = await lab.plan(traded, refactors=refactors)
    await (await lab.engine.start(Plan.from_json(plan.to_json()))).outputs()
    assert await lab.ids() == {"a": before["b"], "b": before["a"]}
    await lab.apply(existing=True)
    assert (await lab.plan(traded, refactors=refactors)).empty


async def test_a_trade_is_not_made_again_after_a_failed_run_or_an_adoption(lab):
    await lab.apply(hot(a=thing(shape=1), b=thing(shape=2)))
    traded, refactors = {"b": thing(shape=1), "a": thing(shape=2)}, {"moves": {"a": "b", "b": "a"}}
    await lab.attempt(hot(**traded, last=failing()), refactors=refactors)
    await lab.apply(hot(**traded))
    assert (await lab.plan(hot(**traded), refactors=refactors)).empty
    await (await lab.engine.adopt("s", await lab.engine.abandon("s"))).outputs()
    assert (await lab.plan(hot(**traded), refactors=refactors)).empty


async def test_a_move_that_was_reversed_is_made_again(lab):
    refactors = {"moves": {"a": "b"}}
    await lab.apply(hot(a=thing()))
    await lab.apply(hot(b=thing()), refactors=refactors)
    await lab.apply(hot(a=thing()), moves={"b": "a"})
    [step] = (await lab.plan(hot(b=thing()), refactors=refactors)).steps
    assert (step.op, step.moved_from) == ("keep", "a")


async def test_a_move_that_is_done_leaves_both_names_free(lab):
    refactors = {"moves": {"a": "b"}}
    await lab.apply(hot(a=thing()))
    await lab.apply(hot(b=thing()), refactors=refactors)
    await lab.apply(hot(a=thing(size=1), b=thing()), refactors=refactors)
    assert steps(await lab.plan(hot(a=thing(size=1)), refactors=refactors)) == [("b", "delete")]


async def test_a_new_stack_has_nothing_to_move_or_retain(lab):
    refactors = {"moves": {"a": "b"}, "retain": ["c"]}
    plan = await lab.plan(hot(b=thing()), refactors=refactors)
    assert (steps(plan), plan.warnings) == ([("b", "create")], ())


@pytest.mark.parametrize("rollback", [False, True])
async def test_a_failed_run_does_not_use_them_up(lab, rollback):
    await lab.apply(hot(a=thing(), kept=thing()))
    before, refactors = await lab.ids(), {"moves": {"a": "b"}, "retain": ["kept"]}
    await lab.attempt(hot(b=thing(), last=failing("b")), refactors=refactors, rollback=rollback)
    await lab.apply(hot(b=thing()), refactors=refactors)
    assert await lab.ids() == {"b": before["a"]} and len(lab.cloud.objects) == 2


async def test_an_import_is_not_made_again_after_a_replacement(lab):
    await lab.apply(hot(a=thing()))
    [found] = (await lab.ids()).values()
    await lab.apply(hot(), refactors={"retain": ["a"]})
    assert list(lab.cloud.objects) == [found]
    refactors = {"retain": ["a"], "imports": {"a": found}}
    await lab.apply(hot(a=thing()), refactors=refactors)
    assert await lab.ids() == {"a": found}
    await lab.apply(hot(a=thing(shape=1)), refactors=refactors)
    assert (await lab.plan(hot(a=thing(shape=1)), refactors=refactors)).empty
    await lab.apply(hot(), refactors=refactors)
    assert not lab.cloud.objects


@pytest.mark.parametrize("refactors", [{"moves": {"databse": "new"}}, {"retain": ["databse"]}])
async def test_a_misspelt_path_does_not_become_a_delete(lab, refactors):
    await lab.apply(hot(database=thing()))
    with pytest.raises(InvalidInput, match='did you mean "database"'):
        await lab.plan(hot(new=thing()), refactors=refactors)
    [warning] = (await lab.plan(hot(database=thing()), refactors=refactors)).warnings
    assert "databse" in warning.message
    for template in (hot(database=thing()), hot(database=thing(), last=failing())):
        await lab.attempt(template, refactors=refactors)
        with pytest.raises(InvalidInput, match="databse"):
            await lab.plan(hot(new=thing()), refactors=refactors)


async def test_a_misspelt_path_does_not_become_a_replacement(lab):
    await lab.apply(hot(database=thing(), other=thing(shape=1)))
    with pytest.raises(InvalidInput, match='did you mean "database"'):
        await lab.plan(hot(other=thing()), refactors={"moves": {"databse": "other"}})


async def test_a_misspelt_path_in_another_stack_does_not_become_a_create(lab):
    await lab.apply(hot(database=thing()))
    with pytest.raises(InvalidInput, match='did you mean "database"'):
        await lab.engine.plan("data", hot(db=thing()), refactors={"moves": {"/s/databse": "db"}})


async def test_what_the_template_still_has_cannot_be_retained(lab):
    await lab.apply(hot(a=thing()))
    for template in (hot(a=thing()), hot(a=thing(shape=1))):
        with pytest.raises(InvalidInput, match="still has it"):
            await lab.plan(template, retain=["a"])


async def test_a_stack_waits_for_another_to_take_what_it_gives(lab):
    await lab.apply(hot(db=thing()))
    gives = {"moves": {"db": "/data/db"}}
    with pytest.raises(Conflict, match="`stoker apply data` comes first"):
        await lab.plan(hot(), refactors=gives)
    takes = {"moves": {"/s/db": "db"}}
    await (await lab.engine.apply("data", hot(db=thing()), refactors=takes)).outputs()
    await lab.apply(hot(), refactors=gives)
    await lab.apply(hot(db=thing(size=1)), refactors=gives)  # the name is free again
    assert (await lab.plan(hot(db=thing(size=1)), refactors=gives)).empty
    assert (await lab.engine.plan("data", hot(db=thing()), refactors=takes)).empty


@pytest.mark.parametrize("wrong", [[], {"move": {}}, {"moves": ["a"]}, {"retain": "a"}])
async def test_refactors_of_the_wrong_form(lab, wrong):
    with pytest.raises(TypeError, match="refactors"):
        await lab.plan(hot(), refactors=wrong)
