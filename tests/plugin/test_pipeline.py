import copy
import json
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.plugin import (
    UNKNOWN,
    Add,
    AllowedPattern,
    AllowedValues,
    Custom,
    Invalid,
    Json,
    Normalize,
    Resource,
    ResourceError,
    coerce,
    dump,
    is_known,
    prop,
)
from stoker.plugin.struct import build, schema_of
from stoker.properties.pipeline import Problem, prepare
from tests.plugin.samples import Id, Recorder, Server, holder


def run(cls, written, lookups=None, secret=()):
    """With no event loop, since the pipeline suspends only where a look-up does."""
    with pytest.raises(StopIteration) as stop:
        prepare(cls, written, lookups, secret).send(None)
    return stop.value.value


def server(lookups=None, secret=(), **written):
    return run(Server, {"image": "x", **written}, lookups, secret)


def faults(prepared):
    return [(each.path, each.message) for each in prepared.problems if not each.warning]


@pytest.mark.parametrize(
    ("annotation", "written", "value"),
    [
        (str, 12, "12"),
        (str, True, "True"),
        (str, 1.5, UNKNOWN),
        (str, ["a"], UNKNOWN),
        (int, "5", 5),
        (int, 3.9, 3),
        (int, True, 1),
        (int, "3.9", UNKNOWN),
        (int, float("inf"), UNKNOWN),
        (int, {}, UNKNOWN),
        (float, 2, 2),
        (float, 2.0, 2.0),
        (float, "12", 12),
        (float, "0.5", 0.5),
        (float, "nan", UNKNOWN),
        (float, "many", UNKNOWN),
        (bool, "False", False),
        (bool, "yes", UNKNOWN),
        (bool, 1, UNKNOWN),
        (list[int], ["1", 2], [1, 2]),
        (list[str], "a,b", UNKNOWN),
        (list[str], None, []),
        (list[str | None], [None], [None]),
        (dict[str, bool], {"a": "true"}, {"a": True}),
        (dict[str, Json], '{"k": 1}', UNKNOWN),
        (Literal[4, 6], "6", 6),
        (Literal[4, 6], 5, UNKNOWN),
        (Json, None, None),
        (Json, {"a": [None, 1.5]}, {"a": [None, 1.5]}),
    ],
)
def test_coercion(annotation, written, value):
    prepared = run(holder(annotation), {"value": written})
    assert prepared.values == {"value": value}
    assert type(prepared.values["value"]) is type(value)
    assert len(prepared.problems) == (value is UNKNOWN)


def test_coerce_one_value():
    assert [coerce("number", each) for each in ("7", None, UNKNOWN)] == [7, None, UNKNOWN]
    with pytest.raises(Invalid, match="must be a map"):
        coerce("map", [1])


def test_null_takes_the_default_or_else_the_empty_value():
    assert server(size=None).values["size"] == 1
    prepared = server(image=None)
    assert prepared.values["image"] == ""
    assert [(each.path, each.warning) for each in prepared.problems] == [(("image",), True)]


def test_defaults_are_coerced_resolved_and_not_shared():
    cls = holder(list[Id], default=[7])
    assert run(cls, {}, Recorder()).values == {"value": ["id-7"]}
    assert run(cls, {}).values == {"value": ["7"]}


def test_every_problem_is_reported_at_once():
    prepared = run(
        Server,
        {"sise": 2, "size": 9, "ports": [{"class": "dircet", "uuid": 1.5}], "personality": {}},
    )
    assert [each for each in prepared.problems if not each.warning] == [
        Problem(("sise",), 'unknown property "sise"', 'did you mean "size"?'),
        Problem(("size",), "must be from 1 to 8; got 9"),
        Problem(
            ("ports", 0, "class"),
            'must be one of "normal", "direct"; got "dircet"',
            'did you mean "direct"?',
        ),
        Problem(("ports", 0, "uuid"), "must be text; got 1.5", "put it in quotes"),
        Problem(
            ("personality",),
            'the property "personality" is not supported',
            "the service has dropped it",
        ),
        Problem((), 'the property "image" is required'),
    ]
    assert prepared.values["size"] is prepared.values["image"] is UNKNOWN


def test_a_misspelt_required_property_is_one_fault():
    assert faults(run(Server, {"imag": "x"})) == [(("imag",), 'unknown property "imag"')]


