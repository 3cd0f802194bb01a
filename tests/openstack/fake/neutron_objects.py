"""Neutron's objects: their defaults, their addresses, and what keeps each from being deleted."""

import copy
import uuid
from ipaddress import collapse_addresses, ip_address, ip_network

from tests.openstack.fake.service import HttpError

# What a request may set, with its default.
FIELDS = {
    "networks": {
        "name": "", "admin_state_up": True, "shared": False, "port_security_enabled": True,
        "qos_policy_id": None, "mtu": 1450, "availability_zone_hints": [], "router:external": False,
        "provider:network_type": "vxlan", "provider:physical_network": None,
        "provider:segmentation_id": None, "dns_domain": "",
    },
    "subnets": {
        "name": "", "network_id": "", "cidr": "", "ip_version": 4, "subnetpool_id": None,
        "prefixlen": 0, "enable_dhcp": True, "gateway_ip": None, "allocation_pools": [],
        "host_routes": [], "dns_nameservers": [], "ipv6_ra_mode": None, "ipv6_address_mode": None,
        "segment_id": None,
    },
    "subnetpools": {
        "name": "", "prefixes": [], "default_prefixlen": 8, "min_prefixlen": 8, "max_prefixlen": 32,
        "default_quota": 0, "is_default": False, "shared": False, "address_scope_id": None,
    },
    "ports": {
        "name": "", "network_id": "", "admin_state_up": True, "mac_address": None, "fixed_ips": [],
        "device_id": "", "device_owner": "", "security_groups": [], "allowed_address_pairs": [],
        "port_security_enabled": True, "qos_policy_id": None, "binding:vnic_type": "normal",
        "binding:profile": {}, "extra_dhcp_opts": [], "dns_name": "",
    },
    "routers": {
        "name": "", "admin_state_up": True, "external_gateway_info": None, "distributed": False,
        "ha": False, "availability_zone_hints": [], "routes": [],
    },
    "floatingips": {
        "floating_network_id": "", "subnet_id": None, "floating_ip_address": None, "port_id": None,
        "fixed_ip_address": None, "qos_policy_id": None,
    },
    "security-groups": {"name": "", "stateful": True},
    "security-group-rules": {
        "security_group_id": "", "direction": "", "ethertype": "IPv4", "protocol": None,
        "port_range_min": None, "port_range_max": None, "remote_ip_prefix": None,
        "remote_group_id": None,
    },
}  # fmt: skip
READ_ONLY = {"network_id", "cidr", "tenant_id", "availability_zone_hints", "floating_network_id"}
_STATUS = {"networks": "ACTIVE", "routers": "ACTIVE", "ports": "DOWN", "floatingips": "DOWN"}
_NOUNS = {"floatingips": "FloatingIP", "subnetpools": "SubnetPool"}
_INTERFACE = "network:router_interface"


def bad_request(message):
    return HttpError(400, message, "HTTPBadRequest")


def _conflict(kind, message):
    return HttpError(409, message, kind)


