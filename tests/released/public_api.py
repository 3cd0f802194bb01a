"""Lists what the installed stoker offers, one entry to a line, and finds which ones its docs show.

    python -m tests.released.public_api [CHECKOUT]

prints the entries that the user docs of CHECKOUT (by default this one) show, and that no file in
`public/` has yet. The match is by word, so read the list. If the docs use a word for something
else, keep its line with `# ` in front: it is then neither promised nor printed again.

    stoker.Engine.apply              a name, a method or a field
    stoker.Engine.apply(tags=)       it takes this keyword
    stoker.Engine.apply(1: name)     this is its first positional argument
    stoker.Catalog.add_type(2)       it takes a second positional argument, of any name
    stoker.Missing is Rejected       it is a subclass of that class
    command apply --yes              a verb, or one of its flags or arguments
    route GET /v1/*/stacks ?limit    a route, or one of its query parameters
    type Local::File property path   a type, or one of its properties or attributes
    trait, hook, fixture, variable   a class keyword, a plugin hook, a pytest fixture, a `STOKER_*`

This module has to run with the Python of any release, so it imports little besides public names.
"""

import dataclasses
import dis
import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import NamedTuple

import click

import stoker

RECORDED = Path(__file__).with_name("public")
PACKAGES = {
    "stoker": "",
    "stoker.api": "docs/api.md",
    "stoker.plugin": "docs/plugins/",
    "stoker.scaffold": "docs/embedding.md",
    "stoker.testing": "docs/plugins/",
    "stoker_openstack": "docs/openstack.md",
}
"""The packages that the docs import from, each with the start of the paths of its pages."""
NOT_FOR_USERS = ("architecture.md", "contributing.md")
_NEVER_SHOWN = ("",)
"""The words of an entry that only a reader of the docs can tell is shown."""


class Entry(NamedTuple):
    line: str
    words: tuple[str, ...] = ()
    """The docs show the entry if one page has all of these in its code."""
    pages: str = ""
    """The start of that page's path."""


def python_entries():
    for package, pages in PACKAGES.items():
        module = importlib.import_module(package)
        # A name that needs an extra may be left out of `__all__`, and still be there.
        recorded = re.findall(rf"(?m)^{re.escape(package)}\.(\w+)$", "\n".join(recorded_lines()))
        for name in {*module.__all__, *recorded}:
            if (value := getattr(module, name, None)) is not None:
                for line, words in _entries_of(f"{package}.{name}", value):
                    yield Entry(line, (name, *words), pages)


def _entries_of(path, value):
    yield path, ()
    yield from _arguments(path, value)
    if not inspect.isclass(value):
        return
    for base in _own_classes(value)[1:]:
        yield f"{path} is {base.__name__}", (base.__name__,)
    for name in _members(value):
        yield f"{path}.{name}", (name,)
        member = inspect.getattr_static(value, name, None)
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            for line, words in _arguments(f"{path}.{name}", getattr(value, name)):
                yield line, (name, *words)


def _own_classes(cls):
    return [each for each in cls.__mro__ if each.__module__.startswith("stoker")]


def _members(cls):
    """Return the names of the methods, fields and instance attributes, inherited or not."""
    names = set(getattr(cls, "__members__", ()))
    for each in _own_classes(cls):
        names |= {*vars(each), *inspect.get_annotations(each)}
        if code := getattr(vars(each).get("__init__"), "__code__", None):
            names |= _assigned_attributes(code)
    return {name for name in names if not name.startswith("_")}


def _assigned_attributes(code):
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}


def _arguments(path, function):
    # The constructor of a class counts only where the docs call it.
    called = (f"{function.__name__}(",) if inspect.isclass(function) else ()
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return
    for position, each in enumerate((p for p in parameters.values() if p.name != "self"), 1):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{path}({position}: {each.name})", (*called, each.name)
            yield f"{path}({position})", called if each.default is each.empty else _NEVER_SHOWN
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"{path}({each.name}=)", (*called, each.name)
        elif each.kind is each.VAR_POSITIONAL:
            yield f"{path}(*)", called
        elif options := re.search(r"Unpack\[(?:\w+\.)*(\w+)\]", str(each.annotation)):
            for name in inspect.unwrap(function).__globals__[options[1]].__annotations__:
                yield f"{path}({name}=)", (name,)


