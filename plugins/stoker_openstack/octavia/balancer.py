"""Load balancers and their listeners."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

from stoker.plugin import Attribute, Context, Invalid, Json, Range, Refused, Session, prop
from stoker_openstack.apis.neutron import SUBNETS, Address, Cidr, SubnetId
from stoker_openstack.apis.octavia import (
    LISTENERS,
    LOAD_BALANCERS,
    POOLS,
    FlavorId,
    LoadBalancerId,
    PoolId,
    PortNumber,
    Protocol,
    ZoneName,
)
from stoker_openstack.neutron.port import require_free
from stoker_openstack.octavia.base import OctaviaResource, balancer_of, parent


class LoadBalancer(OctaviaResource):
    """An address whose traffic is shared among servers."""

    vip_subnet: SubnetId = prop("The subnet of its address.")
    vip_address: Address | None = prop("The address to ask for.", default=None)
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str = prop("What it is for.", default="", update_allowed=True)
    provider: str | None = prop("The driver that runs it.", default=None)
    flavor: FlavorId | None = prop("Its flavor.", default=None)
    availability_zone: ZoneName | None = prop("The zone to place it in.", default=None)
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    attributes = {
        "vip_address": Attribute("Its address."),
        "vip_port_id": Attribute("The ID of the port that has that address."),
        "vip_subnet_id": Attribute("The ID of the subnet of that address."),
        "pools": Attribute("Its pools, each as a map with an id.", live=True),
        "flavor_id": Attribute("The ID of its flavor."),
    }

    collection = LOAD_BALANCERS
    api_names = {"vip_subnet": "vip_subnet_id", "flavor": "flavor_id", "tenant_id": "project_id"}

    def predict(self) -> Mapping[str, Json]:
        return {"vip_address": self.vip_address} if self.vip_address else {}

    async def preflight(self, ctx: Session) -> None:
        if self.vip_address:
            subnet = await SUBNETS.known(ctx, self.vip_subnet)
            await require_free(ctx, subnet["network_id"], self.vip_address)

    async def balancer(self, ctx: Context) -> str:
        return ctx.id


class Listener(OctaviaResource):
    """A port on which a load balancer takes traffic."""

    protocol: Protocol = prop("The protocol that it takes.")
    protocol_port: PortNumber = prop("The port.")
    loadbalancer: LoadBalancerId | None = prop(
        "Its load balancer; by default that of its default pool.", default=None
    )
    default_pool: PoolId | None = prop(
        "Where traffic goes that no policy claims.", default=None, update_allowed=True
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str = prop("What it is for.", default="", update_allowed=True)
    default_tls_container_ref: str | None = prop(
        "The key manager's URL for its certificate.", default=None, update_allowed=True
    )
    sni_container_refs: list[str] | None = prop(
        "Likewise, the certificates to choose from by name.", default=None, update_allowed=True
    )
    connection_limit: Annotated[int, Range(min=-1)] = prop(
        "The most connections at once; -1 is no limit.", default=-1, update_allowed=True
    )
    allowed_cidrs: list[Cidr] | None = prop(
        "The only addresses that may connect.", default=None, update_allowed=True
    )
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    attributes = {
        "loadbalancers": Attribute("Its load balancer, as a list of maps with an id."),
        "default_pool_id": Attribute("The ID of its default pool.", live=True),
    }

    collection = LISTENERS
    api_names = {
        "loadbalancer": "loadbalancer_id",
        "default_pool": "default_pool_id",
        "tenant_id": "project_id",
    }
    cleared = {"sni_container_refs": [], "allowed_cidrs": []}

    def validate(self) -> None:
        if self.protocol == "TERMINATED_HTTPS" and not self.default_tls_container_ref:
            raise Invalid('TERMINATED_HTTPS needs "default_tls_container_ref"', "protocol")
        if not (self.loadbalancer or self.default_pool):
            raise Invalid('the property "loadbalancer" is required')

    def holds(self) -> list[str]:
        place = self.loadbalancer or self.default_pool
        return [f"octavia:port:{place}:{_transport(self.protocol)}:{self.protocol_port}"]

    async def preflight(self, ctx: Session) -> None:
        port = self.protocol_port
        if self.loadbalancer:
            for other in await LISTENERS.list(
                ctx, load_balancer_id=self.loadbalancer, protocol_port=port
            ):
                if _transport(other["protocol"]) == _transport(self.protocol):
                    raise Refused(f"the listener {other['id']} has the port {port}")

    async def balancer(self, ctx: Context) -> str:
        if self.loadbalancer:
            return self.loadbalancer
        if ctx.id:
            return await balancer_of(ctx, LISTENERS, ctx.id)
        return await balancer_of(ctx, POOLS, self.default_pool or "")

    async def create_request(self, ctx: Context) -> dict[str, Json]:
        return await super().create_request(ctx) | {"loadbalancer_id": await self.balancer(ctx)}

    def observed(self, live: Json) -> dict[str, Json]:
        balancer = parent(live, "loadbalancers", self.loadbalancer)
        return super().observed(live) | {"loadbalancer": balancer}


def _transport(protocol: str) -> str:
    return protocol if protocol in ("UDP", "SCTP") else "TCP"
