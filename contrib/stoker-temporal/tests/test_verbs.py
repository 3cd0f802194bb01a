"""The client's verbs, carried out by a worker in this process."""

import contextlib
import re
from functools import partial
from pathlib import Path

import anyio
import httpx
import pytest
import servers
from stoker import Conflict, Engine, InvalidInput, StackFailed
from stoker.api import Api, StaticTokens
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client
from world import template, web_tier

NEVER = 3600
"""A sweep this rare cannot cover for a message that was not sent."""
SHARING = partial(Engine.tenant, share_credentials=True)
WAIT = {
    "handle": {"type": "OS::Heat::WaitConditionHandle"},
    "wait": {
        "type": "OS::Heat::WaitCondition",
        "properties": {"handle": {"get_resource": "handle"}, "timeout": 200},
    },
}


@pytest.fixture
def fleet_with_worker(harness):
    @contextlib.asynccontextmanager
    async def fleet_with_worker(**options):
        async with harness.worker(sweep=NEVER, **options), harness.fleet() as fleet:
            yield fleet

    return fleet_with_worker


async def status(run):
    return (await (await run).wait()).status


async def reaching(run, path, wanted):
    async with contextlib.aclosing(run.events()) as events:
        async for event in events:
            if (event.resource, event.status) == (path, wanted):
                return
    pytest.fail(f"{path} was never {wanted}")


async def test_a_stack_from_create_to_delete(harness, fleet_with_worker):
    async with fleet_with_worker() as fleet:
        created = await fleet.start(await fleet.plan("web", web_tier()))
        assert (await created.wait()).status == "CREATE_COMPLETE"
        timeline = await fleet.timeline("web")
        assert (timeline.run.id, timeline.critical_path[-1].action) == (created.id, "CREATE")
        assert await status(fleet.apply("web", web_tier(3, "two"))) == "UPDATE_COMPLETE"
        assert sorted(e["label"] for e in harness.world.objects().values()) == ["", *["two"] * 3]
        assert await status(fleet.rollback("web")) == "ROLLBACK_COMPLETE"
        assert len(harness.world.ids()) == 3
        assert await status(fleet.suspend("web")) == "SUSPEND_COMPLETE"
        with pytest.raises(Conflict, match="suspended"):
            await fleet.apply("web", web_tier(1))
        assert await status(fleet.resume("web")) == "RESUME_COMPLETE"
        assert await status(fleet.check("web")) == "CHECK_COMPLETE"
        assert await status(fleet.delete("web")) == "DELETE_COMPLETE"
        assert harness.world.ids() == set()
        await harness.workflow(created.stack_id).result()  # a stack at rest has no workflow


async def test_the_client_does_no_work_and_the_last_goal_wins(harness):
    async with harness.fleet() as fleet:
        with pytest.raises(InvalidInput):
            await fleet.apply("web", template(odd={"type": "No::Such"}))
        first = await fleet.apply("web", web_tier(3))
        second = await fleet.apply("web", web_tier(1))
        assert (await first.wait()).phase == "superseded"
        assert harness.world.ids() == set()
        async with harness.worker():
            assert (await second.wait()).phase == "succeeded"
    assert len(harness.world.records("made")) == 2


async def test_a_cancel_rolls_back(harness, fleet_with_worker):
    harness.world.switch("hold").touch()
    async with fleet_with_worker() as fleet:
        await fleet.apply("web", web_tier())
        await harness.until(lambda: len(harness.world.ids()) == 3)
        assert await status(fleet.cancel("web")) == "ROLLBACK_COMPLETE"
    assert harness.world.ids() == set()


async def test_a_failed_run_is_not_retried(harness, fleet_with_worker):
    bad = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}
    async with fleet_with_worker() as fleet:
        run = await fleet.apply("web", template(bad=bad))
        with pytest.raises(StackFailed):
            await run.outputs()
        await harness.workflow(run.stack_id).result()
        statuses = [event.status async for event in fleet.events("web", "bad")]
    assert statuses == ["CREATE_IN_PROGRESS", "CREATE_FAILED"]


async def test_a_signal_scales_a_tenants_group(harness, fleet_with_worker):
    group = {"min_size": 1, "max_size": 5, "resource": {"type": "World::Thing"}}
    policy = {
        "auto_scaling_group_id": {"get_resource": "group"},
        "adjustment_type": "change_in_capacity",
        "scaling_adjustment": 2,
    }
    scaling = template(
        group={"type": "OS::Heat::AutoScalingGroup", "properties": group},
        grow={"type": "OS::Heat::ScalingPolicy", "properties": policy},
    )
    callers = set()

    def clients(caller):
        callers.add(caller[:3])
        return contextlib.nullcontext(())

    async with fleet_with_worker(clients=clients, tenant=SHARING) as fleet:
        acme = fleet.tenant("acme", actor="deploy")
        await (await acme.apply("web", scaling)).outputs()
        await (await acme.signal("web", "grow")).outputs()
        assert await fleet.stacks() == []
    assert len(harness.world.ids()) == 3
    assert ("acme", "web", "deploy") in callers


async def test_only_a_workers_own_namespace_has_its_settings(harness, fleet_with_worker):
    async with fleet_with_worker() as fleet:
        theirs = await (await fleet.tenant("acme").apply("web", web_tier(0))).wait()
        assert theirs.status == "CREATE_FAILED" and not harness.world.ids()
        await (await fleet.apply("web", web_tier(0))).outputs()


