import io

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from stoker.cli.render.live import LiveTree
from stoker.cli.render.tree import Tree
from stoker.converge.plan import Op, Plan, Step
from stoker.ledger.records import Event


def event(path, status, time=1.0, physical_id="id", **more):
    return Event(1, time, "run", path, "A::Type", physical_id, status, **more)


def drawn(tree, height):
    return [
        line.guide + (line.node.name if line.node else line.folded) for line in tree.lines(height)
    ]


def last_frame(events, plan=None, width=80):
    console = Console(file=io.StringIO(), width=width, height=24)
    live = LiveTree("stack", plan, console)
    for each in events:
        live.add(each)
    live.close()
    return console.file.getvalue()


def test_a_small_tree_is_whole():
    tree = Tree("stack")
    for path in ("web/0/server", "web/1/server", "db"):
        tree.add(event(path, "CREATE_COMPLETE"))
    assert drawn(tree, 20) == [
        "stack",
        "├─ web",
        "│  ├─ 0",
        "│  │  └─ server",
        "│  └─ 1",
        "│     └─ server",
        "└─ db",
    ]


def test_a_large_group_folds_to_its_failed_and_busy_members():
    tree = Tree("stack")
    for number in range(1000):
        tree.add(event(f"web/{number}", "CREATE_COMPLETE"))
    tree.add(event("web/900", "CREATE_IN_PROGRESS"))
    tree.add(event("web/950", "CREATE_FAILED"))
    assert drawn(tree, 5) == [
        "stack",
        "└─ web",
        "   ├─ 900",
        "   ├─ 950",
        "   └─ 998 more: all complete",
    ]


paths = st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=4).map("/".join)
statuses = st.sampled_from(["CREATE_IN_PROGRESS", "CREATE_COMPLETE", "CREATE_FAILED"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(paths, statuses), max_size=60), st.integers(0, 30))
def test_any_tree_fits_and_accounts_for_every_resource_at_the_top(events, height):
    tree = Tree("stack")
    for path, status in events:
        tree.add(event(path, status))
    lines = tree.lines(height)
    assert len(lines) <= max(height, 1)
    top = [line for line in lines if len(line.guide) == 3]
    told = sum(1 if line.node else int(line.folded.split()[0]) for line in top)
    assert told == (len({path[0] for path, _ in events}) if height > 1 else 0)


def test_a_line_has_the_status_and_the_time():
    frame = last_frame([event("db", "CREATE_IN_PROGRESS", 10), event("db", "CREATE_COMPLETE", 85)])
    assert frame.splitlines()[1].split() == ["└─", "✓", "db", "CREATE_COMPLETE", "1m15s", "A::Type"]


def test_the_delete_of_a_replaced_object_is_not_the_resources_status():
    frame = last_frame(
        [
            event("db", "CREATE_COMPLETE", physical_id="new"),
            event("db", "DELETE_IN_PROGRESS", physical_id="old"),
            event("db", "DELETE_COMPLETE", physical_id="old"),
        ]
    )
    assert "CREATE_COMPLETE" in frame
    assert "replaced" in frame


def test_what_a_failure_kept_from_starting_says_so():
    plan = Plan(stack="s", namespace="", action="CREATE", steps=(Step("web", "T", Op.CREATE),))
    assert "not started" in last_frame([event("", "CREATE_FAILED")], plan)


def test_names_and_reasons_are_neither_markup_nor_escapes():
    frame = last_frame([event("[red]a", "CREATE_FAILED", reason="[/b]\x1b[2J\n:smile:")], width=100)
    assert "[red]a" in frame
    assert r"[/b]\u001b[2J\n:smile:" in frame


def test_long_names_do_not_wrap():
    frame = last_frame([event("名" * 90, "CREATE_FAILED", reason="x" * 200)], width=50)
    assert [cell_len(line) <= 50 for line in frame.splitlines()] == [True, True]
    assert "CREATE_FAILED" in frame
