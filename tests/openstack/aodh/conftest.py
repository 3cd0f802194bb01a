import pytest

from tests.openstack.fake.aodh import FakeAodh


@pytest.fixture
def services():
    return [FakeAodh]
