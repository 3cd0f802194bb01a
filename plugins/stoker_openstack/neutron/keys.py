"""The `holds` keys of what only one resource can have in Neutron. Verdicts name holders by them."""

from __future__ import annotations

from typing import Final

from stoker_openstack.api_values import canonical

ADDRESS: Final = "neutron:address:"
BINDING_OF: Final = "neutron:binding-of:"
BINDING_TO: Final = "neutron:binding-to:"
ROUTE: Final = "neutron:route:"


def address(network: str, address: str) -> str:
    """An IP or MAC address. A server that names only a subnet gives that as the network."""
    return f"{ADDRESS}{network}:{canonical(address)}"


def use_of(port: str) -> str:
    """The use of a port, by a server or a router."""
    return f"nova:port:{port}"


def binding_of(floating_ip: str) -> str:
    """The binding of a floating IP, given by ID or by address, that another resource makes."""
    return BINDING_OF + floating_ip


def binding_to(target: str, address: str | None = None) -> str:
    """The binding of some floating IP to a port or a server."""
    return f"{BINDING_TO}{target}:{address or ''}"


def interface(router: str, target: str) -> str:
    """A router's interface on a subnet, or by a port."""
    return f"neutron:interface:{router}:{target}"


def gateway_address(subnet: str) -> str:
    """A subnet's gateway address, which one router has."""
    return f"neutron:gateway-address:{subnet}"


def gateway(router: str) -> str:
    """A router's gateway, if that is a resource of its own."""
    return f"neutron:gateway-of:{router}"


def route(router: str, destination: str, nexthop: str) -> str:
    return f"{ROUTE}{router}:{canonical(destination)}:{canonical(nexthop)}"


def trunked(port: str) -> str:
    """A port's place in a trunk, as its parent or as a subport."""
    return f"neutron:trunked:{port}"


def segment(kind: str, physical_network: str | None, id: str | int | None) -> str:
    """A VLAN, a tunnel or a flat network."""
    return f"neutron:segment:{(kind, physical_network, id and str(id))}"


def sharing(target: str, action: str, project: str) -> str:
    """An RBAC policy."""
    return f"neutron:sharing:{target}:{action}:{project}"
