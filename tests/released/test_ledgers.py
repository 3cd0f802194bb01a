"""What a release stored opens whole, and its unfinished work resumes. The files never change."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from stoker import Conflict, Engine, Plan
from stoker.ledger import migrations
from tests.released.world import PASSWORD, World, catalog
from tests.released.write_signal_ledger import HOSTS, STACKS, TEMPLATE
from tests.released.write_software_ledger import KEY, USERS_STACK, serving

LEDGERS = Path(__file__).with_name("ledgers")
ONE, TWO = ["a:0:0"], ["a:2:0"]
AFTERWARDS = {
    "creating": (
        "CREATE_COMPLETE",
        [f"{name}:0:0" for name in ("0", "1", "later", "made", "polling", "recorded", "unmade")],
    ),
    "updating": (
        "UPDATE_COMPLETE",
        [
            "imported:0:0",
            "keyed:0:1",
            "marked:0:0",
            "old:0:0",
            "polling:1:0",
            "recorded:1:0",
            "replaced:0:1",
        ],
    ),
    "deleting": ("DELETE_COMPLETE", []),
    "failed": ("UPDATE_FAILED", ["created:0:0", "deleted:0:0", "updated:1:0"]),
    "rolling_back": ("ROLLBACK_COMPLETE", ONE),
    "scaling": ("CREATE_COMPLETE", ["0:0:0", "1:0:0"]),
    "apply": ("UPDATE_COMPLETE", TWO),
    "rollback": ("ROLLBACK_COMPLETE", ONE),
    "delete": ("DELETE_COMPLETE", []),
    "suspend": ("SUSPEND_COMPLETE", ONE),
    "resume": ("RESUME_COMPLETE", ONE),
    "check": ("CHECK_COMPLETE", ONE),
    "cancel": ("ROLLBACK_COMPLETE", ONE),
    "clear_hook": ("UPDATE_COMPLETE", TWO),
    "signal": ("CREATE_COMPLETE", ["0:0:0", "1:0:0"]),
    "mark": ("CREATE_COMPLETE", ["a:0:0", "b:0:0"]),
    "protect": ("CREATE_COMPLETE", ["a:0:0", "b:0:0"]),
    "forget": ("CREATE_COMPLETE", ["a:0:0", "b:0:0"]),
    "settle": ("CREATE_FAILED", ONE),
    "adopt": ("ADOPT_COMPLETE", ["0:0:0", "a:0:0"]),
    "saved": ("CREATE_COMPLETE", ONE),
}
"""For each stack, its status and its objects once all that was open has ended."""


def restore(database, version, suffix=""):
    """Put the dump into a database, in tables of its own format."""
    dump = (LEDGERS / f"{version}{suffix}.sql").read_text()
    with closing(
        sqlite3.connect(database.address if database.kind == "sqlite" else ":memory:")
    ) as db:
        db.executescript(dump)
        if database.kind == "sqlite":
            return
        import psycopg

        with psycopg.connect(database.address) as server:
            server.execute("CREATE SCHEMA stoker; SET search_path = stoker")
            for step in migrations.STEPS[:version]:
                server.execute("; ".join(step))
            server.execute("DELETE FROM stoker_format")
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                for row in db.execute(f"SELECT * FROM {table}"):
                    server.execute(f"INSERT INTO {table} VALUES (%s{', %s' * (len(row) - 1)})", row)


@pytest.fixture(params=[1])
def stored(request, durable):
    """An engine on the ledger, with its world and what else was kept beside it."""
    restore(durable, request.param)
    known = json.loads((LEDGERS / f"{request.param}.json").read_text())
    world = World(known["objects"])
    return (
        Engine(durable.open(), catalog=catalog(), clients=[world], clock=lambda: known["time"]),
        world,
        known,
    )


async def finished(engine):
    with anyio.fail_after(60):
        while await engine.unfinished():  # noqa: ASYNC110
            await anyio.sleep(0.02)


async def test_all_that_was_open_resumes(stored):
    engine, world, _ = stored
    async with engine:
        await finished(engine)
        stacks = {each.name: each for each in await engine.stacks(deleted=True)}
        assert {name: (each.status, world.of(name)) for name, each in stacks.items()} == AFTERWARDS
        assert sorted(name for _, stack, name in world.calls if stack == "creating") == [
            "later",
            "recorded",
            "unmade",
        ]
        assert (stacks["apply"].tags, stacks["apply"].timeout) == (("x",), 60)
        assert (await engine.resource("mark", "a")).reason == "it smells"
        assert (await engine.resource("protect", "a")).protected
        assert [each.path for each in await engine.resources("forget")] == ["b"]
        assert not any(each.in_doubt for each in await engine.resources("settle"))
        assert [each.phase for each in await engine.history("saved")][-1] == "refused"


async def test_no_unchanged_stack_plans_a_change_and_all_can_be_deleted(stored):
    engine, world, _ = stored
    async with engine:
        await finished(engine)
        for name in ("failed", "settle"):
            await (await engine.recover(name)).outputs()
        await (await engine.resume("suspend")).outputs()
        for stack in await engine.stacks():
            steps = [(s.path, s.op) for s in (await engine.plan(stack.id, existing=True)).steps]
            assert steps == {"mark": [("a", "replace")], "forget": [("a", "create")]}.get(
                stack.name, []
            )
            assert (await engine.outputs(stack.id))["pw"].value == PASSWORD
        for name, path in (("saved", ""), ("protect", "a")):
            with pytest.raises(Conflict, match="protected"):
                await engine.delete(name)
            await engine.protect(name, path, False)
        for stack in await engine.stacks():
            await (await engine.delete(stack.id)).outputs()
    assert [(each["stack"], each["name"]) for each in world.objects.values()] == [("forget", "a")]


async def test_a_saved_plan_is_carried_out(stored):
    engine, world, known = stored
    async with engine:
        await (await engine.start(Plan.from_json(known["plan"]))).outputs()
    assert world.of("saved") == TWO


async def test_what_was_made_through_the_api_is_still_there(stored):
    engine, _, known = stored
    async with serving(engine) as api:
        config = await api.get(f"/software_configs/{known['config']['id']}")
        assert config.json() == {"software_config": known["config"]}
        deployments = await api.get("/software_deployments")
        assert deployments.json() == {"software_deployments": [known["software_deployment"]]}
        assert await engine.namespaces() == ["default"]


async def test_software_records_leave_their_stacks_as_they_were_last_asked_to_be(durable):
    restore(durable, 1, "-software")
    async with serving(Engine(durable.open(keys=[KEY]))) as api:
        configs = (await api.get("/software_configs")).json()["software_configs"]
        assert [each["name"] for each in configs] == ["creating", "kept"]
        deployments = (await api.get("/software_deployments")).json()["software_deployments"]
        statuses = [(each["server_id"], each["status"]) for each in deployments]
        assert statuses == [("changed", "COMPLETE"), ("changing", "FAILED")]
        assert (await api.delete(f"/software_configs/{configs[1]['id']}")).status_code == 409
    assert durable.run("SELECT namespace, name FROM stacks") == [USERS_STACK]
    for table in ("stack_bodies", "revisions", "requests", "events"):
        assert durable.run(f"SELECT count(DISTINCT stack_id) FROM {table}") == [(1,)]


@pytest.mark.parametrize("host", HOSTS)
async def test_signal_urls_stay_as_their_dependants_hold_them(durable, host):
    restore(durable, 1, "-signals")
    exports = json.loads((LEDGERS / "1-signals.json").read_text())
    async with Engine(durable.open(), **HOSTS[host]) as engine:
        for name in STACKS:
            assert (await engine.plan(name, TEMPLATE)).empty, name
            await engine.forget(name)
            await (await engine.adopt(name, exports[name])).outputs()
            assert (await engine.plan(name, TEMPLATE)).empty, name
