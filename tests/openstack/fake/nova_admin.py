"""Nova with nothing but quotas."""

from tests.openstack.fake.limits import Limits
from tests.openstack.fake.service import FakeService


class FakeNovaAdmin(Limits, FakeService):
    type = "compute"
    prefix = "/v2.1"
    default_limits = {"instances": 10, "cores": 20, "ram": 51200}
