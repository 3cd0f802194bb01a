"""AWS::EC2::NetworkInterface."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from stoker.plugin import (
    Attribute,
    Context,
    Json,
    Normalize,
    Peer,
    Proposal,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import PORTS, SUBNETS, Address, SecurityGroupId, SubnetId
from stoker_openstack.aws.pairs import Pair, idle_tags
from stoker_openstack.neutron import keys, users
from stoker_openstack.neutron.base import NeutronResource, as_set
from stoker_openstack.neutron.filtering import filter_drift, record_filters, refilter
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import dependant


class NetworkInterface(NeutronResource):
    """A port with one address in a subnet."""

    subnet: SubnetId = prop("Its subnet.", name="SubnetId")
    address: Address | None = prop(
        "Its address; by default Neutron chooses.", name="PrivateIpAddress", default=None
    )
    groups: Annotated[list[SecurityGroupId], Normalize(as_set)] | None = prop(
        "Its security groups; by default the project's own.",
        name="GroupSet",
        default=None,
        update_allowed=True,
    )
    description: str | None = prop(
        "What it is for.", name="Description", default=None, update_allowed=True
    )
    checks_source: bool | None = prop(
        "Whether it drops traffic for other addresses.",
        name="SourceDestCheck",
        default=None,
        unsupported="use OS::Neutron::Port, with allowed_address_pairs",
    )
    tags: list[Pair] | None = idle_tags()

    attributes = {"PrivateIpAddress": Attribute("Its address.", example="192.0.2.20")}

    collection = PORTS
    api_names = {
        "GroupSet": "security_groups",
        "Description": "description",
        **dict.fromkeys(("SubnetId", "PrivateIpAddress", "Tags")),
    }
    cleared = {"description": ""}

    def predict(self) -> Mapping[str, Json]:
        return {"PrivateIpAddress": self.address} if self.address else {}

    def holds(self) -> Iterator[str]:
        if self.address:
            yield keys.address(self.subnet, self.address)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if not self.address:
            return None
        network = (await SUBNETS.known(ctx, self.subnet))["network_id"]
        await users.require_subnets(ctx, proposal, network, [self.address])
        return Verdict(
            conflicts=await users.address_holders(ctx, proposal, network, [self.address])
        )

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        return name == "PrivateIpAddress" and self.address in (None, _address_of(live))

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return {"PrivateIpAddress": _address_of(live)}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live, names = (
            await PORTS.show(ctx, current.id),
            await users.built_on(ctx, proposal, current.id),
        )
        if live["device_owner"].startswith("compute:"):
            server = live["device_id"]
            names.append(dependant(proposal, server, called=f"the server {server}"))
        return Verdict(dependants=names)

    async def handle_create(self, ctx: Context) -> str:
        address = {"subnet_id": self.subnet} | (
            {"ip_address": self.address} if self.address else {}
        )
        network = (await SUBNETS.known(ctx, self.subnet))["network_id"]
        place = {"name": ctx.physical_name, "network_id": network, "fixed_ips": [address]}
        return await self.send_create(ctx, self.body(ctx) | place)

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.pop("security_groups", ...) is not ...:
            await record_filters(ctx, (old.groups, self.groups), ())
            changes |= await refilter(ctx, await PORTS.show(ctx, ctx.id), self.fields())
        return changes

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        if self.groups is None and not is_import(ctx):
            drift = await filter_drift(ctx, live, self.fields())
            seen |= {"GroupSet": live["security_groups"]} if "security_groups" in drift else {}
        return seen | ({"PrivateIpAddress": _address_of(live)} if self.address else {})

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {"PrivateIpAddress": _address_of(live)}


def _address_of(port: Json) -> str | None:
    """A subnet with SLAAC may have given the port a further address."""
    addresses = [each["ip_address"] for each in port["fixed_ips"]]
    return min(addresses, key=lambda each: ":" in each, default=None)
