import pytest

from tests.openstack.fake.barbican import FakeBarbican
from tests.openstack.fake.neutron import FakeNeutron


@pytest.fixture
def services():
    return [FakeNeutron, FakeBarbican]