def test_the_faulty_item_of_a_list_is_named():
    cls = holder(Annotated[list[str], AllowedValues("a")])
    assert faults(run(cls, {"value": ["a", "b"]})) == [
        (("value", 1), 'must be one of "a"; got "b"')
    ]


def test_unknown_passes_unchecked_and_unasked():
    lookups = Recorder()
    written = {"image": UNKNOWN, "size": UNKNOWN, "groups": [UNKNOWN], "ports": [UNKNOWN] * 9}
    prepared = run(Server, written, lookups)
    assert (prepared.problems, lookups.asked) == ([], [])
    assert prepared.values.items() >= written.items()


def test_a_type_may_ignore_its_properties():
    class Nothing(Resource, ignores_properties=True):
        pass

    assert run(Nothing, {"a": 1})[:2] == ({}, [])


def test_numbers_given_as_text_are_noted_where_they_were_written():
    prepared = run(
        Server, {"image_id": 493, "labels": {"v": 1.1, "on": True, "ok": "1"}, "size": 2}
    )
    assert set(prepared.texts) == {("image_id",), ("labels", "v"), ("labels", "on")}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"image": None, "imageRef": "y"}, {"image": "y"}),
        ({"image": "", "image_id": "y"}, {"image": "y"}),
        ({"image": "y", "image_id": ""}, {"image": "y"}),
        ({"network": "n"}, {"ports": [{"network": "n", "mtu": 1500}]}),
        ({"ports": [{"uuid": "n"}]}, {"ports": [{"network": "n"}]}),
        ({"admin_pass": "12345678"}, {"login": {"password": "12345678"}}),
        ({"legacy": {"cores": 2}}, {"size": 2}),
        ({"group": "a", "groups": ["b"]}, {"groups": ["a", "b"]}),
        ({"config_drive": True}, {}),
    ],
)
def test_an_old_spelling_gives_the_same_values_and_a_warning(old, new):
    before, after = server(**old), server(**new)
    assert before.values == after.values
    assert [each.warning for each in before.problems] == [True]
    assert after.problems == []


def test_a_deprecated_property_works_with_a_warning():
    prepared = server(diskless=True)
    assert prepared.values["diskless"] is True
    assert prepared.problems == [
        Problem(("diskless",), '"diskless" is deprecated', "leave it out", warning=True)
    ]


def test_two_spellings_are_an_error_that_names_both():
    assert faults(server(image_id="y")) == [
        (("image_id",), '"image_id" and "image" cannot both be given')
    ]
    assert faults(run(Server, {"image_id": "y", "imageRef": "z"})) == [
        (("imageRef",), '"imageRef" and "image_id" cannot both be given')
    ]
    undecided = server(image_id=UNKNOWN)
    assert (undecided.values["image"], undecided.problems) == (UNKNOWN, [])


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ({"network": 1.5}, ("network",)),
        ({"legacy": {"cores": 99}}, ("legacy", "cores")),
        ({"groups": ["a"], "group": 1.5}, ("group",)),
        ({"groups": ["a"], "group": ["b", 1.5]}, ("group", 1)),
        ({"groups": ["z", "missing"]}, ("groups", 1)),
    ],
)
def test_a_fault_is_reported_where_it_was_written(written, path):
    assert [where for where, _ in faults(server(Recorder(), **written))] == [path]


def test_add_copies_a_declared_source_and_appends_constants():
    class Tagged(Resource):
        name: str = prop("Name.")
        tags: list[str] = prop("Tags.", default=[])
        rules = (Add("tags", source="name", values=["managed"]),)

    assert run(Tagged, {"name": "a"})[:2] == ({"name": "a", "tags": ["a", "managed"]}, [])


def test_normalize_makes_a_respelling_no_change():
    cls = holder(
        Annotated[str, Normalize(lambda text: f"{int(text, 8):04o}"), AllowedPattern(r"0\d{3}")]
    )
    assert run(cls, {"value": "644"})[:2] == run(cls, {"value": "00644"})[:2]
    assert run(cls, {"value": "644"}).values == {"value": "0644"}
    assert len(faults(run(cls, {"value": "rw"}))) == len(faults(run(cls, {"value": "4755"}))) == 1


