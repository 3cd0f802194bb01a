import json

import jsonschema
import pytest

from stoker.catalog.catalog import Catalog
from stoker.catalog.manual import markdown
from stoker.plugin import Resource
from stoker.template.merging import STRATEGIES
from stoker.template.registry import ACTIONS, HOOKS
from tests.plugin.samples import Server, holder


class Nothing(Resource, ignores_properties=True, hidden=True):
    pass


@pytest.fixture(scope="module")
def catalog():
    catalog = Catalog(installed=False)
    catalog.add_type("Cloud::Server", Server)
    catalog.add_type("Cloud::VM", Server)
    catalog.add_type("Nothing", Nothing)
    catalog.add_type("Holder", holder(int))
    catalog.add_function("shout", str.upper)
    return catalog


def test_describe_gives_plain_data(catalog):
    manual = catalog.manual("Cloud::VM")
    assert json.loads(json.dumps(manual)) == manual
    assert (manual["name"], manual["summary"]) == ("Cloud::Server", "A machine.")
    updates = {each["name"]: each["update"] for each in manual["properties"]}
    assert [updates[name] for name in ("image", "size", "zone")] == [
        "replace",
        "in place",
        "refused",
    ]
    assert "debug" not in updates


@pytest.mark.parametrize(
    "line",
    [
        "## Cloud::Server",
        "Also named `Cloud::VM`.",
        "| `size` | integer | `1` | in place | Cores. It must be from 1 to 8. "
        "Formerly `legacy.cores`. |",
        r"| `zone` | string |  | refused | Where. It must be a match for `a\|b`. |",
        "| `ports[].addresses[].ip` | string |  |  | The address. It must be a valid ip_addr. |",
        "| `personality` | any |  |  | **Not supported:** the service has dropped it. Files. |",
        "| `address` | Where it answers. It is read again in each run that uses it. |",
        "| `batch` | integer | `1` | How many at once. |",
    ],
)
def test_markdown(catalog, line):
    assert line in markdown(catalog.manual("Cloud::Server"), level=2).splitlines()


def is_valid(catalog, definition):
    template = {"heat_template_version": "wallaby", "resources": {"it": definition}}
    return jsonschema.Draft7Validator(catalog.json_schema()).is_valid(template)


def test_the_schema_of_every_installed_type_is_well_formed(catalog):
    for each in (catalog, Catalog(installed=False), Catalog(host_access=True)):
        jsonschema.Draft7Validator.check_schema(json.loads(json.dumps(each.json_schema())))


@pytest.mark.parametrize(
    ("environment", "valid"),
    [
        (None, True),
        ({"parameters": {"a": [1]}, "parameter_merge_strategies": {"a": "merge"}}, True),
        ({"resource_registry": {"My::*": "Cloud::*", "Cloud::VM": None, "base_url": "/"}}, True),
        ({"resource_registry": {"resources": {"a": {"b": {"A": "a.yaml", "hooks": []}}}}}, True),
        ({"parameter": {}}, False),
        ({"parameters": None}, False),
        ({"parameter_merge_strategies": {"a": "join"}}, False),
        ({"resource_registry": {"Cloud::VM": ["a.yaml"]}}, False),
        ({"resource_registry": {"resources": {"a": {"b": {"hooks": "pre-creat"}}}}}, False),
        ({"resource_registry": {"resources": {"a": {"restricted_actions": ["delete"]}}}}, False),
        ({"event_sinks": [{}]}, False),
    ],
)
def test_environments_are_checked(catalog, environment, valid):
    jsonschema.Draft7Validator.check_schema(schema := catalog.environment_schema())
    assert jsonschema.Draft7Validator(schema).is_valid(environment) is valid


def test_the_schema_of_environments_has_the_words_that_the_engine_takes(catalog):
    schema = catalog.environment_schema()
    controls = schema["definitions"]["resource"]["properties"].values()
    assert [{*each["anyOf"][0]["enum"]} for each in controls] == [{*HOOKS}, {*ACTIONS}]
    strategies = schema["properties"]["parameter_merge_strategies"]["additionalProperties"]
    assert {*strategies["enum"]} == {*STRATEGIES}


@pytest.mark.parametrize(
    ("properties", "valid"),
    [
        ({"image": "x", "size": "2", "diskless": "True", "zone": None}, True),
        ({"image_id": "x", "config_drive": True}, True),
        ({"ports": [{"uuid": "n"}, {"if": ["a", {}, {}]}], "size": {"get_param": "n"}}, True),
        ({"image": {"shout": "x"}, "groups": {"Fn::Split": []}}, True),
        ({"sise": 2}, False),
        ({"size": 9}, False),
        ({"size": "many"}, False),
        ({"size": {"get_parm": "n"}}, False),
        ({"ports": [{"network": "n", "class": "dircet"}]}, False),
        ({"ports": [{"network": "n", "addresses": [{"ip": "10.0.0.1"}]}]}, False),
        ({"personality": {"a": "b"}}, False),
    ],
)
def test_properties_are_checked(catalog, properties, valid):
    assert is_valid(catalog, {"type": "Cloud::VM", "properties": properties}) is valid


@pytest.mark.parametrize(
    ("definition", "valid"),
    [
        ({"type": "web.yaml", "properties": {"a": 1}}, True),
        ({"type": "Nothing", "properties": {"a": 1}}, True),
        ({"type": "Cloud::Server", "update_policy": {"batch": 2}}, True),
        ({"type": "Cloud::Server", "update_policy": {"bach": 2}}, False),
        ({"type": "Holder"}, False),
        ({"type": "Nothing", "depends": "x"}, False),
        ({"properties": {}}, False),
    ],
)
def test_definitions_are_checked(catalog, definition, valid):
    assert is_valid(catalog, definition) is valid
