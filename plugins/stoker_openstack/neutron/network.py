"""Networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    Refused,
    Session,
    prop,
)
from stoker_openstack.apis.neutron import NETWORKS, SEGMENTS, DnsDomain, QosPolicyId
from stoker_openstack.client import Rejected
from stoker_openstack.neutron.agents import DHCP
from stoker_openstack.neutron.base import Extensible, Tagged, Zones, as_set


class _Network(Tagged):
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

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        segments = await _segments(ctx, live) if ctx.action is Action.CHECK else None
        return await super().attributes_of(ctx, live) | {"segments": segments}


async def _segments(ctx: Context, network: Json) -> Sequence[Json]:
    if "l2_adjacency" not in network:  # the extension that has segments adds this field
        return []
    try:
        segments = await SEGMENTS.list(ctx, network_id=network["id"])
    except Rejected as error:
        if error.fault.status != 403:
            raise
        return []
    return sorted(segments, key=lambda each: each.get("name") is not None)


class Net(_Network, Extensible):
    """A private layer-2 network."""

    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)
    dhcp_agent_ids: Annotated[list[str], Normalize(as_set)] | None = prop(
        "The DHCP agents that serve it.", default=None, update_allowed=True
    )
    availability_zone_hints: Zones | None = prop("The zones to place it in.", default=None)
    qos_policy: QosPolicyId | None = prop("Its QoS policy.", default=None, update_allowed=True)

    attributes = {
        **_Network.attributes,
        "name": Attribute("Its name."),
        "admin_state_up": Attribute("Whether it carries traffic."),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "port_security_enabled": Attribute("Whether its new ports filter traffic."),
        "mtu": Attribute("The size of its largest packet, in bytes."),
        "qos_policy_id": Attribute("The ID of its QoS policy."),
        "l2_adjacency": Attribute("Whether all its ports share one layer-2 segment."),
    }

    api_names = {"qos_policy": "qos_policy_id", "dhcp_agent_ids": None}

    async def finish(self, ctx: Context, live: Json) -> Json:
        await DHCP.apply(ctx, self.dhcp_agent_ids)
        return await super().finish(ctx, live)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return {**await super().observe(ctx), **await DHCP.observe(ctx, self.dhcp_agent_ids)}


class ProviderNet(_Network):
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

    def needs_replacement(self, old: Self) -> str | None:
        """Never: a new network would take every subnet, port and address along."""
        given = {old.segmentation_id, self.segmentation_id} - {None}
        if self.network_type != "vlan" and len(given) > 1:
            raise Invalid("Neutron can change only that of a VLAN", "segmentation_id")
        return None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes, key = self.changes(ctx, old), "provider:segmentation_id"
        # Neutron refuses even the ID that a tunnel has, and with none given it keeps the last.
        if key in changes and changes[key] in (None, str((await self.read(ctx))[key])):
            del changes[key]
        await self.send_changes(ctx, changes)

    async def preflight(self, ctx: Session) -> None:
        if self.segmentation_id or self.network_type == "flat":
            place = {
                key: each for key, each in self.fields().items() if key.startswith("provider:")
            }
            for other in await NETWORKS.list(ctx, **place):
                if all(str(other.get(key)) == value for key, value in place.items()):
                    raise Refused(f"the network {other['id']} has this segment")
