"""Neutron's kinds.

Each subnet is `10.N.0.0/16` or `/17`. The addresses that templates ask for are in `10.N.100.0/24`,
which is far from those that Neutron and its fake hand out first. Those of other machines are in
`10.N.120.0/24`.
"""

from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SUBNETS,
    Neutron,
)
from stoker_openstack.apis.nova import SERVERS, Nova
from tests.openstack.fuzz.design import of_kind, properties_of
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    ENABLED,
    FOREIGN,
    NAME,
    TAGS,
    Kind,
    Link,
    Listing,
    Prop,
    given,
    ref,
    required,
    some,
)

# Questions about a design


def subnets_of(design, network):
    return list(of_kind(design, "subnet", network=network))


def filters(design, network, own=None):
    """Whether a port on the network filters traffic, given the port's own setting."""
    return properties_of(design, network).get("port_security_enabled", True) if own is None else own


def groups_fit(design, groups):
    """No port has both stateful and stateless groups."""
    return len({properties_of(design, each).get("stateful", True) for each in groups}) < 2


def place_fits(design, network, subnet, address):
    """Whether a subnet and an address, either of which may be None, are on the network."""
    named = {(subnet or {}).get("ref"), (address or {}).get("in")} - {None}
    return len(named) < 2 and named <= set(subnets_of(design, network))


def possible_subnets(design, network, subnet, address):
    named = (subnet or {}).get("ref") or (address or {}).get("in")
    return [named] if named else subnets_of(design, network)


def sole_subnet(design, port):
    """The subnet of a port's one address. None if it has several, or Neutron chooses the subnet."""
    if port.get("no_fixed_ips"):
        return None
    found = [
        subnet
        for each in port.get("fixed_ips") or [{}]
        for subnet in possible_subnets(
            design, port["network"], each.get("subnet"), each.get("ip_address")
        )
    ]
    return found[0] if len(found) == 1 else None


def interfaces(design, subnet):
    """The router of each interface on the subnet, by the interface's key."""
    found = of_kind(design, "interface", subnet={"ref": subnet})
    for key, each in of_kind(design, "port_interface").items():
        if sole_subnet(design, properties_of(design, each["port"])) == subnet:
            found[key] = each
    return {key: each["router"] for key, each in found.items()}


def way_out(design, subnet):
    """The keys of the resources that lead from a subnet to the external network, if any do."""
    for key, router in interfaces(design, subnet).items():
        gateways = list(of_kind(design, "gateway", router_id=router))
        if gateways or "external_gateway_info" in properties_of(design, router):
            return [key, *gateways]
    return []


def address_claims(*addresses):
    return [("address", each["in"], each["host"]) for each in addresses if each]


def _subnet_of_binding(design, binding):
    """The subnet that a floating IP would lead to, or None if that is not settled."""
    target, address = properties_of(design, binding["port_id"]), binding.get("fixed_ip_address")
    if "vip_subnet" in target:
        return None if address else target["vip_subnet"]["ref"]
    if of_kind(design, "port_interface", port=binding["port_id"]):
        return None
    if address:
        has_it = any(each.get("ip_address") == address for each in target.get("fixed_ips", ()))
        return address["in"] if has_it else None
    return sole_subnet(design, target)


def _binding_needs(design, key, binding):
    subnet = "port_id" in binding and _subnet_of_binding(design, binding)
    return way_out(design, subnet) if subnet else []


def _binding_fits(design, key, binding):
    if "port_id" not in binding:
        return "fixed_ip_address" not in binding
    return bool(_binding_needs(design, key, binding))


def _binding_claims(design, key, binding):
    if "port_id" not in binding:
        return []
    floating_ip = binding["floatingip_id"]["ref"] if "floatingip_id" in binding else key
    return [("bound", floating_ip), ("has a floating IP", binding["port_id"]["ref"])]


def _port_fits(design, key, port):
    wanted, groups = port.get("fixed_ips", ()), port.get("security_groups", ())
    is_filtered = filters(design, port["network"], port.get("port_security_enabled"))
    return (
        bool(subnets_of(design, port["network"]))
        and all(
            place_fits(design, port["network"], each.get("subnet"), each.get("ip_address"))
            for each in wanted
        )
        and not (wanted and port.get("no_fixed_ips"))
        and (is_filtered or not (groups or port.get("allowed_address_pairs")))
        and groups_fit(design, groups)
    )


