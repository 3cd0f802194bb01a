import json
from pathlib import Path

import pytest

EXPORT = """\
name: s
action: CREATE
status: COMPLETE
template:
  heat_template_version: 2021-04-16
  parameters: {word: {type: string, hidden: true}, size: {type: number}}
  resources:
    key: {type: OS::Heat::RandomString}
    v: {type: OS::Heat::Value, properties: {value: [{get_param: word}, {get_param: size}]}}
  outputs: {all: {value: [{get_resource: key}, {get_attr: [v, value]}]}}
environment: {parameters: {word: hunter2, size: 1}}
resources:
  key: {resource_id: a, resource_data: {value: drawn}}
  v: {resource_id: b}
"""


@pytest.fixture
def adopted(stoker):
    Path("heat.yaml").write_text(EXPORT)
    assert "hunter2" not in stoker("adopt s heat.yaml").output


def test_a_stack_goes_from_one_state_to_another(stoker, adopted):
    exported = stoker.json("export s")
    stoker("abandon s --out s.json")
    assert json.loads(Path("s.json").read_text()) == exported
    assert Path("s.json").stat().st_mode & 0o777 == 0o600
    assert stoker.json("list") == []
    stoker("adopt s - --state other.db", input=Path("s.json").read_text())
    assert stoker.json("outputs s --state other.db") == {"all": ["drawn", ["hunter2", 1]]}


def test_flags_lie_over_the_exported_environment(stoker):
    Path("env").mkdir()
    Path("env/more.yaml").write_text("parameters: {word: other, size: 2}")
    stoker("adopt s - -e env/more.yaml -P size=3", input=EXPORT)
    assert stoker.json("outputs s") == {"all": ["drawn", ["other", 3]]}


@pytest.mark.parametrize("out", ["heat.yaml", "nowhere/s.json", "."])
def test_a_stack_stays_unless_its_file_is_written(stoker, adopted, out):
    assert "cannot write" in stoker.refusal(f"abandon s --out {out}")
    assert Path("heat.yaml").read_text() == EXPORT
    assert len(stoker.json("list")) == 1


def test_abandon_asks_on_a_terminal(stoker, adopted, at_terminal):
    stoker("abandon s --out s.json", 2, input="n\n")
    assert not Path("s.json").exists() and len(stoker.json("list")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[1]",
        "template: {}",
        "{template: 1, resources: {}}",
        "{template: {}, resources: {}, environment: text}",
        "{template: {}, resources: {}, environment: {resource_registry: [1]}}",
        "{template: {}, resources: {}, files: [1]}",
    ],
)
def test_what_is_no_export_is_refused(stoker, text):
    assert "nothing was changed" in stoker.refusal("adopt s -", input=text)
