import pytest

from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.fake.zaqar import FakeZaqar


@pytest.fixture
def services():
    return [FakeZaqar, FakeMistral]
