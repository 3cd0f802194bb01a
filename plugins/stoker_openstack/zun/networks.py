"""A container's networks, which Zun attaches and detaches in the background."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Final

from stoker.plugin import (
    Context,
    Custom,
    Invalid,
    Json,
    Proposal,
    ResourceError,
    Session,
    Struct,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.api_values import canonical
from stoker_openstack.apis.neutron import PORTS, NetworkId, PortId
from stoker_openstack.apis.zun import CONTAINERS, Zun
from stoker_openstack.neutron import keys, users
from stoker_openstack.verdicts import conflict, first_managed

_WAIT_SECONDS: Final = 300.0
"""A failed step leaves no trace in the container, so only time tells."""


class Network(Struct):
    """A container's place on one network."""

    network: NetworkId | None = prop("The network.", default=None)
    fixed_ip: Annotated[str, Custom("ip_addr")] | None = prop("Its address there.", default=None)
    port: PortId | None = prop("A port to use instead.", default=None)

    def validate(self) -> None:
        if not (self.network or self.port):
            raise Invalid('give "network" or "port"')
        if self.port and self.fixed_ip:
            raise Invalid('cannot be given with "port"', "fixed_ip")

    def holds(self) -> Iterator[str]:
        if self.port:
            yield keys.use_of(self.port)
        elif self.network and self.fixed_ip:
            yield keys.address(self.network, self.fixed_ip)

    def request(self, address_key: str = "") -> dict[str, Json]:
        """A create names the address by its family, and an attachment by another key."""
        if self.port or not self.fixed_ip:
            return {"port": self.port} if self.port else {"network": self.network}
        key = address_key or f"v{6 if ':' in self.fixed_ip else 4}-fixed-ip"
        return {"network": self.network, key: self.fixed_ip}

    def is_met(self, addresses: Sequence[Json]) -> bool:
        if self.port:
            return any(each["port"] == self.port for each in addresses)
        own = [each for each in addresses if not each.get("preserve_on_delete")]
        return any(
            not self.fixed_ip or canonical(e["addr"]) == canonical(self.fixed_ip) for e in own
        )


async def by_network(session: Session, networks: Sequence[Network]) -> dict[str, Network]:
    """Return the entries by their network's ID, without any whose port is gone."""
    found = {}
    for each in networks:
        port = each.port and await PORTS.visible(session, each.port)
        if id := port["network_id"] if port else each.network:
            found[id] = each
    return found


async def holders(session: Session, proposal: Proposal, networks: Sequence[Network]) -> list[str]:
    """Name the objects that have these ports and addresses, and refuse if one is someone else's."""
    names = []
    for each in networks:
        # A key names its holder only for as long as that wants it, which lets two of them trade.
        if key := first_managed(proposal, *each.holds()):
            names.append(key)
        elif each.port and (device := (await PORTS.show(session, each.port))["device_id"]):
            problem = f"the port {each.port} is in use by {device}"
            names.append(conflict(proposal, device, problem=problem))
        elif each.network and each.fixed_ip:
            names += await users.address_holders(session, proposal, each.network, [each.fixed_ip])
    return names


def _keeps_too_much(ctx: Context, id: str, wanted: Network, held: Json) -> bool:
    """Return whether it still has an address that it no longer asks for, and that another may."""
    if wanted.port or wanted.fixed_ip or steps.was_requested(ctx, f"attach {id}"):
        return False
    asked = entries.recorded(ctx, "addresses")
    return any(keys.address(id, each["addr"]) in asked for each in held.get(id, ()))


async def converge(ctx: Context, networks: Sequence[Network], live: Json) -> bool:
    """Ask for the next change that is due, and return whether none was."""
    wanted, held = await by_network(ctx, networks), live["addresses"] or {}
    due = [("attach", id) for id in wanted if id not in held]
    due += [("detach", id) for id in wanted if id in held and not wanted[id].is_met(held[id])]
    due += [("detach", id) for id in wanted if _keeps_too_much(ctx, id, wanted[id], held)]
    due += [("detach", id) for id in entries.dropped(ctx, "networks", held, wanted)]
    if not due:
        return True
    verb, id = due[0]
    if not steps.was_requested(ctx, f"{verb} {id}"):
        query = wanted[id].request("fixed_ip") if verb == "attach" else {"network": id}
        await ctx.client(Zun).call("POST", CONTAINERS.url(ctx.id, f"network_{verb}"), query=query)
        await steps.record_requested(ctx, f"{verb} {id}")
    elif ctx.now() - ctx.started > _WAIT_SECONDS:
        raise ResourceError(f"Zun did not {verb} the network {id}; see the container's actions")
    return False
