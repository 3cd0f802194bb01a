"""Neutron with its optional plugins: trunks, QoS, RBAC, VPNs, service chains, taps and others."""

from ipaddress import ip_network

from tests.openstack.fake.background import later
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.service import HttpError, route

TRUNKS, POLICIES, RBAC, SCOPES = "/trunks", "/qos/policies", "/rbac-policies", "/address-scopes"
SEGMENTS, FORWARDINGS = "/segments", "/floatingips/{}/port_forwardings"
LABELS, METERS = "/metering/metering-labels", "/metering/metering-label-rules"
VPNS, TUNNELS = "/vpn/vpnservices", "/vpn/ipsec-site-connections"
IKE, IPSEC = "/vpn/ikepolicies", "/vpn/ipsecpolicies"
PAIRS, GROUPS, CHAINS = "/sfc/port_pairs", "/sfc/port_pair_groups", "/sfc/port_chains"
CLASSIFIERS, TAPS, FLOWS = "/sfc/flow_classifiers", "/taas/tap_services", "/taas/tap_flows"

_TEXTS = {"name": "", "description": ""}
_RULES = {
    "bandwidth_limit": {"max_kbps": REQUIRED, "max_burst_kbps": 0, "direction": "egress"},
    "dscp_marking": {"dscp_mark": REQUIRED},
    "minimum_bandwidth": {"min_kbps": REQUIRED, "direction": "egress"},
    "minimum_packet_rate": {"min_kpps": REQUIRED, "direction": "egress"},
}
_CRYPTO = {
    "auth_algorithm": "sha1", "encryption_algorithm": "aes-128", "pfs": "group5",
    "lifetime": {"units": "seconds", "value": 3600},
}  # fmt: skip
_MATCHES = [
    f"{end}_{name}"
    for end in ("source", "destination")
    for name in ("ip_prefix", "port_range_min", "port_range_max")
]
_LOGICAL = ("logical_source_port", "logical_destination_port")
_LIMITS = {"network": 100, "subnet": 100, "port": 500, "router": 10, "floatingip": 50}
_LIMITS |= {"subnetpool": -1, "rbac_policy": 10, "security_group": 10, "security_group_rule": 100}


def _kind(path, key, fixed=None, fields=None, refers=None, **options):
    """`fixed` has the fields that only a create may give, and `fields` the others."""
    fixed, refers = fixed or {}, refers or {}
    return Kind(path, key, fixed | (fields or {}), fixed=(*fixed,), refers=refers, **options)


def _required(*names):
    return dict.fromkeys(names, REQUIRED)


