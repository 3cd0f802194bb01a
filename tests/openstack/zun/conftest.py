import pytest

from tests.openstack.contracts import tables


@pytest.fixture
def services():
    return tables()["zun"].fake_services()
