"""The history says who did what, for longer than the revisions are kept."""

import pytest

from stoker import InvalidInput, Missing, Plan, Retention
from tests.engine.support import hot


async def test_each_request_has_its_actor_message_and_commit(lab):
    author = lab.engine.tenant("default", actor="author", commit="abc")
    plan = Plan.from_json((await author.plan("s", hot())).to_json())
    job = lab.engine.tenant("default", actor="job", message="approved", commit="def")
    await (await job.start(plan)).wait()
    await job.export("s")
    await author.abandon("s")
    assert [(e.verb, e.actor, e.message, e.commit) for e in await lab.engine.history("s")] == [
        ("apply", "job", "approved", "abc"),  # the commit is that of the plan's files
        ("export", "job", "approved", "def"),
        ("abandon", "author", "", "abc"),
    ]
    with pytest.raises(InvalidInput, match="at most"):
        lab.engine.tenant("default", message="x" * 5_000)


async def test_its_lines_outlive_their_revisions(lab):
    async with lab.new_engine(retention=Retention(goals=1, requests=2, history=5)) as engine:
        for number in range(6):
            tenant = engine.tenant("default", message=str(number))
            await (await tenant.apply("s", hot({"n": number}))).wait()
            await (await tenant.check("s")).wait()
            if number == 3:
                await tenant.export("s")
                revision = (await tenant.stack("s")).revision
    lines = [f"{each.verb} {each.message}" for each in await lab.engine.history("s")]
    assert lines == ["apply 1", "apply 2", "apply 3", "export 3", "apply 4", "apply 5", "check 5"]
    with pytest.raises(Missing, match="no revision"):
        await lab.engine.rollback("s", revision)