def test_names_are_resolved_at_any_depth():
    lookups = Recorder()
    port = {"uuid": "n", "addresses": [{"subnet": "s", "ip": "10.0.0.1"}]}
    values = server(lookups, ports=[port], groups=["id-z", "y", ""]).values
    assert values["groups"] == ["", "id-y", "id-z"]
    assert values["ports"][0]["addresses"][0]["subnet"] == "id-n/s"
    assert sorted(key for key, _ in lookups.asked) == [
        "groups",
        "groups",
        "image",
        "ip_addr",
        "ports.addresses.subnet",
        "ports.network",
    ]


def test_a_name_within_an_unknown_parent_is_unknown():
    prepared = server(Recorder(), ports=[{"network": "later", "addresses": [{"subnet": "s"}]}])
    assert prepared.values["ports"][0]["addresses"][0]["subnet"] is UNKNOWN
    assert prepared.problems == []


def test_refusals_are_problems_but_an_outage_is_not():
    port = {"network": "missing", "addresses": [{"subnet": "s", "ip": "bad"}]}
    assert dict(faults(server(Recorder(), image="twin", ports=[port]))) == {
        ("image",): 'more than one object is named "twin"; give one of their IDs: id-1, id-2',
        ("ports", 0, "network"): 'nothing is named "missing"',
        ("ports", 0, "addresses", 0, "ip"): '"bad" is not an address',
    }
    with pytest.raises(ResourceError, match="is down"):
        server(Recorder(), image="outage")


def test_a_custom_constraint_may_have_its_own_words():
    cls = holder(Annotated[str, Custom("ip_addr", "give an address")])
    assert faults(run(cls, {"value": "bad"}, Recorder())) == [
        (("value",), 'give an address; got "bad"')
    ]


def test_validate_hooks_run_at_every_depth():
    ports = [{"network": "n"}, {"network": "n", "class": "direct", "mtu": 9001}]
    assert server(ports=ports, size=2).problems == [
        Problem(("ports", 1, "mtu"), "a direct port takes at most 9000", "lower it")
    ]
    prepared = server(ports=[ports[0]] * 2)
    assert faults(prepared) == [(("ports",), "each port needs a core")]
    assert prepared.values["ports"] is UNKNOWN


def test_a_bug_in_a_hook_is_a_problem():
    class Buggy(Resource):
        def validate(self):
            raise KeyError("oops")

    assert faults(run(Buggy, {})) == [((), "Buggy.validate failed with KeyError: 'oops'")]


def test_secrecy_follows_renames():
    prepared = run(Server, {"image_id": "x", "admin_pass": "12345678"}, secret=["image_id"])
    assert prepared.secret == {"image_id", "image", "admin_pass", "login"}
    assert prepared.origins == {"image": "image_id", "login": "admin_pass"}


@pytest.mark.parametrize(
    ("written", "secret"),
    [
        ({"login": {"password": "s3cret"}}, []),
        ({"admin_pass": "s3cret"}, []),
        ({"size": "s3cret"}, ["size"]),
        ({"image": None, "image_id": "missing-s3cret"}, ["image_id"]),
        ({"network": "missing-s3cret"}, ["network"]),
        ({"ports": [{"network": "n", "class": "s3cret"}]}, ["ports"]),
    ],
)
def test_problems_never_quote_a_secret(written, secret):
    prepared = server(Recorder(), secret, **written)
    assert faults(prepared)
    assert "s3cret" not in repr(prepared.problems)


NAMES = st.sampled_from(
    [
        *schema_of(Server).properties,
        *("image_id", "network", "admin_pass", "legacy", "cores", "group", "config_drive"),
        *("uuid", "addresses", "subnet", "class", "mtu", "password"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, UNKNOWN, True, 0, 2, 1.5, "", "a", "7", "missing", "long enough"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_input_is_left_intact_and_sound_results_are_stable(written):
    written = {"image": "x", **written}
    original = copy.deepcopy(written)
    prepared = run(Server, written, Recorder())
    assert written == original
    assert all(not each.path or each.path[0] in written for each in prepared.problems)
    instance = build(Server, prepared.values)
    if not faults(prepared) and is_known(prepared.values):
        assert dump(instance) == json.loads(json.dumps(prepared.values))
        assert run(Server, prepared.values).values == prepared.values
