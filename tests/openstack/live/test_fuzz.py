"""A few seeds of the update fuzzer on the real services, each in two projects of its own."""

import pytest

from tests.openstack.fuzz.changes import draw_case
from tests.openstack.fuzz.projects import kinds_not_offered
from tests.openstack.fuzz.reporting import describe_case
from tests.openstack.fuzz.trial import play


@pytest.mark.parametrize("seed", [0, 1])
async def test_an_update_gives_what_a_fresh_create_would(seed):
    case = draw_case(seed, left_out=await kinds_not_offered())
    outcome = await play(case, live=True)
    assert not (outcome.fault or outcome.not_created), describe_case(case, outcome, live=True)