def _port_claims(design, key, port):
    yield from address_claims(*(each.get("ip_address") for each in port.get("fixed_ips", ())))
    if "mac_address" in port:
        yield ("mac", port["mac_address"])


def _rule_claim(group, rule, remote_group):
    traffic = (rule.get(each) for each in ("protocol", "port_range_min", "port_range_max"))
    sides = (rule.get("direction", "ingress"), rule.get("ethertype", "IPv4"))
    return ("rule", group, *sides, *traffic, rule.get("remote_ip_prefix"), remote_group)


def _group_claims(design, key, group):
    for rule in group.get("rules", ()):
        remote = rule.get("remote_group_id", {"ref": key})["ref"] if "remote_mode" in rule else None
        yield _rule_claim(key, rule, remote)


def _lone_rule_claims(design, key, rule):
    remote = rule.get("remote_group", {}).get("ref")
    return [_rule_claim(rule["security_group"]["ref"], {"protocol": "tcp"} | rule, remote)]


def _lone_rule_fits(design, key, rule):
    ports = [rule[each] for each in ("port_range_min", "port_range_max") if each in rule]
    is_range = len(ports) == 2 and ports[0] <= ports[1] and rule.get("protocol") != "icmp"
    clashes = rule.keys() & {"remote_group", "ethertype"} and "remote_ip_prefix" in rule
    return (is_range or not ports) and not clashes


def _port_interface_fits(design, key, interface):
    port = properties_of(design, interface["port"])
    return sole_subnet(design, port) is not None


def _port_interface_claims(design, key, interface):
    subnet = sole_subnet(design, properties_of(design, interface["port"]))
    return [("routed", subnet), ("plugged", interface["port"]["ref"])]


def route_needs(design, key, route):
    joined = interfaces(design, route["nexthop"]["in"])
    return [each for each, router in joined.items() if router == route["router_id"]]


# Values


def own_address(draw, subnet):
    return {"in": subnet["ref"], "host": f"100.{draw.random.randint(5, 8)}"}


def other_address(draw, subnet=None):
    subnet = subnet or draw.reference("subnet")
    return {"in": subnet["ref"], "host": f"120.{draw.random.randint(1, 3)}"}


def draw_place(draw):
    """A network that has a subnet, and now and then an address there."""
    subnet = draw.reference("subnet")
    place = {"network": properties_of(draw.design, subnet)["network"]}
    return place | draw.value([{}, {"fixed_ip": own_address(draw, subnet)}])


def subnet_on(draw, network):
    return draw.reference("subnet", where=lambda subnet: subnet["network"] == network)


def _fixed_ip(draw):
    subnet = subnet_on(draw, draw.properties["network"])
    address = own_address(draw, subnet)
    forms = [
        {"subnet": subnet},
        {"ip_address": address},
        {"subnet": subnet, "ip_address": address},
    ]
    return draw.value(forms)


def _rule(draw):
    rule = {"protocol": draw.value(["tcp", "tcp", "udp", "icmp"])}
    if rule["protocol"] != "icmp":
        first, last = draw.value([(22, 22), (80, 80), (443, 443), (80, 443)])
        rule |= {"port_range_min": first, "port_range_max": last}
    if draw.random.random() < 0.2:
        rule["direction"] = "egress"
    if draw.random.random() < 0.15:
        rule["description"] = draw.value(DESCRIPTION.draw)
    if draw.random.random() < 0.1:
        remote = draw.reference("security_group")
        return rule | {"remote_mode": "remote_group_id", "remote_group_id": remote}
    remotes = [{"remote_ip_prefix": each} for each in PREFIXES]
    return rule | draw.value(
        [{}, {}, *remotes, {"remote_mode": "remote_group_id"}, {"ethertype": "IPv6"}]
    )


def _binding_target(draw):
    target = draw.reference("port", "port", "balancer")
    is_balancer = "vip_subnet" in properties_of(draw.design, target)
    return target | {"attr": ["vip_port_id"]} if is_balancer else target


def _bound_address(draw):
    port = properties_of(draw.design, draw.needed("port_id"))
    return draw.value(
        [each["ip_address"] for each in port.get("fixed_ips", ()) if "ip_address" in each]
    )


