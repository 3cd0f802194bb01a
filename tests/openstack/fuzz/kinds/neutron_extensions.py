"""The kinds of Neutron's extensions that stand on other resources, or that others stand on."""

from dataclasses import replace

from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    FLOW_CLASSIFIERS,
    IKE_POLICIES,
    IPSEC_POLICIES,
    PORT_CHAINS,
    PORT_FORWARDINGS,
    PORT_PAIR_GROUPS,
    PORT_PAIRS,
    QOS_POLICIES,
    RBAC_POLICIES,
    SITE_CONNECTIONS,
    TAP_FLOWS,
    TAP_SERVICES,
    TRUNKS,
    VPN_SERVICES,
    Neutron,
    qos_rules,
)
from tests.openstack.fuzz.design import mentioned, of_kind, properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    NAME,
    Kind,
    Listing,
    Prop,
    ref,
    required,
    some,
)
from tests.openstack.fuzz.kinds.neutron import (
    PREFIXES,
    interfaces,
    listing,
    other_address,
    route_needs,
    sole_subnet,
    way_out,
)

# Questions about a design


def _users(design, reference):
    """The resources that name one."""
    resources = design["resources"].values()
    return [each for each in resources if reference["ref"] in mentioned(each["properties"])]


def _trunk_fits(design, key, trunk):
    def mtu(port):
        network = properties_of(design, properties_of(design, port)["network"])
        return network.get("value_specs", {}).get("mtu", 1450)

    return not of_kind(design, "port_interface", port=trunk["port"]) and all(
        mtu(each["port"]) <= mtu(trunk["port"]) for each in trunk.get("sub_ports", ())
    )


def _trunk_claims(design, key, trunk):
    yield ("trunked", trunk["port"]["ref"])
    for each in trunk.get("sub_ports", ()):
        yield from ((use, each["port"]["ref"]) for use in ("trunked", "plugged"))
        yield ("tag", key, each["segmentation_id"])


def _side(rule):
    return rule.get("direction", "egress")


def _rule_claims(design, key, rule):
    sides = ("egress", "ingress") if _side(rule) == "any" else (_side(rule),)
    return [(design["resources"][key]["kind"], rule["policy"]["ref"], side) for side in sides]


def _minimum_fits(design, key, rule):
    """It is within the limit. No server is near it, since no host here offers bandwidth."""
    limits = of_kind(design, "bandwidth_limit", policy=rule["policy"]).values()
    is_used = any(each["kind"] in ("network", "port") for each in _users(design, rule["policy"]))
    return not (is_used and of_kind(design, "server")) and all(
        rule.get("min_kbps", 0) <= each.get("max_kbps", 0)
        for each in limits
        if _side(each) == _side(rule)
    )


def _object_type(design, reference):
    return design["resources"][reference["ref"]]["kind"]


def _set_needs(design, key, own):
    routes = [each | {"router_id": own["router"]} for each in own.get("routes", ())]
    return [route_needs(design, key, each) for each in routes]


def _forwarded_subnet(design, forwarding):
    """The subnet of the inner address, or None if the port does not have that address."""
    port, address = (
        properties_of(design, forwarding["internal_port"]),
        forwarding["internal_ip_address"],
    )
    if "ref" in address:
        return address["ref"] == forwarding["internal_port"]["ref"] and sole_subnet(design, port)
    return (
        any(each.get("ip_address") == address for each in port.get("fixed_ips", ()))
        and address["in"]
    )


def _forwarding_needs(design, key, forwarding):
    subnet = _forwarded_subnet(design, forwarding)
    return way_out(design, subnet) if subnet else []


