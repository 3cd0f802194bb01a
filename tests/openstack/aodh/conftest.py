import pytest

from tests.openstack.fake.aodh import FakeAodh
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.octavia import FakeOctavia


@pytest.fixture
def services():
    return [FakeAodh, FakeNeutron, FakeOctavia]
