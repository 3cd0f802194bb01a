import ast
import asyncio
import contextlib
import json
import runpy
from pathlib import Path

import httpx
import pytest

import stoker
from stoker.plugin import Busy
from stoker.testing.clock import VirtualClock

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS / "examples" / "embedding"
PAGE = (DOCS / "embedding.md").read_text()
PRODUCTION = (DOCS / "production.md").read_text()
FLEET = (DOCS / "fleet.md").read_text()
TEMPLATE = {"heat_template_version": "wallaby", "resources": {"n": {"type": "OS::Heat::None"}}}


def test_the_first_example(tmp_path, monkeypatch, capsys):
    assert (EXAMPLES / "quick.py").read_text() in PAGE
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / "quick.py")
    assert capsys.readouterr().out.endswith("key CREATE_COMPLETE\n(stack) CREATE_COMPLETE\n12\n")


@pytest.fixture
def service():
    return runpy.run_path(EXAMPLES / "service.py")


@contextlib.asynccontextmanager
async def serving(service):
    app = service["create_app"](stoker.MemoryStore(), ())
    options = {"base_url": "http://service", "headers": {"X-User": "me", "Idempotency-Key": "k"}}
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), **options)
    async with app.router.lifespan_context(app), client:
        yield client


async def test_the_service_plans_starts_and_streams(service):
    async with serving(service) as client:
        plan = (await client.post("/red/stacks/s/plans", json=TEMPLATE)).json()["id"]
        assert (await client.get(f"/red/plans/{plan}")).text.startswith("**s**: 1 to create")
        assert (await client.post(f"/blue/plans/{plan}/approval")).status_code == 404
        run = (await client.post(f"/red/plans/{plan}/approval")).json()["run"]
        assert (await client.get(f"/blue/runs/{run}/events")).status_code == 404
        lines = (await client.get(f"/red/runs/{run}/events?after=2")).iter_lines()
        seen = [(each["resource"], each["status"]) for each in map(json.loads, lines)]
        assert seen == [("n", "CREATE_COMPLETE"), ("", "CREATE_COMPLETE")]
        assert (await client.post(f"/red/plans/{plan}/approval")).json() == {"run": run}
        again = await client.post(f"/red/plans/{plan}/approval", headers={"Idempotency-Key": "2"})
        assert again.status_code == 409


async def test_a_watcher_of_a_long_run_is_let_go(service):
    delay = {"type": "OS::Heat::Delay", "properties": {"min_wait": 600}}
    with VirtualClock() as clock:
        async with serving(service) as client:
            body = TEMPLATE | {"resources": {"d": delay}}
            plan = (await client.post("/red/stacks/s/plans", json=body)).json()["id"]
            run = (await client.post(f"/red/plans/{plan}/approval")).json()["run"]
            assert "CREATE_IN_PROGRESS" in (await client.get(f"/red/runs/{run}/events")).text
            assert 5 <= clock.elapsed < 10
            assert (await client.post(f"/red/runs/{run}/cancellation")).is_success


async def test_the_service_gives_each_team_its_own_login(service, respx_mock, monkeypatch):
    monkeypatch.setenv("LOGINS_URL", "https://vault.invalid/logins/")
    login = {"auth_url": "https://cloud.invalid", "username": "red", "password": "a word"}
    replies = [httpx.Response(500), httpx.Response(200, json=login | {"project_id": "p"})]
    respx_mock.get("https://vault.invalid/logins/red").side_effect = replies
    caller = stoker.Caller("red", "s", "me")
    with pytest.raises(Busy):
        await service["openstack_login"](caller).__aenter__()
    async with service["openstack_login"](caller) as [cloud]:
        assert cloud.config.auth_url.startswith("https://cloud.invalid")


async def test_the_example_of_the_feed():
    exec(PRODUCTION.split("```python")[1].split("```")[0], names := {"Engine": stoker.Engine})
    async with stoker.Engine(stoker.MemoryStore()) as engine:
        await (await engine.tenant("red", actor="me").apply("demo", TEMPLATE)).wait()
        position = await names["audit"](engine, log := [])
        assert await names["audit"](engine, log, position) == position
    assert (len(log), log[-1]) == (4, "me: red/demo CREATE_COMPLETE")


async def test_the_example_of_timelines_and_graphs():
    example = PAGE.split("## Timelines and graphs")[1].split("```")[1].removeprefix("python")
    code = compile(example, "embedding.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    async with stoker.Engine(stoker.MemoryStore()) as engine:
        await (await engine.apply("demo", TEMPLATE)).wait()
        await eval(code, names := {"engine": engine, "stoker": stoker})
    assert (names["slowest"].path, names["slowest"].action) == ("n", "CREATE")
    assert '"critical_path":["n"]' in names["page"]
    assert names["drawing"] == 'flowchart LR\n  n0["n<br>OS::Heat::None"]\n'


def test_the_whole_public_surface_exists_and_is_documented():
    pages = PAGE + PRODUCTION + FLEET
    pages += (DOCS / "state.md").read_text() + (DOCS / "backups.md").read_text()
    verbs = [name for name in dir(stoker.Engine) if not name.startswith("_")]
    assert all(getattr(stoker, name) for name in stoker.__all__)
    assert [name for name in (*stoker.__all__, *verbs) if name not in pages] == []


def test_a_tenants_catalog_describes_only_its_types():
    catalog = stoker.Engine(stoker.MemoryStore()).tenant("red", allow=["OS::Heat::Value"]).catalog
    assert "value" in [each["name"] for each in catalog.manual("OS::Heat::Value")["properties"]]
    schema = json.dumps(catalog.json_schema())
    assert "OS::Heat::Value" in schema and "OS::Heat::Delay" not in schema
    with pytest.raises(stoker.Missing, match="not allowed"):
        catalog.manual("OS::Heat::Delay")


def test_a_host_can_read_the_commands_variables(tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("new\nold\n")
    monkeypatch.setenv("STOKER_KEY_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("STOKER_ACME__API_URL", "there")
    monkeypatch.setenv("STOKER_LIMIT_FILE_SIZE", "2KiB")
    assert stoker.keys_from_env() == ["new", "old"]
    assert stoker.settings_from_env()["acme"] == {"api_url": "there"}
    assert stoker.limits_from_env() == stoker.Limits(file_size=2048)
    monkeypatch.setenv("STOKER_KEY_FILE", "~no-such-user/keys")
    with pytest.raises(stoker.Rejected, match="cannot read"):
        stoker.keys_from_env()


async def test_the_example_of_work_on_other_machines():
    example = FLEET.split("## Your own queue")[1].split("```")[1].removeprefix("python")
    exec(example, names := {"Engine": stoker.Engine})
    store, queue = stoker.MemoryStore(), asyncio.Queue()
    front, worker = (
        stoker.Engine(store, work=False, wake=queue.put),
        stoker.Engine(store, resume=False),
    )
    async with front, worker:
        run = await front.tenant("red").apply("demo", TEMPLATE)
        await names["work_on"](worker, queue.get_nowait())
        assert (await run.info()).status == "CREATE_COMPLETE"


def test_no_example_keeps_its_state_in_memory():
    root = DOCS.parent
    pages = [root / "README.md", *DOCS.rglob("*.md"), *root.glob("contrib/*/README.md")]
    examples = [code for page in pages for code in page.read_text().split("```")[1::2]]
    files = [*DOCS.rglob("*.py"), *(root / "engine/stoker/scaffold").rglob("*.in")]
    examples += [file.read_text() for file in files]
    assert [each for each in examples if "MemoryStore" in each] == []
