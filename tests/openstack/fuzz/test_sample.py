"""A few seeds of the fuzzer, and the mix that it draws."""

from collections import Counter

import pytest

from tests.openstack.fuzz.changes import CHANGES, draw_case
from tests.openstack.fuzz.kinds import KINDS
from tests.openstack.fuzz.reporting import describe_case
from tests.openstack.fuzz.trial import play


@pytest.mark.parametrize("seed", range(16))
async def test_an_update_gives_what_a_fresh_create_would(seed):
    outcome = await play(case := draw_case(seed))
    assert not (outcome.fault or outcome.not_created), describe_case(case, outcome, live=False)


def test_every_kind_of_change_and_of_resource_is_drawn():
    cases = [draw_case(seed) for seed in range(120)]
    assert cases[:3] == [draw_case(seed) for seed in range(3)]

    changes = Counter(name for case in cases for name in case["changes"])
    assert [name for name in CHANGES if changes[name] < changes.total() / 20] == []
    kinds = {each["kind"] for case in cases for each in case["b"]["resources"].values()}
    assert kinds == KINDS.keys()
    places = {key for case in cases for each in case["a"]["places"].values() for key in each}
    assert places >= {"count", "rolling", "inline"}


def test_kinds_that_a_cloud_lacks_are_not_drawn():
    lacking = [name for name, kind in KINDS.items() if kind.extension]
    cases = [draw_case(seed, left_out=lacking) for seed in range(10)]
    drawn = {each["kind"] for case in cases for each in case["b"]["resources"].values()}
    assert drawn and drawn.isdisjoint(lacking)