def _here(host):
    return {"in": "", "host": host}


# By hand


async def _clear_tags(session, thing):
    await session.client(Neutron).put(thing.collection.url(thing.id, "tags"), {"tags": []})


async def _stop_filtering(session, port):
    unfiltered = {"security_groups": [], "allowed_address_pairs": []}
    await PORTS.update(session, port.id, unfiltered | {"port_security_enabled": False})


async def _add_rule(session, group):
    rule = {"direction": "ingress", "protocol": "tcp", "description": FOREIGN}
    ports = {"port_range_min": 9100, "port_range_max": 9100}
    await SECURITY_GROUP_RULES.create(session, rule | ports | {"security_group_id": group.id})


PREFIXES = ["192.0.2.0/24", "172.16.0.0/12"]
_MACS = ["fa:16:3e:aa:00:01", "fa:16:3e:aa:00:02", "fa:16:3e:aa:00:03"]
_PROTOCOL_NUMBERS = {"tcp": "6", "udp": "17", "icmp": "1"}
_TAGS = Prop(TAGS, by_hand=_clear_tags)
_NETWORK = required(ref("network"), formerly="network_id", sets=("network_id",))
_ROUTER = required(ref("router"), formerly="router_id")
_QOS_POLICY = Prop(ref("qos_policy"), 0.05, sets=("qos_policy_id",))
_BOUND_ADDRESS = Prop(_bound_address)
_BINDING = {"fits": _binding_fits, "needs": _binding_needs, "claims": _binding_claims}

