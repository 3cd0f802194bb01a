"""A cloud in memory. The tests that both it and the real services pass keep it honest."""

from tests.openstack.fake.cloud import FakeCloud, FakeIdentity
from tests.openstack.fake.service import Call, FakeService, HttpError, route

__all__ = ["Call", "FakeCloud", "FakeIdentity", "FakeService", "HttpError", "route"]
