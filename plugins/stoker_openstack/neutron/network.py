"""Networks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import (
    L2_CONNECTIONS,
    NETWORKS,
    PORTS,
    RBAC_POLICIES,
    SEGMENTS,
    DnsDomain,
    QosPolicyId,
    list_if_offered,
)
from stoker_openstack.client import Rejected
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.agents import DHCP
from stoker_openstack.neutron.base import MARK, Extensible, Tagged, Zones, as_set
from stoker_openstack.neutron.sharing import Shareable
from stoker_openstack.verdicts import are_known, conflict, dependant, dependants, only_managed

_IMPOSSIBLE_MTU: Final = 1_000_000


class BaseNetwork(Tagged, Shareable):
    """The base class of both kinds of network."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    admin_state_up: bool = prop("Whether it carries traffic.", default=True, update_allowed=True)
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)
    port_security_enabled: bool | None = prop(
        "Whether its new ports filter traffic.", default=None, update_allowed=True
    )
    dns_domain: DnsDomain | None = prop(
        "The domain of its ports' DNS names.", default=None, update_allowed=True
    )

    attributes = {
        "status": Attribute("Its state, such as ACTIVE."),
        "subnets": Attribute("The IDs of its subnets.", live=True),
        "segments": Attribute("Its segments, the unnamed first one leading.", live=True),
    }

    collection = NETWORKS
    cleared = {"dns_domain": "", "port_security_enabled": True}
    watched = frozenset({"port_security_enabled"})
    side_effects = {"admin_state_up": ("status",)}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        verdict = await super().review_update(ctx, proposal, live)
        wanted, aspects = proposal.values, list[users.Aspect]()
        if "name" in proposal.changed and wanted["name"] != live["name"]:
            aspects.append("attributes")  # a server lists its addresses by their network's name
        filters = True if (given := wanted["port_security_enabled"]) is None else given
        if "port_security_enabled" in proposal.changed and filters != live.get(
            "port_security_enabled", True
        ):
            aspects.append("filtering")
        ports = await PORTS.list(ctx, network_id=live["id"]) if aspects else ()
        found = (users.followers(proposal, ports, aspect) for aspect in aspects)
        return verdict._replace(
            outdates={name: names for each in found for name, names in each.items()}
        )

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        subnets = (await NETWORKS.show(ctx, current.id))["subnets"]
        names = [dependant(proposal, id, called=f"the subnet {id}") for id in subnets]
        for port in await PORTS.list(ctx, network_id=current.id):
            names += users.owners(proposal, port)
        bridges = await list_if_offered(ctx, L2_CONNECTIONS, network_id=current.id)
        names += dependants(proposal, L2_CONNECTIONS.noun, bridges)
        parts = [
            *await list_if_offered(ctx, SEGMENTS, network_id=current.id),
            *await list_if_offered(ctx, RBAC_POLICIES, object_id=current.id),
        ]
        return Verdict(dependants=names + only_managed(proposal, parts))

    async def send_changes(self, ctx: Context, changes: Mapping[str, Json]) -> None:
        try:
            await super().send_changes(ctx, changes)
        except Rejected as error:
            # An MTU of 0 asks for the largest, but newer releases refuse it if there is a subnet.
            if changes.get("mtu") != 0 or error.fault.kind != "NetworkMTUSubnetConflict":
                raise
            await super().send_changes(ctx, {**changes, "mtu": await _largest_mtu(ctx)})

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        segments = await _segments(ctx, live) if ctx.action is Action.CHECK else None
        return await super().attributes_of(ctx, live) | {"segments": segments}


async def _largest_mtu(ctx: Context) -> int:
    """Return the MTU that a create would give. Neutron states it only when it refuses more."""
    before = (await NETWORKS.show(ctx, ctx.id))["mtu"]
    try:
        await NETWORKS.update(ctx, ctx.id, {"mtu": _IMPOSSIBLE_MTU})
    except Rejected as error:
        if found := re.search(r"maximum is (\d+)", error.fault.message):
            return int(found[1])
    else:
        await NETWORKS.update(ctx, ctx.id, {"mtu": before})
    raise Refused("this Neutron does not say what its default MTU is; give one in value_specs")


async def _segments(ctx: Context, network: Json) -> Sequence[Json]:
    if "l2_adjacency" not in network:  # the extension that has segments adds this field
        return []
    try:
        segments = await SEGMENTS.list(ctx, network_id=network["id"])
    except Rejected as error:
        if error.fault.status != 403:
            raise
        return []
    segments = [MARK.strip(each) if MARK.token_of(each) else each for each in segments]
    return sorted(segments, key=lambda each: each.get("name") is not None)


