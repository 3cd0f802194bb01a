"""Neutron with the plugins that no test runs for real. This follows their published source."""

from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.service import HttpError, route

FIREWALLS, POLICIES, RULES = "/fw/firewalls", "/fw/firewall_policies", "/fw/firewall_rules"
GATEWAYS, CONNECTIONS, BRIDGES = "/l2-gateways", "/l2-gateway-connections", "/network-gateways"
_COMMON = {"name": "", "description": "", "shared": False}
_ENDS = [f"{end}_{what}" for end in ("source", "destination") for what in ("ip_address", "port")]


class FakeLegacyNeutron(GenericFake, FakeNeutron):
    extensions = (
        *FakeNeutron.extensions,
        *("fwaas", "l2-gateway", "l2-gateway-connection", "network-gateway"),
    )
    kinds = (
        Kind(
            RULES,
            "firewall_rule",
            _COMMON
            | dict.fromkeys(["protocol", *_ENDS])
            | {"ip_version": 4, "action": "deny", "enabled": True},
        ),
        Kind(
            POLICIES,
            "firewall_policy",
            _COMMON | {"firewall_rules": [], "audited": False},
            refers={"firewall_rules": RULES},
        ),
        Kind(
            FIREWALLS,
            "firewall",
            _COMMON | {"firewall_policy_id": REQUIRED, "admin_state_up": True, "router_ids": None},
            refers={"firewall_policy_id": POLICIES},
            states=("PENDING_UPDATE", "ACTIVE"),
        ),
        Kind(GATEWAYS, "l2_gateway", {"name": "", "devices": REQUIRED}, admin=True),
        Kind(
            CONNECTIONS,
            "l2_gateway_connection",
            {"l2_gateway_id": REQUIRED, "network_id": REQUIRED, "segmentation_id": ""},
            refers={"l2_gateway_id": GATEWAYS},
            unique=("l2_gateway_id", "network_id"),
            admin=True,
        ),
        Kind(
            BRIDGES,
            "network_gateway",
            {"name": "", "devices": REQUIRED},
            fixed=("devices",),
            computed={"default": False, "ports": []},
        ),
    )

    def check_write(self, kind, call, wanted, before):
        wanted["tenant_id"] = wanted["project_id"]
        others = [each for each in self.stored[kind.path].values() if each is not before]
        if kind.path == RULES:
            wanted["ip_version"] = int(wanted["ip_version"])
            for policy in self.users_of(wanted["id"]):
                self._require_idle(policy)
                policy["audited"] = False
        if kind.path == POLICIES:
            self._require_idle(wanted)
            wanted["audited"] = call.body[kind.key].get("audited", False)
            _require_apart("firewall_rules", wanted, others)
        if kind.path == FIREWALLS:
            if wanted["router_ids"] is None:
                wanted["router_ids"] = [
                    each["id"] for each in self.where("routers", project_id=call.project)
                ]
            _require_apart("router_ids", wanted, others)
        if kind.path == GATEWAYS and self.users_of(wanted["id"]):
            raise HttpError(409, "It still has active mappings.", "L2GatewayInUse")

    def _require_idle(self, policy):
        if any(each["status"] != "ACTIVE" for each in self.users_of(policy["id"])):
            raise HttpError(409, "The firewall is pending.", "FirewallInPendingState")

    def present(self, kind, found):
        shown = super().present(kind, found)
        if kind.path == RULES:
            [policy] = self.users_of(found["id"]) or [None]
            shown["firewall_policy_id"] = policy and policy["id"]
            shown["position"] = policy and policy["firewall_rules"].index(found["id"]) + 1
        return shown

    def delete_one(self, kind, call, id):
        if self.visible(kind, call, id).get("ports"):
            raise HttpError(409, "It still has active mappings.", "GatewayInUse")
        super().delete_one(kind, call, id)

    @route("PUT", "/network-gateways/{}/{connect|disconnect}_network")
    def connect(self, call, id, verb):
        ports, tag = self.lookup(BRIDGES, id)["ports"], dict(call.body)
        network = tag.pop("network_id")
        present = [each for each in ports if tag.items() <= each.items()]
        if bool(present) == (verb == "connect"):
            raise HttpError(409 if present else 404, "The mapping is not so.", "GatewayConnection")
        if present:
            ports.remove(present[0])
            self.remove("ports", present[0]["port_id"])
        else:
            owner = {"device_id": id, "device_owner": "network:gateway-interface"}
            port = self.add("ports", call.project, network_id=network, fixed_ips=[], **owner)
            ports.append(tag | {"port_id": port["id"]})


def _require_apart(key, wanted, others):
    if any({*each[key]} & {*wanted[key]} for each in others):
        raise HttpError(409, f"Another has one of these {key}.", "FirewallPartInUse")
