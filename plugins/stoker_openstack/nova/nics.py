"""A server's network interfaces (NICs), and the matching of ports to them. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from stoker.plugin import Json
from stoker_openstack.api_values import canonical
from stoker_openstack.neutron import keys


class Nic(NamedTuple):
    """One interface that a server should have. If no field is set, any network will do.

    The names of the fields are stored in the ledger.
    """

    port: str = ""
    """A port that belongs to something else."""
    network: str = ""
    subnet: str = ""
    address: str = ""
    fields: Mapping[str, Json] = {}
    """More of the port, as Neutron names it."""
    floating_ip: str = ""
    tag: str = ""
    allocates: bool = False
    """If the project has no network, one is made."""

    @property
    def is_unspecified(self) -> bool:
        return not (self.port or self.network or self.subnet)

    @property
    def needs_own_port(self) -> bool:
        """Whether it asks for more than Nova can give a port that it makes."""
        return not self.port and bool(self.subnet or self.fields)

    def holds(self) -> Iterator[str]:
        yield from self.port_keys()
        if self.floating_ip:
            yield keys.binding_of(self.floating_ip)

    def port_keys(self) -> Iterator[str]:
        """The keys that it gives up only when it is detached."""
        if self.port:
            yield keys.use_of(self.port)
        for address in filter(None, (self.address, self.fields.get("mac_address"))):
            for place in filter(None, (self.network, self.subnet)):
                yield keys.address(place, address)

    def asked(self) -> list[Json] | None:
        """The `fixed_ips` of a port that is made for it, or None if Neutron is to choose."""
        place = {"subnet_id": self.subnet, "ip_address": self.address}
        place = {key: each for key, each in place.items() if each}
        asked: list[Json] | None = self.fields.get("fixed_ips", [place] if place else None)
        return asked

    def attachment(self) -> tuple[str, str]:
        """What is set when its port is attached, and can change only while that is detached."""
        return self.tag, self.fields.get("binding:vnic_type", "normal")

    def fits(self, port: Json) -> bool:
        """Whether the port has all that cannot be changed while it is attached."""
        if self.port:
            return bool(port["id"] == self.port)
        mac = self.fields.get("mac_address")
        if self.network not in ("", port["network_id"]):
            return False
        if mac and canonical(mac) != canonical(port["mac_address"]):
            return False
        if self.fields.get("fixed_ips") == []:
            return not port["fixed_ips"]
        return not (self.subnet or self.address) or any(
            self.subnet in ("", each["subnet_id"])
            and (not self.address or canonical(self.address) == canonical(each["ip_address"]))
            for each in port["fixed_ips"]
        )


def match(
    nics: Sequence[Nic], ports: Sequence[Json], reserved: Collection[str] = ()
) -> dict[int, Json]:
    """Return the port of each NIC that has one, by index. A reserved port matches only by ID."""

    def exactness(index: int) -> list[bool]:
        nic = nics[index]
        parts = (nic.port, nic.address, nic.fields.get("mac_address"), nic.subnet)
        return [*map(bool, (*parts, nic.fields, nic.network))]

    # The most specific NICs choose first, or another might take the only port that fits one.
    free, matched = list(ports), {}
    for index in sorted(range(len(nics)), key=exactness, reverse=True):
        nic = nics[index]
        for port in free:
            if nic.fits(port) and (nic.port or port["id"] not in reserved):
                matched[index] = port
                free.remove(port)
                break
    return matched


def reassign(
    nics: Sequence[Nic], layouts: Sequence[Sequence[Nic]], attached: Sequence[Json]
) -> tuple[dict[int, Json], list[Json]]:
    """Return the port that each NIC keeps, by index, and the former layouts' ports to detach.

    A port that belongs to none of the layouts was attached by someone else, and stays.
    """
    reserved = {nic.port for layout in layouts for nic in layout}
    used = [
        (layout[at], port)
        for layout in layouts
        for at, port in match(layout, attached, reserved).items()
    ]
    kept = {
        at: port
        for at, port in match(nics, attached, reserved).items()
        if all(nic.attachment() == nics[at].attachment() for nic, held in used if held is port)
    }
    leaving = {port["id"]: port for _, port in used if port not in kept.values()}
    return kept, [*leaving.values()]
