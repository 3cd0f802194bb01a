"""Reads each folder's contracts.yaml, and runs the kit's contract on one of its cases.

`fakes` names the modules of `fake` that the cases need. `live` names the real services, as
../shared/peers/cloud knows them, on which live/test_services.py runs the folder. With
`in_admins_project` it makes no project for that, as for what only the admin's own project can see.
With `alone` it runs the folder after all the others, as for what needs a cloud with no servers.

`prerequisites` holds resources, and each case names those that it `uses`. In a case, $NAME is the
ID of such a resource, and $project that of the caller's project. `then` lists changes to the
sample, each on top of the last.
"""

import functools
import importlib
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import yaml

from stoker.testing import Rule
from tests.openstack.fake import FakeService

THOROUGH = bool(os.environ.get("STOKER_TEST_THOROUGH"))
FAULTS = None if THOROUGH else 3
"""How many to try in each step on the fake. All of them take about three times as long."""
ON_THE_FAKE = Rule.OUTAGE, Rule.SCOPE
"""These rules do not depend on how the real service behaves, and take long on it."""


class Case(NamedTuple):
    type: str
    prerequisites: dict[str, Any]
    sample: dict[str, Any]
    then: list[dict[str, Any]] = ()
    exempt: dict[str, str] = {}
    admin: bool = False
    fake_only: str = ""
    """Why it cannot run on the real service."""

    async def check(self, kit, faults, skip=(), **known):
        exempt = {Rule[name.upper()]: reason for name, reason in self.exempt.items()}
        exempt |= dict.fromkeys(skip, "it is checked on the fake")
        async with self.samples(kit, **known) as samples:
            await kit.check_contract(samples[0], samples[1:], exempt=exempt, faults=faults)

    @asynccontextmanager
    async def samples(self, kit, **known):
        """Give the sample and each change of it, while their prerequisites exist."""
        prerequisites = await kit.apply(
            {"heat_template_version": "wallaby", "resources": self.prerequisites}
        )
        ids = known | {name: each.physical_id for name, each in prerequisites.resources.items()}
        properties, samples = {}, []
        for change in (self.sample, *self.then):
            properties |= json.loads(Template(json.dumps(change)).substitute(ids))
            given = {name: each for name, each in properties.items() if each is not None}
            samples.append({"type": self.type, "properties": given})
        try:
            yield samples
        finally:
            await prerequisites.delete()


class Table(NamedTuple):
    fakes: list[str]
    live: list[str]
    cases: list[Case]
    in_admins_project: bool = False
    alone: bool = False

    def fake_services(self):
        modules = [importlib.import_module(f"tests.openstack.fake.{name}") for name in self.fakes]
        return [
            each
            for module in modules
            for each in vars(module).values()
            if isinstance(each, type) and issubclass(each, FakeService)
            if each.__module__ == module.__name__
        ]


@functools.cache
def tables():
    """Each table, by its folder's name."""
    paths = sorted(Path(__file__).parent.glob("*/contracts.yaml"))
    return {
        path.parent.name: _table(yaml.load(path.read_text(), yaml.CSafeLoader)) for path in paths
    }


def _table(written):
    def case(name, uses=(), **rest):
        return Case(name, {each: written["prerequisites"][each] for each in uses}, **rest)

    cases = [case(name, **each) for name, each in written["cases"].items()]
    flags = {name: written[name] for name in Table._field_defaults if name in written}
    return Table(written["fakes"], written.get("live", []), cases, **flags)


def cases_of(folder):
    return tables()[folder].cases