KINDS = {
    "network": Kind(
        "OS::Neutron::Net",
        {
            "name": NAME,
            "admin_state_up": ENABLED,
            "port_security_enabled": Prop([False], 0.05, default=True, by_hand=False, guards=True),
            "tags": _TAGS,
            "value_specs": Prop([{"mtu": 1400}, {"mtu": 1300}], 0.1, sets=("mtu",)),
            "qos_policy": _QOS_POLICY,
            "shared": Prop([], 0, default=False),
            "availability_zone_hints": Prop([], 0, default=[]),
        },
        alias="OS::Quantum::Net",
        brings={"subnet": 1},
    ),
    "subnet": Kind(
        "OS::Neutron::Subnet",
        {
            "network": _NETWORK,
            "cidr": required([f"10.{n}.0.0/{size}" for n in range(1, 7) for size in (16, 17)]),
            "name": NAME,
            "ip_version": Prop([], 0, default=4),
            "dns_nameservers": Prop(
                some(["192.0.2.53", "192.0.2.54", "192.0.2.55"], 3),
                0.3,
                ordered=True,
                by_hand=["192.0.2.99"],
            ),
            "gateway_ip": Prop(
                [_here("100.254"), ""], 0.15, default=_here("0.1"), sets=("allocation_pools",)
            ),
            "enable_dhcp": Prop([False], 0.1, default=True, by_hand=False),
            "allocation_pools": Prop(
                some([{"start": _here(f"{n}.1"), "end": _here(f"{n}.200")} for n in (1, 2, 3)])
            ),
            "host_routes": Prop(
                some([{"destination": each, "nexthop": _here("120.1")} for each in PREFIXES]),
                0.1,
                by_hand=[],
            ),
            "tags": _TAGS,
        },
        alias="OS::Quantum::Subnet",
        weight=0.5,
        brings={"interface": 0.6},
        claims=lambda design, key, subnet: [("prefix", subnet["cidr"].partition("/")[0])],
    ),
    "router": Kind(
        "OS::Neutron::Router",
        {
            "name": NAME,
            "external_gateway_info": Prop([{"network": each} for each in given("public")], 0.85),
            "admin_state_up": ENABLED,
            "tags": _TAGS,
        },
        alias="OS::Quantum::Router",
        weight=0.4,
        claims=lambda design, key, router: [("gateway", key)] * ("external_gateway_info" in router),
        vanishing=("router", "gateway"),
    ),
    "gateway": Kind(
        "OS::Neutron::RouterGateway",
        {
            "router_id": required(ref("router")),
            "network": required(given("public"), formerly="network_id"),
        },
        weight=0.3,
        claims=lambda design, key, gateway: [("gateway", gateway["router_id"]["ref"])],
        vanishing=("gateway",),
    ),
    "interface": Kind(
        "OS::Neutron::RouterInterface",
        {"router": _ROUTER, "subnet": required(ref("subnet"), formerly="subnet_id")},
        fits=lambda design, key, own: properties_of(design, own["subnet"]).get("gateway_ip") != "",
        claims=lambda design, key, own: [("routed", own["subnet"]["ref"])],
        vanishing=("port",),
    ),
    "port_interface": Kind(
        "OS::Neutron::RouterInterface",
        {"router": _ROUTER, "port": required(ref("port"), formerly="port_id")},
        weight=0.5,
        fits=_port_interface_fits,
        claims=_port_interface_claims,
        vanishing=("plug",),
    ),
    "route": Kind(
        "OS::Neutron::ExtraRoute",
        {
            "router_id": required(ref("router")),
            "destination": required(PREFIXES),
            "nexthop": required(other_address),
        },
        fits=lambda *resource: bool(route_needs(*resource)),
        needs=route_needs,
        claims=lambda design, key, own: [("route", own["destination"], *own["nexthop"].values())],
        vanishing=("route",),
    ),
    "security_group": Kind(
        "OS::Neutron::SecurityGroup",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "rules": Prop(some(_rule, 3), 0.8, default=[], synonyms=_PROTOCOL_NUMBERS),
            "stateful": Prop([False], 0.05, default=True),
        },
        claims=_group_claims,
        vanishing=("security group", "security group rule", "security group rule"),
        foreign=_add_rule,
    ),
    "rule": Kind(
        "OS::Neutron::SecurityGroupRule",
        {
            "security_group": required(ref("security_group")),
            "direction": Prop(["egress"], default="ingress"),
            "ethertype": Prop(["IPv6"], 0.1, default="IPv4"),
            "protocol": Prop(["udp", "icmp"], default="tcp", synonyms=_PROTOCOL_NUMBERS),
            "port_range_min": Prop([22, 80], 0.8),
            "port_range_max": Prop([80, 443], 0.8),
            "remote_ip_prefix": Prop(PREFIXES, 0.3),
            "remote_group": Prop(ref("security_group"), 0.3),
            "description": Prop(DESCRIPTION.draw),
        },
        fits=_lone_rule_fits,
        claims=_lone_rule_claims,
        vanishing=("security group rule",),
    ),
    "port": Kind(
        "OS::Neutron::Port",
        {
            "network": _NETWORK,
            "name": NAME,
            "fixed_ips": Prop(lambda draw: some(_fixed_ip, draw.value([1, 1, 2]))(draw), 0.6),
            "no_fixed_ips": Prop([True], 0.03, default=False, sets=("fixed_ips",)),
            "security_groups": Prop(some(ref("security_group")), 0.5, by_hand=[], guards=True),
            "mac_address": Prop(_MACS, 0.1, synonyms={each: each.upper() for each in _MACS}),
            "allowed_address_pairs": Prop(
                some([{"ip_address": each} for each in ("192.0.2.7", "172.16.0.0/24")]),
                0.15,
                default=[],
                by_hand=[{"ip_address": "0.0.0.0/0"}],
                guards=True,
            ),
            "port_security_enabled": Prop(
                [True, False],
                0.15,
                sets=("security_groups",),
                inherited=True,
                by_hand=_stop_filtering,
                guards=True,
            ),
            "admin_state_up": ENABLED,
            "qos_policy": _QOS_POLICY,
            "binding:vnic_type": Prop([], 0, default="normal"),
            "tags": _TAGS,
        },
        alias="OS::Quantum::Port",
        weight=2,
        brings={"floating_ip": 0.25, "association": 0.15},
        fits=_port_fits,
        claims=_port_claims,
        needs=lambda design, key, port: subnets_of(design, port["network"]),
        vanishing=("port",),
    ),
    "floating_ip": Kind(
        "OS::Neutron::FloatingIP",
        {
            "floating_network": required(given("public"), formerly="floating_network_id"),
            "floating_subnet": Prop(given("public-subnet"), 0.1),
            "port_id": Prop(_binding_target, 0.6),
            "fixed_ip_address": _BOUND_ADDRESS,
        },
        alias="OS::Quantum::FloatingIP",
        vanishing=("floating IP", "binding"),
        **_BINDING,
    ),
    "association": Kind(
        "OS::Neutron::FloatingIPAssociation",
        {
            "floatingip_id": required(ref("floating_ip", where=lambda own: "port_id" not in own)),
            "port_id": required(_binding_target),
            "fixed_ip_address": _BOUND_ADDRESS,
        },
        vanishing=("binding",),
        **_BINDING,
    ),
}

