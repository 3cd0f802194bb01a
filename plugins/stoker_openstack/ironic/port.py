"""The network ports of bare metal nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Final, Self

from stoker.plugin import (
    Attribute,
    Context,
    Custom,
    Json,
    Normalize,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.apis.ironic import NODES, PORTS, NodeId, PortGroupId
from stoker_openstack.listed import Listed
from stoker_openstack.marks import AsId
from stoker_openstack.verdicts import are_known, conflict

_WIRING: Final = frozenset(
    {"portgroup", "pxe_enabled", "local_link_connection", "physical_network"}
)
_REWIRABLE: Final = ("enroll", "inspecting", "inspect wait", "manageable", "available")
"""The states of a node in which its wiring may change, besides maintenance."""


class Port(Listed):
    """A network card of a bare metal node."""

    node: NodeId = prop("Its node.", update_allowed=True)
    address: Annotated[str, Normalize(str.lower), Custom("mac_addr")] = prop(
        "Its MAC address.", update_allowed=True
    )
    portgroup: PortGroupId | None = prop(
        "The bond that it is in.", default=None, update_allowed=True
    )
    local_link_connection: dict[str, Json] | None = prop(
        "Where it is plugged in, with switch_id and port_id.", default=None, update_allowed=True
    )
    pxe_enabled: bool | None = prop(
        "Whether the node may boot through it; by default true.", default=None, update_allowed=True
    )
    physical_network: str | None = prop(
        "The network that it is on.", default=None, update_allowed=True
    )
    extra: dict[str, Json] | None = prop(
        "Keys and values to keep with it.", default=None, update_allowed=True
    )
    is_smartnic: bool | None = prop(
        "Whether it is a smart card.", default=None, update_allowed=True
    )

    attributes = {
        "address": Attribute("Its MAC address."),
        "node_uuid": Attribute("Its node's ID."),
        "portgroup_uuid": Attribute("Its bond's ID."),
        "local_link_connection": Attribute("Where it is plugged in."),
        "pxe_enabled": Attribute("Whether the node may boot through it."),
        "physical_network": Attribute("The network that it is on."),
        "internal_info": Attribute("What Ironic keeps with it.", live=True),
        "extra": Attribute("Its keys and values."),
        "is_smartnic": Attribute("Whether it is a smart card."),
    }

    collection = PORTS
    mark = AsId()
    api_names = {"node": "node_uuid", "portgroup": "portgroup_uuid"}
    cleared = {"pxe_enabled": True, "is_smartnic": False, "extra": {}, "local_link_connection": {}}
    deletes_at_once = True

    def holds(self) -> Iterable[str]:
        return [f"ironic:address:{self.address}"]

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if "extra" in changes:
            await entries.record(ctx, "extra", old.extra, self.extra)
            held = (await self.read(ctx))["extra"]
            others = {key: held[key] for key in entries.added_by_others(ctx, "extra", held)}
            changes["extra"] = others | changes["extra"]
        return changes

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        return Verdict(
            conflicts=[
                conflict(
                    proposal, each["uuid"], problem=f"the port {each['uuid']} has that address"
                )
                for each in await PORTS.list(ctx, address=self.address)
            ]
        )

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if wiring := sorted(proposal.changed & _WIRING):
            node = await NODES.show(ctx, live["node_uuid"])
            if node["provision_state"] not in _REWIRABLE and not node["maintenance"]:
                raise Refused(
                    f"Ironic cannot change {', '.join(wiring)} while the node is "
                    f"{node['provision_state']}; put the node in maintenance first"
                )
        is_moving = are_known(proposal, "address") and self.address != live["address"]
        return await self.review_create(ctx, proposal) if is_moving else None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        attached = (await PORTS.show(ctx, current.id))["internal_info"].get("tenant_vif_port_id")
        return Verdict(dependants=[f"Neutron's port {attached}"] if attached else ())
