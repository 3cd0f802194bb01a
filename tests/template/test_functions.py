import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.plugin.errors import Invalid
from stoker.plugin.values import UNKNOWN, is_known
from stoker.template import EvaluationError, Facade
from stoker.template.functions import sandbox
from tests.template.support import Stack, fault_of, holding, hot, value_of

LATER = {"get_attr": ["r", "x"]}
KEY = {"get_param": "key"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ([1, LATER, {"a": LATER}], [1, UNKNOWN, {"a": UNKNOWN}]),
        ({"map_merge": [{"a": LATER}, {"b": 1}]}, {"a": UNKNOWN, "b": 1}),
        ({"map_merge": [{"a": 1}, LATER]}, UNKNOWN),
        ({"list_concat": [[LATER], [1]]}, [UNKNOWN, 1]),
        ({"list_concat_unique": [[LATER], [1]]}, UNKNOWN),
        ({"contains": [1, [LATER, 1]]}, True),
        ({"contains": [1, [LATER, 2]]}, UNKNOWN),
        ({"str_replace": {"template": "a", "params": {"a": "b", "z": LATER}}}, "b"),
        ({"str_replace_vstrict": {"template": "a", "params": {"a": LATER}}}, UNKNOWN),
        (
            {"repeat": {"for_each": {"X": ["a", LATER]}, "template": ["X", "k"]}},
            [["a", "k"], [UNKNOWN, "k"]],
        ),
        ({"yaql": {"expression": "$.data.len()", "data": [LATER]}}, UNKNOWN),
        ({"if": [True, 1, LATER]}, 1),
    ],
)
def test_unknown_goes_no_further_than_it_must(expression, expected):
    assert value_of(expression) == expected


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ({"list_join": [",", [LATER, 5]]}, "must be text"),
        ({"map_merge": [LATER, [1]]}, "must be a map"),
        ({"digest": ["rot13", LATER]}, '"rot13"'),
        ({"str_replace_strict": {"template": "a", "params": {"b": LATER}}}, '"b"'),
        ({"yaql": {"expression": "$.(", "data": LATER}}, "Parse error"),
    ],
)
def test_unknown_hides_no_fault_that_can_be_seen(expression, words):
    assert words in fault_of(expression).message


def arguments(hole):
    atoms = st.sampled_from([None, "", "a", "a,b", "md5", 0, 1, True, hole, hole])
    keys = st.sampled_from(["a", "keys", "values", "host", "port"])
    return st.recursive(
        atoms,
        lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=2),
        max_leaves=5,
    )


def calls(hole):
    each = arguments(hole)
    names = "list_join map_merge map_replace digest str_split filter list_concat contains"
    return st.one_of(
        st.builds(
            lambda n, a: {n: a},
            st.sampled_from([*names.split(), "list_concat_unique"]),
            st.lists(each, min_size=2, max_size=3),
        ),
        st.builds(lambda t, p: {"str_replace": {"template": t, "params": {"a": p}}}, each, each),
        st.builds(lambda t, e: {"repeat": {"template": t, "for_each": {"a": e}}}, each, each),
        st.builds(lambda a: {"make_url": a}, each),
    )


def agrees(planned, real):
    if is_known(planned):
        return planned == real
    if isinstance(planned, dict):
        return planned.keys() == real.keys() and all(agrees(planned[k], real[k]) for k in real)
    return planned is UNKNOWN or (len(planned) == len(real) and all(map(agrees, planned, real)))


@settings(derandomize=True, max_examples=400, deadline=None)
@given(calls(LATER), st.sampled_from([None, "", "a", ["a"], {"a": "b"}]))
def test_a_plan_never_contradicts_what_happens(call, later):
    stack = holding(call, attributes={"r": {"x": later}})
    try:
        real = stack.output().value
    except EvaluationError:
        return
    assert agrees(holding(call).output().value, real)


@pytest.mark.parametrize(
    ("expression", "secret"),
    [
        ({"digest": ["md5", KEY]}, True),
        ([LATER, 1], {"0": True}),
        ({"if": [{"equals": [KEY, ""]}, 1, 2]}, True),
        ({"if": [False, KEY, 2]}, False),
        ({"get_param": "OS::stack_name"}, False),
    ],
)
def test_secrecy_follows_what_was_read(expression, secret):
    assert holding(expression, secret={"r"}).output().secret == secret


@pytest.mark.parametrize(
    "expression",
    [
        {"get_param": KEY},
        {"get_resource": KEY},
        {"get_attr": [KEY, "x"]},
        {"get_file": KEY},
        {"digest": [KEY, "a"]},
        {"if": [KEY, 1, 2]},
        {"resource_facade": KEY},
        {"make_url": {"port": KEY}},
        {"str_split": [",", "a", KEY]},
        {"map_replace": [{"a": 1, "b": 2}, {"keys": {"a": KEY, "b": KEY}}]},
        {"yaql": {"expression": "int($.data)", "data": KEY}},
        {"yaql": {"expression": "{a => 1}[$.data]", "data": KEY}},
    ],
)
def test_no_fault_quotes_a_secret(expression):
    assert "hunter2" not in str(fault_of(expression))


