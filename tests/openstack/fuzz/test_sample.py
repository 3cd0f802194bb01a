"""A few seeds of the fuzzer, and the mix that it draws."""

import os
from collections import Counter

import pytest

from tests.openstack.fuzz.changes import CHANGES, draw_case
from tests.openstack.fuzz.kinds import CORE, FURTHER, KINDS
from tests.openstack.fuzz.reporting import describe_case
from tests.openstack.fuzz.trial import play

SOME = FURTHER if os.environ.get("STOKER_TEST_SLOW") else ["cinder-admin", "designate", "vpc"]


def kinds_in(cases):
    return {each["kind"] for case in cases for each in case["b"]["resources"].values()}


@pytest.mark.parametrize("seed", range(11))
async def test_an_update_gives_what_a_fresh_create_would(seed):
    outcome = await play(case := draw_case(seed, only=CORE))
    assert not (outcome.fault or outcome.not_created), describe_case(case, outcome, live=False)


@pytest.mark.parametrize("family", SOME)
async def test_so_does_an_update_in_a_further_family(family):
    outcome = await play(case := draw_case(0, size=4, only=[family]))
    assert not (outcome.fault or outcome.not_created), describe_case(case, outcome, live=False)


def test_every_kind_of_change_and_of_resource_is_drawn():
    cases = [draw_case(seed, only=CORE) for seed in range(120)]
    assert cases[:3] == [draw_case(seed, only=CORE) for seed in range(3)]

    changes = Counter(name for case in cases for name in case["changes"])
    assert [name for name in CHANGES if changes[name] < changes.total() / 20] == []
    assert kinds_in(cases) == {name for family in CORE.values() for name in family.kinds}
    places = {key for case in cases for each in case["a"]["places"].values() for key in each}
    assert places >= {"count", "rolling", "inline"}


@pytest.mark.parametrize("family", SOME)
def test_every_kind_of_a_further_family_is_drawn(family):
    missing = {*FURTHER[family].kinds}
    for seed in range(20):
        if not (missing := missing - kinds_in([draw_case(seed, size=6, only=[family])])):
            break
    assert not missing


def test_kinds_that_a_cloud_lacks_are_not_drawn():
    lacking = [name for name, kind in KINDS.items() if kind.extension]
    lacking += [name for family in FURTHER.values() for name in family.kinds]
    drawn = kinds_in(draw_case(seed, left_out=lacking) for seed in range(6))
    assert drawn and drawn.isdisjoint(lacking)
