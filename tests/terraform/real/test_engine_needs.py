"""The eight ways in which a naive bridge to providers loses data or track, in order of harm."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest
import yaml

from stoker import InvalidInput, SQLiteStore, StackFailed
from tests.openstack.stacks import Stack
from tests.terraform.real.services import PROVIDERS, SETTINGS, postgres_settings
from tests.terraform.real.support import (
    document,
    engine_with,
    event_count,
    open_stack,
    order_of,
    running_providers,
)

PG = "provider: {get_resource: postgresql}"


def file(name="file", **properties):
    return f"{name}: {{type: TF::local_file, properties: {properties}}}\n"


def role(name, more=""):
    return f"role: {{type: TF::postgresql_role, properties: {{{PG}, name: {name}, {more}}}}}\n"


def has_role(server, name):
    return bool(server.run(f"SELECT 1 FROM pg_roles WHERE rolname = '{name}'"))


# 1. The provider decides between an update and a replacement


async def test_the_plan_is_the_providers_own_and_knows_what_stays():
    def wanted(**changes):
        given = {"base_rfc3339": "2030-01-01T00:00:00Z", "offset_days": 1} | changes
        reader = file(filename="base", content={"get_attr": ["time", "base_rfc3339"]})
        return document(f"time: {{type: TF::time_offset, properties: {given}}}\n{reader}")

    async with open_stack() as stack:
        await stack.apply(wanted(triggers={"a": "1"}))
        assert await stack.steps(wanted(triggers={"a": "1"}, offset_days=2)) == {"time": "update"}
        plan = await stack.plan(changed := wanted(triggers={"a": "2"}, offset_days=2))
        [step] = plan.steps
        forcing = {each.name: each.forces_replacement for each in step.differences}
        assert (step.op, forcing) == ("replace", {"offset_days": False, "triggers": True})
        saved = await stack.engine.plan(stack.name, changed)
        await (await stack.engine.start(await stack.engine.saved_plan(saved.id))).outputs()
        assert await stack.changes(changed) == {}


async def test_a_providers_complaint_points_to_its_line():
    text = "heat_template_version: wallaby\nresources:\n  key:\n    type: TF::tls_private_key\n"
    async with open_stack() as stack:
        with pytest.raises(InvalidInput) as caught:
            await stack.plan(f"{text}    properties:\n      rsa_bits: 2048\n      algorithm: ROT13")
    [fault] = caught.value.faults
    assert (fault.location.line, "ROT13" in fault.message) == (7, True)


async def test_a_change_that_the_provider_cannot_judge_may_replace(postgres):
    def wanted(more, user="admin"):
        settings = postgres_settings(postgres) | {"username": {"get_attr": ["user", "result", 0]}}
        source = f"user: {{type: TF::random_shuffle, properties: {{input: [{user}]}}}}\n"
        return document(source + role("unjudged", more), postgresql=settings)

    async with open_stack() as stack:
        await stack.apply(wanted(""))
        steps = await stack.steps(wanted("login: true", user="engine"))
        assert steps["role"] == "replace?"


# 2. A replacement deletes first


async def test_a_replacement_deletes_first_unless_it_opts_out(folder):
    async with open_stack() as stack:
        await stack.apply(document(file(filename="a", content="one")))
        await stack.apply(document(file(filename="a", content="one", file_permission="0600")))
        assert (folder / "a").read_text() == "one"
        since, first = await event_count(stack), {"create_before_destroy": True}
        await stack.apply(document(file(filename="b", content="one", lifecycle=first)))
        assert await order_of(stack, since) == ["CREATE file", "DELETE file"]


async def test_a_renamed_resource_does_not_delete_its_successor(folder):
    async with open_stack() as stack:
        await stack.apply(document(file("old", filename="a", content="one")))
        await stack.apply(document(file("new", filename="a", content="one")), rollback=True)
        assert (folder / "a").read_text() == "one"


async def test_dependants_go_first_if_they_are_replaced_and_are_read_again_if_not(postgres, folder):
    def wanted(encoding):
        return document(
            f"""