def test_a_fault_says_where_and_what_was_meant():
    stack = Stack(
        hot("""
        parameters: {flavor: {type: string, default: a}}
        resources:
          web:
            type: A::B
            properties:
              fine: 1
              sizes:
                - get_param: flavour
    """)
    )
    values, *_ = stack.instance.properties(stack.instance.resources["web"], stack, stack.report)
    assert values == {"fine": 1, "sizes": UNKNOWN}
    assert [str(fault) for fault in stack.errors] == [
        "t.yaml:9:11: resources.web.properties.sizes[0]: "
        'get_param: there is no parameter "flavour" (did you mean "flavor"?)'
    ]


def test_an_error_from_a_resource_goes_on_with_a_location():
    class Lacking(EvaluationError):
        pass

    def attribute(*_):
        raise Lacking("it has no such attribute")

    stack = holding([LATER])
    stack.attribute = attribute
    with pytest.raises(Lacking) as caught:
        stack.output()
    assert caught.value.fault.location.path == "outputs.o.value[0]"
    assert caught.value.fault.message == "get_attr: it has no such attribute"


def test_a_dropped_argument_keeps_its_place_where_heat_reads_by_position():
    dropped = {"if": [False, 1]}
    assert value_of({"contains": [dropped, [None]]}) is True
    assert value_of({"str_split": [",", "a,b", dropped]}) == ["a", "b"]


def test_the_facade_carries_its_secrecy():
    stack = holding({"resource_facade": "metadata"}, facade=Facade({"k": 1}, "Delete", None, True))
    assert stack.output() == ({"k": 1}, True)
    assert "not nested" in fault_of({"resource_facade": "metadata"}).message


def test_a_function_that_is_too_new_is_data_with_a_warning():
    stack = holding({"map_merge": [{"a": 1}]}, "2015-10-15")
    assert stack.output().value == {"map_merge": [{"a": 1}]}
    assert "2016-04-08" in stack.warnings[0].hint


def test_functions_from_plugins():
    def twice(text):
        if not isinstance(text, str):
            raise Invalid("it takes text", hint="quote it")
        return (text, text)

    plugins = {"functions": {"twice": twice, "Fn::GetAZs": lambda _: ["east"]}}
    assert value_of({"twice": {"get_param": "OS::stack_name"}}, **plugins) == ["name", "name"]
    assert value_of({"twice": [LATER]}, **plugins) is UNKNOWN
    assert fault_of({"twice": 1}, **plugins)[::2] == ("twice: it takes text", "quote it")
    assert value_of({"Fn::GetAZs": ""}, "2013-05-23", **plugins) == ["east"]
    assert value_of({"Fn::GetAZs": ""}, "2013-05-23") == ["nova"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{1 => [2, 1].toSet()}", {"1": [1, 2]}),
        ("a =~ '(a{8})(a{40})(a{64})(a{64})(-a{4}){3}'", False),
        ("datetime(2030, 1, 2)", "2030-01-02T00:00:00+00:00"),
        ("[2, 1].orderBy($).thenBy($)", [1, 2]),
        ("let(m => range(2).memorize()) -> [$m.len(), $m.len()]", [2, 2]),
        (
            "[pow(2, 3), round(2.26, 1), shiftBitsLeft(1, 3), [1] * 2, 2 * [1]]",
            [8, 2.3, 8, [1, 1], [1, 1]],
        ),
        (
            "['-'.join([1, 2]), [1, 2].join('+'), ab.replace({a => 1}), aa.replace(a, b, 1)]",
            ["1-2", "1+2", "1b", "ba"],
        ),
        (
            "['a b'.split(), 'a,b,c'.rightSplit(',', 1), ab.toCharArray()]",
            [["a", "b"], ["a,b", "c"], ["a", "b"]],
        ),
        (
            "[regex(A, ignoreCase => true).searchAll(aA), a1b.split(regex('[0-9]'))]",
            [["a", "A"], ["a", "b"]],
        ),
        ("[ab.replaceBy(regex(a), $.value.toUpper()), ab =~ b, ab !~ b]", ["Ab", True, False]),
    ],
)
def test_yaql_keeps_its_meaning_and_gives_plain_data(expression, expected):
    assert value_of({"yaql": {"expression": expression}}) == expected


def test_every_guard_names_a_function_of_the_installed_yaql():
    from yaql import standard_library

    for name in sandbox.GUARDS:
        module, function = name.split(".")
        assert callable(getattr(getattr(standard_library, module), function))
