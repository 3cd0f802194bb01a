import re
from pathlib import Path

import pytest
from rich.cells import cell_len

from stoker import Event, ResourceInfo, RunInfo, Timeline
from stoker.cli.render import timelines
from tests.cli.templates import group, resource, thing, write, write_web


def made(times, requires=None, *, action="CREATE", verb="apply", recorded=True):
    """A timeline from `{path: (start, end)}`, where None is a resource that was left alone."""
    moments = sorted(
        (time, -ends, path, f"{action}_{'COMPLETE' if ends else 'IN_PROGRESS'}")
        for path, span in times.items()
        for ends, time in enumerate(span or ())
    )
    events = [
        Event(cursor, time, "run", path, "Thing", "", status)
        for cursor, (time, _, path, status) in enumerate(moments, 1)
    ]
    requires = requires or {}
    resources = [ResourceInfo(p, "Thing", "", requires=requires.get(p, ())) for p in times]
    run = RunInfo("run", "id", verb, "succeeded", f"{action}_COMPLETE")
    return Timeline("web", run, events, resources if recorded else [])


def critical(timeline):
    return [span.path for span in timeline.critical_path]


def plain(timeline, width):
    return [re.sub(r"\x1b\[[0-9;]*m", "", line) for line in timelines.lines(timeline, width)]


def after(found):
    return {each["path"]: each["after"] for each in found["resources"] if each["after"]}


def test_the_critical_path_follows_edges_and_not_coincidence():
    times = {"quick": (0, 1), "slow": (0, 5), "stranger": (0, 5.5), "last": (6, 8)}
    timeline = made(times, {"last": ["quick", "slow"]})
    assert critical(timeline) == ["slow", "last"]
    assert after(timeline.to_json()) == {"last": ["slow", "quick"]}
    assert not timeline.inferred


def test_it_leads_through_what_the_run_left_alone():
    times = {"net": (0, 2), "port": None, "server": (2, 3)}
    assert critical(made(times, {"port": ["net"], "server": ["port"]})) == ["net", "server"]


def test_it_leads_into_and_out_of_nested_stacks():
    times = {"db": (0, 1), "web": (1.1, 6.1), "web/a": (1.2, 3), "web/b": (1.2, 6), "dns": (7, 8)}
    timeline = made(times, {"web": ["db"], "dns": ["web"]})
    assert critical(timeline) == ["db", "web/b", "dns"]
    assert [lane.path for lane in timeline.lanes if not lane.critical] == ["web/a"]


def test_a_suspend_goes_against_the_edges():
    times = {"server": (0, 2), "stranger": (0, 2.5), "net": (3, 4)}
    timeline = made(times, {"server": ["net"]}, action="SUSPEND", verb="suspend")
    assert critical(timeline) == ["server", "net"]


def test_a_cycle_of_names_does_no_harm():
    assert critical(made({"a": (0, 1), "b": (1, 2)}, {"a": ["b"], "b": ["a"]}))[-1] == "b"


def test_a_long_chain_is_traced_and_folded():
    times = {f"r{n}": (n, n + 1) for n in range(3000)}
    timeline = made(times, {f"r{n}": [f"r{n - 1}"] for n in range(1, 3000)})
    assert critical(timeline) == list(times)
    assert len(lines := plain(timeline, 80)) < 35
    assert any(line.startswith("* … 2,976 more") for line in lines)


def test_the_chart():
    timeline = made({"db": (0, 4), "key": (0, 1), "app": (4, 8)}, {"app": ["db", "key"]})
    assert plain(timeline, 76)[:7] == [
        "web: CREATE_COMPLETE, 8.0s",
        "",
        "  RESOURCE    TOOK 0" + "8.0s".rjust(47) + "  AFTER",
        "* db          4.0s " + "█" * 24 + " " * 24,
        "  key         1.0s " + "▒" * 6 + " " * 42,
        "* app         4.0s " + " " * 24 + "█" * 24 + "  db, key",
        "",
    ]


@pytest.mark.parametrize("width", [40, 71, 72, 80, 200])
def test_the_chart_fits_and_steers_no_terminal(width):
    names = ["数据库" * 30, "a\x1b]0;title\x07\nb\u202e", "x" * 300]
    times = {name: (n, n + 1) for n, name in enumerate(names)}
    lines = plain(made(times, recorded=False), width)
    assert max(map(cell_len, lines)) == width
    assert all(line.isprintable() for line in lines)


