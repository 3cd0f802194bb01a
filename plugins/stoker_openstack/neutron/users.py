"""Finds the resources behind the ports, bindings and routes that Neutron shows, for verdicts."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from ipaddress import ip_address, ip_network
from typing import Final, Literal, Protocol, runtime_checkable

from stoker.plugin import Json, Proposal, Refused, Session
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    FLOW_CLASSIFIERS,
    NETWORKS,
    PORT_FORWARDINGS,
    PORT_PAIRS,
    PORTS,
    ROUTERS,
    SUBNETS,
    TAP_FLOWS,
    TAP_SERVICES,
    TRUNKS,
    VPN_SERVICES,
    has_extension,
    list_if_offered,
)
from stoker_openstack.neutron import keys
from stoker_openstack.neutron.base import MARK
from stoker_openstack.verdicts import conflict, dependant, dependants, first_managed, only_managed

_OCTAVIAS: Final = "octavia-lb-"
_BRIDGE: Final = "network:gateway-interface"
_SERVERS_OWN: Final = re.compile(r".*-port-\d+", re.S)

Aspect = Literal["addresses", "filtering", "attributes"]


@runtime_checkable
class HasPorts(Protocol):
    """A type whose ports may take their defaults from their network."""

    def following(self, port: Json, aspect: Aspect) -> Collection[str]:
        """Return the properties to apply again when that aspect of a port's network changes."""


async def ports_by_device(session: Session, devices: Iterable[str]) -> dict[str, list[Json]]:
    """Return the ports of each of some routers or servers."""
    ports: dict[str, list[Json]] = {id: [] for id in sorted(devices)}
    for port in await PORTS.list_by(session, "device_id", [*ports]):
        ports.setdefault(port["device_id"], []).append(port)
    return ports


def is_interface(port: Json) -> bool:
    """Return whether a port is a router's interface, and not its gateway or a port for SNAT."""
    owner = port["device_owner"]
    is_other = "router_ha_" in owner or owner == _BRIDGE
    return owner.startswith("network:") and "interface" in owner and not is_other


def interface_of(proposal: Proposal, port: Json, subnet: str | None = None) -> list[str]:
    """Name the interfaces that a router's port stands for. IPv6 subnets can share one port."""
    router = port["device_id"]
    if name := first_managed(proposal, keys.interface(router, port["id"])):
        return [name]
    called = f"the interface {port['id']} of the router {router}"
    subnets = [subnet] if subnet else [each["subnet_id"] for each in port["fixed_ips"]]
    return [dependant(proposal, keys.interface(router, each), called=called) for each in subnets]


def owners(proposal: Proposal, port: Json, subnet: str | None = None) -> list[str]:
    """Name the objects that must act for a port to leave a subnet. Some ports leave unasked."""
    owner, device, called = port["device_owner"], port["device_id"], f"the port {port['id']}"
    own = [port["id"]] if proposal.managed(port["id"]) else []
    if is_interface(port):
        return interface_of(proposal, port, subnet) + own
    if own:
        return own
    if owner == "network:router_gateway":
        return [dependant(proposal, keys.gateway(device), device, called=called)]
    if owner == "Octavia" and device.startswith("lb-"):  # an amphora's port names its server
        return [dependant(proposal, device.removeprefix("lb-"), called=called)]
    is_for_service = owner.startswith("network:") and owner not in ("network:floatingip", _BRIDGE)
    # A server deletes the ports that were made for it, even if they are not attached to it.
    if not device and (token := MARK.token_of(port)) and _SERVERS_OWN.fullmatch(port["name"]):
        return [token] if proposal.managed(token) else []
    if is_for_service or port["name"].startswith(_OCTAVIAS):
        return []
    return [dependant(proposal, device, called=called)]


async def address_holders(
    session: Session, proposal: Proposal, network: str, addresses: Iterable[str]
) -> list[str]:
    """Name the objects that have these addresses, and refuse if one is someone else's."""
    names = []
    for address in addresses:
        query = {"network_id": network, "fixed_ips": f"ip_address={address}"}
        for port in await PORTS.list(session, **query):
            places = (network, *(each["subnet_id"] for each in port["fixed_ips"]))
            subnet = next(
                each["subnet_id"] for each in port["fixed_ips"] if each["ip_address"] == address
            )
            candidates = (
                port["id"],
                *owners(proposal, port, subnet),
                *(keys.address(place, address) for place in places),
            )
            problem = f"the port {port['id']} has the address {address}"
            names.append(conflict(proposal, *candidates, problem=problem))
    return names


async def require_subnets(
    session: Session, proposal: Proposal, network: str, addresses: Collection[str]
) -> None:
    """Refuse an address that is in no subnet of the network, unless one may be created first."""
    if not addresses or proposal.after_create:
        return
    subnets = await SUBNETS.list(session, network_id=network)
    blocks = [ip_network(each["cidr"]) for each in subnets]
    strays = [each for each in addresses if not any(ip_address(each) in it for it in blocks)]
    # A member may not be able to read every subnet of someone else's network.
    if strays and len(subnets) == len((await NETWORKS.show(session, network))["subnets"]):
        raise Refused(f"no subnet of the network {network} has the address {strays[0]}")


def followers(
    proposal: Proposal, ports: Iterable[Json], aspect: Aspect
) -> dict[str, Collection[str]]:
    """For `outdates`, find the resources that take an aspect of these ports from the network."""
    found = {}
    for port in ports:
        for name in filter(None, (port["id"], port["device_id"])):
            for peer in proposal.managed(name):
                resource: object = peer.resource
                if isinstance(resource, HasPorts) and (names := resource.following(port, aspect)):
                    found[name] = names
    return found


