"""Two stacks are given random requests while a database is on its way from one to the other."""

import contextlib
import random

import anyio
import pytest

from stoker import Rejected
from tests.engine.support import DELAY, failing, hot, ref, thing

GIVES, TAKES = {"moves": {"db": "/data/db"}}, {"moves": {"/s/db": "db"}}
ENDINGS = [{}, {}, {"last": failing()}, DELAY["resources"]]


async def request(engine, draw):
    """Make one request, as a clone from before the move or from after it would."""
    name, is_after = draw.choice(["s", "data"]), draw.random() < 0.75
    resources = {"app": thing(size=draw.randrange(2)), **draw.choice(ENDINGS)}
    if (name == "data") == is_after:
        resources |= {"db": thing(note="db"), "user": thing(uses=[ref("db")])}
        del resources["user" if draw.random() < 0.5 else "app"]
    refactors = {"s": GIVES, "data": TAKES}[name] if is_after else {}
    kind = draw.choice(["apply"] * 5 + ["rollback", "recover", "check"])
    if kind == "check":
        return await engine.check(name)
    if kind == "recover":
        return await engine.recover(name)
    if kind == "rollback":
        plan = await engine.plan_rollback(name)
    else:
        plan = await engine.plan(name, hot(**resources), refactors=refactors)
    if any(step.path == "db" and step.op != "keep" for step in plan.steps):
        return None  # whoever reads that plan turns it down
    run = await engine.start(plan, rollback=kind == "apply" and draw.random() < 0.5)
    if "d" in resources and kind == "apply" and draw.random() < 0.7:
        await anyio.sleep(1)
        return await run.cancel()
    return run


@pytest.mark.parametrize("seed", range(12))
async def test_the_database_is_never_lost_or_doubled(lab, seed):
    draw = random.Random(seed)
    await lab.apply(hot(db=thing(note="db")))
    database = (await lab.ids())["db"]
    for _ in range(12):
        with contextlib.suppress(Rejected):
            if run := await request(lab.engine, draw):
                await run.wait()
        owners = [
            stack.name
            for stack in await lab.engine.stacks()
            for each in await lab.engine.resources(stack.name)
            if each.physical_id == database
        ]
        assert len(owners) == 1
        assert [k for k, e in lab.cloud.objects.items() if e.fields["note"] == "db"] == [database]

    # Whatever has happened, the pull request can still be applied.
    for name, template, refactors in (
        ("data", hot(db=thing(note="db")), TAKES),
        ("s", hot(), GIVES),
    ):
        await (await lab.engine.apply(name, template, refactors=refactors)).outputs()
    assert list(lab.cloud.objects) == [database]
