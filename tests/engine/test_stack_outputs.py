"""The stack `app` reads the outputs of the stack `s`."""

import anyio
import pytest

import stoker
from stoker import Conflict, InvalidInput, StalePlan
from tests.engine.support import DELAY, attr, failing, hot, of, steps, thing

READER = of("Stoker::StackOutputs", stack="s")
APP = hot({"login": attr("s", "login")}, s=READER, web=thing(size=attr("s", "size")))
SECRET = "hunter2-of-the-database"


async def provide(lab, size=1, password=SECRET):
    outputs = {"size": size, "login": {"user": "shop", "password": {"get_param": "password"}}}
    template = hot(outputs, {"password": {"type": "string", "hidden": True}})
    await lab.apply(template, parameters={"password": password})


@pytest.fixture
async def app(lab):
    await provide(lab)
    run = await lab.engine.apply("app", APP)
    assert await run.outputs() == {"login": {"user": "shop", "password": SECRET}}
    return run


async def test_a_secret_stays_secret(lab, app):
    login = (await lab.engine.outputs("app"))["login"]
    assert login.masked().value == {"user": "shop", "password": "******"}
    await provide(lab, password="the-next-password")
    plan = await lab.engine.plan("app", APP)
    views = [await lab.engine.resources("app"), await lab.engine.stack("app")]
    shown = str([stoker.plain(views), app.plan.to_json(), plan.to_json(), await lab.events("app")])
    assert SECRET not in shown and "the-next-password" not in shown
    assert steps(plan) == [("s", "update")]


async def test_a_changed_output_is_in_the_readers_plan(lab, app):
    assert (await lab.engine.plan("app", APP)).empty
    await provide(lab, size=2)
    plan = await lab.engine.plan("app", APP)
    assert steps(plan) == [("s", "update"), ("web", "update")]
    assert [each[:3] for each in plan.steps[1].differences] == [("size", 1, 2)]
    await (await lab.engine.start(plan)).outputs()
    assert (await lab.engine.resource("app", "web")).properties["size"] == 2


@pytest.mark.parametrize("change", [{"size": 3}, {"size": 2, "password": "a-third"}])
async def test_a_plan_is_stale_once_what_it_read_has_changed(lab, app, change):
    await provide(lab, size=2, password="a-second")
    web = thing(size=attr("s", "size"), note=attr("s", "login", "password"))
    plan = await lab.engine.plan("app", hot(s=READER, web=web))
    await provide(lab, **change)
    with pytest.raises(StalePlan, match=r"size was to|a secret"):
        await lab.engine.start(plan)


async def test_a_plan_outlasts_a_change_to_an_output_that_it_does_not_use(lab):
    await provide(lab)
    await (await lab.engine.apply("app", hot(s=READER))).outputs()
    plan = await lab.engine.plan("app", hot(s=READER, web=thing(size=attr("s", "size"))))
    await provide(lab, password="the-next-password")
    assert (await (await lab.engine.start(plan)).wait()).status == "UPDATE_COMPLETE"


async def test_a_run_uses_what_its_plan_read(lab):
    await provide(lab)
    late = READER | {"depends_on": "d"}
    template = hot(s=late, web=thing(size=attr("s", "size")), **DELAY["resources"])
    run = await lab.engine.apply("app", template)
    await anyio.sleep(1)
    await provide(lab, size=9)
    await run.outputs()
    assert (await lab.engine.resource("app", "web")).properties["size"] == 1


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (hot(s=READER, web=thing(size=attr("s", "sise"))), 'no output "sise".*mean "size"'),
        (hot({"o": attr("s", "sise")}, s=READER), 'no output "sise"'),
        (hot(s=of("Stoker::StackOutputs", stack="ss")), 'no stack named "ss".*mean "s"'),
        (hot(s=of("Stoker::StackOutputs", stack="app")), "its own outputs"),
        (hot(s=of("Stoker::StackOutputs", stack="s", outputs={})), "cannot be set"),
    ],
)
async def test_mistakes_are_refused(lab, template, message):
    await provide(lab)
    with pytest.raises(InvalidInput, match=message):
        await lab.engine.plan("app", template)


async def test_a_stack_that_was_never_completed_cannot_be_read(lab):
    await lab.attempt(hot({"size": 1}, last=failing()))
    with pytest.raises(InvalidInput, match="CREATE_FAILED"):
        await lab.engine.plan("app", APP)


async def test_another_namespace_cannot_read_it(lab, app):
    for name in ("s", (await lab.engine.stack("s")).id):
        with pytest.raises(InvalidInput, match="no stack named"):
            await lab.engine.tenant("other").plan("app", hot(s=of(READER["type"], stack=name)))


async def test_a_stack_that_others_read_cannot_be_deleted(lab, app):
    files = {"inner.yaml": hot(s=READER)}
    await (await lab.engine.apply("batch", hot(n={"type": "inner.yaml"}), files=files)).outputs()
    for verb in (lab.engine.plan_delete, lab.engine.delete, lab.engine.forget, lab.engine.abandon):
        with pytest.raises(Conflict, match="read by app, batch"):
            await verb("s")
    await (await lab.engine.delete("batch")).outputs()
    await (await lab.engine.apply("app", hot())).outputs()
    await lab.delete()


async def test_validate_needs_no_other_stack(lab):
    assert len((await stoker.validate(APP, catalog=lab.catalog)).resources) == 2
