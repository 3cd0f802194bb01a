"""The old names for floating IPs."""

from __future__ import annotations

from collections.abc import Iterator

from stoker.plugin import Attribute, Context, prop
from stoker_openstack.apis.neutron import FLOATING_IPS, NetworkId
from stoker_openstack.apis.nova import ServerId
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.nova.binding import Association, Binding, external_network


class FloatingIP(NeutronResource, deprecated="use OS::Neutron::FloatingIP", hidden=True):
    """An address on an external network."""

    pool: NetworkId | None = prop("The external network, if the cloud has several.", default=None)

    attributes = {
        "pool": Attribute("The ID of the external network.", key="floating_network_id"),
        "ip": Attribute("The address.", key="floating_ip_address"),
    }

    collection = FLOATING_IPS
    api_names = {"pool": "floating_network_id"}
    chosen = frozenset({"pool"})

    def needs(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().needs()
        if self.pool:
            yield edges.subnets_of(self.pool)

    async def handle_create(self, ctx: Context) -> str:
        network = self.pool or await external_network(ctx)
        return await self.send_create(ctx, {"floating_network_id": network})


class FloatingIPAssociation(
    Association, deprecated="use OS::Neutron::FloatingIPAssociation", hidden=True
):
    """Leads a floating IP to a server's first IPv4 address."""

    server_id: ServerId = prop("The server.", update_allowed=True)
    floating_ip: str = prop("The floating IP's ID.", update_allowed=True)

    targets = ("server_id",)

    def as_binding(self) -> Binding:
        return Binding(self.floating_ip, None, None, self.server_id)
