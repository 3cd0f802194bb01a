import json

import pytest

from stoker.template import Environment, EvaluationError, Files, Target
from tests.template.support import Stack, hot

FILES = Files({"a.yaml": "", "b.yaml": "", "sub/a.yaml": ""})


def merged(kind, strategy, *values, section="parameters"):
    environments = [{section: {"p": value}} for value in values]
    environments[0]["parameter_merge_strategies"] = {"p": strategy}
    return Stack(hot({"parameters": {"p": {"type": kind}}}), environments=environments)


@pytest.mark.parametrize("section", ["parameters", "parameter_defaults"])
@pytest.mark.parametrize(
    ("kind", "strategy", "values", "expected"),
    [
        ("string", "overwrite", ["a", "b", None], "b"),
        ("string", "merge", ["a", "b", "c"], "abc"),
        ("comma_delimited_list", "merge", ["a,b", ["c"]], ["a", "b", "c"]),
        (
            "json",
            "merge",
            [{"a": {"x": 1}, "b": 1}, '{"a": {"y": 2}, "b": null}'],
            {"a": {"y": 2}, "b": 1},
        ),
        (
            "json",
            "deep_merge",
            [{"a": {"l": [1], "s": "x", "n": 1}}, {"a": {"l": [2], "s": "y", "n": 2}}],
            {"a": {"l": [1, 2], "s": "xy", "n": 2}},
        ),
    ],
)
def test_merge_strategies(section, kind, strategy, values, expected):
    stack = merged(kind, strategy, *values, section=section)
    assert (stack.errors, stack.bound.values["p"]) == ([], expected)


@pytest.mark.parametrize(
    ("kind", "values"), [("boolean", [True, False]), ("json", [{"a": 1}, [1]])]
)
def test_what_cannot_be_merged_is_refused_in_the_later_file(kind, values):
    [error] = merged(kind, "merge", *values).errors
    assert error.location.file == "<environment 2>"


def test_a_later_file_may_not_change_the_strategy():
    later = {"parameters": {"p": "b"}, "parameter_merge_strategies": {"p": "merge"}}
    stack = Stack(
        hot("parameters: {p: {type: string}}"), environments=[{"parameters": {"p": "a"}}, later]
    )
    assert "merge strategy overwrite" in stack.errors[0].message


def test_a_default_for_a_nested_template_merges_by_its_type():
    first = {"parameter_defaults": {"p": ["a"]}, "parameter_merge_strategies": {"default": "merge"}}
    stack = Stack(
        hot({}),
        environments=[first, {"parameter_defaults": {"p": ["b"]}}],
        files={"child.yaml": hot("parameters: {p: {type: comma_delimited_list}}")},
    )
    assert stack.environment.parameter_defaults == {"p": ["a", "b"]}


def test_an_update_keeps_what_it_does_not_name():
    registry = {
        "A::B": "C::D",
        "X::One": "C::D",
        "E::F": "C::D",
        "resources": {"r": {"hooks": ["pre-create"]}},
    }
    base = Environment({"p": "kept", "gone": 1}, {"d": 1}, registry)
    change = {
        "resource_registry": {"A::B": None, "X::*": None, "resources": {"r": {"A::B": "G::H"}}}
    }
    stack = Stack(hot("parameters: {p: {type: string}}"), environments=[change], base=base)
    stored = json.loads(json.dumps(stack.environment.to_json()))
    assert stored == {
        "parameters": {"p": "kept"},
        "parameter_defaults": {"d": 1},
        "resource_registry": {
            "E::F": "C::D",
            "resources": {"r": {"hooks": ["pre-create"], "A::B": "G::H"}},
        },
    }
    assert Environment.from_json(stored) == stack.environment


@pytest.mark.parametrize(
    ("text", "is_warning", "words"),
    [
        ("parameters:\n", False, "is empty"),
        ("event_sinks: [{type: zaqar-queue}]", False, "event_sinks"),
        ("encrypted_param_names: [a]", True, "encrypted_param_names"),
        ("parameter_merge_strategies: {a: marge}", True, 'did you mean "merge"?'),
        ("resource_registry: {A::B: [x]}", False, "not to a list"),
        ("resource_registry: {resources: {r: x}}", False, "must be a map"),
        ("resource_registry: {resources: {r: {hooks: precreate}}}", False, '"pre-create"?'),
        ("resource_registry: {resources: {r: {restricted_actions: [delete]}}}", False, "delete"),
        ("resource_registry: {'A::*': a.yaml}", True, "has no effect"),
        ("resource_registry: {'A::*': C::D, A::B: a.yaml}", True, "is tried before"),
    ],
)
def test_nothing_is_ignored_in_silence(text, is_warning, words):
    [fault] = Stack(hot({}), environments=[text]).report.faults
    assert (fault.warning, fault.location.line) == (is_warning, 1)
    assert words in str(fault)


def registry(entries, known=None):
    stack = Stack(hot({}), environments=[{"resource_registry": entries}], files=FILES.texts)
    assert stack.errors == []
    return stack.environment.registry(known)


def test_a_mapped_file_is_relative_to_its_environment_and_a_typed_one_to_its_template():
    root = registry({"A::B": "C::D", "C::D": "a.yaml"})
    assert root.resolve("A::B", "r", "sub/t.yaml", FILES) == Target(
        "a.yaml", True, ("A::B", "C::D")
    )
    assert root.resolve("a.yaml", "r", "sub/t.yaml", FILES) == Target("sub/a.yaml", True, ())


def test_a_mapping_is_gone_inside_its_own_template():
    root = registry({"A::B": "C::D", "C::D": "a.yaml"})
    inner = root.descend("r", root.resolve("A::B", "r", "", FILES))
    assert inner.resolve("A::B", "r", "a.yaml", FILES) == Target("A::B", False, ())


def test_a_wildcard_that_leads_nowhere_is_passed_over():
    entries = {"Site::*": "Real::*", "Site::Own": "a.yaml"}
    root = registry(entries, known={"Real::Thing"}.__contains__)
    assert root.resolve("Site::Thing", "r", "", FILES).name == "Real::Thing"
    assert root.resolve("Site::Own", "r", "", FILES).name == "a.yaml"
    assert root.resolve("Site::Typo", "r", "", FILES) == Target(
        "Real::Typo", False, ("Site::Typo",)
    )


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"A::B": "C::D", "C::D": "A::B"}, "A::B -> C::D -> A::B"),
        ({"A::*": "A::A::*"}, "circle"),
        ({"A::B": "aa.yaml"}, 'did you mean "a.yaml"?'),
        ({"A::B": "a.yml"}, ".yaml or .template"),
    ],
)
def test_a_mapping_that_ends_badly(entries, words):
    with pytest.raises(EvaluationError) as caught:
        registry(entries).resolve("A::B", "r", "", FILES)
    assert words in str(caught.value)


def test_hooks_and_restrictions_match_names_level_by_level():
    entries = {
        "web*": {"hooks": "pre-create", "db": {"restricted_actions": "replace"}},
        "web1": {"hooks": ["post-update"]},
    }
    root = registry({"resources": entries})
    assert [root.hooks(n) for n in ("web1", "web2", "db")] == [
        {"pre-create", "post-update"},
        {"pre-create"},
        set(),
    ]
    group = Target("OS::Heat::ResourceGroup", False, ())
    assert root.descend("web2", group).restricted("db") == {"replace"}
    assert root.descend("other", group).restricted("db") == root.restricted("db") == set()
