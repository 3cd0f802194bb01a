"""Real worker processes, and what happens when they end."""

import collections
import os
import re
import subprocess
from pathlib import Path

import anyio
import pytest
import servers
from stoker import Catalog, PostgresStore, new_key
from world import template, web_tier

from stoker_temporal import Fleet
from stoker_temporal.command import worker

STACKS = 200 if os.environ.get("STOKER_TEST_THOROUGH") else 60


async def for_each(names, verb):
    runs, few = {}, anyio.Semaphore(8)

    async def call_one(name):
        async with few:
            runs[name] = await verb(name)

    async with anyio.create_task_group() as tasks:
        for name in names:
            tasks.start_soon(call_one, name)
    return runs


async def test_three_workers_converge_many_stacks_through_a_kill_and_deletes(harness):
    world, names = harness.world, [f"stack{n}" for n in range(STACKS)]
    deleted, updated = names[0::4] + names[1::8], names[2::4]
    world.switch("hold").touch()
    # No two of them have room for all, so each gets some.
    with harness.processes(3, f"--stacks={STACKS * 2 // 5}", "--sweep=30") as (victim, *others):
        world.switch(f"mute-{victim.pid}").touch()
        async with harness.fleet() as fleet:
            creates = await for_each(names, lambda name: fleet.apply(name, web_tier()))
            await harness.until(lambda: len(world.records("made")) == 3 * len(names))
            # Each stack is in mid-create, and the victim has made servers that no ledger knows.
            assert {each["pid"] for each in world.records("made")} == {
                each.pid for each in (victim, *others)
            }
            runs = creates | await for_each(deleted[::2], fleet.delete)
            victim.kill()
            victim.wait()
            runs |= await for_each(deleted[1::2], fleet.delete)
            runs |= await for_each(updated, lambda name: fleet.apply(name, web_tier(3, "two")))
            world.switch("hold").unlink()

            for name, run in runs.items():
                action = "DELETE" if name in deleted else "UPDATE" if name in updated else "CREATE"
                assert (await run.wait()).status == f"{action}_COMPLETE", name
                assert action == "CREATE" or (await creates[name].info()).phase == "superseded"
            for run in runs.values():
                await harness.workflow(run.stack_id).result()
            standing = {each.name for each in await fleet.stacks()}
            rows = [row for name in standing for row in await fleet.resources(name)]

    assert standing == set(names) - set(deleted)
    wanted = collections.Counter()
    for name in standing:
        count, label = (3, "two") if name in updated else (2, "one")
        wanted.update([(name, "network", ""), *((name, f"server{n}", label) for n in range(count))])
    objects = world.objects()
    found = collections.Counter((e["stack"], e["path"], e["label"]) for e in objects.values())
    assert found == wanted
    assert sorted(row.physical_id for row in rows) == sorted(objects)
    tokens = collections.Counter(each["token"] for each in world.records("made"))
    assert set(tokens.values()) == {1}
    assert world.records("undermined") == []

    unanswered = world.records("unanswered")
    assert {each["id"] for each in unanswered} == {each["id"] for each in world.records("sought")}
    fates = {(each["stack"] in deleted, each["stack"] in updated) for each in unanswered}
    assert fates == {(True, False), (False, True), (False, False)}


async def test_a_worker_that_is_told_to_stop_hands_its_stacks_on(harness):
    harness.world.switch("hold").touch()
    async with harness.fleet() as fleet:
        with harness.processes(1) as (first,):
            run = await fleet.apply("web", web_tier())
            await harness.until(lambda: len(harness.world.ids()) == 3)
            first.terminate()
            assert first.wait() == 0
        (pending,) = (
            await harness.workflow(run.stack_id).describe()
        ).raw_description.pending_activities
        assert pending.attempt == 2
        assert not pending.last_failure.HasField("timeout_failure_info")
        harness.world.switch("hold").unlink()
        async with harness.worker():
            await run.outputs()
    assert (len(harness.world.records("made")), harness.world.records("sought")) == (3, [])


async def test_the_command_takes_keys_a_url_and_host_access(harness):
    key, keys, note = new_key(), harness.folder / "keys", harness.folder / "note"
    keys.write_text(f"{key}\n")
    harness.environment |= {"STOKER_KEY_FILE": str(keys), "STOKER_LIMIT_FILE_SIZE": "1MiB"}
    content = {"get_attr": ["handle", "endpoint"]}
    document = template(
        handle={"type": "OS::Heat::WaitConditionHandle"},
        note={"type": "Local::File", "properties": {"path": str(note), "content": content}},
    )
    store, catalog = PostgresStore(harness.url, keys=[key]), Catalog(host_access=True)
    with harness.processes(1, "--host-access", "--url=https://stacks.example/"):
        async with Fleet(
            store, harness.temporal, task_queue=harness.queue, catalog=catalog
        ) as fleet:
            run = await fleet.apply("web", document)
            await run.outputs()
    assert note.read_text().startswith(f"https://stacks.example/signals/{run.stack_id}/")


async def test_the_command_shares_its_credentials_with_the_namespaces_that_it_is_told(harness):
    with harness.processes(1, "--share-credentials=team-*"):
        async with harness.fleet() as fleet:
            runs = [
                await fleet.tenant(name).apply("web", web_tier(0)) for name in ("team-a", "guest")
            ]
            statuses = [(await run.wait()).status for run in runs]
    assert statuses == ["CREATE_COMPLETE", "CREATE_FAILED"]


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("STOKER_STATE", "state.db", "give a postgresql:// URL"),
        (
            "STOKER_STATE",
            "postgresql://admin:hunter2@/ledger?host={folder}",
            "cannot use the state",
        ),
        ("STOKER_KEY_FILE", "hunter2", "cannot read the file"),
        ("STOKER_LIMIT_SIZE", "1", "there is no limit"),
        ("TEMPORAL_NAMESPACE", "other", "cannot use Temporal"),
    ],
)
def test_the_command_refuses_to_start(harness, variable, value, complaint):
    environment = harness.environment | {variable: value.format(folder=harness.folder)}
    done = subprocess.run(
        [servers.COMMAND, "worker"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert complaint in done.stderr
    assert not re.search("Traceback|hunter2", done.stderr)


def test_the_readme_has_the_commands_flags():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    assert set(re.findall(r"^\| `(--[a-z-]+)", readme, re.M)) == {e.opts[0] for e in worker.params}
