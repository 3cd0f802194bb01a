import pytest

from tests.openstack.fake.keystone import FakeKeystone
from tests.openstack.fake.neutron_extensions import FakeNeutronExtensions


@pytest.fixture
def services():
    return [FakeKeystone, FakeNeutronExtensions]
