"""Taps, which copy the traffic of ports to another."""

from __future__ import annotations

from typing import Annotated, Literal

from stoker.plugin import (
    Action,
    AllowedPattern,
    Context,
    Json,
    Peer,
    Proposal,
    Resolve,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import TAP_FLOWS, TAP_SERVICES, PortId
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.verdicts import dependants

Vlans = Annotated[
    str,
    AllowedPattern(
        r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", description="must be a list such as 9,18-27"
    ),
]


class _Tap(NeutronResource):
    """An object that an agent sets up and takes down after Neutron has answered."""

    name: str = prop("Its name.", default="", update_allowed=True)
    description: str = prop("What it is for.", default="", update_allowed=True)

    deletes_at_once = False

    def is_ready(self, ctx: Context, live: Json) -> bool:
        is_sound = super().is_ready(ctx, live)
        return is_sound and (ctx.action is not Action.CREATE or live["status"] == "ACTIVE")


class TapService(_Tap):
    """A port that receives copies of other ports' traffic."""

    port: PortId = prop("The port that listens.")

    collection = TAP_SERVICES
    api_names = {"port": "port_id"}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        flows = await TAP_FLOWS.list(ctx, tap_service_id=current.id)
        return Verdict(dependants=dependants(proposal, TAP_FLOWS.noun, flows))


class TapFlow(_Tap):
    """Copies the traffic of one port to a tap service."""

    port: PortId = prop("The port whose traffic is copied.")
    tap_service: Annotated[str, Resolve(TAP_SERVICES.find)] = prop("Where the copies go.")
    direction: Literal["IN", "OUT", "BOTH"] = prop("Which traffic to copy.", default="BOTH")
    vlan_filter: Vlans | None = prop("The VLANs to copy; by default all.", default=None)

    collection = TAP_FLOWS
    api_names = {"port": "source_port", "tap_service": "tap_service_id"}
