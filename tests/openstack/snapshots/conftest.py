import pytest

from tests.openstack.nova.support import SERVICES


@pytest.fixture
def services():
    return SERVICES
