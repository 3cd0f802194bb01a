"""The README shows what the command prints."""

import re

from tests.cli.test_docs import is_shown, port  # noqa: F401
from tests.cli.test_processes import spawn  # noqa: F401


def without_times(text):
    return re.sub(r"\d+(\.\d)?s\b", "TIME", text)


def test_the_live_tree_and_the_plan(stoker, docs, port, spawn):  # noqa: F811
    readme = (docs.parent / "README.md").read_text().replace("8480", port)
    line = re.search(r"&& \.venv/bin/stoker (apply .*)", readme)[1]
    session = re.search(r"(?s)```console\n(.*?)\n\$ \.venv/bin/stoker ([^\n]*)\n(.*?)```", readme)
    tree, plan_line, plan = session.groups()

    apply = spawn(line, terminal=True)
    apply.expect("\x1b[?25h")  # the cursor is back, so the last frame is drawn
    assert apply.end() == 0
    last_frame = apply.seen.decode().rpartition("\x1b[2K")[2]
    drawn = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", last_frame)
    assert is_shown(without_times(tree), without_times(drawn)), drawn
    printed = stoker(plan_line).output
    assert is_shown(plan, printed), printed


def test_every_page_and_distribution_is_linked(docs):
    root = docs.parent
    links = re.findall(r"\]\(([^)#]+)", (root / "README.md").read_text())
    assert [each for each in links if not (root / each).exists()] == []
    pages = {*docs.rglob("*.md")} - {docs / "index.md"}
    assert {*pages, *root.glob("contrib/*/README.md")} <= {root / each for each in links}
    in_index = re.findall(r"\]\(([^)#]+)", (docs / "index.md").read_text())
    assert pages == {docs / each for each in in_index}