database: {{type: TF::postgresql_database, properties: {{{PG}, name: base, encoding: {encoding}}}}}
schema:
  type: TF::postgresql_schema
  properties: {{{PG}, name: orders, database: {{get_attr: [database, name]}}}}
{file("follower", filename="a", content={"get_attr": ["database", "encoding"]})}
{file("bystander", filename="b", content={"get_attr": ["database", "name"]})}""",
            postgresql=postgres_settings(postgres),
        )

    async with open_stack() as stack:
        await stack.apply(wanted("UTF8"))
        since = await event_count(stack)
        await stack.apply(wanted("LATIN1"))
        done = await order_of(stack, since)
        assert done[:3] == ["DELETE follower", "DELETE database", "CREATE database"]
        assert "DELETE bystander" not in done
        assert postgres.run("SELECT 1 FROM pg_namespace WHERE nspname = 'orders'", "base")


async def test_a_dependant_that_only_shares_a_value_is_not_deleted():
    def wanted(content):
        second = file("second", filename="b", content="same").replace(
            "{", "{depends_on: first, ", 1
        )
        return document(file("first", filename="a", content=content) + second)

    async with open_stack() as stack:
        await stack.apply(wanted("same"))
        since = await event_count(stack)
        await stack.apply(wanted("other"))
        assert await order_of(stack, since) == ["DELETE first", "CREATE first"]


# 3. `id` is no identity


async def test_two_objects_with_one_id_are_both_deleted(folder):
    files = file("a", filename="a", content="same") + file("b", filename="b", content="same")
    async with open_stack() as stack:
        outputs = await stack.apply(document(files, outputs={n: [n, "id"] for n in "ab"}))
        assert outputs["a"] == outputs["b"] and stack.ids["a"] != stack.ids["b"]
    assert [*folder.iterdir()] == []


# 4. A provider that is pointed elsewhere


async def test_another_cluster_is_refused_and_replace_moves_there(postgres, other_postgres):
    here, there = (
        document(role("mover"), postgresql=postgres_settings(each))
        for each in (postgres, other_postgres)
    )
    async with open_stack() as stack:
        await stack.apply(here)
        assert "does not lead to the objects that it has made" in await stack.refusal(there)
        other_postgres.run("CREATE ROLE mover LOGIN")  # a namesake is not the same role
        assert "does not lead to the objects that it has made" in await stack.refusal(there)
        other_postgres.run("DROP ROLE mover")
        await stack.apply(there, replace=["postgresql"])
        assert (has_role(postgres, "mover"), has_role(other_postgres, "mover")) == (False, True)
    assert not has_role(other_postgres, "mover")


async def test_a_new_password_is_no_move(postgres):
    def wanted(password, more=""):
        login = {"username": "rotating", "password": password}
        return document(role("kept") + more, postgresql=postgres_settings(postgres) | login)

    postgres.run("CREATE ROLE rotating LOGIN SUPERUSER PASSWORD 'first-password'")
    async with open_stack() as stack:
        await stack.apply(wanted("first-password", role("leaving").replace("role:", "old:", 1)))
        postgres.run("ALTER ROLE rotating PASSWORD 'second-password'")
        postgres.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotating'"
        )
        changed = wanted("second-password")
        assert await stack.steps(changed) == {"postgresql": "update", "old": "delete"}
        await stack.apply(changed)
        assert (has_role(postgres, "kept"), has_role(postgres, "leaving")) == (True, False)


async def test_objects_follow_a_server_that_the_stack_replaces(postgres, other_postgres):
    def wanted(server):
        port = {"min": server.port, "max": server.port}
        settings = postgres_settings(server) | {"port": {"get_attr": ["server", "result"]}}
        text = f"server: {{type: TF::random_integer, properties: {port}}}\n"
        return document(text + role("follower"), postgresql=settings)

    async with open_stack() as stack:
        await stack.apply(wanted(postgres))
        await stack.apply(wanted(other_postgres))
        assert [has_role(each, "follower") for each in (postgres, other_postgres)] == [False, True]


async def test_an_object_is_not_taken_for_gone_from_another_folder_or_account(folder, monkeypatch):
    (folder / "elsewhere").mkdir()
    async with open_stack(environment="ACCOUNT") as stack:
        monkeypatch.setenv("ACCOUNT", "first")
        await stack.apply(document(file(filename="a", content="one")))
        monkeypatch.chdir(folder / "elsewhere")
        assert await stack.drift() == {}
        (folder / "a").rename(folder / "hidden")
        monkeypatch.setenv("ACCOUNT", "second")
        with pytest.raises(StackFailed, match="may be in another account"):
            await stack.delete()
        (folder / "hidden").rename(folder / "a")
    assert not (folder / "a").exists()


# 5. A crash during a create


async def test_a_killed_create_is_in_doubt_and_its_object_can_be_imported(api, folder):
    thing = {"provider": {"get_resource": "restapi"}, "path": "/things", "data": '{"id":"a"}'}
    wanted = document(
        f"thing: {{type: TF::restapi_object, properties: {thing}}}",
        restapi=api.settings,
        outputs={"id": ["thing", "id"]},
    )
    (folder / "stack.yaml").write_text(yaml.safe_dump(wanted))
    variables = os.environ | {"STOKER_TERRAFORM__PROVIDERS": PROVIDERS}
    words = [sys.executable, "-m", "stoker", "--state=state.db", "apply", "s", "-t", "stack.yaml"]
    providers = []

    def kill():
        providers.extend(running_providers(command.pid))
        command.send_signal(signal.SIGKILL)

    api.on_write = kill
    command = await asyncio.create_subprocess_exec(*words, env=variables, stderr=subprocess.DEVNULL)
    assert await command.wait() == -signal.SIGKILL
    api.on_write = lambda: None
    assert providers and not await asyncio.to_thread(outliving, providers)

    async with engine_with(SQLiteStore("state.db")) as engine:
        [failure] = (await (await engine.recover("s")).wait()).failures
        assert "the ID that would import it" in failure.reason and "tagged" not in failure.reason
        run = await engine.recover("s", found={"thing": "/things/a"})
        assert await run.outputs() == {"id": "a"}
        await (await engine.delete("s")).outputs()
    assert api.objects == {}


def outliving(processes):
    """Nothing may be there to reap an orphan, so one that is a zombie counts as dead."""
    for _ in range(100):
        processes = psutil.wait_procs(processes, 0.1)[1]
        if all(each.status() == psutil.STATUS_ZOMBIE for each in processes):
            return []
    return processes


# 6. Types on demand


async def test_a_warm_cache_starts_no_provider(folder, monkeypatch):
    wanted, cache = document(file(filename="a", content="one")), str(folder / "cache")
    async with engine_with(SQLiteStore("state.db"), cache=cache) as engine:
        await (await engine.apply("s", wanted)).outputs()
    [entry] = (folder / "cache").iterdir()
    with monkeypatch.context() as patch:
        patch.delattr("stoker_terraform.process.Process.start")
        async with engine_with(SQLiteStore("state.db"), cache=cache) as engine:
            assert (await engine.plan("s", wanted)).steps == ()
            with pytest.raises(InvalidInput, match='did you mean "TF::local_file"'):
                await engine.plan("s", document("file: {type: TF::local_fiel}"))
            with pytest.raises(InvalidInput, match='did you mean "content"'):
                await engine.plan("s", document(file(filename="a", contents="one")))
    entry.write_bytes(entry.read_bytes()[:100])
    async with engine_with(SQLiteStore("state.db"), cache=cache) as engine:
        assert (await engine.plan("s", wanted)).steps == ()


# 7. Processes last, and are no one else's


async def test_a_provider_serves_many_runs_of_one_tenant_and_is_started_again(monkeypatch):
    def wanted(length):
        return document(f"id: {{type: TF::random_id, properties: {{byte_length: {length}}}}}")

    monkeypatch.setenv("CLOUD_PASSWORD", "of the host")
    monkeypatch.setenv("AWS_TOKEN", "of the host")
    async with engine_with() as engine:
        own, tenant = Stack(engine), Stack(engine.tenant("blue", settings=SETTINGS))
        await own.apply(wanted(1))
        [first] = running_providers()
        await own.apply(wanted(2))
        assert running_providers() == [first]
        await tenant.apply(wanted(1))
        [second] = {*running_providers()} - {first}
        assert {"CLOUD_PASSWORD", "AWS_TOKEN"} & first.environ().keys() == {"AWS_TOKEN"}
        assert "of the host" not in second.environ().values()
        homes = [each.environ()["HOME"] for each in (first, second)]
        first.kill()
        await own.apply(wanted(3))
    assert running_providers() == [] and not any(map(os.path.exists, homes))


async def test_an_idle_provider_is_stopped(monkeypatch):
    monkeypatch.setattr("stoker_terraform.pool.IDLE_SECONDS", 0.05)
    async with open_stack() as stack:
        await stack.apply(document("pet: {type: TF::random_pet}"))
        assert not await asyncio.to_thread(outliving, running_providers())


# 8. Write-only values, and data sources


async def test_a_write_only_value_reaches_its_object_and_not_its_row(postgres, folder):
    def wanted(version):
        password = {"list_join": ["-", ["never", "stored", version]]}
        more = f"password_wo: {password}, password_wo_version: '{version}'"
        return document(role("secretive", more), postgresql=postgres_settings(postgres))

    def hashed():
        return postgres.run("SELECT rolpassword FROM pg_authid WHERE rolname = 'secretive'")[0][0]

    async with engine_with(SQLiteStore("state.db")) as engine:
        await (stack := Stack(engine)).apply(wanted("1"))
        first = hashed()
        await stack.apply(wanted("2"))
        assert first and hashed() not in (first, None)
        assert "never-stored" not in str(await engine.export(stack.name))
        await stack.delete()
    assert b"never-stored" not in (folder / "state.db").read_bytes()


async def test_a_data_source_is_read_by_the_first_plan_and_by_each_later_one(folder, postgres):
    wanted = document(
        f"""
