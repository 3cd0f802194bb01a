from types import SimpleNamespace

import pytest

from stoker.plugin.patterns import Pattern
from stoker.template import Limits, pattern_budget
from tests.template.support import HEADER, Stack, fault_of, hot, value_of

BILLION_LAUGHS = "&a0 [x, x]" + "".join(f", &a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40))
DEEP_NESTING = "&a0 [x]" + "".join(f", &a{n + 1} [*a{n}]" for n in range(99))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (HEADER + "description: " + "[" * 200_000, "depth"),
        (HEADER + "description:\n " + "- " * 200_000, "depth"),
        ('{"description": ' + "[" * 200_000 + "]" * 200_000 + "}", "depth"),
        ('{"description": ' + "[" * 64 + "]" * 64 + "}", "depth"),
        (HEADER + f"description: [{DEEP_NESTING}]", "depth"),
        (HEADER + f"description: [{BILLION_LAUGHS}]", "alias_size"),
        (HEADER + "#" * 2**24, "file_size"),
    ],
    ids=range(7),
)
def test_files(text, limit):
    [error] = Stack(text).errors
    assert f'"{limit}"' in error.message


def test_the_deepest_template_that_can_be_allowed_evaluates():
    expression = ["a"]
    for _ in range(62):
        expression = {"list_concat": [expression]}
    assert value_of(expression, limits=Limits(depth=128)) == ["a"]
    with pytest.raises(ValueError, match="at most 128"):
        Limits(depth=129)


def grown(times):
    text = "a"
    for _ in range(times):
        text = {"str_replace": {"template": text, "params": {"a": "a" * 1000}}}
    return text


@pytest.mark.parametrize(
    ("expression", "limit"),
    [
        (
            {"repeat": {"for_each": {k: list("0123456789") for k in "abcdefghij"}, "template": 1}},
            "repeat",
        ),
        ({"repeat": {"for_each": {"x": ["y"] * 1000}, "template": grown(2)}}, "value_size"),
        ({"repeat": {"for_each": {"a": [grown(2)]}, "template": grown(2)}}, "value_size"),
        (grown(4), "value_size"),
        ({"list_join": [grown(2), [""] * 1000]}, "value_size"),
        ([grown(2)] * 100, "value_size"),
    ],
    ids=range(6),
)
def test_growth(expression, limit):
    assert f'"{limit}"' in fault_of(expression).message


def test_a_value_is_weighed_with_its_shared_parts_written_out():
    doubled, wrapped = [1], [1]
    for _ in range(40):
        doubled, wrapped = [doubled, doubled], [[wrapped]]
    attributes = {"r": {"doubled": doubled, "wrapped": wrapped}}
    assert '"value_size"' in fault_of({"get_attr": ["r", "doubled"]}, attributes=attributes).message
    assert '"depth"' in fault_of({"get_attr": ["r", "wrapped"]}, attributes=attributes).message


def test_a_limit_is_inclusive_and_settable():
    three = {"repeat": {"for_each": {"x": ["a", "b", "c"]}, "template": "x"}}
    assert value_of(three, limits=Limits(repeat=3)) == ["a", "b", "c"]
    assert 'the limit "repeat" of 2' in fault_of(three, limits=Limits(repeat=2)).message


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("pow(9, 999999999)", "4096 bits"),
        ("shiftBitsLeft(1, 99999999999)", "4096 bits"),
        ("round(5, -99999999)", "4096 bits"),
        ("range(99).aggregate($1 * $1, 9)", "4096 bits"),
        ("a * 9999999999", "yaql_memory"),
        ("[1] * 9999999999", "yaql_memory"),
        ("range(99).aggregate([$1, $1], 1)", "yaql_memory"),
        ("(a * 999999).replace(a, b * 999999)", "yaql_memory"),
        ("(a * 99999).replace(regex(a), b * 999999)", "yaql_memory"),
        ("range(99).join(a * 999999)", "yaql_memory"),
        ("regex('((a{999}){999}){999}')", "yaql_memory"),
        ("range(999999999999).last()", "yaql_iterations"),
        ("1" + " + 1" * 4000, "nested too deeply"),
        ("1" * 20_001, "yaql_length"),
        ("float(nan)", "not finite"),
    ],
    ids=range(15),
)
def test_yaql(expression, words):
    assert (
        words
        in fault_of({"yaql": {"expression": expression}}, limits=Limits(yaql_ms=60_000)).message
    )


@pytest.mark.parametrize(
    "expression", ["range(9999).select(range(9999).sum())", "(a * 60 + b) =~ '^(a|aa)+$'"]
)
def test_yaql_that_would_never_end(expression):
    fault = fault_of({"yaql": {"expression": expression}}, limits=Limits(yaql_ms=30))
    assert '"yaql_ms"' in fault.message


def test_a_chain_of_conditions():
    conditions = {f"c{n}": {"not": f"c{n + 1}"} for n in range(2000)}
    stack = Stack(
        hot({"conditions": conditions, "outputs": {"o": {"value": 1, "condition": "c0"}}})
    )
    assert '"depth"' in stack.errors[0].message


def test_a_parameter():
    stack = Stack(hot("parameters: {p: {type: json}}"), {"p": "[" * 100_000})
    assert '"depth"' in stack.errors[0].message


@pytest.mark.parametrize("as_default", [True, False])
def test_slow_patterns_share_one_bound(as_default, monkeypatch):
    clock, matches = SimpleNamespace(thread_time=lambda: 0.0), Pattern.matches

    def use_up_the_bound(self, text):
        clock.thread_time = lambda: pattern_budget.SECONDS
        return matches(self, text)

    monkeypatch.setattr(pattern_budget, "time", clock)
    monkeypatch.setattr(Pattern, "matches", use_up_the_bound)
    text, slow = "a" * 90 + "b", {"allowed_pattern": "(a|aa)+$"}
    declared = {"type": "string", "constraints": [slow], "default": text if as_default else None}
    names = ["p", "q", "r"]
    given = {} if as_default else dict.fromkeys(names, text)
    errors = Stack(hot({"parameters": dict.fromkeys(names, declared)}), given).errors
    assert ["too long together" in each.message for each in errors] == [False, True, True]


@pytest.mark.parametrize(
    "names", [["*" + "?" * 255], [f"x{n}*" for n in range(1001)]], ids=["long", "many"]
)
def test_wildcards(names):
    hooked = {name: {"hooks": "pre-create"} for name in names}
    [error] = Stack(hot({}), environments=[{"resource_registry": {"resources": hooked}}]).errors
    assert "at most 1,000 wildcards" in error.message
