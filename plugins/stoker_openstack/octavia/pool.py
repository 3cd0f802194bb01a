"""Pools, their members, and the monitors that watch them."""

from __future__ import annotations

from typing import Annotated, Literal

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    Range,
    Refused,
    Session,
    Struct,
    prop,
)
from stoker_openstack.api_values import canonical
from stoker_openstack.apis.neutron import Address, SubnetId
from stoker_openstack.apis.octavia import (
    LISTENERS,
    MEMBERS,
    MONITORS,
    POOLS,
    ListenerId,
    LoadBalancerId,
    PoolId,
    PortNumber,
    Protocol,
)
from stoker_openstack.collection import Collection
from stoker_openstack.neutron.base import as_set
from stoker_openstack.octavia.base import OctaviaResource, balancer_of, parent

Seconds = Annotated[int, Range(min=0)]
HttpMethod = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"]


class Persistence(Struct):
    """How a client is kept with one member."""

    type: Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"] = prop("What the client is known by.")
    cookie_name: str | None = prop("The application's cookie, for APP_COOKIE.", default=None)

    def validate(self) -> None:
        if self.type == "APP_COOKIE" and not self.cookie_name:
            raise Invalid('APP_COOKIE needs "cookie_name"', "type")
        if self.type == "SOURCE_IP" and self.cookie_name:
            raise Invalid("SOURCE_IP takes no cookie", "cookie_name")


class Pool(OctaviaResource):
    """The servers among which a load balancer shares traffic."""

    protocol: Protocol = prop("The protocol that its members speak.")
    lb_algorithm: Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"] = prop(
        "How a member is chosen.", update_allowed=True
    )
    listener: ListenerId | None = prop("The listener whose default pool it is.", default=None)
    loadbalancer: LoadBalancerId | None = prop(
        "Its load balancer; by default that of its listener.", default=None
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str = prop("What it is for.", default="", update_allowed=True)
    session_persistence: Persistence | None = prop(
        "How a client is kept with one member.", default=None, update_allowed=True
    )
    tls_enabled: bool = prop("Whether to reach members by TLS.", default=False, update_allowed=True)

    attributes = {
        "healthmonitor_id": Attribute("The ID of its health monitor.", live=True),
        "listeners": Attribute("The listeners that use it, as maps with an id.", live=True),
        "members": Attribute("Its members, as maps with an id.", live=True),
    }

    collection = POOLS
    api_names = {"listener": "listener_id", "loadbalancer": "loadbalancer_id"}

    def validate(self) -> None:
        if not (self.listener or self.loadbalancer):
            raise Invalid('give "listener" or "loadbalancer"')

    def holds(self) -> list[str]:
        return [f"octavia:default-pool:{self.listener}"] if self.listener else []

    async def preflight(self, ctx: Session) -> None:
        if self.listener and (
            other := (await LISTENERS.known(ctx, self.listener))["default_pool_id"]
        ):
            raise Refused(f"the listener has a default pool already, {other}")

    async def balancer(self, ctx: Context) -> str:
        if self.loadbalancer:
            return self.loadbalancer
        if ctx.id:  # it outlives its listener
            return await balancer_of(ctx, POOLS, ctx.id)
        return await balancer_of(ctx, LISTENERS, self.listener or "")

    async def handle_release(self, ctx: Context) -> None:
        async with self.lock_balancer(ctx):
            if (await LISTENERS.show(ctx, self.listener or ""))["default_pool_id"] == ctx.id:
                await LISTENERS.update(ctx, self.listener or "", {"default_pool_id": None})

    async def handle_reclaim(self, ctx: Context) -> None:
        async with self.lock_balancer(ctx):
            await LISTENERS.update(ctx, self.listener or "", {"default_pool_id": ctx.id})

    def observed(self, live: Json) -> dict[str, Json]:
        return super().observed(live) | {
            "listener": parent(live, "listeners", self.listener),
            "loadbalancer": parent(live, "loadbalancers", self.loadbalancer),
        }


class PoolMember(OctaviaResource):
    """One server of a pool."""

    pool: PoolId = prop("Its pool.")
    address: Address = prop("The server's address.")
    protocol_port: PortNumber = prop("The server's port.")
    subnet: SubnetId | None = prop("The subnet by which to reach it.", default=None)
    weight: Annotated[int, Range(0, 256)] = prop(
        "Its share of the traffic; 0 drains it.", default=1, update_allowed=True
    )
    monitor_address: Address | None = prop("Another address for health checks.", default=None)
    monitor_port: PortNumber | None = prop("Another port for health checks.", default=None)
    tags: Annotated[list[str], Normalize(as_set)] | None = prop(
        "Labels to find it by.", default=None, update_allowed=True
    )

    collection = MEMBERS
    api_names = {"pool": None, "subnet": "subnet_id"}
    cleared = {"tags": []}

    def own_collection(self) -> Collection:
        return MEMBERS.under(self.pool)

    def holds(self) -> list[str]:
        return [f"octavia:member:{self.pool}:{canonical(self.address)}:{self.protocol_port}"]

    async def preflight(self, ctx: Session) -> None:
        address, port = self.address, self.protocol_port
        for other in await self.own_collection().list(ctx, address=address, protocol_port=port):
            raise Refused(f"the pool's member {other['id']} has this address and port")

    async def balancer(self, ctx: Context) -> str:
        return await balancer_of(ctx, POOLS, self.pool)


class HealthMonitor(OctaviaResource):
    """Checks the members of a pool, so that those which fail get no traffic."""

    pool: PoolId = prop("Its pool.")
    type: Literal["PING", "TCP", "HTTP", "HTTPS", "UDP-CONNECT"] = prop("The kind of check.")
    delay: Seconds = prop("Seconds between checks.", update_allowed=True)
    timeout: Seconds = prop("Seconds to wait for an answer.", update_allowed=True)
    max_retries: Annotated[int, Range(1, 10)] = prop(
        "How many checks a member must pass to come back.", update_allowed=True
    )
    max_retries_down: Annotated[int, Range(1, 10)] | None = prop(
        "How many it must fail to be taken out. Heat lacks this.", default=None, update_allowed=True
    )
    http_method: HttpMethod | None = prop("The method to use.", default=None, update_allowed=True)
    url_path: str | None = prop("The path to ask for.", default=None, update_allowed=True)
    expected_codes: str | None = prop(
        "The healthy statuses, such as 200,202 or 200-204.", default=None, update_allowed=True
    )
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    attributes = {"pools": Attribute("Its pool, as a list of maps with an id.")}

    collection = MONITORS
    api_names = {"pool": "pool_id", "tenant_id": "project_id"}

    def holds(self) -> list[str]:
        return [f"octavia:monitor:{self.pool}"]

    async def preflight(self, ctx: Session) -> None:
        if other := (await POOLS.known(ctx, self.pool)).get("healthmonitor_id"):
            raise Refused(f"the pool has a health monitor already, {other}")

    async def balancer(self, ctx: Context) -> str:
        return await balancer_of(ctx, POOLS, self.pool)

    def observed(self, live: Json) -> dict[str, Json]:
        return super().observed(live) | {"pool": parent(live, "pools", self.pool)}
