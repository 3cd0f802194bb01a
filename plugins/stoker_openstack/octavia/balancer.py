"""Load balancers and their listeners."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from stoker.plugin import Attribute, Context, Invalid, Json, Proposal, Range, Session, Verdict, prop
from stoker_openstack.apis.neutron import SUBNETS, Address, Cidr, SubnetId
from stoker_openstack.apis.octavia import (
    LISTENERS,
    LOAD_BALANCERS,
    POOLS,
    PROVIDERS,
    FlavorId,
    LoadBalancerId,
    PoolId,
    PortNumber,
    Protocol,
    ZoneName,
)
from stoker_openstack.neutron import keys, users
from stoker_openstack.octavia.base import OctaviaResource, balancer_of, default_pool_key, parent
from stoker_openstack.verdicts import are_known, conflict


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
        "vip_address": Attribute("Its address.", example="192.0.2.30"),
        "vip_port_id": Attribute("The ID of the port that has that address."),
        "vip_subnet_id": Attribute("The ID of the subnet of that address."),
        "pools": Attribute("Its pools, each as a map with an id.", live=True),
        "flavor_id": Attribute("The ID of its flavor."),
    }

    collection = LOAD_BALANCERS
    api_names = {"vip_subnet": "vip_subnet_id", "flavor": "flavor_id", "tenant_id": "project_id"}
    chosen = frozenset({"vip_address"})

    def predict(self) -> Mapping[str, Json]:
        return {"vip_address": self.vip_address} if self.vip_address else {}

    def holds(self) -> Iterator[str]:
        if self.vip_address:
            yield keys.address(self.vip_subnet, self.vip_address)

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "provider":
            # Octavia does not tell its default. It is this driver, by either name, on most clouds.
            return {self.provider or "amphora", live["provider"]} <= {
                "amphora",
                "octavia",
            } or self.provider == live["provider"]
        return await super().has_already(ctx, name, live, proposal)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        if are_known(proposal, "provider") and self.provider:
            await PROVIDERS.find(ctx, self.provider)
        if not self.vip_address:
            return Verdict()
        network = (await SUBNETS.known(ctx, self.vip_subnet))["network_id"]
        await users.require_subnets(ctx, proposal, network, [self.vip_address])
        return Verdict(
            conflicts=await users.address_holders(ctx, proposal, network, [self.vip_address])
        )

    async def balancer(self, session: Session, id: str) -> str:
        return id

    async def parts(self, session: Session, live: Json) -> Mapping[str, Sequence[Json]]:
        return {"listener": live["listeners"], "pool": live["pools"]}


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
    watched = frozenset({"sni_container_refs", "allowed_cidrs"})

    def validate(self) -> None:
        if self.protocol == "TERMINATED_HTTPS" and not self.default_tls_container_ref:
            raise Invalid('TERMINATED_HTTPS needs "default_tls_container_ref"', "protocol")
        if not (self.loadbalancer or self.default_pool):
            raise Invalid('the property "loadbalancer" is required')

    def holds(self) -> list[str]:
        place = self.loadbalancer or self.default_pool
        return [f"octavia:port:{place}:{_transport(self.protocol)}:{self.protocol_port}"]

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, port, balancer = [], self.protocol_port, await self.balancer(ctx, "")
        for other in await LISTENERS.list(ctx, load_balancer_id=balancer, protocol_port=port):
            if _transport(other["protocol"]) == _transport(self.protocol):
                problem = f"the listener {other['id']} has the port {port}"
                names.append(conflict(proposal, other["id"], problem=problem))
        return Verdict(conflicts=names)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        await super().review_update(ctx, proposal, live)
        if "default_pool" not in proposal.changed or not proposal.values["default_pool"]:
            return None
        moving = await self.check_same_balancer(ctx, proposal, live, "default_pool")
        key = default_pool_key(live["id"])
        return moving or Verdict(conflicts=[key] if proposal.managed(key) else [])

    async def balancer(self, session: Session, id: str) -> str:
        if self.loadbalancer:
            return self.loadbalancer
        if id:
            return await balancer_of(session, LISTENERS, id)
        return await balancer_of(session, POOLS, self.default_pool or "")

    async def parts(self, session: Session, live: Json) -> Mapping[str, Sequence[Json]]:
        return {"L7 policy": live["l7policies"]}

    async def send_create(self, ctx: Context, body: dict[str, Json]) -> str:
        balancer = {"loadbalancer_id": await self.balancer(ctx, "")}
        return await super().send_create(ctx, body | balancer)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        balancer = parent(live, "loadbalancers", self.loadbalancer)
        return await super().properties_of(ctx, live) | {"loadbalancer": balancer}


def _transport(protocol: str) -> str:
    return protocol if protocol in ("UDP", "SCTP") else "TCP"