def command_entries(command=None, verb=()):
    if command is None:
        from stoker.cli.root import stoker as command
    path, context = " ".join(["command", *verb]), click.Context(command)
    yield Entry(path, verb, "docs/command.md")
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for position in range(1, len(arguments) + 1):
        yield Entry(f"{path} ({position})", verb, "docs/command.md")
    for flag in (flag for each in command.params if each not in arguments for flag in each.opts):
        yield Entry(f"{path} {flag}", (*verb, flag), "docs/command.md")
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_entries(command.get_command(context, name), (*verb, name))


def route_entries():
    from stoker.api import Api

    for route in Api(stoker.Engine(stoker.MemoryStore())).routes:
        path = re.sub(r"\{.*?\}", "*", route.path)
        words = tuple(re.findall(r"(?<=/)\w+(?![\w:])", path))
        endpoint = inspect.getclosurevars(route.endpoint).nonlocals.get("endpoint")
        for method in route.methods - {"HEAD"}:
            yield Entry(f"route {method} {path}", words, "docs/api.md")
            for name in (endpoint and endpoint.query) or ():
                yield Entry(f"route {method} {path} ?{name}", (*words, name), "docs/api.md")


def type_entries():
    """A type's manual counts as docs, so every property and attribute in it is shown."""
    catalog = stoker.Catalog(host_access=True)
    for name in catalog.usable():
        manual = catalog.manual(name)
        parts = [
            *_properties("property ", manual["properties"]),
            *_properties("update_policy ", manual["update_policy"]),
            *(f"attribute {each['name']}" for each in manual["attributes"]),
        ]
        yield Entry(f"type {name}", (name,))
        for part in parts if manual["name"] == name else ():
            yield Entry(f"type {name} {part}", (name,))


def _properties(prefix, properties):
    for each in properties:
        if not each["unsupported"]:
            yield from (prefix + name for name in (each["name"], *each["formerly"]))
            yield from _properties(f"{prefix}{each['name']}.", each["properties"])


def other_entries():
    from stoker.plugin import Resource
    from stoker.testing import fixtures

    traits = Resource.traits
    names = getattr(traits, "_fields", None) or [each.name for each in dataclasses.fields(traits)]
    yield from (Entry(f"trait {name}", (name,), "docs/plugins/") for name in names)
    for name, value in vars(fixtures).items():
        if "fixture" in type(value).__name__.lower():
            yield Entry(f"fixture {name}", (name,), "docs/plugins/")
    # No object lists these two kinds, so they are found in the source.
    source = "\n".join(each.read_text() for each in Path(stoker.__file__).parent.rglob("*.py"))
    for name in re.findall(r"@\w*hookspec.*\s+def (stoker_\w+)", source):
        yield Entry(f"hook {name}", (name,), "docs/plugins/")
    for name in re.findall(r"""["'](STOKER_[A-Z_]*[A-Z])_?["']""", source):
        yield Entry(f"variable {name}", (name,))


KINDS = (python_entries, command_entries, route_entries, type_entries, other_entries)


def recorded_lines():
    """Return every line of the files in `public/`, including those that start with `# `."""
    return [line for file in RECORDED.glob("*.txt") for line in file.read_text().splitlines()]


def _words_by_page(checkout):
    files = [checkout / "README.md", *checkout.glob("docs/**/*.md"), *checkout.glob("docs/**/*.py")]
    for file in files:
        if file.name not in NOT_FOR_USERS:
            code = text = file.read_text()
            if file.suffix == ".md":
                code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`|\n## \w+::\S+", text))
            patterns = r"\w+", r"\w+\(", r"[\w-]+", r"\w+(?:::\w+)+"
            words = {word for pattern in patterns for word in re.findall(pattern, code)}
            yield file.relative_to(checkout).as_posix(), words


def unrecorded(checkout):
    pages = dict(_words_by_page(checkout))
    shown = {
        entry.line
        for kind in KINDS
        for entry in kind()
        if any(
            path.startswith(entry.pages) and words.issuperset(entry.words)
            for path, words in pages.items()
        )
    }
    named = {re.sub(r": \w+\)$", ")", line) for line in shown if ": " in line}
    return sorted(shown - named - {line.removeprefix("# ") for line in recorded_lines()})


if __name__ == "__main__":
    here = Path(__file__).parents[2]
    for line in unrecorded(Path(sys.argv[1]) if sys.argv[1:] else here):
        print(line)
