import pytest

from tests.openstack.fake.swift import FakeSwift


@pytest.fixture
def services():
    return [FakeSwift]
