import json
import runpy
from pathlib import Path

from fastapi.testclient import TestClient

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


def test_the_service_plans_starts_and_streams(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with TestClient(runpy.run_path(EXAMPLES / "service.py")["app"]) as client:
        plan = client.post("/red/stacks/s/plan", json=TEMPLATE).json()
        assert client.post("/blue/runs", json=plan).status_code == 400
        run = client.post("/red/runs", json=plan).json()["run"]
        assert client.get(f"/blue/runs/{run}/events").status_code == 404
        events = map(json.loads, client.get(f"/red/runs/{run}/events?after=2").iter_lines())
        seen = [(each["resource"], each["status"]) for each in events]
        assert seen == [("n", "CREATE_COMPLETE"), ("", "CREATE_COMPLETE")]
        assert client.post("/red/runs", json=plan).status_code == 409


def test_the_whole_public_surface_exists_and_is_documented():
    pages = PAGE + (DOCS / "state.md").read_text()
    verbs = [name for name in dir(stoker.Engine) if not name.startswith("_")]
    assert all(getattr(stoker, name) for name in stoker.__all__)
    assert [name for name in (*stoker.__all__, *verbs) if name not in pages] == []
