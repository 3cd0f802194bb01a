import pytest

from stoker.plugin.values import MASK, UNKNOWN
from tests.template.support import Stack, hot


def bind(declaration, value, **more):
    return Stack(hot({"parameters": {"p": declaration}}), {"p": value}, **more)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("string", None, ""),
        ("string", True, "True"),
        ("comma_delimited_list", ["a,b", None, 8], ["a", "b", "", "8"]),
        ("comma_delimited_list", [{"k": "v"}], [".member.0.k=v"]),
        ("comma_delimited_list", ["a", UNKNOWN], UNKNOWN),
        ("json", {"a": UNKNOWN}, {"a": UNKNOWN}),
        ("number", UNKNOWN, UNKNOWN),
    ],
)
def test_a_property_reaches_a_nested_parameter_as_in_heat(kind, value, expected):
    stack = bind({"type": kind}, value, nested=True)
    assert (stack.errors, stack.bound.values) == ([], {"p": expected})


@pytest.mark.parametrize(("kind", "value"), [("string", 1.5), ("boolean", "yes"), ("json", 5)])
def test_a_property_is_held_to_more_than_a_parameter(kind, value):
    assert bind({"type": kind}, value).errors == []
    assert len(bind({"type": kind}, value, nested=True).errors) == 1


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("number", "nan"),
        ("number", "1e999"),
        ("json", "[NaN]"),
        ("json", '"\\ud800"'),
        ("string", "\udc80"),
    ],
    ids=range(5),
)
def test_a_value_that_could_not_be_stored_is_refused(kind, value):
    stack = bind({"type": kind}, value)
    assert stack.bound.values == {"p": UNKNOWN}
    assert b"not valid" in str(stack.errors[0]).encode()


@pytest.mark.parametrize(
    "declaration",
    [
        {"type": "number"},
        {"type": "json"},
        {"type": "string", "constraints": [{"length": {"max": 2}}]},
        {"type": "string", "default": "hunter2", "constraints": [{"allowed_pattern": "x"}]},
    ],
)
def test_no_fault_quotes_a_hidden_value(declaration):
    [error] = bind({**declaration, "hidden": True}, "hunter2").errors
    assert "hunter2" not in str(error)


def test_the_mask_is_no_value_for_a_hidden_parameter():
    assert "mask" in bind({"type": "string", "hidden": True}, MASK).errors[0].message
    assert bind({"type": "string"}, MASK).errors == []


def test_a_bad_default_with_no_constraints_matters_only_when_it_is_used():
    declaration = {"type": "number", "default": ""}
    assert bind(declaration, 5).errors == []
    assert len(bind(declaration, None).errors) == 1


def test_an_empty_default_does_not_spoil_a_list_that_must_have_an_item():
    declaration = {
        "type": "comma_delimited_list",
        "default": "",
        "constraints": [{"length": {"min": 1}}],
    }
    assert bind(declaration, "a").errors == []
    assert len(bind(declaration, None).errors) == 1


def test_custom_constraints_are_handed_back_for_known_values():
    declaration = {"type": "string", "constraints": [{"custom_constraint": "ip_addr"}]}
    assert [(p.name, c.name) for p, c in bind(declaration, "x").bound.custom] == [("p", "ip_addr")]
    assert bind(declaration, UNKNOWN).bound.custom == []


def test_parameter_defaults_may_set_the_region():
    template = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Outputs": {"o": {"Value": {"Ref": "AWS::Region"}}},
    }
    stack = Stack(template, environments=[{"parameter_defaults": {"AWS::Region": "eu-west-1"}}])
    assert stack.output().value == "eu-west-1"
