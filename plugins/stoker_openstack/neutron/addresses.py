"""Works out how to give a port the addresses that a new one would get, and keep those that fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from stoker.plugin import Context, Json, Session, is_known
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import FLOATING_IPS, SUBNETS


class Readdressing(NamedTuple):
    """A change of a port's addresses."""

    fixed_ips: list[Json] | None
    """What to send to Neutron, or None if the port has what it should."""
    lost: list[str]
    """The addresses that it gives up."""
    cut_off: list[Json]
    """The floating IPs that lead to those, and must be unbound first."""


def is_automatic(subnet: Json) -> bool:
    """Return whether a subnet gives every port of its network an address, unasked."""
    modes = {subnet.get("ipv6_address_mode"), subnet.get("ipv6_ra_mode")}
    return bool(modes & {"slaac", "dhcpv6-stateless"})


def subnets_for_a_port(
    subnets: Sequence[Json], is_leaving: Callable[[str], bool], present: Sequence[Json] = ()
) -> list[Json]:
    """Return the `fixed_ips` that Neutron would choose if the leaving subnets were gone.

    That is one subnet of each version of IP, and all the automatic ones. Those of the `present`
    addresses are preferred.
    """
    used = [each["subnet_id"] for each in present]
    segments = {None, *(each.get("segment_id") for each in subnets if each["id"] in used)}
    chosen: dict[Json, str] = {}
    for each in sorted(subnets, key=lambda each: [*used, each["id"]].index(each["id"])):
        is_open = each.get("segment_id") in segments and not each.get("service_types")
        if (is_open or each["id"] in used) and not is_leaving(each["id"]):
            chosen.setdefault(each["id"] if is_automatic(each) else each["ip_version"], each["id"])
    return [{"subnet_id": id} for id in chosen.values()]


def leaving_test(ctx: Context) -> Callable[[str], bool]:
    """Return the test, for a handler, of whether the run is going to delete a subnet."""
    return lambda id: bool((peer := ctx.peer(id)) and peer.leaving)


def pair_up(asked: Sequence[Json], present: Sequence[Json]) -> list[tuple[Json, Json]]:
    """Pair each entry of `fixed_ips` with the address that meets it, or with None.

    In a plan, an entry that is not yet known is taken to be a new address.
    """
    free, met = list(present), {}
    known = [(at, entry) for at, entry in enumerate(asked) if is_known(entry)]
    for at, entry in sorted(known, key=lambda each: "ip_address" not in each[1]):
        if address := next((each for each in free if agrees(entry, each)), None):
            free.remove(address)
            met[at] = address
    return [(entry, met.get(at)) for at, entry in enumerate(asked)]


async def readdress(
    session: Session, port: Json, asked: Sequence[Json] | None, is_leaving: Callable[[str], bool]
) -> Readdressing:
    """Compare a port with the `fixed_ips` that are asked for. With None, any addresses will do."""
    bound = await FLOATING_IPS.list(session, port_id=port["id"])
    targets = {each["fixed_ip_address"] for each in bound}
    present = sorted(port["fixed_ips"], key=lambda each: each["ip_address"] not in targets)
    subnets = await SUBNETS.list(session, network_id=port["network_id"])
    if asked is None:
        asked = subnets_for_a_port(subnets, is_leaving, present)
    pairs = pair_up(asked, present)
    kept = [address for _, address in pairs]
    automatic = {each["id"] for each in subnets if is_automatic(each)}
    lost = [
        each["ip_address"]
        for each in present
        if each not in kept and each["subnet_id"] not in automatic
    ]
    # Neutron wants a bound address to be named. Only the network's owner may name any other.
    to_send = [each if each and each["ip_address"] in targets else entry for entry, each in pairs]
    cut_off = [each for each in bound if each["fixed_ip_address"] in lost]
    return Readdressing(to_send if lost or None in kept else None, lost, cut_off)