source: {{type: TF::Data::local_file, properties: {{filename: in}}}}
schemas: {{type: TF::Data::postgresql_schemas, properties: {{{PG}, database: postgres}}}}
{file("copy", filename="out", content={"get_attr": ["source", "content"]})}""",
        postgresql=postgres_settings(postgres),
        outputs={"schemas": ["schemas", "schemas"]},
    )
    async with open_stack() as stack:
        assert "no such file" in await stack.refusal(wanted)
        (folder / "in").write_text("one")
        plan = await stack.plan(wanted)
        assert next(each for each in plan.steps if each.path == "copy").after["content"] == "one"
        assert plan.outputs[0].new == ["public"]
        await stack.apply(wanted)
        assert not (await stack.engine.outputs(stack.name))["schemas"].secret
        (folder / "in").write_text("two")
        assert await stack.steps(wanted) == {"copy": "replace"}
        await stack.apply(wanted)
        assert (folder / "out").read_text() == "two"


async def test_a_data_source_waits_for_what_the_plan_makes(folder):
    (folder / "a").write_text("stale")
    source = "source: {type: TF::Data::local_file, depends_on: file, properties: {filename: a}}"
    wanted = document(
        file(filename="a", content="new") + source, outputs={"a": ["source", "content"]}
    )
    async with open_stack() as stack:
        assert not (await stack.plan(wanted)).outputs[0].known
        assert await stack.apply(wanted) == {"a": "new"}