KINDS = (
    _kind(
        TRUNKS, "trunk", {"port_id": REQUIRED, "sub_ports": []}, _TEXTS | {"admin_state_up": True},
        computed={"status": "DOWN"},
    ),
    _kind(POLICIES, "policy", {"tenant_id": ""}, _TEXTS | {"shared": False}, admin=True),
    *(
        _kind(
            f"{POLICIES}/{{}}/{name}_rules", f"{name}_rule", {}, fields,
            parent="qos_policy_id", computed={"type": name}, admin=True,
        )
        for name, fields in _RULES.items()
    ),
    _kind(
        RBAC, "rbac_policy", _required("object_type", "object_id", "action") | {"tenant_id": ""},
        _required("target_tenant"), unique=("object_id", "action", "target_tenant"),
    ),
    _kind(
        SCOPES, "address_scope", {"ip_version": REQUIRED, "tenant_id": ""},
        {"name": "", "shared": False},
    ),
    _kind(
        SEGMENTS, "segment",
        _required("network_id", "network_type")
        | {"physical_network": None, "segmentation_id": None},
        _TEXTS, unique=("network_type", "physical_network", "segmentation_id"), admin=True,
    ),
    _kind(
        FORWARDINGS, "port_forwarding", {},
        _required("protocol", "external_port", "internal_port")
        | _required("internal_port_id", "internal_ip_address"),
        parent="floatingip_id", unique=("floatingip_id", "protocol", "external_port"),
    ),
    _kind(LABELS, "metering_label", _TEXTS | {"shared": False}, admin=True),
    _kind(
        METERS, "metering_label_rule",
        _required("metering_label_id", "remote_ip_prefix", "direction") | {"excluded": False},
        admin=True,
    ),
    _kind(
        VPNS, "vpnservice", _required("router_id", "subnet_id"), _TEXTS | {"admin_state_up": True},
        computed={"status": "PENDING_CREATE"},
    ),
    _kind(
        IKE, "ikepolicy", {},
        _TEXTS | _CRYPTO | {"ike_version": "v1", "phase1_negotiation_mode": "main"},
    ),
    _kind(
        IPSEC, "ipsecpolicy", {},
        _TEXTS | _CRYPTO | {"transform_protocol": "esp", "encapsulation_mode": "tunnel"},
    ),
    _kind(
        TUNNELS, "ipsec_site_connection",
        _required("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id"),
        _TEXTS | _required("peer_address", "peer_id", "peer_cidrs", "psk") | {
            "mtu": 1500, "initiator": "bi-directional", "admin_state_up": True,
            "dpd": {"action": "hold", "interval": 30, "timeout": 120},
        },
        {"vpnservice_id": VPNS, "ikepolicy_id": IKE, "ipsecpolicy_id": IPSEC},
        computed={"status": "PENDING_CREATE", "auth_mode": "psk", "route_mode": "static"},
    ),
    _kind(
        CLASSIFIERS, "flow_classifier",
        dict.fromkeys(["protocol", *_MATCHES, *_LOGICAL])
        | {"ethertype": "IPv4", "l7_parameters": {}},
        _TEXTS,
    ),
    _kind(
        PAIRS, "port_pair", _required("ingress", "egress") | {"service_function_parameters": {}},
        _TEXTS, unique=("ingress", "egress"),
    ),
    _kind(GROUPS, "port_pair_group", {}, _TEXTS | {"port_pairs": []}, {"port_pairs": PAIRS}),
    _kind(
        CHAINS, "port_chain", {"chain_parameters": {}},
        _TEXTS | {"port_pair_groups": REQUIRED, "flow_classifiers": []},
        {"port_pair_groups": GROUPS, "flow_classifiers": CLASSIFIERS}, unique=("port_pair_groups",),
    ),
    _kind(TAPS, "tap_service", _required("port_id"), _TEXTS, computed={"status": "DOWN"}),
    _kind(
        FLOWS, "tap_flow",
        _required("source_port", "tap_service_id", "direction") | {"vlan_filter": None},
        _TEXTS, computed={"status": "DOWN"},
    ),
)  # fmt: skip


def _refuse(kind, message="It is in use.", status=409):
    raise HttpError(status, message, kind)


def _invalid(message):
    raise HttpError(400, message, "BadRequest")


