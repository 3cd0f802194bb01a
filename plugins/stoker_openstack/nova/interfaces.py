"""The entries of a server's `networks`, and the attributes that show its addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from stoker.plugin import Invalid, Json, Session, Struct, prop
from stoker_openstack.api_values import to_api
from stoker_openstack.apis.neutron import (
    NETWORKS,
    SUBNETS,
    Address,
    MacAddress,
    NetworkId,
    PortId,
    QosPolicyId,
    SubnetOfNetworkId,
)
from stoker_openstack.neutron.base import MARK
from stoker_openstack.neutron.port import AddressPair, VnicType
from stoker_openstack.nova.nics import Nic
from stoker_openstack.nova.ports import floating_ips


class PortProperties(Struct):
    """More of a port that is made for the server."""

    admin_state_up: bool = prop("Whether it carries traffic.", default=True)
    mac_address: MacAddress | None = prop("Its hardware address.", default=None)
    allowed_address_pairs: list[AddressPair] | None = prop(
        "Further sources that it may send as.", default=None
    )
    vnic_type: VnicType = prop("How it is attached.", name="binding:vnic_type", default="normal")
    port_security_enabled: bool | None = prop("Whether it filters traffic.", default=None)
    qos_policy: QosPolicyId | None = prop("Its QoS policy.", default=None)
    propagate_uplink_status: bool | None = prop(
        "Whether a virtual function's link follows its card's.", default=None
    )
    no_fixed_ips: bool = prop("Give it no address.", default=False)
    value_specs: dict[str, Json] = prop("More fields, as Neutron names them.", default={})

    def fields(self) -> dict[str, Json]:
        names = {"qos_policy": "qos_policy_id", "no_fixed_ips": None, "value_specs": None}
        fields: dict[str, Json] = to_api(self, names)
        return fields | self.value_specs | ({"fixed_ips": []} if self.no_fixed_ips else {})


class Interface(Struct):
    """A port, or where to make one."""

    network: NetworkId | None = prop("A network to make a port on.", default=None, formerly="uuid")
    subnet: SubnetOfNetworkId | None = prop("A subnet to make a port on.", default=None)
    port: PortId | None = prop("A port that exists.", default=None)
    fixed_ip: Address | None = prop("The new port's address.", default=None)
    port_extra_properties: PortProperties | None = prop("More of the new port.", default=None)
    floating_ip: str | None = prop("The ID of a floating IP to lead to it.", default=None)
    allocate_network: Literal["none", "auto"] | None = prop(
        "Alone: no network at all, or the project's own, which is made if need be.", default=None
    )
    tag: str | None = prop(
        "A label by which the guest can tell the interface. It is set when that is attached.",
        default=None,
    )

    def validate(self) -> None:
        extra = self.port_extra_properties
        target = self.network or self.subnet or self.port
        if self.allocate_network:
            if target or self.fixed_ip or extra or self.floating_ip or self.tag:
                raise Invalid("cannot be given with any other key", "allocate_network")
        elif not target:
            raise Invalid('give "network", "subnet", "port" or "allocate_network"')
        elif self.port and self.fixed_ip:
            raise Invalid('cannot be given with "port"', "fixed_ip", hint="set it on the port")
        elif extra and extra.no_fixed_ips and (self.fixed_ip or self.subnet):
            raise Invalid(
                'cannot be true with "fixed_ip" or "subnet"',
                "port_extra_properties",
                "no_fixed_ips",
            )

    def nic(self) -> Nic:
        extra = None if self.port else self.port_extra_properties
        return Nic(
            self.port or "",
            self.network or "",
            self.subnet or "",
            self.fixed_ip or "",
            extra.fields() if extra else {},
            self.floating_ip or "",
            self.tag or "",
            allocates=self.allocate_network == "auto",
        )


def reported(live: Json) -> list[Json]:
    """A server's addresses, as Nova last heard of them."""
    return [each for listed in live["addresses"].values() for each in listed]


def first_address(found: Mapping[str, Sequence[Json]]) -> str | None:
    """Return the first address on the network whose name sorts last, as in Heat."""
    firsts = [each[0] for each in found.values() if each]
    return max(firsts, key=lambda each: each["network"]["name"])["addr"] if firsts else None


async def addresses(
    session: Session, live: Json, ports: Sequence[Json], nics: Sequence[Nic]
) -> dict[str, list[Json]]:
    """A server's addresses by the name of their network, and again by its ID."""
    may_have_floating_ip = any(nic.floating_ip for nic in nics) or any(
        each.get("OS-EXT-IPS:type") == "floating" for each in reported(live)
    )
    floating = await floating_ips(session, ports) if may_have_floating_ip else ()
    order = {each["addr"]: at for at, each in enumerate(reported(live))}
    found: dict[str, list[Json]] = {}
    for port in ports:
        network = await NETWORKS.visible(session, port["network_id"])
        network = MARK.strip(network) if network else _as_nova_knows_it(live, port)
        seen = [await SUBNETS.visible(session, each["subnet_id"]) for each in port["fixed_ips"]]
        subnets = [*map(MARK.strip, filter(None, seen))]
        mac = {"OS-EXT-IPS-MAC:mac_addr": port["mac_address"]}
        shared = mac | {"OS-EXT-IPS:type": "fixed", "port": port["id"]}
        entries = [
            {"addr": each["ip_address"], "version": 6 if ":" in each["ip_address"] else 4}
            | shared
            | {"subnets": subnets, "network": network}
            for each in port["fixed_ips"]
        ]
        outer = mac | {"version": 4, "OS-EXT-IPS:type": "floating", "port": None}
        entries += [
            {"addr": each["floating_ip_address"]} | outer
            for each in floating
            if each["port_id"] == port["id"]
        ]
        for key in {network["name"], network["id"]}:
            found.setdefault(key, []).extend(entries)

    def sort_key(entry: Json) -> tuple[bool, int]:
        # Floating IPs go last, as in Heat, whether or not Nova has heard of them yet.
        return entry["port"] is None, order.get(entry["addr"], len(order))

    return {key: sorted(entries, key=sort_key) for key, entries in sorted(found.items())}


def _as_nova_knows_it(live: Json, port: Json) -> Json:
    """Return the ID and the name of a port's network, which Neutron does not show."""
    own = {each["ip_address"] for each in port["fixed_ips"]}
    names = (
        name for name, listed in live["addresses"].items() if own & {a["addr"] for a in listed}
    )
    return {"id": port["network_id"], "name": next(names, port["network_id"])}
