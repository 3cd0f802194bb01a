"""Octavia with both its load balancers and what an admin offers for them."""

from tests.openstack.fake.octavia import FakeOctavia
from tests.openstack.fake.octavia_admin import FakeOctaviaAdmin
from tests.openstack.fake.service import HttpError

_OFFERS = {"flavor_id": "/lbaas/flavors", "availability_zone": "/lbaas/availabilityzones"}


class FakeWholeOctavia(FakeOctaviaAdmin, FakeOctavia):
    kinds = tuple(each for each in FakeOctaviaAdmin.kinds if each.key != "loadbalancer")

    def users_of(self, id):
        balancers = [each for key in _OFFERS for each in self.where("loadbalancers", **{key: id})]
        return super().users_of(id) + balancers

    def _give_address(self, balancer):
        for key, path in _OFFERS.items():
            if balancer[key] and not self.lookup(path, balancer[key])["enabled"]:
                raise HttpError(400, f"The selected {key} is not allowed in this deployment.")
        super()._give_address(balancer)
