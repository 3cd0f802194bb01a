from graphlib import TopologicalSorter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.plugin.values import UNKNOWN
from stoker.template import Facade, Limits, Report, Values, instantiate
from tests.template.support import IDENTITY, Stack, holding, hot

SWITCHED = hot("""
    parameters: {wanted: {type: boolean}, which: {type: string, default: b}}
    conditions: {wanted: {get_param: wanted}}
    resources:
      a: {type: A::B, condition: wanted, deletion_policy: retain}
      b: {type: A::B}
      user:
        type: A::B
        properties:
          p: {if: [wanted, {get_resource: a}]}
          q: {get_attr: [{get_param: which}, x]}
""")


def test_one_pass_finds_every_fault():
    stack = Stack(
        hot("""
        parameters:
          size: {type: integr}
        resources:
          typeless: {properties: {}}
          web:
            type: A::B
            depends_on: [typeless, dbb]
            deletion_policy: Retian
            propertes: {}
          db: {type: A::B, properties: {a: {list_join: x}, b: {get_param: size}}}
        outputs:
          o: {value: {get_attr: [wep, x]}}
          fine: {value: {get_attr: [typeless, x]}}
    """)
    )
    assert sorted((fault.location.line, fault.hint) for fault in stack.errors) == [
        (3, "use one of: string, number, boolean, comma_delimited_list, json"),
        (5, ""),
        (8, 'did you mean "db"?'),
        (9, 'did you mean "Retain"?'),
        (10, 'did you mean "properties"?'),
        (11, "write [delimiter, [text, ...], ...]"),
        (13, 'did you mean "web"?'),
    ]
    assert stack.requires == {"web": (), "db": ()}
    assert stack.output("fine").value is UNKNOWN


def test_dependencies_follow_the_parameters():
    on, off = Stack(SWITCHED, {"wanted": True}), Stack(SWITCHED, {"wanted": False})
    assert on.requires["user"] == ("a", "b")
    assert off.requires == {"b": (), "user": ("b",)}
    assert off.instance.disabled == {"a": "Retain"}
    assert off.instance.properties(off.instance.resources["user"], off, Report())[0] == {
        "q": UNKNOWN
    }


def test_an_unknown_condition_keeps_both_possibilities():
    stack = Stack(SWITCHED, {"wanted": UNKNOWN})
    assert stack.errors == []
    assert set(stack.requires["user"]) == {"a", "b"}
    assert [each.certain for each in stack.instance.resources.values()] == [False, True, True]


def test_branches_that_exclude_each_other_are_no_cycle():
    template = hot("""
        parameters: {p: {type: boolean}}
        resources:
          a: {type: A::B, properties: {x: {if: [{get_param: p}, {get_resource: b}, 1]}}}
          b: {type: A::B, properties: {x: {if: [{get_param: p}, 1, {get_resource: a}]}}}
    """)
    stack = Stack(template, {"p": UNKNOWN})
    assert stack.errors == []
    assert len(list(TopologicalSorter(stack.requires).static_order())) == 2


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcdef"), max_size=3)))
def test_any_graph_comes_back_closed_and_acyclic(edges):
    stack = Stack(
        hot({"resources": {n: {"type": "A::B", "depends_on": e} for n, e in edges.items()}})
    )
    assert set(TopologicalSorter(stack.requires).static_order()) == set(edges)
    unchanged = all(set(stack.requires[name]) == set(edges[name]) for name in edges)
    assert unchanged == (not stack.errors)


def test_a_long_cycle_is_printed_as_a_short_path():
    cycle = {f"r{n}": {"type": "A::B", "depends_on": f"r{(n + 1) % 3000}"} for n in range(3000)}
    [error] = Stack(hot({"resources": cycle})).errors
    assert "r0 -> r1 -> " in error.message
    assert "(2,980 more)" in error.message
    assert error.message.endswith("r2999 -> r0")


def again(stack, report):
    return instantiate(stack.template, Values(), IDENTITY, None, stack.files, Limits(), report)


def test_stacks_of_one_template_share_its_definitions():
    stack = Stack(hot("resources: {a: {type: A::B}, b: {type: A::B, depends_on: a}}"))
    assert again(stack, Report()).resources is stack.instance.resources


def test_each_stack_counts_a_fault_that_is_listed_once():
    stack = Stack(hot("resources: {b: {type: A::B, depends_on: a}}"))
    again(stack, stack.report)
    assert (stack.report.errors, len(stack.report.faults)) == (2, 1)


@pytest.mark.parametrize(
    ("expression", "refused"),
    [
        ({"get_attr": ["ghost", "x"]}, True),
        ({"get_attr": [{"get_attr": ["r", "x"]}, "x"]}, True),
        ({"Ref": "key"}, True),
        ({"repeat": {"for_each": [], "template": 1}}, True),
        ({"if": [True, {"list_join": "x"}, 1]}, True),
        ({"if": [False, {"list_join": "x"}, 1]}, False),
        ({"get_resource": "ghost"}, False),
        ({"get_param": "ghost"}, False),
        ({"map_merge": 5}, False),
    ],
)
def test_an_output_is_refused_only_for_what_heat_validates(expression, refused):
    assert bool(holding(expression).errors) is refused


def test_an_unused_condition_is_not_evaluated():
    assert Stack(hot("conditions: {c: {get_param: ghost}}")).errors == []


def test_a_stray_key_of_an_output_is_refused_only_when_nested():
    template = hot("outputs: {o: {value: 1, descripton: a}}")
    assert (Stack(template).errors, len(Stack(template).warnings)) == ([], 1)
    assert len(Stack(template, facade=Facade({}, "Delete", {}, False)).errors) == 1


def test_an_external_resource_is_retained():
    template = hot("""
        parameters: {id: {type: string, default: abc}}
        resources: {a: {type: A::B, external_id: {get_param: id}, deletion_policy: Delete}}
    """)
    definition = Stack(template).instance.resources["a"]
    assert (definition.external_id, definition.deletion_policy) == ("abc", "Retain")


def test_a_dormant_resource_whose_policy_cannot_be_read_is_retained():
    stack = Stack(
        hot("resources: {a: {type: A::B, condition: false, deletion_policy: {get_param: x}}}")
    )
    assert (stack.errors, stack.instance.disabled) == ([], {"a": "Retain"})


def test_properties_name_their_secrets_and_may_be_a_call():
    stack = Stack(
        hot("""
        parameters: {key: {type: string, hidden: true, default: k}}
        resources:
          written: {type: A::B, properties: {a: [{get_param: key}], b: 1}}
          merged: {type: A::B, properties: {map_merge: [{a: {get_param: key}}, {b: 1}]}}
          later: {type: A::B, properties: {get_attr: [written, x]}}
    """)
    )
    assert [
        stack.instance.properties(d, stack, Report())[:2] for d in stack.instance.resources.values()
    ] == [
        ({"a": ["k"], "b": 1}, {"a": {"0": True}}),
        ({"a": "k", "b": 1}, {"a": True}),
        (UNKNOWN, {}),
    ]


def test_cloudformation_is_located_by_hots_words():
    stack = Stack(
        "HeatTemplateFormatVersion: 2012-12-12\n"
        "Resources:\n  A:\n    Type: A::B\n    Properties: {Size: 1}\n"
    )
    location = stack.instance.resources["A"].locate("properties", "Size")
    assert location[1:] == (5, 18, "Resources.A.Properties.Size")
