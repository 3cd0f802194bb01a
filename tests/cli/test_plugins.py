import json

import jsonschema
import yaml

from stoker.catalog.catalog import Catalog
from stoker.cli import setup
from stoker.plugin import hookimpl


def test_the_list_of_types_has_summaries(stoker):
    (line,) = [line for line in stoker("types").stdout.splitlines() if "Local::File " in line]
    assert "A text file" in line
    names = [each["name"] for each in stoker.json("types --plugin local")]
    assert names == ["Local::Directory", "Local::File", "Local::Process"]
    assert 'did you mean "local"?' in stoker.refusal("types --plugin locl")


def test_a_manual(stoker):
    manual = stoker("types Local::File").stdout
    assert "path  string, required, a change replaces" in manual
    assert "sha256" in manual
    assert stoker("types Local::File --markdown").stdout.startswith("# Local::File\n")
    assert stoker.json("types Local::File")["touches_host"] is True
    assert 'did you mean "Local::File"?' in stoker.refusal("types Local::Fiel")


def test_the_json_schema_takes_the_example_and_not_a_misspelt_property(stoker, docs):
    validator = jsonschema.Draft7Validator(json.loads(stoker("types --json-schema").stdout))
    text = (docs / "examples/site/server.yaml").read_text()
    assert validator.is_valid(yaml.safe_load(text))
    assert not validator.is_valid(yaml.safe_load(text.replace("cwd:", "cdw:")))


def test_plugin_list_names_distributions_and_types(stoker):
    (local,) = [each for each in stoker.json("plugin list") if each["name"] == "local"]
    assert local["distribution"] == "stoker"
    assert "  Local::File\n" in stoker("plugin list").stdout


def test_plugin_list_says_why_a_type_failed_to_load(stoker, monkeypatch):
    class Broken:
        @hookimpl
        def stoker_types(self):
            return {"My::Type": "no_such_module:Type"}

    catalog = Catalog(installed=False)
    catalog.register(Broken())
    monkeypatch.setattr(setup, "catalog", lambda: catalog)
    assert "no_such_module" in stoker("plugin list", 1).stdout
