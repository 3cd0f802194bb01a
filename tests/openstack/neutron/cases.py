"""Runs the kit's contract on a case of a contracts.yaml, against the fake or a real cloud."""

import json
import os
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import yaml

from stoker.testing import Rule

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

    async def check(self, kit, faults, skip=(), **known):
        exempt = {Rule[name.upper()]: reason for name, reason in self.exempt.items()}
        exempt |= dict.fromkeys(skip, "it is checked on the fake")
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
            await kit.check_contract(samples[0], samples[1:], exempt=exempt, faults=faults)
        finally:
            await prerequisites.delete()


def cases_of(service):
    text = (Path(__file__).parents[1] / service / "contracts.yaml").read_text()
    written = yaml.safe_load(text)
    return [
        Case(name, {each: written["prerequisites"][each] for each in case.pop("uses", ())}, **case)
        for name, case in written["cases"].items()
    ]