async def test_temporal_learns_nothing_but_ids(harness, fleet_with_worker):
    value = {"type": "OS::Heat::Value", "properties": {"value": {"get_param": "password"}}}
    document = template(private_name=value, **WAIT) | {
        "description": "private-description",
        "parameters": {"password": {"type": "string", "hidden": True}},
        "outputs": {
            "value": {"value": {"get_attr": ["private_name", "value"]}},
            "data": {"value": {"get_attr": ["wait", "data"]}},
        },
    }
    mended = anyio.Event()

    def tenant(engine, namespace):
        if not mended.is_set():
            raise RuntimeError("private-error")
        return engine.tenant(namespace)

    async with fleet_with_worker(tenant=tenant) as fleet:
        mine = fleet.tenant("private-namespace")
        run = await mine.apply("private-stack", document, parameters={"password": "private-word"})
        workflow, seen = harness.workflow(run.stack_id), b""
        while b"RuntimeError" not in seen:
            await anyio.sleep(0.1)
            seen = (await workflow.describe()).raw_description.SerializeToString()
        mended.set()
        await reaching(run, "wait", "CREATE_IN_PROGRESS")
        await mine.signal("private-stack", "handle", {"data": "private-body"})
        outputs = await run.outputs()
        await workflow.result()
        events = (await workflow.fetch_history()).events
    assert outputs["value"] == "private-word" and "private-body" in outputs["data"]
    kinds = [each.event_type for each in events]
    assert kinds.count(EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED) == 2
    # Not as JSON, where payloads are in base64 and would hide what they hold.
    seen += b"".join(each.SerializeToString() for each in events)
    assert f'"{run.stack_id}"'.encode() in seen
    assert not re.findall(rb"private[-_]\w+", seen)


async def test_many_messages_in_one_run_start_a_new_history(harness, fleet_with_worker):
    async with fleet_with_worker() as fleet:
        run = await fleet.apply("web", template(**WAIT))
        await reaching(run, "wait", "CREATE_IN_PROGRESS")
        workflow = harness.workflow(run.stack_id)
        first = (await workflow.describe()).run_id
        while (await workflow.describe()).run_id == first:
            await fleet.protect("web", protected=False)
        await fleet.signal("web", "handle")
        assert (await run.wait()).status == "CREATE_COMPLETE"
        await workflow.result()


async def test_a_sweep_finds_the_request_of_a_client_that_died(harness):
    async with harness.worker(sweep=0.5, tenant=SHARING), harness.fleet() as fleet:
        await (await fleet.apply("earlier", web_tier(0))).outputs()
        async with harness.engine(
            work=False
        ) as offline_client:  # as a client, up to where it would say so
            lost = await offline_client.tenant("acme").apply("web", web_tier())
        run = await fleet.tenant("acme").run(lost.id)
        assert (await run.wait()).status == "CREATE_COMPLETE"


@pytest.mark.parametrize("verb", ["attend", "recover"])
@pytest.mark.parametrize("namespace", ["default", "acme"])
async def test_a_client_need_not_wait_for_the_sweep(harness, verb, namespace):
    async with harness.engine(work=False, namespace=namespace) as offline_client:
        await offline_client.apply("web", web_tier())
    async with harness.fleet() as fleet:
        run = await getattr(fleet if namespace == "default" else fleet.tenant(namespace), verb)(
            "web"
        )
    assert (await harness.workflow(run.stack_id).describe()).status.name == "RUNNING"


async def test_temporal_may_be_down_and_lose_everything(harness, caplog):
    address = servers.free_address()
    async with contextlib.AsyncExitStack() as stack:
        with servers.temporal_server(address, harness.folder):
            harness.temporal = await Client.connect(address)
            fleet = await stack.enter_async_context(harness.fleet())
            forgotten = await fleet.apply("before", web_tier())
        unheard = await fleet.apply("during", web_tier())
        assert f"{unheard.stack_id} waits for a sweep" in caplog.text
        with servers.temporal_server(address, harness.folder):
            async with harness.worker(sweep=1):
                await forgotten.outputs()
                await unheard.outputs()
    assert len(harness.world.records("made")) == 6


async def test_the_example_in_the_readme(harness, monkeypatch, capsys):
    readme = Path(__file__).parents[1] / "README.md"
    example = re.findall(r"(?s)```python\n(.*?)```", readme.read_text())[0]
    for name in ("STOKER_STATE", "TEMPORAL_ADDRESS"):
        monkeypatch.setenv(name, harness.environment[name])
    async with harness.worker(task_queue="stoker"):
        await anyio.to_thread.run_sync(exec, example, {})
    assert capsys.readouterr().out.endswith("{'greeting': 'hello'}\n")


async def test_heats_api_on_a_fleet_takes_a_workers_signal_url(fleet_with_worker):
    url = "http://127.0.0.1"
    async with fleet_with_worker(
        signal_url=lambda stack, key: f"{url}/signals/{stack}/{key}"
    ) as fleet:
        token = "the-token-of-acme"
        transport = httpx.ASGITransport(Api(fleet, url=url, auth=StaticTokens({"acme": token})))
        async with httpx.AsyncClient(transport=transport, base_url=url) as client:
            client.headers["X-Auth-Token"] = token
            body = {"stack_name": "web", "template": template(**WAIT)}
            assert (await client.post("/v1/acme/stacks", json=body)).status_code == 201
            acme = fleet.tenant("acme")
            run = await acme.attend("web")
            await reaching(run, "wait", "CREATE_IN_PROGRESS")
            [handle] = await acme.resources("web", "handle", reveal=True)
            reply = await client.post(handle.attributes["endpoint"], json={"status": "SUCCESS"})
            assert reply.status_code == 200
        assert (await run.wait()).status == "CREATE_COMPLETE"