def test_a_folded_group_keeps_its_slowest_member():
    times = {"g": (0, 10)} | {f"g/{n}": (1, 9 if n == 77 else 2) for n in range(100)}
    text = "\n".join(plain(made(times), 80))
    assert re.search(r"^\*   77 +8.0s", text, re.M)
    assert "… 76 more" in text


def test_a_create_then_its_delete(stoker):
    write_web()
    created = stoker.json("apply web -t main.yaml")
    found = stoker.json("timeline web")
    assert (found["run"], found["status"]) == (created["run"], "CREATE_COMPLETE")
    assert re.fullmatch(r"db web/\d/server", " ".join(found["critical_path"]))
    assert (after(found), found["inferred"]) == ({"web": ["db"]}, False)
    assert "~" not in stoker("timeline web").stdout
    part = stoker.json("timeline web web/1")
    assert [each["path"] for each in part["resources"]] == ["web/1", "web/1/server"]
    assert part["critical_path"] == ["web/1/server"]

    stoker("delete web")
    found = stoker.json("timeline web")
    assert (found["status"], found["critical_path"][-1]) == ("DELETE_COMPLETE", "db")
    assert (after(found)["db"], found["inferred"]) == (["web"], True)
    assert "inferred from the times" in stoker("timeline web").stdout
    earlier = stoker.json(f"timeline web --run {created['run'][:8]}")
    assert (earlier["status"], earlier["inferred"]) == ("CREATE_COMPLETE", True)


def test_a_replacement_has_two_bars_and_a_no_op_none(stoker):
    for value in "ab":
        write(kept=thing(), db=thing(value=value, update_replace=True))
        stoker("apply web -t main.yaml --yes")
    found = {each["path"]: each["actions"] for each in stoker.json("timeline web")["resources"]}
    assert [each["status"] for each in found["db"]] == ["CREATE_COMPLETE", "DELETE_COMPLETE"]
    assert found["kept"] == []
    stoker("apply web -t main.yaml")
    assert "no resource had anything to do" in stoker("timeline web").stdout


def test_a_failure_survives_folding_and_no_color(stoker, monkeypatch):
    write(many=group(60, resource("OS::Heat::Value", value=1)), bad=thing(fail=True))
    stoker("apply web -t main.yaml", 1)
    assert "\x1b[" in stoker("timeline web", color=True).stdout
    monkeypatch.setenv("NO_COLOR", "1")
    text = stoker("timeline web", color=True).stdout
    assert "\x1b" not in text
    assert re.search("^! bad ", text, re.M)
    assert len(text.splitlines()) < 20


def test_the_page_holds_names_only_as_data(stoker):
    write(**{"<script>": thing(), "<!--": thing(), "$data": thing()})
    stoker("apply web -t main.yaml")
    assert stoker("timeline web --html run.html").stdout == ""
    page = Path("run.html").read_text()
    assert (page.count("<script"), page.count("<!--")) == (2, 0)
    assert '"path":"\\u003cscript>"' in page


def test_refusals(stoker):
    write(db=thing())
    stoker("apply web -t main.yaml")
    assert 'no stack "wbe"' in stoker.refusal("timeline wbe")
    assert '"bd"' in stoker.refusal("timeline web bd")
    assert 'no run "zz"' in stoker.refusal("timeline web --run zz")
    assert "cannot write" in stoker.refusal("timeline web --html nowhere/run.html")


@pytest.mark.parametrize("verb", ["timeline s --html", "plan s --existing --out"])
def test_no_file_is_written_over_the_state_or_its_keys(stoker, monkeypatch, verb):
    Path("keys").write_text(stoker("state new-key").stdout)
    monkeypatch.setenv("STOKER_KEY_FILE", "keys")
    Path("t.yaml").write_text("heat_template_version: wallaby")
    stoker("apply s -t t.yaml")
    Path("link").symlink_to(".stoker/state.db")
    for file in (".stoker/state.db", ".stoker/state.db-wal", "link", "./keys"):
        assert "it holds the state" in stoker.refusal(f"{verb} {file}")
    assert stoker.json("show s")["status"] == "CREATE_COMPLETE"
