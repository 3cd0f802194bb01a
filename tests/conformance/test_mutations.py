"""Mutates the cases at random. A request may then be refused or fail, but must not crash.

STOKER_TEST_MUTATIONS sets how many are tried.
"""

import json
import os
import random
import re

import pytest

from stoker import Catalog, Engine, MemoryStore
from stoker.testing.clock import VirtualClock
from tests.conformance.runner import CASES, CaseRunner

CATALOG = Catalog()
PER_SEED = 100
SEEDS = range(int(os.environ.get("STOKER_TEST_MUTATIONS", "400")) // PER_SEED)
DOCUMENTS = ("template", "environment", "parameters", "files")
PYTHONS_OWN = re.compile(r"\b[A-Z]\w+Error\b|NotYetKnown")

ODD_VALUES = [
    *(None, True, 0, -1, 2, 1.5, 10**30, 1e308),
    *("", " ", "a", "a,b", "a/b", "-1", "true", "é", "%index%", "*", "[1]", "x" * 300),
    *([], [""], [1, None], [["a"]], [{"a": "b"}], {}, {"": ""}, {"a": None}),
    *({"get_param": "OS::stack_id"}, {"get_resource": "x"}, {"str_split": [",", "a,b"]}),
]
KEYS = ["metadata", "update_policy", "deletion_policy", "depends_on", "condition", "external_id"]
KEYS += ["default", "hidden", "constraints", "description", "properties", "type", "value"]

AT_REST = [
    case
    for case in CASES
    if isinstance(template := case["steps"][0].get("template"), dict)
    and len(template) > 1
    and not any("until" in step for step in case["steps"])
    and not re.search("Wait|Delay|Deployment|wait_secs|hooks", str(case))
]


def paths_in(holder):
    if isinstance(holder, dict | list):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            yield from paths_in(holder[key])


def mutate(steps, chance):
    everywhere = [
        place for step in steps for name in DOCUMENTS for place in paths_in(step.get(name))
    ]
    holder, key = chance.choice(everywhere)
    other, others_key = chance.choice(everywhere)
    odd = json.loads(json.dumps(chance.choice([*ODD_VALUES, *[other[others_key]] * 10])))
    match chance.randrange(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = [holder[key]]
        case 2 if isinstance(holder, list):
            holder.append(odd)
        case 2 | 3 if isinstance(holder, dict):
            holder[chance.choice(KEYS)] = odd
        case _:
            holder[key] = odd


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_spoilt_case_shows_no_error_of_pythons(seed):
    chance = random.Random(seed)
    for case in chance.choices(AT_REST, k=PER_SEED):
        steps = json.loads(json.dumps(case["steps"], default=str))  # which also parts the aliases
        for _ in range(chance.choice([1, 1, 2])):
            mutate(steps, chance)
        with VirtualClock() as clock:
            async with Engine(MemoryStore(), catalog=CATALOG, clock=clock) as engine:
                runner = CaseRunner(engine)
                for step in steps:
                    seen = await runner.observe(step | {"expect": {}})
                    assert not PYTHONS_OWN.search(seen["reason"]), (seen["reason"], step)
                    if not runner.stack:
                        break
