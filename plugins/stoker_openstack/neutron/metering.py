"""Metering labels and their rules."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Annotated, Literal

from stoker.plugin import Attribute, Custom, Json, Length, Proposal, Resolve, Session, prop
from stoker_openstack.apis.neutron import METERING_LABELS, METERING_RULES
from stoker_openstack.marks import ByFields, InDescription
from stoker_openstack.neutron.base import Exclusive, NeutronResource


class MeteringLabel(NeutronResource):
    """Counts the traffic that its rules match on a project's routers. Only an admin can make it."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    # Neutron cannot change a label, so its description must leave room for the mark.
    description: Annotated[str, Length(max=960)] | None = prop("What it is for.", default=None)
    shared: bool = prop("Whether it counts on every project's routers.", default=False)

    attributes = {
        "name": Attribute("Its name."),
        "description": Attribute("What it is for."),
        "shared": Attribute("Whether it counts on every project's routers."),
    }

    collection = METERING_LABELS
    mark = InDescription(longest=1024)


class MeteringRule(Exclusive):
    """The traffic that a metering label counts, or leaves out."""

    metering_label_id: Annotated[str, Resolve(METERING_LABELS.find)] = prop("Its label.")
    remote_ip_prefix: Annotated[str, Custom("ip_or_cidr")] = prop("The addresses to match.")
    direction: Literal["ingress", "egress"] = prop("Into or out of a router.", default="ingress")
    excluded: bool = prop("Whether to leave this traffic out of the count.", default=False)

    attributes = {
        "metering_label_id": Attribute("The ID of its label."),
        "remote_ip_prefix": Attribute("The addresses that it matches."),
        "direction": Attribute("Into or out of a router."),
        "excluded": Attribute("Whether its traffic is left out of the count."),
    }

    collection = METERING_RULES
    mark = ByFields(
        ("metering_label_id", "direction", "excluded", "remote_ip_prefix"), ("metering_label_id",)
    )
    clash = "matches some of the same addresses"

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        own = ip_network(self.remote_ip_prefix, strict=False)
        return [
            each
            for each in await METERING_RULES.list(ctx, metering_label_id=self.metering_label_id)
            if (each["direction"], each["excluded"]) == (self.direction, self.excluded)
            if each["remote_ip_prefix"]
            if own.overlaps(ip_network(each["remote_ip_prefix"], strict=False))
        ]