# What the service has


def _unplug(port):
    async def unplug(session):
        device = port["device_id"]
        if port["device_owner"].startswith("compute:"):
            await session.client(Nova).delete(SERVERS.url(device, "os-interface", port["id"]))
        else:
            url = ROUTERS.url(device, "remove_router_interface")
            await session.client(Neutron).put(url, {"port_id": port["id"]})

    return unplug


def _port_links(port):
    if port["device_owner"].startswith(("compute:", "network:")):
        ends = (port["id"], port["device_id"])
        yield Link("plug", ends, _unplug(port), {"as": port["device_owner"]})


def _port_holders(port):
    if port["device_owner"] == "Octavia":
        return (port["device_id"].removeprefix("lb-"),)
    if port["device_owner"].startswith("network:"):
        return (port["device_id"], port["fixed_ips"][0]["subnet_id"])
    return (port["device_id"],)


async def _remove_port(session, port):
    if port["device_owner"].startswith("network:"):
        await _unplug(port)(session)
    else:
        await PORTS.delete(session, port["id"])


def _router_links(router):
    def changing(action, fields):
        url = ROUTERS.url(router["id"], *action)
        return lambda session: session.client(Neutron).put(url, {"router": fields})

    for route in router["routes"]:
        ends = (router["id"], route["destination"], route["nexthop"])
        yield Link("route", ends, changing(["remove_extraroutes"], {"routes": [route]}))
    if gateway := router["external_gateway_info"]:
        ends = (router["id"], gateway["network_id"])
        yield Link("gateway", ends, changing([], {"external_gateway_info": {}}), gateway)


def _floating_ip_links(floating_ip):
    def unbind(session):
        return FLOATING_IPS.update(session, floating_ip["id"], {"port_id": None})

    if floating_ip["port_id"]:
        fields = {each: floating_ip[each] for each in ("fixed_ip_address", "router_id")}
        yield Link("binding", (floating_ip["id"], floating_ip["port_id"]), unbind, fields)


async def _more_of_rule(project, rule):
    """Neutron keeps a protocol as it was written, though a name and its number mean the same."""
    number = _PROTOCOL_NUMBERS.get(rule["protocol"], rule["protocol"])
    return {"protocol": "icmp" if number in ("1", "58", "ipv6-icmp") else number}


def listing(collection, **options):
    return Listing(collection, lambda project: {"project_id": project}, **options)


LISTINGS = [
    listing(NETWORKS, repeats=("subnets",)),
    listing(SUBNETS, ordered=("dns_nameservers",)),
    listing(
        ROUTERS,
        repeats=("routes", "external_gateway_info"),
        generated=("ip_address",),
        links=_router_links,
    ),
    listing(SECURITY_GROUPS, repeats=("security_group_rules",), identity=("name",)),
    listing(
        SECURITY_GROUP_RULES,
        holders=lambda rule: (rule["security_group_id"],),
        more=_more_of_rule,
        identity=(
            *("direction", "ethertype", "protocol", "port_range_min", "port_range_max"),
            *("remote_ip_prefix", "remote_group_id"),
        ),
    ),
    listing(
        PORTS,
        repeats=(
            *("device_id", "device_owner", "trunk_details", "qos_network_policy_id"),
            "dns_assignment",  # names that are made from its addresses
            "ip_allocation",  # whether its create asked for an address
        ),
        generated=("ip_address", "subnet_id", "mac_address"),
        derived=("status",),
        links=_port_links,
        holders=_port_holders,
        identity=("network_id",),
        remove=_remove_port,
    ),
    listing(
        FLOATING_IPS,
        repeats=(
            "port_id",
            "fixed_ip_address",
            "router_id",
            "port_details",
            "port_forwardings",
            "qos_network_policy_id",
        ),
        generated=("floating_ip_address",),
        copied=("fixed_ip_address",),
        links=_floating_ip_links,
    ),
]
