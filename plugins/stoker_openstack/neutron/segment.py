"""Segments of a network."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from stoker.plugin import Invalid, Peer, Proposal, Range, Session, Verdict, prop
from stoker_openstack.apis.neutron import SEGMENTS, SUBNETS, NetworkId
from stoker_openstack.neutron import keys
from stoker_openstack.neutron.base import Described
from stoker_openstack.verdicts import are_known, conflict, dependants, is_leaving


class Segment(Described):
    """A further layer-2 segment of a network, for routed networks. Only an admin can make it."""

    network: NetworkId = prop("Its network.")
    network_type: Literal["local", "vlan", "vxlan", "gre", "geneve", "flat"] = prop(
        "How its traffic is carried."
    )
    physical_network: str | None = prop("The physical network of a flat or VLAN one.", default=None)
    segmentation_id: Annotated[int, Range(min=1)] | None = prop(
        "Its VLAN or tunnel ID.", default=None
    )

    collection = SEGMENTS
    api_names = {"network": "network_id"}
    chosen = frozenset({"segmentation_id"})

    def validate(self) -> None:
        kind = self.network_type
        if bool(self.physical_network) != (needed := kind in ("flat", "vlan")) and kind != "local":
            problem = "needs a" if needed else "has no"
            raise Invalid(f"a {kind} segment {problem} physical network", "physical_network")
        if self.segmentation_id and kind in ("local", "flat"):
            raise Invalid(f"a {kind} segment has no segmentation ID", "segmentation_id")
        if kind == "vlan" and not 1 <= (self.segmentation_id or 0) <= 4094:
            raise Invalid("a vlan segment needs an ID from 1 to 4094", "segmentation_id")

    def holds(self) -> Iterator[str]:
        if self.segmentation_id or self.network_type == "flat":
            yield keys.segment(self.network_type, self.physical_network, self.segmentation_id)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, place = [], ("network_type", "physical_network", "segmentation_id")
        if are_known(proposal, *place) and any(self.holds()):
            for other in await SEGMENTS.list(ctx, **{key: getattr(self, key) for key in place}):
                problem = f"the network {other['network_id']} has this segment"
                names.append(conflict(proposal, other["id"], other["network_id"], problem=problem))
        # A subnet cannot move to another segment, so the old one goes first and takes it along.
        if (old := proposal.current) and proposal.values["network"] == self.stored(
            proposal
        ).network:
            subnets = await SUBNETS.list(ctx, segment_id=old.id)
            names += [old.id] * any(not is_leaving(proposal, each["id"]) for each in subnets)
        return Verdict(conflicts=names)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        subnets = await SUBNETS.list(ctx, segment_id=current.id)
        return Verdict(dependants=dependants(proposal, SUBNETS.noun, subnets))
