"""How long a cluster's create is waited for."""

import pytest

from tests.openstack.fake.background import later
from tests.openstack.fake.magnum import CLUSTERS, FakeMagnum
from tests.openstack.magnum.test_stacks import cluster


@pytest.fixture
def slow_magnum(fake, monkeypatch):
    """A cluster takes an hour and a half."""
    magnum = fake[FakeMagnum]
    check_write = magnum.check_write

    def check_and_delay(kind, call, wanted, before):
        check_write(kind, call, wanted, before)
        if kind is CLUSTERS:
            later(1.001, wanted.update, status="CREATE_IN_PROGRESS")
            later(5400, wanted.update, status="CREATE_COMPLETE")

    monkeypatch.setattr(magnum, "check_write", check_and_delay)


async def test_a_create_timeout_of_zero_is_no_limit(stack, slow_magnum, clock):
    started = clock()
    assert await stack.apply(cluster(create_timeout=0), timeout=7200) == {"nodes": 1}
    assert clock() - started >= 5400
