"""An object has one owner in a ledger."""

import anyio
import pytest

from stoker import InvalidInput
from tests.engine.support import hot, steps, thing

GOAL = hot(db=thing())
RETAINED = hot(db=thing({"deletion_policy": "Retain"}))


async def test_an_import_names_the_stack_that_holds_the_object(lab):
    await lab.apply(GOAL)
    imports = await lab.ids()
    with pytest.raises(InvalidInput, match='belongs to the stack "s", as its "db"'):
        await lab.engine.apply("other", GOAL, imports=imports)
    with pytest.raises(InvalidInput, match="belongs to a stack of another namespace"):
        await lab.engine.tenant("t", clients=[lab.cloud]).apply("other", GOAL, imports=imports)
    await lab.engine.forget("s", "db")
    await (await lab.engine.apply("other", GOAL, imports=imports)).outputs()


async def test_an_adoption_names_the_stack_that_holds_the_object(lab):
    await lab.apply(GOAL)
    with pytest.raises(InvalidInput, match='belongs to the stack "s"'):
        await lab.engine.adopt("other", await lab.engine.export("s"))
    assert [each.name for each in await lab.engine.stacks()] == ["s"]


async def test_another_stack_may_refer_to_an_object_but_not_take_it_over(lab):
    await lab.apply(GOAL)
    external = hot(db=thing({"external_id": (await lab.ids())["db"]}))
    await (await lab.engine.apply("other", external)).outputs()
    with pytest.raises(InvalidInput, match='belongs to the stack "s"'):
        await lab.engine.apply("other", GOAL)


async def test_of_two_imports_that_race_only_the_last_owner_deletes(lab):
    await lab.apply(RETAINED)
    imports = await lab.ids()
    await lab.delete()

    async def take(name):
        await (await lab.engine.apply(name, GOAL, imports=imports)).outputs()

    async with anyio.create_task_group() as tasks:
        for name in ("s", "other"):
            tasks.start_soon(take, name)
    assert steps(await lab.engine.plan_delete("other")) == [("db", "retain")]
    await (await lab.engine.delete("other")).outputs()
    assert lab.cloud.get(imports["db"])
    await lab.delete()
    assert not lab.cloud.objects
