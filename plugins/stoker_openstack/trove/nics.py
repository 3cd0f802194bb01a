"""The network of a database instance."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Sequence
from typing import Annotated

from stoker.plugin import Custom, Invalid, Json, Length, Refused, Session, Struct, prop
from stoker_openstack.apis.neutron import NETWORKS, SUBNETS, NetworkId
from stoker_openstack.client import Cloud
from stoker_openstack.neutron import edges, keys


class Nic(Struct):
    """An instance's place on a network."""

    network: NetworkId | None = prop("The network.", default=None)
    fixed_ip: Annotated[str, Custom("ip_addr")] | None = prop("Its IPv4 address.", default=None)
    port: str | None = prop(
        "A port to use.",
        default=None,
        unsupported="Trove makes its own ports; give network and fixed_ip",
    )

    def validate(self) -> None:
        if not self.network:
            raise Invalid('give "network"')

    async def request(self, session: Session) -> dict[str, Json]:
        """Trove takes an address only with its subnet."""
        if not self.fixed_ip:
            return {"net-id": self.network}
        for subnet in await SUBNETS.list(session, network_id=self.network):
            if ipaddress.ip_address(self.fixed_ip) in ipaddress.ip_network(subnet["cidr"]):
                return {"subnet_id": subnet["id"], "ip_address": self.fixed_ip}
        raise Refused(f"no subnet of the network {self.network} has the address {self.fixed_ip}")


Nics = Annotated[list[Nic], Length(max=1, description="Trove takes only one network")]


async def requests(session: Session, nics: Sequence[Nic]) -> list[dict[str, Json]]:
    """With no network given, name the project's only one, which Trove no longer picks itself."""
    if nics:
        return [await each.request(session) for each in nics]
    project = (await session.client(Cloud).token()).project_id
    own = await NETWORKS.list(session, project_id=project, **{"router:external": False})
    return [{"net-id": own[0]["id"]}] if len(own) == 1 else []


def needed(nics: Sequence[Nic]) -> Iterator[str]:
    """The guest fetches its software, so it needs a router as well as a subnet."""
    yield edges.ROUTING
    yield from (edges.subnets_of(each.network) for each in nics if each.network)


def held(nics: Sequence[Nic]) -> Iterator[str]:
    return (keys.address(e.network, e.fixed_ip) for e in nics if e.network and e.fixed_ip)
