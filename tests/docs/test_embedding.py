import ast
import asyncio
import json
import runpy
from pathlib import Path

import httpx
import pytest

import stoker

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS / "examples" / "embedding"
PAGE = (DOCS / "embedding.md").read_text()
TEMPLATE = {"heat_template_version": "wallaby", "resources": {"n": {"type": "OS::Heat::None"}}}


def test_the_first_example(tmp_path, monkeypatch, capsys):
    assert (EXAMPLES / "quick.py").read_text() in PAGE
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / "quick.py")
    assert capsys.readouterr().out.endswith("key CREATE_COMPLETE\n(stack) CREATE_COMPLETE\n12\n")


async def test_the_service_plans_starts_and_streams(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda *levels: None)  # it is the whole process's
    app = runpy.run_path(EXAMPLES / "service.py")["app"]
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")
    async with app.router.lifespan_context(app), client:
        plan = (await client.post("/red/stacks/s/plan", json=TEMPLATE)).json()
        assert (await client.post("/blue/runs", json=plan)).status_code == 400
        run = (await client.post("/red/runs", json=plan)).json()["run"]
        assert (await client.get(f"/blue/runs/{run}/events")).status_code == 404
        lines = (await client.get(f"/red/runs/{run}/events?after=2")).iter_lines()
        seen = [(each["resource"], each["status"]) for each in map(json.loads, lines)]
        assert seen == [("n", "CREATE_COMPLETE"), ("", "CREATE_COMPLETE")]
        assert (await client.post("/red/runs", json=plan)).status_code == 409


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
    pages = PAGE + (DOCS / "state.md").read_text()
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
    example = PAGE.split("## Work on other machines")[1].split("```")[1].removeprefix("python")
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