def _forwarding_fits(design, key, forwarding):
    """Neither end is bound in another way, and one router serves all of a floating IP's."""
    floating_ip = forwarding["floating_ip"]
    siblings = of_kind(design, "forwarding", floating_ip=floating_ip).values()
    subnets = [
        _forwarded_subnet(design, each) for each in siblings if "internal_ip_address" in each
    ]
    routers = {it["ref"] for each in subnets if each for it in interfaces(design, each).values()}
    binders = ("floating_ip", "association", "port_interface")
    return (
        bool(_forwarding_needs(design, key, forwarding))
        and len(routers) == 1
        and "port_id" not in properties_of(design, floating_ip)
        and all(each["kind"] == "forwarding" for each in _users(design, floating_ip))
        and not any(
            each["kind"] in binders or (each["kind"] == "server" and "floating_ip" in str(each))
            for each in _users(design, forwarding["internal_port"])
        )
    )


def _forwarding_claims(design, key, own):
    inner = own.get("internal_port_number", own["external_port"])
    yield ("outer", own["floating_ip"]["ref"], own["protocol"], own["external_port"])
    yield ("inner", own["internal_port"]["ref"], own["protocol"], inner)


def _vpn_needs(design, key, service):
    subnet = service["subnet"]["ref"]
    return (
        way_out(design, subnet) if service["router"] in interfaces(design, subnet).values() else []
    )


def _chain_claims(design, key, chain):
    yield ("steps", *mentioned(chain["port_pair_groups"]))
    yield from (("chained", each) for each in mentioned(chain.get("flow_classifiers", [])))


# Values


def _sub_port(draw):
    tag = draw.value([101, 102, 103])
    return {"port": draw.reference("port"), "segmentation_type": "vlan", "segmentation_id": tag}


def _routed_subnet(draw):
    joined = of_kind(draw.design, "interface", router=draw.needed("router")).values()
    return draw.value([each["subnet"] for each in joined])


def _router_with_a_subnet(draw):
    return properties_of(draw.design, draw.reference("interface"))["router"]


def _route(draw):
    return {
        "destination": draw.value(PREFIXES),
        "nexthop": other_address(draw, _routed_subnet(draw)),
    }


def _inner_address(draw):
    port = draw.needed("internal_port")
    fixed = properties_of(draw.design, port).get("fixed_ips", ())
    named = [each["ip_address"] for each in fixed if "ip_address" in each]
    return draw.value([*named, *named, port | {"attr": ["fixed_ips", 0, "ip_address"]}])


# By hand


async def _remove_sub_ports(session, trunk):
    body = {"sub_ports": trunk.fields["sub_ports"]}
    await session.client(Neutron).put(TRUNKS.url(trunk.id, "remove_subports"), body)


async def _remove_trunk(session, trunk):
    await TRUNKS.update(session, trunk["id"], {"admin_state_up": True})
    await TRUNKS.delete(session, trunk["id"])


def _kind(type, collection, props, weight, **options):
    options.setdefault("vanishing", (collection.noun,))
    return Kind(f"OS::Neutron::{type}", props, weight, extension=collection.extension, **options)


def _rule(type, collection, props, **options):
    props = {"policy": required(ref("qos_policy")), **props}
    return _kind(type, collection, props, 0.15, claims=_rule_claims, **options)


_TEXTS = {"name": NAME, "description": DESCRIPTION}
_DIRECTION = Prop(["ingress"], 0.3, default="egress")
_CRYPTO = _TEXTS | {
    "auth_algorithm": Prop(["sha384", "sha512"]),
    "pfs": Prop(["group14"], default="group5"),
    "lifetime": Prop([{"value": 600}, {"value": 7200}]),
}
_RULES = {
    "bandwidth_limit": qos_rules("bandwidth_limit"),
    "dscp_marking": qos_rules("dscp_marking"),
    "minimum_bandwidth": qos_rules("minimum_bandwidth"),
    "minimum_packet_rate": qos_rules("minimum_packet_rate", "qos-pps-minimum"),
}
_PORT = neutron.KINDS["port"]

