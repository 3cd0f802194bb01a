import pytest

from tests.openstack.fake.glance import FakeGlance


@pytest.fixture
def services():
    return [FakeGlance]