class Objects:
    """Stores the objects, and lets each kind have three steps.

    `_check_KIND` checks a change, `_complete_KIND` fills an object in, and `_free_KIND` prepares
    its delete.
    """

    def __init__(self):
        self.objects = {kind: {} for kind in FIELDS}

    def missing(self, kind, id):
        noun = _NOUNS.get(kind) or kind[:-1].title().replace("-", "")
        return HttpError(404, f"{noun} {id} could not be found.", f"{noun}NotFound")

    def get(self, kind, id):
        if id not in self.objects[kind]:
            raise self.missing(kind, id)
        return self.objects[kind][id]

    def where(self, kind, **fields):
        return [each for each in self.objects[kind].values() if fields.items() <= each.items()]

    def add(self, kind, project, /, **fields):
        defaults = {"id": str(uuid.uuid4()), "project_id": project, "tenant_id": project}
        defaults |= {"description": "", "tags": []}
        defaults |= {"status": _STATUS[kind]} if kind in _STATUS else {}
        made = self._store(kind, defaults | FIELDS[kind], fields, is_new=True)
        for ethertype in ("IPv4", "IPv6") if kind == "security-groups" else ():
            rule = {"security_group_id": made["id"], "direction": "egress", "ethertype": ethertype}
            self.add("security-group-rules", project, **rule)
        for rule in self.given_rules if kind == "security-groups" else ():
            self.add("security-group-rules", project, security_group_id=made["id"], **rule)
        return made

    given_rules = ()
    """More rules that the operator gives each new group."""

    def change(self, kind, id, /, **fields):
        return self._store(kind, self.get(kind, id), fields, is_new=False)

    def _store(self, kind, before, given, is_new):
        after = copy.deepcopy(before | given)
        if not is_new and (check := getattr(self, f"_check_{kind.replace('-', '_')}", None)):
            check(before, after)
        if complete := getattr(self, f"_complete_{kind.replace('-', '_')}", None):
            complete(after, given, is_new)
        stored = self.objects[kind].setdefault(after["id"], after)
        stored.update(after)
        return stored

    def remove(self, kind, id):
        found = self.get(kind, id)
        if free := getattr(self, f"_free_{kind.replace('-', '_')}", None):
            free(found)
        del self.objects[kind][id]

    def view(self, kind, found):
        shown = {key: value for key, value in found.items() if key != "prefixlen"}
        if kind == "networks":
            shown["subnets"] = [
                each["id"] for each in self.where("subnets", network_id=found["id"])
            ]
        if kind == "security-groups":
            rules = self.where("security-group-rules", security_group_id=found["id"])
            shown["security_group_rules"] = rules
        if kind == "floatingips":
            del shown["subnet_id"]
        return copy.deepcopy(shown)

    # Networks and addresses

    def _complete_networks(self, network, given, is_new):
        largest, network["mtu"] = FIELDS["networks"]["mtu"], int(network["mtu"])
        if network["mtu"] < 68 and self.where("subnets", network_id=network["id"]):
            message = f"MTU of {network['id']} is not valid, subnet requires a minimum of 68"
            raise _conflict("NetworkMTUSubnetConflict", message)
        if network["mtu"] > largest:
            raise bad_request(f"Requested MTU is too big, maximum is {largest}.")
        network["mtu"] = network["mtu"] or largest
        if segment := given.get("provider:segmentation_id"):
            if not is_new and network["provider:network_type"] != "vlan":
                raise bad_request("Only VLAN type networks can be updated.")
            network["provider:segmentation_id"] = int(segment)
            if self.where("networks", **{"provider:segmentation_id": int(segment)}):
                raise _conflict("TunnelIdInUse", f"The tunnel ID {segment} is in use.")

    def _free_networks(self, network):
        if self.where("ports", network_id=network["id"]):
            raise _conflict(
                "NetworkInUse", "There are one or more ports still in use on the network."
            )
        for subnet in self.where("subnets", network_id=network["id"]):
            self.remove("subnets", subnet["id"])

    def _check_subnetpools(self, before, after):
        blocks = [*collapse_addresses(map(ip_network, after["prefixes"]))]
        for each in map(ip_network, before["prefixes"]):
            if not any(each.subnet_of(block) for block in blocks):
                raise bad_request("Existing prefixes must be a subset of the new prefixes.")

    def _free_subnetpools(self, pool):
        if self.where("subnets", subnetpool_id=pool["id"]):
            raise bad_request("Unable to delete subnet pool: it has existing allocations.")

    def _check_subnets(self, before, after):
        gateway = {"subnet_id": before["id"], "ip_address": before["gateway_ip"]}
        for port in self.where("ports", device_owner=_INTERFACE):
            if gateway in port["fixed_ips"] and after["gateway_ip"] != before["gateway_ip"]:
                raise _conflict("GatewayIpInUse", "Current gateway ip already in use by a port.")

    def _complete_subnetpools(self, pool, given, is_new):
        pool["prefixes"] = [*map(str, collapse_addresses(map(ip_network, pool["prefixes"])))]
        if is_new and "default_prefixlen" not in given:
            pool["default_prefixlen"] = pool["min_prefixlen"]

    def _complete_subnets(self, subnet, given, is_new):
        if is_new:
            self.get("networks", subnet["network_id"])
            block = ip_network(subnet["cidr"] or self._prefix_from_pool(subnet), strict=False)
            for other in self.where("subnets", network_id=subnet["network_id"]):
                if block.overlaps(ip_network(other["cidr"])):
                    raise bad_request(
                        f"Requested subnet with cidr: {block} overlaps with another subnet."
                    )
                is_same_pool = other["subnetpool_id"] == subnet["subnetpool_id"]
                if other["ip_version"] == block.version and not is_same_pool:
                    raise bad_request("Subnets of a network must be from the same subnet pool.")
            subnet["cidr"] = str(block)
            subnet["gateway_ip"] = given.get("gateway_ip", str(block[int(block.version == 4)]))
            if "allocation_pools" not in given:
                gateway = ip_address(subnet["gateway_ip"] or block[0])
                gateway = gateway if gateway in block else block[0]
                runs = (
                    (block[1], gateway - 1),
                    (gateway + 1, block[-2 if block.version == 4 else -1]),
                )
                subnet["allocation_pools"] = [
                    {"start": str(a), "end": str(b)} for a, b in runs if a <= b
                ]
        for pool in subnet["allocation_pools"]:
            if any(ip_address(end) not in ip_network(subnet["cidr"]) for end in pool.values()):
                raise bad_request("The allocation pool spans beyond the subnet cidr.")
        for pool in subnet["allocation_pools"] if subnet["gateway_ip"] else ():
            if (
                ip_address(pool["start"])
                <= ip_address(subnet["gateway_ip"])
                <= ip_address(pool["end"])
            ):
                raise _conflict(
                    "GatewayConflictWithAllocationPools",
                    "Gateway ip conflicts with allocation pool.",
                )

    def _prefix_from_pool(self, subnet):
        pool = self.get("subnetpools", subnet["subnetpool_id"])
        taken = [
            ip_network(each["cidr"]) for each in self.where("subnets", subnetpool_id=pool["id"])
        ]
        length = subnet["prefixlen"] or pool["default_prefixlen"]
        blocks = ip_network(pool["prefixes"][0]).subnets(new_prefix=length)
        return next(block for block in blocks if not any(map(block.overlaps, taken)))

    def _free_subnets(self, subnet):
        if any(each["subnet_id"] == subnet["id"] for each in self._allocations()):
            raise _conflict(
                "SubnetInUse", "One or more ports have an IP allocation from this subnet."
            )

    def _allocations(self, but=None):
        ports = [each for each in self.objects["ports"].values() if each["id"] != but]
        return [each for port in ports for each in port["fixed_ips"]]

    def _allocate(self, network, wanted, taken):
        """One entry of `fixed_ips`, which is not among those taken."""
        address = wanted.get("ip_address")
        for subnet in self.where("subnets", network_id=network):
            if wanted.get("subnet_id", subnet["id"]) != subnet["id"]:
                continue
            if address and ip_address(address) not in ip_network(subnet["cidr"]):
                continue
            # From the top, since tests name low addresses.
            top = ip_address(subnet["allocation_pools"][-1]["end"])
            for each in [address] if address else (str(top - step) for step in range(1000)):
                if (entry := {"subnet_id": subnet["id"], "ip_address": each}) not in taken:
                    return entry
            raise _conflict("IpAddressAlreadyAllocated", f"IP address {address} already allocated.")
        raise bad_request(f"{wanted} is not valid for any of the subnets on the specified network.")

    def _check_ports(self, before, after):
        """Neutron keeps an address whose subnet is named, but a floating IP's must be named too."""
        asked, free = after["fixed_ips"], [*before["fixed_ips"]]
        named = {each.get("ip_address") for each in asked}
        for each in self.where("floatingips", port_id=before["id"]):
            if each["fixed_ip_address"] not in named:
                raise bad_request("Its original fixed_ip has been associated to a floating ip.")
        free = [each for each in free if each["ip_address"] not in named]
        for entry in (each for each in asked if "ip_address" not in each):
            if kept := next((each for each in free if entry.items() <= each.items()), None):
                free.remove(kept)
                entry.update(kept)
        if free and before["device_owner"] == _INTERFACE:
            raise bad_request(f"IP updates for port {before['id']} are not allowed.")
        is_bound = before["device_owner"].startswith("compute:")
        if is_bound and before["binding:vnic_type"] != after["binding:vnic_type"]:
            raise _conflict("PortInUse", "Port already has an attached device.")
        if after["extra_dhcp_opts"] != before["extra_dhcp_opts"]:
            options = {
                each["opt_name"]: each
                for each in before["extra_dhcp_opts"] + after["extra_dhcp_opts"]
            }
            after["extra_dhcp_opts"] = [each for each in options.values() if each["opt_value"]]

    def _complete_ports(self, port, given, is_new):
        network = self.get("networks", port["network_id"])
        port["mac_address"] = (
            port["mac_address"] or "fa:16:3e:" + uuid.uuid4().bytes[:3].hex(":")
        ).lower()
        twins = self.where("ports", network_id=network["id"], mac_address=port["mac_address"])
        if any(each["id"] != port["id"] for each in twins):
            raise _conflict("MacAddressInUse", f"The mac address {port['mac_address']} is in use.")
        if is_new or "fixed_ips" in given:
            subnets = self.where("subnets", network_id=network["id"])[::-1]
            firsts = {each["ip_version"]: {"subnet_id": each["id"]} for each in subnets}
            asked = (
                port["fixed_ips"] if "fixed_ips" in given else [firsts[n] for n in sorted(firsts)]
            )
            port["fixed_ips"] = []
            for wanted in sorted(asked, key=lambda each: "ip_address" not in each):
                taken = self._allocations(but=port["id"]) + port["fixed_ips"]
                port["fixed_ips"].append(self._allocate(network["id"], wanted, taken))
        if is_new:
            by_default = bool(given.get("security_groups")) or network["port_security_enabled"]
            filters = given.get("port_security_enabled", by_default)
            port["port_security_enabled"] = filters
            if filters and "security_groups" not in given:
                port["security_groups"] = [self.default_group(port["project_id"])["id"]]
        for group in port["security_groups"]:
            self.get("security-groups", group)
            if not port["port_security_enabled"]:
                raise _conflict(
                    "PortSecurityPortHasSecurityGroup", "Port has security group associated."
                )
        if (
            len({self.get("security-groups", each)["stateful"] for each in port["security_groups"]})
            > 1
        ):
            raise _conflict("SecurityGroupConflict", "Cannot apply stateful and stateless groups.")
        for pair in port["allowed_address_pairs"]:
            if not port["port_security_enabled"]:
                raise _conflict("AddressPairAndPortSecurityRequired", "Port Security must be on.")
            pair.setdefault("mac_address", port["mac_address"])

    def _free_ports(self, port):
        for address in self.where("floatingips", port_id=port["id"]):
            address.update(port_id=None, fixed_ip_address=None, router_id=None)

    # Routing

    def _external_address(self, network, wanted, but):
        taken = [
            {"subnet_id": each["subnet_id"], "ip_address": each["floating_ip_address"]}
            for each in self.objects["floatingips"].values()
        ]
        for router in self.objects["routers"].values():
            if router["id"] != but and router["external_gateway_info"]:
                taken += router["external_gateway_info"]["external_fixed_ips"]
        if not self.view("networks", self.get("networks", network))["router:external"]:
            raise bad_request(f"Network {network} is not a valid external network.")
        return self._allocate(network, {key: each for key, each in wanted.items() if each}, taken)

    def _check_routers(self, before, after):
        old, new = before["external_gateway_info"], after["external_gateway_info"]
        if old != new and not all(self.reaches(after, each["nexthop"]) for each in after["routes"]):
            raise HttpError(400, "the nexthop is not connected with router", "InvalidRoutes")
        if old and new and old["network_id"] == new["network_id"]:
            new.setdefault("external_fixed_ips", old["external_fixed_ips"])

    def reaches(self, router, address):
        network = (router["external_gateway_info"] or {}).get("network_id")
        outer = (ip_network(each["cidr"]) for each in self.where("subnets", network_id=network))
        return self.interfaces(router, address) or any(
            ip_address(address) in each for each in outer
        )

    def _complete_routers(self, router, given, is_new):
        if "external_gateway_info" not in given:
            return
        gateway = router["external_gateway_info"] = router["external_gateway_info"] or None
        for address in self.where("floatingips", router_id=router["id"]):
            if address["floating_network_id"] != (gateway or {}).get("network_id"):
                raise _conflict(
                    "RouterExternalGatewayInUseByFloatingIp", "Gateway cannot be updated."
                )
        if gateway:
            gateway.setdefault("enable_snat", True)
            gateway["external_fixed_ips"] = [
                self._external_address(gateway["network_id"], each, router["id"])
                for each in gateway.get("external_fixed_ips") or [{}]
            ]

    def _free_routers(self, router):
        if self.interfaces(router):
            raise _conflict("RouterInUse", f"Router {router['id']} has ports still attached.")

    def interfaces(self, router, address=None, subnet=None):
        """The router's ports, or those on the subnet, or on the subnet of the address."""
        return [
            port
            for port in self.where("ports", device_id=router["id"], device_owner=_INTERFACE)
            if (own := self.get("subnets", port["fixed_ips"][0]["subnet_id"]))
            if subnet in (None, own["id"])
            if address is None or ip_address(address) in ip_network(own["cidr"])
        ]

    def plug(self, router, subnet_id=None, port_id=None):
        owner = {"device_id": router["id"], "device_owner": _INTERFACE}
        if port_id:
            if self.get("ports", port_id)["device_id"]:
                raise _conflict("PortInUse", "Port already has an attached device.")
            subnet_id = self.get("ports", port_id)["fixed_ips"][0]["subnet_id"]
        subnet = self.get("subnets", subnet_id)
        if self.interfaces(router, subnet=subnet_id):
            raise HttpError(400, f"Router already has a port on subnet {subnet_id}.", "BadRequest")
        for port in self.interfaces(router):
            other = self.get("subnets", port["fixed_ips"][0]["subnet_id"])
            if ip_network(other["cidr"]).overlaps(ip_network(subnet["cidr"])):
                raise HttpError(400, f"Cidr {subnet['cidr']} overlaps with another.", "BadRequest")
        if port_id:
            return self.change("ports", port_id, **owner)
        if not subnet["gateway_ip"]:
            raise HttpError(
                400, "Subnet for router interface must have a gateway IP.", "BadRequest"
            )
        address = {"subnet_id": subnet_id, "ip_address": subnet["gateway_ip"]}
        place = {"network_id": subnet["network_id"], "fixed_ips": [address]}
        return self.add(
            "ports", router["project_id"], port_security_enabled=False, **place, **owner
        )

    def unplug(self, router, subnet_id=None, port_id=None):
        for port in self.interfaces(router, subnet=subnet_id):
            if port_id not in (None, port["id"]):
                continue
            self._require_unused(router, port)
            self.remove("ports", port["id"])
            return port
        kind = "RouterInterfaceNotFound" + ("" if port_id else "ForSubnet")
        raise HttpError(404, f"Router {router['id']} has no such interface", kind)

    def _require_unused(self, router, port):
        for each in router["routes"]:
            if port in self.interfaces(router, address=each["nexthop"]):
                raise _conflict(
                    "RouterInterfaceInUseByRoute", "It is required by one or more routes."
                )
        for each in self.where("floatingips", router_id=router["id"]):
            inner = each["fixed_ip_address"]
            if inner and port in self.interfaces(router, address=inner):
                raise _conflict(
                    "RouterInterfaceInUseByFloatingIP",
                    "It is required by one or more floating IPs.",
                )

    def _complete_floatingips(self, address, given, is_new):
        network = address["floating_network_id"]
        if is_new:
            wanted = {
                "subnet_id": address["subnet_id"],
                "ip_address": address["floating_ip_address"],
            }
            got = self._external_address(network, wanted, None)
            address.update(subnet_id=got["subnet_id"], floating_ip_address=got["ip_address"])
        if not address["port_id"]:
            address.update(fixed_ip_address=None, router_id=None)
        else:
            self._find_router(address, given)

    def _find_router(self, address, given):
        """Fill in the inner address and the router of a floating IP that has a port."""
        network = address["floating_network_id"]
        found = [
            each
            for each in self.get("ports", address["port_id"])["fixed_ips"]
            if ":" not in each["ip_address"]
            and given.get("fixed_ip_address") in (None, each["ip_address"])
        ]
        if len(found) != 1:
            raise HttpError(400, "The port must have one such IPv4 address.", "BadRequest")
        [fixed] = found
        address["fixed_ip_address"] = fixed["ip_address"]
        target = {
            key: address[key] for key in ("port_id", "fixed_ip_address", "floating_network_id")
        }
        for other in self.where("floatingips", **target):
            if other["id"] != address["id"]:
                raise _conflict(
                    "FloatingIPPortAlreadyAssociated", "That fixed IP already has a floating IP."
                )
        for router in self.objects["routers"].values():
            leads_out = (router["external_gateway_info"] or {}).get("network_id") == network
            if leads_out and self.interfaces(router, subnet=fixed["subnet_id"]):
                address["router_id"] = router["id"]
                return
        raise HttpError(
            404,
            f"External network {network} is not reachable.",
            "ExternalGatewayForFloatingIPNotFound",
        )

    # Security groups

    def default_group(self, project):
        found = self.where("security-groups", project_id=project, name="default")
        return found[0] if found else self.add("security-groups", project, name="default")

    def _check_security_groups(self, before, after):
        ports = self.objects["ports"].values()
        is_used = any(before["id"] in port["security_groups"] for port in ports)
        if is_used and before["stateful"] != after["stateful"]:
            raise _conflict("SecurityGroupInUse", f"Security Group {before['id']} in use.")

    def _free_security_groups(self, group):
        if any(group["id"] in port["security_groups"] for port in self.objects["ports"].values()):
            raise _conflict("SecurityGroupInUse", f"Security Group {group['id']} in use.")
        for key in ("security_group_id", "remote_group_id"):
            for rule in self.where("security-group-rules", **{key: group["id"]}):
                self.remove("security-group-rules", rule["id"])

    def _complete_security_group_rules(self, rule, given, is_new):
        self.get("security-groups", rule["security_group_id"])
        if (rule["port_range_min"], rule["port_range_max"]) == (1, 65535):
            rule.update(port_range_min=None, port_range_max=None)
        if (rule["protocol"], rule["ethertype"]) == ("icmp", "IPv6"):
            rule["protocol"] = "ipv6-icmp"
        for other in self.objects["security-group-rules"].values():
            if _meaning(other) == _meaning(rule):
                raise _conflict(
                    "SecurityGroupRuleExists",
                    f"Security group rule already exists. Rule id is {other['id']}.",
                )


def _meaning(rule):
    synonyms = {"6": "tcp", "17": "udp", "0.0.0.0/0": None, "::/0": None}
    return [synonyms.get(rule[key], rule[key]) for key in FIELDS["security-group-rules"]]