KINDS = {
    "trunk": _kind(
        "Trunk",
        TRUNKS,
        {
            **_TEXTS,
            "port": required(ref("port")),
            "sub_ports": Prop(
                some(_sub_port), 0.8, sets=("admin_state_up",), by_hand=_remove_sub_ports
            ),
            "admin_state_up": Prop([False], 0.1),
        },
        0.6,
        fits=_trunk_fits,
        claims=_trunk_claims,
    ),
    "qos_policy": _kind(
        "QoSPolicy",
        QOS_POLICIES,
        _TEXTS,
        0.1,
        brings={"bandwidth_limit": 0.5, "minimum_bandwidth": 0.3},
    ),
    "bandwidth_limit": _rule(
        "QoSBandwidthLimitRule",
        _RULES["bandwidth_limit"],
        {
            "max_kbps": required([1000, 3000, 5000], by_hand=9000),
            "max_burst_kbps": Prop([800], default=0),
            "direction": _DIRECTION,
        },
    ),
    "dscp_marking": _rule(
        "QoSDscpMarkingRule",
        _RULES["dscp_marking"],
        {"dscp_mark": required([0, 16, 26], by_hand=8)},
    ),
    "minimum_bandwidth": _rule(
        "QoSMinimumBandwidthRule",
        _RULES["minimum_bandwidth"],
        {"min_kbps": required([500, 2000, 4000]), "direction": _DIRECTION},
        fits=_minimum_fits,
    ),
    "minimum_packet_rate": _rule(
        "QoSMinimumPacketRateRule",
        _RULES["minimum_packet_rate"],
        {
            "min_kpps": required([10, 20]),
            "direction": Prop(["ingress", "any"], 0.5, default="egress"),
        },
        fits=_minimum_fits,
    ),
    "sharing": _kind(
        "RBACPolicy",
        RBAC_POLICIES,
        {
            "object_id": required(ref("network", "security_group", "qos_policy")),
            "object_type": required(
                lambda draw: _object_type(draw.design, draw.needed("object_id"))
            ),
            "action": required(["access_as_shared"]),
            "target_tenant": required(["a" * 32, "b" * 32], by_hand="c" * 32),
        },
        0.3,
        fits=lambda design, key, own: own["object_type"] == _object_type(design, own["object_id"]),
        claims=lambda design, key, own: [("shared", own["object_id"]["ref"], own["target_tenant"])],
    ),
    "route_set": Kind(
        "OS::Neutron::ExtraRouteSet",
        {
            "router": required(_router_with_a_subnet),
            "routes": Prop(some(_route, 3), 0.95, default=[]),
        },
        weight=0.5,
        fits=lambda *resource: all(_set_needs(*resource)),
        needs=lambda *resource: [key for each in _set_needs(*resource) for key in each],
        claims=lambda design, key, own: [
            ("route", each["destination"], *each["nexthop"].values())
            for each in own.get("routes", ())
        ],
        vanishing=("route",),
    ),
    "forwarding": _kind(
        "FloatingIPPortForward",
        PORT_FORWARDINGS,
        {
            "floating_ip": required(ref("floating_ip", where=lambda own: "port_id" not in own)),
            "internal_port": required(ref("port"), sets=("internal_port_id",)),
            "internal_ip_address": required(_inner_address),
            "protocol": required(["tcp", "tcp", "udp"]),
            "external_port": required(
                [2222, 8080],
                sets=("external_port_range", "internal_port", "internal_port_range"),
                by_hand=9999,
            ),
            "internal_port_number": Prop(
                [22, 80], 0.7, sets=("internal_port", "internal_port_range")
            ),
        },
        0.8,
        fits=_forwarding_fits,
        needs=_forwarding_needs,
        claims=_forwarding_claims,
    ),
    "vpn_service": _kind(
        "VPNService",
        VPN_SERVICES,
        {
            **_TEXTS,
            "router": required(_router_with_a_subnet, formerly="router_id"),
            "subnet": required(_routed_subnet, formerly="subnet_id"),
        },
        0.2,
        fits=lambda *resource: bool(_vpn_needs(*resource)),
        needs=_vpn_needs,
    ),
    "ike_policy": _kind("IKEPolicy", IKE_POLICIES, _CRYPTO, 0.02),
    "ipsec_policy": _kind("IPsecPolicy", IPSEC_POLICIES, _CRYPTO, 0.02),
    "tunnel": _kind(
        "IPsecSiteConnection",
        SITE_CONNECTIONS,
        {
            "name": NAME,
            "vpnservice_id": required(ref("vpn_service")),
            "ikepolicy_id": required(ref("ike_policy")),
            "ipsecpolicy_id": required(ref("ipsec_policy")),
            "peer_address": required(["198.51.100.7", "198.51.100.8"]),
            "peer_id": required(["peer"]),
            "peer_cidrs": required(some(PREFIXES), by_hand=["192.168.0.0/24"]),
            "psk": required(["first-key", "second-key"]),
            "dpd": Prop([{"actions": "restart"}, {"interval": 10}]),
        },
        0.35,
    ),
    "appliance_port": replace(
        _PORT,
        props={name: _PORT.props[name] for name in ("network", "name", "fixed_ips", "mac_address")}
        | {"device_id": required(["appliance"])},
        weight=0.02,
        brings={},
        extension="sfc",
    ),
    "port_pair": _kind(
        "PortPair",
        PORT_PAIRS,
        {
            "name": NAME,
            "ingress": required(ref("appliance_port")),
            "egress": required(ref("appliance_port")),
        },
        0.1,
        claims=lambda design, key, own: [("pair", own["ingress"]["ref"], own["egress"]["ref"])],
    ),
    "pair_group": _kind(
        "PortPairGroup",
        PORT_PAIR_GROUPS,
        {"name": NAME, "port_pairs": required(some(ref("port_pair")))},
        0.15,
        claims=lambda design, key, own: [
            ("grouped", each) for each in mentioned(own["port_pairs"])
        ],
    ),
    "classifier": _kind(
        "FlowClassifier",
        FLOW_CLASSIFIERS,
        {
            "name": NAME,
            "source_ip_prefix": required(
                [f"192.168.{n}.0/{size}" for n in (1, 2, 3) for size in (24, 25)]
            ),
            "protocol": Prop(["tcp", "udp"], 0.5),
            "logical_source_port": Prop(ref("port"), 0.5),
        },
        0.1,
        claims=lambda design, key, own: [("traffic", own["source_ip_prefix"].partition("/")[0])],
    ),
    "chain": _kind(
        "PortChain",
        PORT_CHAINS,
        {
            "name": NAME,
            "port_pair_groups": required(some(ref("pair_group")), ordered=True),
            "flow_classifiers": Prop(some(ref("classifier")), 0.8, default=[], by_hand=[]),
        },
        0.4,
        claims=_chain_claims,
    ),
    "tap_service": _kind(
        "TaaS::TapService", TAP_SERVICES, _TEXTS | {"port": required(ref("port"))}, 0.1
    ),
    "tap_flow": _kind(
        "TaaS::TapFlow",
        TAP_FLOWS,
        {
            "name": NAME,
            "port": required(ref("port")),
            "tap_service": required(ref("tap_service")),
            "direction": Prop(["IN", "OUT"], default="BOTH"),
        },
        0.3,
    ),
}

# What the service has

QOS_LISTINGS = [
    listing(QOS_POLICIES, repeats=("rules",)),
    *(Listing(each, under=QOS_POLICIES, goes_with_parent=True) for each in _RULES.values()),
]
"""Networks and ports refer to these, so they are listed first."""
LISTINGS = [
    listing(TRUNKS, derived=("status",), remove=_remove_trunk),
    listing(RBAC_POLICIES),
    Listing(PORT_FORWARDINGS, under=FLOATING_IPS, copied=("internal_ip_address",)),
    listing(VPN_SERVICES, generated=("external_v4_ip",)),
    listing(IKE_POLICIES),
    listing(IPSEC_POLICIES),
    listing(SITE_CONNECTIONS),
    listing(FLOW_CLASSIFIERS),
    listing(PORT_PAIRS),
    listing(PORT_PAIR_GROUPS, generated=("group_id",)),
    listing(PORT_CHAINS, generated=("chain_id",), ordered=("port_pair_groups",)),
    listing(TAP_SERVICES),
    listing(TAP_FLOWS),
]
