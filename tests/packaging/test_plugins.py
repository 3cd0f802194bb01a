"""Three distributions of plugins, installed one after another in a new environment."""

import json

from tests.packaging.test_installs import Stranger, wheel  # noqa: F401

PROJECT = """
[project]
name = "{name}"
version = "{version}"
entry-points.stoker.{name} = "{name}"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
NOTE = """
from pathlib import Path

from stoker.plugin import Fallback, Resource, TypeSource, hookimpl, prop


class Note(Resource):
    "A file, which says what plugin made it."

    {declaration}

    async def handle_create(self, ctx):
        Path(self.{field}).write_text(__name__)
        return self.{field}

    async def handle_delete(self, ctx):
        Path(self.{field}).unlink()

"""
TYPES = "@hookimpl\ndef stoker_types():\n    return {'Acme::Note': %s}\n"
PREFIX = """
class Notes(TypeSource):
    def names(self):
        return ["Any::Memo"]

    def find(self, name):
        return Note


@hookimpl
def stoker_type_prefixes():
    return {"Any::": Notes}
"""
FILE = {"declaration": "file: str = prop('Its name.')", "field": "file"}
PATH = {"declaration": "path: str = prop('Its name.', formerly='file')", "field": "path"}


def test_an_upgrade_a_fallback_and_a_prefix(wheel, tmp_path):  # noqa: F811
    stranger, resources = Stranger(tmp_path), {}
    stranger.run("uv", "pip", "install", wheel)

    def install(name, version, code):
        (folder := tmp_path / f"{name}-{version}").mkdir()
        (folder / "pyproject.toml").write_text(PROJECT.format(name=name, version=version))
        (folder / f"{name}.py").write_text(code)
        stranger.run("uv", "pip", "install", folder)

    def add(name, type):
        """Apply one more resource, with no leave to destroy, and return who made its file."""
        resources[name] = {"type": type, "properties": {"file": name}}
        template = {"heat_template_version": "wallaby", "resources": resources}
        (tmp_path / "stack.json").write_text(json.dumps(template))
        stranger.run("stoker", "apply", "s", "-t", "stack.json", "--no-destroy")
        return (tmp_path / name).read_text()

    install("spare", 1, NOTE.format(**FILE) + TYPES % "Fallback(Note)")
    assert add("first", "Acme::Note") == "spare"
    install("acme", 1, NOTE.format(**FILE) + TYPES % "Note")
    assert add("second", "Acme::Note") == "acme"
    install("acme", 2, NOTE.format(**PATH) + TYPES % "Note")
    install("anything", 1, NOTE.format(**FILE) + PREFIX)
    assert add("third", "Any::Memo") == "anything"

    assert (tmp_path / "first").read_text() == "spare"
    assert "no changes" in stranger.run("stoker", "plan", "s", "--existing")
    assert "Any::Memo" in stranger.run("stoker", "types", "Any::*")
    assert "acme" in stranger.run("stoker", "plugin", "list")
    stranger.run("stoker", "delete", "s")
    assert not any((tmp_path / name).exists() for name in resources)
