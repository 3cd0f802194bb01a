import json
import re

import pytest

from stoker import Graph, ResourceInfo
from tests.cli.templates import resource, text, thing, write, write_web

AWKWARD = 'a"]\x1b[2J\u202e<b>`x`\\'


@pytest.fixture
def web(stoker):
    write_web()
    stoker("apply s -t main.yaml")


def test_list_and_show(stoker, web):
    assert stoker("list").stdout.splitlines()[1].split()[:2] == ["s", "CREATE_COMPLETE"]
    shown = stoker("show s").stdout
    assert shown.startswith("s: CREATE_COMPLETE\n")
    assert 'outputs:\n  size = "small"' in shown
    assert 'value = "up"' in stoker("show s web/0/server").stdout
    assert stoker.json("show s web/0")["stack"]["outputs"]["state"]["value"] == "up"
    assert stoker.json("show s web/9", 2)["error"]["kind"] == "Missing"


def test_metadata(stoker):
    write(a=thing() | {"metadata": {"k": [1]}})
    stoker("apply s -t main.yaml")
    assert json.loads(stoker("show s a --metadata").stdout) == {"k": [1]}


def test_outputs(stoker, web):
    assert stoker("outputs s").stdout == 'size = "small"\ncount = 2\n'
    assert stoker.json("outputs s web/1") == {"state": "up"}
    assert stoker("outputs s --value size").stdout == "small\n"
    assert stoker("outputs s --value count").stdout == "2\n"
    assert stoker.json("outputs s --value size") == "small"
    assert 'did you mean "size"?' in stoker.refusal("outputs s --value sise")


def test_an_output_that_has_no_value(stoker):
    name = {"get_attr": ["a", "show"]}
    write(a=thing(), outputs={"bad": {"digest": [{"get_resource": "a"}, name]}})
    assert 'the output "bad" has no value' in stoker("apply s -t main.yaml").stderr
    assert stoker("outputs s --value bad", 1).stdout == ""


def test_resources(stoker, web):
    def paths(words):
        return [line.split()[0] for line in stoker(f"resources s {words}").stdout.splitlines()[1:]]

    assert paths("") == ["db", "web", "web/0", "web/0/server", "web/1", "web/1/server"]
    assert paths("--depth 0") == ["db", "web"]
    assert paths("web/1") == ["web/1/server"]


def test_events(stoker, web):
    events = stoker.json("events s")
    assert (events[-1]["resource"], events[-1]["status"]) == ("", "CREATE_COMPLETE")
    assert len(stoker("events s").stdout.splitlines()) == len(events)
    assert stoker.json(f"events s --after {events[-2]['cursor']}") == events[-1:]
    assert {each["resource"] for each in stoker.json("events s web/0")} == {"web/0", "web/0/server"}
    followed = stoker("events s --follow --json").stdout
    assert [json.loads(line) for line in followed.splitlines()] == events


def test_a_stack_and_its_template_give_one_graph(stoker, web):
    assert stoker.json("graph s")["edges"] == [{"from": "db", "to": "web"}]
    assert stoker("graph s").stdout == stoker("graph -t main.yaml").stdout
    assert stoker("graph s").stdout.splitlines()[:3] == [
        "flowchart LR",
        '  n0["db<br>OS::Heat::TestResource"]',
        '  subgraph n1 ["web (OS::Heat::ResourceGroup)"]',
    ]
    assert stoker("graph s --format dot").stdout.endswith("  n0 -> n1;\n}\n")
    assert len(stoker.json("graph s web")["nodes"]) == 4


def test_a_name_is_only_a_label_in_a_graph(stoker):
    write(**{AWKWARD: thing()})
    node = stoker("graph -t main.yaml").stdout.splitlines()[1]
    assert re.fullmatch(r'  n0\["(\w|#\d+;)+<br>[\w:]+"\]', node)
    node = stoker("graph -t main.yaml --format dot").stdout.splitlines()[3]
    assert re.fullmatch(r'  n0 \[label="([^"\\]|\\["\\n])+"\];', node)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("direction TB", "direction#32;TB"),
        ("style a::b;", "#115;tyle a::b#59;"),
        ("fa:fa-car", "fa#58;#8203;fa-car"),
        ("$$x$$", "#36;#8203;#36;x#36;#8203;#36;"),
        ("y" * 900, "y" * 255 + "#8230;"),
    ],
    ids=range(5),
)
def test_mermaid_finds_no_statement_icon_or_formula_in_a_name(name, label):
    drawing = Graph([ResourceInfo(name, "T", "")]).mermaid()
    assert drawing == f'flowchart LR\n  n0["{label}<br>T"]\n'


def test_users_text_cannot_steer_a_terminal(stoker):
    write(
        **{AWKWARD: thing(value=AWKWARD), "bad": resource("Local::File", path=f"no/{AWKWARD}")},
        parameters={"p": text(AWKWARD)},
        outputs={AWKWARD: f"{AWKWARD}\n{AWKWARD}"},
    )
    lines = [["plan", "s", "-t", "main.yaml"], ["show", AWKWARD], [AWKWARD], ["types", AWKWARD]]
    printed = ""
    for words, code in zip(lines, (0, 2, 2, 2), strict=True):
        printed += stoker(words, code, color=True).output
    printed += stoker("apply s -t main.yaml", 1, color=True).output
    for words in (["show", "s"], ["show", "s", AWKWARD], ["resources", "s"], ["events", "s"]):
        printed += stoker(words, color=True).output
    assert r"\u001b[2J\u202e" in printed
    assert "\x1b[2J" not in printed
    assert "\u202e" not in printed


def test_no_color(stoker, web):
    assert "\x1b[32m" in stoker("list", color=True).stdout
    assert "\x1b" not in stoker("list", color=True, env={"NO_COLOR": "1"}).stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["restore", "resources", "resume", "recover"]),
        ("show ", ["s"]),
        ("--state other.db show ", []),
        ("show s web/0", ["web/0", "web/0/server"]),
        ("apply s --replace d", ["db"]),
        ("show missing ", []),
        ("types Local::F", ["Local::File"]),
        # Bash cuts a word at its colons, and replaces only what follows them.
        ("types Local :: F", ["File"]),
        ("types Local ::", ["Directory", "File", "Process"]),
        ("types Local :: ", ["Directory", "File", "Process"]),
        ("types Local :", [":Directory", ":File", ":Process"]),
        ("types OS :: Heat :: Val", ["Value"]),
        ("plan s --exit", ["--exit-code"]),
    ],
)
def test_completion(stoker, web, typed, offered):
    env = {
        "_STOKER_COMPLETE": "bash_complete",
        "COMP_WORDS": f"stoker {typed}",
        "COMP_CWORD": str(len(typed.split(" "))),
    }
    assert stoker([], env=env).stdout.split() == [f"plain,{word}" for word in offered]
