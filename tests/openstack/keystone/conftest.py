import pytest

from tests.openstack.fake.keystone import FakeKeystone
from tests.openstack.fake.neutron import FakeNeutron


@pytest.fixture
def services():
    return [FakeKeystone, FakeNeutron]
