"""Networks."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.plugin import Attribute, Context, Json, prop
from stoker_openstack.neutron.api import NETWORKS, DnsDomain, QosPolicyId
from stoker_openstack.neutron.base import Extensible, Tagged, schedule, touches


class Net(Tagged, Extensible):
    """A private layer-2 network."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    admin_state_up: bool = prop("Whether it carries traffic.", default=True, update_allowed=True)
    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)
    dhcp_agent_ids: list[str] | None = prop(
        "The DHCP agents that serve it.", default=None, update_allowed=True
    )
    port_security_enabled: bool | None = prop(
        "Whether its new ports filter traffic.", default=None, update_allowed=True
    )
    qos_policy: QosPolicyId | None = prop("Its QoS policy.", default=None, update_allowed=True)
    dns_domain: DnsDomain | None = prop(
        "The domain of its ports' DNS names.", default=None, update_allowed=True
    )
    availability_zone_hints: list[str] | None = prop("The zones to place it in.", default=None)

    attributes = {
        "name": Attribute("Its name."),
        "status": Attribute("Its state, such as ACTIVE."),
        "subnets": Attribute("The IDs of its subnets.", live=True),
    }

    collection = NETWORKS
    api_names = {"qos_policy": "qos_policy_id", "dhcp_agent_ids": None}
    cleared = {"dns_domain": "", "port_security_enabled": True}

    def predict(self) -> Mapping[str, Json]:
        return {} if self.name is None else {"name": self.name}

    async def finish(self, ctx: Context, live: Json) -> Json:
        if touches(ctx, "dhcp_agent_ids") and (self.dhcp_agent_ids or ctx.changed):
            url = NETWORKS.url(ctx.id, "dhcp-agents")
            await schedule(ctx, url, "dhcp-networks", "network_id", self.dhcp_agent_ids or ())
        return await super().finish(ctx, live)
