"""Pools, their members, and the monitors that watch them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    UNKNOWN,
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.api_values import canonical
from stoker_openstack.apis.neutron import Address, SubnetId
from stoker_openstack.apis.octavia import (
    L7_POLICIES,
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
from stoker_openstack.octavia.balancer import LoadBalancer
from stoker_openstack.octavia.base import OctaviaResource, balancer_of, default_pool_key, parent
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import conflict

Seconds = Annotated[int, Range(min=0)]
HttpMethod = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"]


_MONITOR_DEFAULTS: Final = {
    "max_retries_down": 3,
    "http_method": "GET",
    "url_path": "/",
    "expected_codes": "200",
}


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
    listener: ListenerId | None = prop(
        "The listener whose default pool it is.", default=None, update_allowed=True
    )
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
    watched = frozenset({"session_persistence"})

    def validate(self) -> None:
        if not (self.listener or self.loadbalancer):
            raise Invalid('give "listener" or "loadbalancer"')

    def holds(self) -> list[str]:
        return [default_pool_key(self.listener)] if self.listener else []

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can give up its listener, but it cannot outlast its load balancer."""
        if isinstance(other.resource, LoadBalancer):
            return None
        is_wanted = dump(other.resource).get("listener", other.id) in (self.listener, UNKNOWN)
        return {"listener": None} if is_wanted else {}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        if self.listener and not proposal.managed(default_pool_key(self.listener)):
            proposal.peer(self.listener)  # its `default_pool` may be about to go
            other = (await LISTENERS.show(ctx, self.listener))["default_pool_id"]
            if other not in (None, proposal.current and proposal.current.id):
                raise Refused(f"the listener has a default pool already, {other}")
        return Verdict()

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        await super().review_update(ctx, proposal, live)
        if "listener" not in proposal.changed:
            return None
        if verdict := await self.check_same_balancer(ctx, proposal, live, "listener"):
            return verdict
        with suppress(NotYetKnown):
            await self.review_create(ctx, proposal)
        return None

    async def balancer(self, session: Session, id: str) -> str:
        if self.loadbalancer:
            return self.loadbalancer
        if id:  # it outlives its listener
            return await balancer_of(session, POOLS, id)
        return await balancer_of(session, LISTENERS, self.listener or "")

    async def parts(self, session: Session, live: Json) -> Mapping[str, Sequence[Json]]:
        monitor = live.get("healthmonitor_id")
        policies = await L7_POLICIES.list(session, redirect_pool_id=live["id"])
        return {
            "member": live["members"],
            "health monitor": [{"id": monitor}] if monitor else [],
            "L7 policy": policies,
        }

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if "listener" in ctx.changed:
            await entries.record(ctx, "listeners", filter(None, (old.listener, self.listener)))
        changes = await self.changes(ctx, old)
        changes.pop("listener_id", None)
        if changes:
            async with self.lock_balancer(ctx):
                await self.send_changes(ctx, changes)

    async def finish(self, ctx: Context, live: Json) -> Json:
        """Move it between listeners, which is a change of each listener."""
        for id in sorted(entries.recorded(ctx, "listeners"), key=lambda id: id == self.listener):
            try:
                listener = await LISTENERS.show(ctx, id)
            except NotFound:
                if id == self.listener:
                    raise
                continue
            if listener["provisioning_status"].startswith("PENDING_"):
                return None
            if (listener["default_pool_id"] == ctx.id) != (id == self.listener):
                async with self.lock_balancer(ctx):
                    pool = ctx.id if id == self.listener else None
                    await LISTENERS.update(ctx, id, {"default_pool_id": pool})
                return None
        return live

    async def handle_reclaim(self, ctx: Context) -> None:
        async with self.lock_balancer(ctx):
            await LISTENERS.update(ctx, self.listener or "", {"default_pool_id": ctx.id})

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().properties_of(ctx, live) | {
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

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, address, port = [], self.address, self.protocol_port
        for other in await self.own_collection().list(ctx, address=address, protocol_port=port):
            problem = f"the pool's member {other['id']} has this address and port"
            names.append(conflict(proposal, other["id"], problem=problem))
        return Verdict(conflicts=names)

    async def balancer(self, session: Session, id: str) -> str:
        return await balancer_of(session, POOLS, self.pool)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes = await self.changes(ctx, old)
        if "tags" in changes:
            await entries.record(ctx, "tags", old.tags, self.tags)
            others = entries.added_by_others(ctx, "tags", (await self.read(ctx))["tags"])
            changes["tags"] = sorted(others.union(self.tags or ()))
        async with self.lock_balancer(ctx):
            await self.send_changes(ctx, changes)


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

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        if not (other := (await POOLS.show(ctx, self.pool)).get("healthmonitor_id")):
            return Verdict()
        problem = f"the pool has a health monitor already, {other}"
        return Verdict(conflicts=[conflict(proposal, other, problem=problem)])

    async def balancer(self, session: Session, id: str) -> str:
        return await balancer_of(session, POOLS, self.pool)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live) | {"pool": parent(live, "pools", self.pool)}
        unset = () if is_import(ctx) else (n for n in _MONITOR_DEFAULTS if getattr(self, n) is None)
        return seen | {n: live[n] for n in unset if live.get(n) not in (None, _MONITOR_DEFAULTS[n])}
