"""Whatever the user docs have shown is still there. `public_api.py` explains the recorded lines."""

import pytest

import stoker
import stoker.plugin
from stoker.api import app
from stoker.cli.verbs import plans
from tests.released import public_api


def gone():
    offered = {entry.line for kind in public_api.KINDS for entry in kind()}
    promised = {line for line in public_api.recorded_lines() if not line.startswith("# ")}
    return sorted(promised - offered)


def test_nothing_that_the_docs_have_shown_is_gone():
    assert gone() == []


def test_a_removal_of_each_kind_is_noticed(monkeypatch):
    async def reordered(self, path, name=""): ...

    usable = stoker.Catalog.usable
    monkeypatch.setitem(vars(stoker.plugin), "did_you_mean", None)  # deleted, it would load again
    monkeypatch.delattr(stoker.Engine, "namespaces")
    monkeypatch.delattr(stoker.Retention, "goals")
    monkeypatch.delitem(stoker.Retention.__annotations__, "goals")
    monkeypatch.setattr(stoker.Engine, "resources", reordered)
    monkeypatch.setattr(plans.plan, "params", [p for p in plans.plan.params if p.name != "out"])
    monkeypatch.setattr(app, "ENDPOINTS", [e for e in app.ENDPOINTS if e.path != "/build_info"])
    monkeypatch.setattr(
        stoker.Catalog, "usable", lambda self: usable(self).keys() - {"OS::Nova::KeyPair"}
    )
    assert {
        "stoker.plugin.did_you_mean",
        "stoker.Engine.namespaces",
        "stoker.Retention.goals",
        "stoker.Engine.resources(depth=)",
        "stoker.Engine.resources(1: name)",
        "command plan --out",
        "route GET /v1/*/build_info",
        "type OS::Nova::KeyPair",
        "type OS::Nova::KeyPair property public_key",
    } <= set(gone())


@pytest.mark.parametrize(
    ("page", "shown"), [("docs/embedding.md", True), ("docs/architecture.md", False)]
)
def test_a_name_is_proposed_once_a_page_for_users_shows_it(tmp_path, monkeypatch, page, shown):
    monkeypatch.setattr(stoker.Engine, "novelty", 1, raising=False)
    monkeypatch.setattr(public_api, "KINDS", [public_api.python_entries])
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("")
    (tmp_path / page).write_text("An `Engine` has `novelty`.")
    assert public_api.unrecorded(tmp_path) == ["stoker.Engine.novelty"] * shown
