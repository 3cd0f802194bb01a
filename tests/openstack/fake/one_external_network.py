"""Neutron, for the types that name no external network."""

from tests.openstack.fake.neutron import FakeNeutron


class OneExternalNetwork(FakeNeutron):
    """The types that name no external network need a cloud that has only one."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.remove("networks", self.where("networks", name="backup")[0]["id"])
