"""A row's stage changes only through its own methods, and only as their table allows."""

import ast
import itertools
from pathlib import Path

import pytest

import stoker
from stoker.ledger import stored
from stoker.ledger.records import TRANSITIONS, Row, Stage
from stoker.plugin import Action

FIELDS = {"_pending", "_called", "_doubt", "_failed"}
STORED = {
    Stage.IDLE: {"called": True, "failed": True},
    Stage.RECORDED: {"pending": "CREATE"},
    Stage.IN_DOUBT: {"pending": "CREATE", "doubt": True},
    Stage.POLLING: {"pending": "CREATE", "called": True},
}
CALLS = {
    "begin": (lambda row: row.begin(Action.UPDATE), Stage.RECORDED),
    "sending_create": (Row.sending_create, Stage.IN_DOUBT),
    "create_had_no_effect": (Row.create_had_no_effect, Stage.RECORDED),
    "handler_returned": (Row.handler_returned, Stage.POLLING),
    "settle": (lambda row: row.settle(found=True), Stage.POLLING),
    "repeat_handler": (Row.repeat_handler, Stage.RECORDED),
    "fail": (Row.fail, None),
    "delete_refused": (lambda row: row.delete_refused(row_in(Stage.IDLE)), Stage.IDLE),
    "complete": (Row.complete, Stage.IDLE),
}


def row_in(stage):
    return stored.load(Row, STORED[stage])


@pytest.mark.parametrize(("name", "stage"), [*itertools.product(TRANSITIONS, Stage)])
def test_each_transition_from_each_stage(name, stage):
    row, (call, after) = row_in(stage), CALLS[name]
    assert (row.stage, row.failed) == (stage, False)
    if stage in TRANSITIONS[name]:
        call(row)
        assert (row.stage, row.failed) == (after or stage, name == "fail")
    else:
        with pytest.raises(AssertionError, match="is not allowed"):
            call(row)
        assert row.stage is stage


def test_a_nested_stack_remembers_that_it_was_entered():
    entry = Row(id="", stack_id="", name="", nested=True)
    entry.begin(Action.CREATE)
    entry.enter()
    assert entry.stage is Stage.RECORDED
    entry.complete()
    entry.begin(Action.UPDATE)
    assert entry.was_entered


@pytest.mark.parametrize("name", ["pending", "stage", "in_doubt", "failed", "was_entered"])
def test_what_shows_the_stage_cannot_be_assigned(name):
    with pytest.raises(AttributeError):
        setattr(row_in(Stage.IDLE), name, True)


def mentions(source):
    """The fields that code names: on an object other than `self`, as a keyword, or as text."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self")):
                pass
            case ast.Attribute(attr=name) | ast.keyword(arg=name) | ast.Constant(value=name):
                if name in FIELDS:
                    yield name


def test_no_other_module_names_the_fields():
    assert len(list(mentions('row._doubt = amend(row, _called=1, **{"_failed": 1})'))) == 3
    files = Path(stoker.__file__).parent.rglob("*.py")
    assert [each.name for each in files if any(mentions(each.read_text()))] == ["records.py"]
