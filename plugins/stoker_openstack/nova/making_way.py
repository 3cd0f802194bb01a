"""Works out which of a server's interfaces are in another object's way. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network

from stoker.plugin import NotYetKnown, Peer, dump
from stoker_openstack.api_values import canonical
from stoker_openstack.neutron import edges, keys
from stoker_openstack.neutron.network import BaseNetwork
from stoker_openstack.neutron.subnet import BaseSubnet
from stoker_openstack.nova.nics import Nic
from stoker_openstack.verdicts import Claims


def freed(nic: Nic, other: Peer, own: Peer, is_unchanged: bool) -> Nic | None:
    """Return a NIC as it is once it is out of the way, or None if it must be detached.

    `is_unchanged` is false in a plan, for a NIC that the server is yet to get.
    """
    claims = Claims.of(other)
    if isinstance(other.resource, BaseSubnet):
        return _off_subnet(nic, other, other.resource.network, own)
    if isinstance(other.resource, BaseNetwork):
        return None if nic.is_unspecified or nic.network == other.id else nic
    if nic.port and nic.port == other.id and other.leaving:
        return None
    if claims.may_include(nic.port_keys()) or _has_wanted_address(nic, claims, own):
        return None
    is_routing = edges.ROUTING in _provided(other)
    is_rival = is_unchanged and any(key.startswith(keys.BINDING_TO) for key in claims.known)
    is_readdressed = bool(nic.port) and nic.port == other.id
    is_wanted = claims.may_include([keys.binding_of(nic.floating_ip)])
    return (
        nic._replace(floating_ip="")
        if is_routing or is_rival or is_readdressed or is_wanted
        else nic
    )


def _provided(other: Peer) -> Iterator[str]:
    with suppress(NotYetKnown):
        yield from other.resource.provides()


def _has_wanted_address(nic: Nic, claims: Claims, own: Peer) -> bool:
    """Compare addresses alone, since one key may name the network and the other the subnet."""
    if nic.port:
        return False
    by_network = own.attributes.get("networks") or {"": [own.attributes.get("PrivateIp")]}
    listed = (each for id, each in by_network.items() if nic.network in ("", id))
    addresses = [nic.address] if nic.address else [each for some in listed for each in some]
    wanted = [key for key in claims.known if key.startswith(keys.ADDRESS)]
    return any(key.endswith(f":{canonical(each)}") for key in wanted for each in addresses)


def _off_subnet(nic: Nic, subnet: Peer, network: str, own: Peer) -> Nic | None:
    if nic.port or nic.network not in ("", network) or nic.fields.get("fixed_ips") == []:
        return nic
    if nic.subnet:
        return None if nic.subnet == subnet.id else nic
    if nic.address:
        cidr = subnet.attributes.get("cidr") or dump(subnet.resource)["CidrBlock"]
        return None if ip_address(nic.address) in ip_network(cidr) else nic
    # A port that has another address keeps that one, and stays attached.
    entries = (own.attributes.get("addresses") or {}).get(network, ())
    ids = (each["id"] for entry in entries for each in entry.get("subnets", ()))
    remaining = next((id for id in ids if id != subnet.id), None)
    return nic._replace(subnet=remaining) if remaining else None