def binder(proposal: Proposal, floating_ip: Json) -> str:
    """Name the resource that has bound a floating IP, which may be the floating IP's own."""
    id, address = floating_ip["id"], floating_ip["floating_ip_address"]
    own = (key for peer in proposal.managed(id) for key in peer.resource.holds())
    if any(key.startswith(keys.BINDING_TO) for key in own):
        return str(id)
    called = f"the binding of the floating IP {address}"
    return dependant(proposal, keys.binding_of(id), keys.binding_of(address), called=called)


async def forwardings_of(session: Session, floating_ip: Json) -> Sequence[Json]:
    """Return the port forwardings of a floating IP. One that has any shows a router and no port."""
    if floating_ip.get("port_id") or not floating_ip.get("router_id"):
        return []
    return await list_if_offered(session, PORT_FORWARDINGS.under(floating_ip["id"]))


async def forwardings_to(session: Session, port: str) -> list[Json]:
    """Return the port forwardings that lead to a port."""
    if not await has_extension(session, PORT_FORWARDINGS.extension):
        return []
    floating_ips = await FLOATING_IPS.list(session, fields=["id", "port_id", "router_id"])
    found = [await forwardings_of(session, each) for each in floating_ips]
    return [each for some in found for each in some if each["internal_port_id"] == port]


def ports_of_trunk(trunk: Json) -> list[str]:
    return [trunk["port_id"], *(each["port_id"] for each in trunk["sub_ports"])]


async def built_on(session: Session, proposal: Proposal, port: str) -> list[str]:
    """Name the objects of Neutron's extensions that keep a port, or that would go with it."""
    trunks = [
        each for each in await list_if_offered(session, TRUNKS) if port in ports_of_trunk(each)
    ]
    names = dependants(proposal, TRUNKS.noun, trunks)
    for kind in (PORT_PAIRS, FLOW_CLASSIFIERS):
        found = [each for each in await list_if_offered(session, kind) if port in each.values()]
        names += dependants(proposal, kind.noun, found)
    return names + only_managed(
        proposal,
        [
            *await forwardings_to(session, port),
            *await list_if_offered(session, TAP_SERVICES, port_id=port),
            *await list_if_offered(session, TAP_FLOWS, source_port=port),
        ],
    )


async def routed_by(
    session: Session,
    proposal: Proposal,
    router: str,
    subnets: Sequence[str],
    *,
    are_external: bool = False,
) -> list[str]:
    """Name the bindings, forwardings, routes and VPNs that need a router to stay on some subnets.

    Every floating IP and every VPN of a router needs its external subnets.
    """
    seen = [await SUBNETS.visible(session, id) for id in subnets]
    blocks = [ip_network(each["cidr"]) for each in seen if each]

    def is_inside(address: str) -> bool:
        return any(ip_address(address) in block for block in blocks)

    services = await list_if_offered(session, VPN_SERVICES, router_id=router)
    served = [each for each in services if are_external or each["subnet_id"] in subnets]
    names = dependants(proposal, VPN_SERVICES.noun, served)
    for each in await FLOATING_IPS.list(session, router_id=router):
        if each["port_id"] and (are_external or is_inside(each["fixed_ip_address"])):
            names.append(binder(proposal, each))
        forwardings = await forwardings_of(session, each)
        served = [it for it in forwardings if are_external or is_inside(it["internal_ip_address"])]
        names += dependants(proposal, PORT_FORWARDINGS.noun, served)
    for route in (await ROUTERS.show(session, router)).get("routes", ()):
        if is_inside(route["nexthop"]):
            key = keys.route(router, route["destination"], route["nexthop"])
            names.append(dependant(proposal, key, called=f"the route to {route['destination']}"))
    return names


async def gateway_users(session: Session, proposal: Proposal, router: Json) -> list[str]:
    """Name the objects that need a router to keep its external network."""
    if not (gateway := router["external_gateway_info"]):
        return []
    # A member may not be able to read the subnets of an external network.
    listed = await SUBNETS.list(session, network_id=gateway["network_id"])
    subnets = [each["id"] for each in listed]
    return await routed_by(session, proposal, router["id"], subnets, are_external=True)


async def interface_users(session: Session, proposal: Proposal, port: Json) -> list[str]:
    """Name the objects that need a router's port."""
    subnets = [each["subnet_id"] for each in port["fixed_ips"]]
    return await routed_by(session, proposal, port["device_id"], subnets)


async def rival_binders(
    session: Session, proposal: Proposal, floating_ip: Json, port: str, address: str | None
) -> list[str]:
    """Name what has bound another floating IP where this one is to lead. Refuse someone else's.

    `floating_ip` needs only its `id`, which may be empty, and its `floating_network_id`.
    """
    network, names = floating_ip["floating_network_id"], []
    for other in await FLOATING_IPS.list(session, port_id=port, floating_network_id=network):
        if other["id"] != floating_ip["id"] and address in (None, "", other["fixed_ip_address"]):
            problem = f"the floating IP {other['floating_ip_address']} leads to the port {port}"
            names.append(conflict(proposal, binder(proposal, other), problem=problem))
    for each in await forwardings_of(session, floating_ip):
        problem = f"the floating IP has the port forwarding {each['id']}, so it cannot be bound"
        names.append(conflict(proposal, each["id"], problem=problem))
    return names


def other_binders(proposal: Proposal, floating_ip: Json) -> list[str]:
    """Name the stack's associations and servers that bind a floating IP."""
    names = map(keys.binding_of, (floating_ip["id"], floating_ip["floating_ip_address"]))
    return [name for name in names if proposal.managed(name)]
