"""Gateways that bridge networks to the ports of physical switches."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Peer,
    Proposal,
    Range,
    Resolve,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import (
    L2_CONNECTIONS,
    L2_GATEWAYS,
    NETWORK_GATEWAYS,
    PORTS,
    NetworkId,
    Neutron,
)
from stoker_openstack.marks import AsName, ByFields
from stoker_openstack.neutron.base import Exclusive, NeutronResource, must_apply
from stoker_openstack.verdicts import dependants, known_items


class Interface(Struct):
    """A port of a switch."""

    name: str = prop("Its name.")
    segmentation_id: list[int] | None = prop("Its VLANs.", default=None)


class Switch(Struct):
    """A switch, and the ports of it that a gateway has."""

    device_name: str = prop("Its name.")
    interfaces: list[Interface] = prop("Its ports.")


class L2Gateway(NeutronResource):
    """Ports of hardware switches, to which networks can be bridged. Only an admin can make it."""

    name: str = prop("Its name.", update_allowed=True)
    devices: list[Switch] = prop("Its switches. Neutron cannot add or remove one.")

    collection = L2_GATEWAYS
    mark = AsName()

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        """The VLANs that are unset count too, or else they could never be removed."""
        return name == "devices" and agrees(proposal.values[name], live[name])

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        """Neutron changes no gateway that has a connection."""
        return await self._connections(ctx, proposal, live["id"])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await self._connections(ctx, proposal, current.id)

    async def _connections(self, ctx: Session, proposal: Proposal, id: str) -> Verdict:
        connections = await L2_CONNECTIONS.list(ctx, l2_gateway_id=id)
        return Verdict(dependants=dependants(proposal, L2_CONNECTIONS.noun, connections))


class L2GatewayConnection(Exclusive):
    """Bridges a network to the ports of an L2 gateway. Only an admin can make it."""

    l2_gateway_id: Annotated[str, Resolve(L2_GATEWAYS.find)] = prop("The gateway.")
    network_id: NetworkId = prop("The network.")
    segmentation_id: str | None = prop("The VLAN, if the gateway's ports name none.", default=None)

    collection = L2_CONNECTIONS
    mark = ByFields(("l2_gateway_id", "network_id"), filters=("l2_gateway_id",))
    clash = "joins these two"

    def holds(self) -> list[str]:
        return [f"neutron:l2-connection:{self.l2_gateway_id}:{self.network_id}"]

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        return await L2_CONNECTIONS.list(
            ctx, l2_gateway_id=self.l2_gateway_id, network_id=self.network_id
        )


class Device(Struct):
    """An interface of a gateway device."""

    id: str = prop("The device's ID.")
    interface_name: str = prop("The interface.")


class Connection(Struct):
    """A network that a gateway bridges."""

    network: NetworkId = prop("The network.", formerly="network_id")
    segmentation_type: Literal["flat", "vlan"] = prop("How it is sent outside.", default="flat")
    segmentation_id: Annotated[int, Range(0, 4094)] | None = prop("Its VLAN.", default=None)

    def validate(self) -> None:
        if self.segmentation_type == "vlan" and self.segmentation_id is None:
            raise Invalid("a vlan connection needs one", "segmentation_id")
        if self.segmentation_type == "flat" and self.segmentation_id:
            raise Invalid("a flat connection has none", "segmentation_id")

    def mapping(self) -> dict[str, Json]:
        """The connection as Neutron takes it."""
        tag = {
            "segmentation_type": self.segmentation_type,
            "segmentation_id": self.segmentation_id or 0,
        }
        return {"network_id": self.network, **tag}


class NetworkGateway(NeutronResource):
    """Bridges networks to the outside, on a cloud with VMware's NSX."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    devices: Annotated[list[Device], Length(min=1)] = prop("Where it runs.")
    connections: list[Connection] = prop("What it bridges.", default=[], update_allowed=True)

    attributes = {"default": Attribute("Whether it is the cloud's default gateway.")}

    collection = NETWORK_GATEWAYS
    mark = AsName()
    api_names = {"connections": None}

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """It can give up its connections to a network that is to go."""
        listed = known_items(dump(self)["connections"])
        kept = [each for each in listed if each["network"] != other.id]
        return {} if len(kept) == len(listed) else {"connections": kept}

    def _wanted(self) -> list[str]:
        return [_entry(each.mapping()) for each in self.connections]

    async def _connected(self, session: Session, live: Json) -> list[Json]:
        """Neutron shows the port of each connection, and not its network."""
        return [
            {
                "network_id": (await PORTS.known(session, each["port_id"]))["network_id"],
                "segmentation_type": each["segmentation_type"],
                "segmentation_id": each["segmentation_id"] or 0,
            }
            for each in live["ports"]
        ]

    async def _present(self, session: Session, id: str) -> list[str]:
        live = await NETWORK_GATEWAYS.show(session, id)
        return [*map(_entry, await self._connected(session, live))]

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        own = {*self._wanted(), *entries.recorded(current, "connections")}
        others = (each for each in await self._present(ctx, current.id) if each not in own)
        return Verdict(dependants=[f"the connection {each}" for each in others])

    async def _connect(self, ctx: Context, wanted: Sequence[str]) -> None:
        present = await self._present(ctx, ctx.id)
        unwanted = entries.dropped(ctx, "connections", present, wanted)
        missing = [each for each in wanted if each not in present]
        for verb, these in ("disconnect", unwanted), ("connect", missing):
            for each in these:
                url = NETWORK_GATEWAYS.url(ctx.id, f"{verb}_network")
                await ctx.client(Neutron).put(url, json.loads(each))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "connections", old._wanted(), self._wanted())
        await super().handle_update(ctx, old)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if must_apply(ctx, "connections"):
            await self._connect(ctx, self._wanted())
        return live

    async def handle_delete(self, ctx: Context) -> None:
        await entries.record(ctx, "connections", self._wanted())
        await self._connect(ctx, [])
        await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen, present = await super().properties_of(ctx, live), await self._connected(ctx, live)
        if agrees([each.mapping() for each in self.connections], present):
            return seen | {"connections": dump(self)["connections"]}
        names = {"network_id": "network"}
        return seen | {
            "connections": [{names.get(key, key): each[key] for key in each} for each in present]
        }


def _entry(connection: Json) -> str:
    return json.dumps(connection, sort_keys=True)