class FakeNeutronExtensions(GenericFake, FakeNeutron):
    """`_allow_KEY` checks a write of each kind, and `_free_KIND` the delete of a core object."""

    kinds = KINDS
    extensions = (
        *FakeNeutron.extensions, "trunk", "qos", "qos-pps-minimum", "rbac-policies", "segment",
        "address-scope", "rbac-address-scope", "floating-ip-port-forwarding", "metering", "vpnaas",
        "vpn-aes-ctr", "sfc", "flow_classifier", "taas", "quota-check-limit-default",
    )  # fmt: skip

    def __init__(self, cloud):
        self.stored = {kind.path: {} for kind in self.kinds}  # for the objects that it starts with
        self.limits = {}
        """The limits that have been set, by project."""
        super().__init__(cloud)

    def all(self, path, **fields):
        return [each for each in self.stored[path].values() if fields.items() <= each.items()]

    def leftovers(self):
        return super().leftovers() + [f"quota {each}" for each in self.limits]

    def lookup(self, path, id):
        return super().lookup(path, id) if path in self.stored else self.get(path[1:], id)

    def check_write(self, kind, call, wanted, before):
        wanted["tenant_id"] = wanted["project_id"] = wanted.get("tenant_id") or wanted["project_id"]
        name = "rule" if kind.parent == "qos_policy_id" else kind.key
        others = [each for each in self.all(kind.path) if each is not before]
        if allow := getattr(self, f"_allow_{name}", None):
            allow(wanted, before, others, call)

    def present(self, kind, found):
        shown = super().present(kind, found)
        if kind.path == POLICIES:
            shown["rules"] = self._rules(found["id"])
        return self._with_access(shown) if kind.path in (POLICIES, SCOPES) else shown

    def view(self, kind, found):
        shown = super().view(kind, found)
        return self._with_access(shown) if kind in ("networks", "subnetpools") else shown

    def delete_one(self, kind, call, *ids):
        found = self.visible(kind, call, *ids)
        id = found["id"]
        if found.get("admin_state_up") is False and kind.path == TRUNKS:
            _refuse("TrunkDisabled", "The trunk is disabled.")
        core = (each for objects in self.objects.values() for each in objects.values())
        keys = ("qos_policy_id", "address_scope_id", "segment_id")
        if any(each.get(key) == id for each in core for key in keys):
            _refuse("InUse")
        if found.get("type") in ("minimum_bandwidth", "minimum_packet_rate"):
            self._require_no_server(found["qos_policy_id"])
        if kind.path in (TAPS, FLOWS) and found["status"] == "ACTIVE":
            found["status"] = "PENDING_DELETE"
            later(1, lambda: id in self.stored[kind.path] and self.discard(kind.path, id))
        else:
            super().delete_one(kind, call, *ids)

    def discard(self, path, id):
        gone = self.stored[path][id]
        super().discard(path, id)
        self._drop_parts(id)
        if path == FORWARDINGS and not self.all(path, floatingip_id=gone["floatingip_id"]):
            self.get("floatingips", gone["floatingip_id"])["router_id"] = None

    def remove(self, kind, id):
        super().remove(kind, id)
        self._drop_parts(id)

    def _drop_parts(self, id):
        for path, key in (
            (RBAC, "object_id"), (SEGMENTS, "network_id"), (METERS, "metering_label_id"),
            (TAPS, "port_id"), (FLOWS, "source_port"), (FLOWS, "tap_service_id"),
            (FORWARDINGS, "internal_port_id"),
        ):  # fmt: skip
            for each in self.all(path, **{key: id}):
                self.discard(path, each["id"])

    def _report(self, path, id, status="ACTIVE"):
        """An agent reports on an object a moment after a write."""
        later(1, lambda: self.stored[path].get(id, {}).update(status=status))

    # Trunks

    def _trunked(self, trunks):
        parts = (part for each in trunks for part in (each, *each["sub_ports"]))
        return [each["port_id"] for each in parts]

    def _allow_trunk(self, trunk, before, others, call):
        ports = self._trunked([trunk, *others])
        tags = [each["segmentation_id"] for each in trunk["sub_ports"]]
        if len({*ports}) < len(ports) or len({*tags}) < len(tags):
            _refuse("TrunkPortInUse")
        mtus = [self._network_of(id)["mtu"] for id in self._trunked([trunk])]
        for each, mtu in zip(trunk["sub_ports"], mtus[1:], strict=True):
            if before and each in before["sub_ports"]:
                continue
            if self.get("ports", each["port_id"])["device_id"]:
                _refuse("PortInUse")
            if mtu > mtus[0]:
                _refuse("SubPortMtuGreaterThanTrunkPortMtu", "The subport's MTU is too large.")

    def _network_of(self, port):
        return self.get("networks", self.get("ports", port)["network_id"])

    @route("PUT", "/trunks/{}/{add|remove}_subports")
    def sub_ports(self, call, id, verb):
        trunk, given = self.lookup(TRUNKS, id), call.body["sub_ports"]
        if not trunk["admin_state_up"]:
            _refuse("TrunkDisabled", "The trunk is disabled.")
        present = {each["port_id"]: each for each in trunk["sub_ports"]}
        for each in given if verb == "remove" else ():
            present.pop(each["port_id"], None) or _refuse("SubPortNotFound", "No subport.", 404)
        wanted = trunk | {"sub_ports": [*present.values(), *(given if verb == "add" else ())]}
        self._allow_trunk(
            wanted, trunk, [each for each in self.all(TRUNKS) if each is not trunk], call
        )
        trunk.update(wanted)
        return trunk

    # QoS and sharing

    def _rules(self, policy):
        paths = (kind.path for kind in KINDS if kind.parent == "qos_policy_id")
        return [dict(each) for path in paths for each in self.all(path, qos_policy_id=policy)]

    def _allow_rule(self, rule, before, others, call):
        for other in self._rules(rule["qos_policy_id"]):
            sides = {each.get("direction", "any") for each in (rule, other)}
            if other["id"] == rule["id"] or not (len(sides) == 1 or "any" in sides):
                continue
            both = other | rule
            if other["type"] == rule["type"] or both.get("min_kbps", 0) > both.get(
                "max_kbps", 2**31
            ):
                _refuse("QoSRulesConflict", "The rule conflicts with another.")
        if rule["type"].startswith("minimum_"):
            self._require_no_server(rule["qos_policy_id"])

    def _require_no_server(self, policy):
        for port in self.objects["ports"].values():
            used = port["qos_policy_id"] or self._network_of(port["id"])["qos_policy_id"]
            if used == policy and port["device_owner"].startswith("compute:"):
                _refuse("NotImplementedError", "Placement tracks this rule.", 501)

    def _with_access(self, shown):
        policies = self.all(RBAC, object_id=shown["id"])
        actions = {each["action"] for each in policies if each["target_tenant"] == "*"}
        if any(each["action"] == "access_as_external" for each in policies):
            shown["router:external"] = True
        return shown | {"shared": shown["shared"] or "access_as_shared" in actions}

    def _keep_sharing(self, found, given):
        """The field `shared` stands for an RBAC policy that has the target `*`."""
        share = {"object_id": found["id"], "action": "access_as_shared", "target_tenant": "*"}
        if "shared" not in given:
            return
        if not (present := self.all(RBAC, **share)) and given["shared"]:
            id = f"{found['id'][:-4]}0000"
            self.stored[RBAC][id] = share | {"id": id, "project_id": found["project_id"]}
        elif present and not given["shared"]:
            self.discard(RBAC, present[0]["id"])
        found["shared"] = False

    def _complete_networks(self, network, given, is_new):
        super()._complete_networks(network, given, is_new)
        self._keep_sharing(network, given)

    def _allow_policy(self, policy, before, others, call):
        self._keep_sharing(policy, call.body["policy"])

    def _allow_address_scope(self, scope, before, others, call):
        given = call.body["address_scope"]
        if before and given.get("shared") is False and self._with_access(dict(before))["shared"]:
            _invalid("Shared address scope can't be unshared.")
        self._keep_sharing(scope, given)

    def _allow_rbac_policy(self, policy, before, others, call):
        paths = {"qos_policy": POLICIES, "address_scope": SCOPES}
        kind = policy["object_type"]
        self.lookup(paths.get(kind, f"/{kind.replace('_', '-')}s"), policy["object_id"])
        if policy["target_tenant"] == "*" and not call.is_admin:
            _refuse("PolicyNotAuthorized", "The policy does not allow this.", 403)

    def _allow_segment(self, segment, before, others, call):
        self.get("networks", segment["network_id"])

    def _allow_metering_label_rule(self, rule, before, others, call):
        self.lookup(LABELS, rule["metering_label_id"])
        group = {key: rule[key] for key in ("metering_label_id", "direction", "excluded")}
        for other in self.all(METERS, **group):
            if _overlap(other["remote_ip_prefix"], rule["remote_ip_prefix"]):
                _refuse("MeteringLabelRuleOverlaps", "The rule overlaps another.")

    # Port forwardings

    def _allow_port_forwarding(self, forwarding, before, others, call):
        address, port = (
            self.get("floatingips", forwarding["floatingip_id"]),
            forwarding["internal_port_id"],
        )
        is_sent = "internal_port_id" in call.body["port_forwarding"]
        if address["port_id"] or (is_sent and self.where("floatingips", port_id=port)):
            _refuse("PortHasBindingFloatingIP", "A floating IP is bound already.")
        inner = ("protocol", "internal_port_id", "internal_ip_address", "internal_port")
        if any(all(each[key] == forwarding[key] for key in inner) for each in others):
            _invalid("There is a port collision.")
        trial = address | {"port_id": port}
        try:
            given = {"fixed_ip_address": forwarding["internal_ip_address"]}
            self._find_router(trial, given)
        except HttpError as error:
            _invalid(error.message)
        if address["router_id"] not in (None, trial["router_id"]):
            _invalid("The floating IP is on another router.")
        address["router_id"] = trial["router_id"]

    def _complete_floatingips(self, address, given, is_new):
        if not self.all(FORWARDINGS, floatingip_id=address["id"]):
            super()._complete_floatingips(address, given, is_new)
        elif address["port_id"]:
            _refuse("FipInUseByPortForwarding")

    def _free_floatingips(self, address):
        if self.all(FORWARDINGS, floatingip_id=address["id"]):
            _refuse("FipInUseByPortForwarding")

    def _complete_ports(self, port, given, is_new):
        super()._complete_ports(port, given, is_new)
        addresses = [each["ip_address"] for each in port["fixed_ips"]]
        for each in self.all(FORWARDINGS, internal_port_id=port["id"]):
            if addresses and each["internal_ip_address"] not in addresses:
                self.discard(FORWARDINGS, each["id"])

    def _free_ports(self, port):
        if port["id"] in self._trunked(self.all(TRUNKS)):
            _refuse("PortInUseAsTrunkParent")
        if any(port["id"] in each.values() for each in self.all(PAIRS) + self.all(CLASSIFIERS)):
            _refuse("HTTPInternalServerError", "Request Failed: internal server error.", 500)
        super()._free_ports(port)

    def _require_unused(self, router, port):
        super()._require_unused(router, port)
        for each in self.all(FORWARDINGS):
            is_served = self.get("floatingips", each["floatingip_id"])["router_id"] == router["id"]
            if is_served and port in self.interfaces(router, address=each["internal_ip_address"]):
                _refuse("RouterInterfaceInUseByFloatingIP")
        if self.all(VPNS, router_id=router["id"], subnet_id=port["fixed_ips"][0]["subnet_id"]):
            _refuse("SubnetInUseByVPNService")

    # VPNs

    def _check_routers(self, before, after):
        super()._check_routers(before, after)
        old, new = (
            (each["external_gateway_info"] or {}).get("network_id") for each in (before, after)
        )
        if old != new and self.all(VPNS, router_id=before["id"]):
            _refuse("RouterInUse")

    def _allow_vpnservice(self, service, before, others, call):
        router = self.get("routers", service["router_id"])
        if not (
            router["external_gateway_info"] and self.interfaces(router, subnet=service["subnet_id"])
        ):
            _invalid("The router needs a gateway, and an interface on the subnet.")
        self._require_reported(VPNS, service, before)

    def _allow_ipsec_site_connection(self, tunnel, before, others, call):
        if tunnel["dpd"].keys() != {"action", "interval", "timeout"}:
            _invalid("Invalid input for dpd.")
        self._require_reported(TUNNELS, tunnel, before)
        self._report(VPNS, tunnel["vpnservice_id"])

    reports_idle_vpns = True
    """A real agent reports on a VPN service only once it has a tunnel."""

    def _require_reported(self, path, wanted, before):
        if before and before["status"] == "PENDING_CREATE":
            _refuse("VPNStateInvalidToUpdate", "Invalid state PENDING_CREATE for updating.", 400)
        if not before and (path == TUNNELS or self.reports_idle_vpns):
            self._report(path, wanted["id"])

    def _allow_ikepolicy(self, policy, before, others, call):
        if self.users_of(policy["id"]):
            _refuse("PolicyInUse")

    _allow_ipsecpolicy = _allow_ikepolicy

    # Service chains and taps

    def _allow_flow_classifier(self, classifier, before, others, call):
        for port in filter(None, map(classifier.get, _LOGICAL)):
            self.get("ports", port)
        if any(_match_alike(classifier, each, _LOGICAL) for each in others):
            _refuse("FlowClassifierInConflict", "It conflicts with another classifier.", 400)

    def _allow_port_pair(self, pair, before, others, call):
        devices = {self.get("ports", pair[end])["device_id"] for end in ("ingress", "egress")}
        if not before and (len(devices) > 1 or "" in devices):
            _invalid("Both ports must belong to one host.")

    def _allow_port_pair_group(self, group, before, others, call):
        if any({*each["port_pairs"]} & {*group["port_pairs"]} for each in others):
            _refuse("PortPairInUse")

    def _allow_port_chain(self, chain, before, others, call):
        groups = chain["port_pair_groups"]
        places = {
            id: at
            for ids in (groups, before["port_pair_groups"] if before else ())
            for at, id in enumerate(ids)
        }
        groups.sort(key=places.get)  # a group that stays keeps its position
        known, taken = (
            self.stored[CLASSIFIERS],
            [id for each in others for id in each["flow_classifiers"]],
        )
        if any(_match_alike(known[a], known[b]) for a in chain["flow_classifiers"] for b in taken):
            _refuse("PortChainFlowClassifierInConflict", "Another chain has this traffic.", 400)

    def _allow_tap_service(self, tap, before, others, call):
        self.get("ports", tap["port_id"])
        if not before:
            self._report(TAPS, tap["id"])

    def _allow_tap_flow(self, flow, before, others, call):
        self.get("ports", flow["source_port"])
        self.lookup(TAPS, flow["tap_service_id"])
        if not before:
            self._report(FLOWS, flow["id"])

    # Quotas

    @route("GET", "/quotas/{}")
    def show_limits(self, call, project):
        return {"quota": _LIMITS | self.limits.get(project, {})}

    @route("GET", "/quotas/{}/default")
    def default_limits(self, call, project):
        return {"quota": _LIMITS}

    @route("PUT", "/quotas/{}")
    def set_limits(self, call, project):
        given = {name: each for name, each in call.body["quota"].items() if name != "force"}
        self.limits[project] = self.limits.get(project, {}) | given
        return self.show_limits(call, project)

    @route("DELETE", "/quotas/{}")
    def reset_limits(self, call, project):
        self.limits.pop(project, None) or _refuse("TenantQuotaNotFound", "It has no quota.", 404)


def _overlap(*prefixes):
    first, second = (ip_network(each, strict=False) for each in prefixes)
    return first.overlaps(second)


def _match_alike(one, other, ports=()):
    def differ(key, same=lambda a, b: a == b):
        return one[key] and other[key] and not same(one[key], other[key])

    def span(each, end):
        return each[f"{end}_port_range_min"] or 0, each[f"{end}_port_range_max"] or 65535

    return not any(map(differ, ("ethertype", "protocol", *ports))) and not any(
        differ(f"{end}_ip_prefix", _overlap) or max(low) > min(high)
        for end in ("source", "destination")
        for low, high in [zip(span(one, end), span(other, end), strict=True)]
    )
