"""Writes docs/openstack-types.md: `python -m tests.openstack.table.page`."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import yaml

from stoker.catalog.catalog import Catalog
from stoker.plugin.struct import schema_of
from tests.openstack.contracts import tables

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/openstack-types.md"
HEAT = yaml.safe_load(Path(__file__).with_name("heat_types.yaml").read_text())

_LIVE, _FAKE, _CORE, _NO = "yes", "yes, fake only", "yes, built in", "no"
_MEANINGS = {
    _LIVE: "Passes the plugin contract on a fake of its service, and on the real one",
    _FAKE: "Passes the contract on a fake; no test runs it on the real service",
    _CORE: "Calls no service itself, though the members of a group may",
    _NO: "A template that uses it is refused, unless its environment maps the name to another",
}
_HEAD = """\
# Heat's types in stoker

These are all the type names of Heat 27.0.1 and its default environment. `stoker types NAME` prints
the manual of one, and [OpenStack](openstack.md) says how to reach a cloud.
`python -m tests.openstack.table.page` writes this page from the plugins and their tests.
"""
_KEY = """\
The real Glance of the tests fetches no URL, so `OS::Glance::WebImage` imports staged bytes there.

The column "In Heat" is empty for a current type. A *placeholder* does nothing in Heat, an *alias*
is another type's old name, and a *template* is one that Heat's operator installs.
`OS::Quantum::NAME` is an alias of `OS::Neutron::NAME`.
"""


def live_types():
    """Return the types whose contract some test runs on the real services."""
    sources = "".join(path.read_text() for path in (ROOT / "tests/openstack/live").glob("*.py"))
    return {
        case.type
        for folder, table in tables().items()
        if table.live or f'cases_of("{folder}")' in sources
        for case in table.cases
        if not case.fake_only
    }


def is_openstack(found):
    return found.cls.__module__.startswith("stoker_openstack.")


def refused(schema, prefix=""):
    """Each property that cannot be set, at any depth, with the reason."""
    for name, each in schema.properties.items():
        if each.unsupported:
            yield prefix + name, each.unsupported
        elif each.shape.inner:
            yield from refused(each.shape.inner, f"{prefix}{name}.")


def _support(found, live):
    if found is None:
        return _NO
    if not is_openstack(found) and found.identity not in live:
        return _CORE
    return _LIVE if found.identity in live else _FAKE


def _table(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, line))} |\n".replace("|  |", "| |") for line in lines)


def render():
    usable, live = Catalog().usable(), live_types()
    support = {name: _support(usable.get(name), live) for name in HEAT}
    counts = Counter(support.values())
    summary = [(word, counts[word], meaning) for word, meaning in _MEANINGS.items()]
    blocks = [_HEAD, _table(("Supported", "Names", "Meaning"), summary), _KEY]

    def row(name):
        other = name in usable and usable[name].identity != name
        shown = f"`{name}`" + (f", the same as `{usable[name].identity}`" if other else "")
        return shown, support[name], HEAT[name].replace("current", "")

    for family, names in groupby(sorted(HEAT, key=_family), key=_family):
        blocks += [f"## {family}\n", _table(("Type", "Supported", "In Heat"), map(row, names))]
    refusals = [
        (f"`{name}`", f"`{path}`", why)
        for name, found in sorted(usable.items())
        if name in HEAT and found.identity == name
        for path, why in refused(schema_of(found.cls))
    ]
    blocks += ["## Refused properties\n", _table(("Type", "Property", "Why"), refusals)]
    return "\n".join(blocks)


def _family(name):
    vendor, service, *_ = name.split("::")
    return "AWS" if vendor == "AWS" else service


if __name__ == "__main__":
    PAGE.write_text(render())