class Net(BaseNetwork, Extensible):
    """A private layer-2 network."""

    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)
    dhcp_agent_ids: Annotated[list[str], Normalize(as_set)] | None = prop(
        "The DHCP agents that serve it.", default=None, update_allowed=True
    )
    availability_zone_hints: Zones | None = prop("The zones to place it in.", default=None)
    qos_policy: QosPolicyId | None = prop("Its QoS policy.", default=None, update_allowed=True)

    attributes = {
        **BaseNetwork.attributes,
        "name": Attribute("Its name."),
        "admin_state_up": Attribute("Whether it carries traffic."),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "port_security_enabled": Attribute("Whether its new ports filter traffic."),
        "mtu": Attribute("The size of its largest packet, in bytes."),
        "qos_policy_id": Attribute("The ID of its QoS policy."),
        "l2_adjacency": Attribute("Whether all its ports share one layer-2 segment."),
    }

    api_names = {"qos_policy": "qos_policy_id", "dhcp_agent_ids": None}

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        if self.qos_policy:
            yield edges.rules_of(self.qos_policy)

    async def finish(self, ctx: Context, live: Json) -> Json:
        await DHCP.apply(ctx, self.dhcp_agent_ids)
        return await super().finish(ctx, live)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {
            **await super().properties_of(ctx, live),
            **await DHCP.observe(ctx, self.dhcp_agent_ids),
        }


class ProviderNet(BaseNetwork):
    """A network that is mapped onto the physical one. Only an admin can make it."""

    network_type: Literal["local", "vlan", "vxlan", "gre", "geneve", "flat"] = prop(
        "How its traffic is carried.", immutable=True
    )
    physical_network: str | None = prop(
        "The physical network of a flat or VLAN one.", default=None, immutable=True
    )
    availability_zone_hints: Zones | None = prop(
        "The zones to place it in.", default=None, immutable=True
    )
    segmentation_id: str | None = prop(
        "Its VLAN or tunnel ID. Only a VLAN's can change.", default=None, update_allowed=True
    )
    shared: bool = prop("Whether every project may use it.", default=True, update_allowed=True)
    router_external: bool = prop(
        "Whether routers may use it as their gateway.", default=False, update_allowed=True
    )

    api_names = {
        "network_type": "provider:network_type",
        "physical_network": "provider:physical_network",
        "segmentation_id": "provider:segmentation_id",
        "router_external": "router:external",
    }

    def validate(self) -> None:
        kind = self.network_type
        if self.segmentation_id and kind in ("local", "flat"):
            raise Invalid(f"a {kind} network has no segmentation ID", "segmentation_id")
        if self.physical_network and kind not in ("flat", "vlan"):
            raise Invalid(f"a {kind} network has no physical network", "physical_network")

    def holds(self) -> Iterator[str]:
        if self.segmentation_id or self.network_type == "flat":
            yield keys.segment(self.network_type, self.physical_network, self.segmentation_id)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names = []
        if any(self.holds()):
            fields = self.fields().items()
            place = {key: each for key, each in fields if key.startswith("provider:")}
            for other in await NETWORKS.list(ctx, **place):
                if all(str(other.get(key)) == value for key, value in place.items()):
                    problem = f"the network {other['id']} has this segment"
                    names.append(conflict(proposal, other["id"], problem=problem))
        return Verdict(conflicts=names)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        verdict = await super().review_update(ctx, proposal, live)
        if "segmentation_id" not in proposal.changed or not are_known(proposal, "segmentation_id"):
            return verdict
        segments = live.get("segments") or [live]  # Neutron shows several only in a list
        if self.segmentation_id in (
            None,
            *(str(each["provider:segmentation_id"]) for each in segments),
        ):
            return verdict
        if self.network_type != "vlan" or len(segments) > 1:
            raise Refused(
                "Neutron can change only the segmentation_id of a VLAN that is its network's one "
                "segment; use --replace"
            )
        rivals = (await self.review_create(ctx, proposal)).conflicts
        return verdict._replace(conflicts=[*verdict.conflicts, *rivals])

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes, key = await super().changes(ctx, old), "provider:segmentation_id"
        # Neutron refuses even the ID that a tunnel has, and with none given it keeps the last.
        if key in changes:
            held = (await self.read(ctx)).get(key)
            if held is None or changes[key] in (None, str(held)):
                del changes[key]
        return changes
