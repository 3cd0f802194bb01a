"""Ports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Custom,
    Invalid,
    Json,
    Normalize,
    NotFound,
    Refused,
    Session,
    Struct,
    prop,
)
from stoker_openstack.api_values import agrees, canonical
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SECURITY_GROUPS,
    SUBNETS,
    Address,
    MacAddress,
    NetworkId,
    Neutron,
    QosPolicyId,
    SecurityGroupId,
    SubnetOfNetworkId,
)
from stoker_openstack.client import Rejected
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import Extensible, Tagged, as_set, retry_early_errors

VnicType = Literal[
    "normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder", "smart-nic"
]


class FixedIp(Struct):
    """An address, or any address of a subnet."""

    subnet: SubnetOfNetworkId | None = prop("The subnet.", default=None, formerly="subnet_id")
    ip_address: Address | None = prop("The address.", default=None)


class AddressPair(Struct):
    """A further source that a port may send as."""

    ip_address: Annotated[str, Custom("ip_or_cidr")] = prop("An address or a prefix.")
    mac_address: MacAddress | None = prop("By default the port's own.", default=None)


class Port(Tagged, Extensible):
    """A point at which something is plugged into a network."""

    network: NetworkId = prop("Its network.", formerly="network_id")
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    fixed_ips: list[FixedIp] | None = prop(
        "Its addresses; by default Neutron chooses.", default=None, update_allowed=True
    )
    no_fixed_ips: bool = prop("Give it no address.", default=False, update_allowed=True)
    security_groups: Annotated[list[SecurityGroupId], Normalize(as_set)] | None = prop(
        "Its security groups; by default the project's own.", default=None, update_allowed=True
    )
    device_id: str = prop("The ID of what uses it.", default="", update_allowed=True)
    device_owner: str = prop("The kind of thing that uses it.", default="", update_allowed=True)
    dns_name: Annotated[str, Custom("dns_name")] | None = prop(
        "Its name in DNS.", default=None, update_allowed=True
    )
    admin_state_up: bool = prop("Whether it carries traffic.", default=True, update_allowed=True)
    mac_address: MacAddress | None = prop("Its hardware address.", default=None)
    allowed_address_pairs: list[AddressPair] | None = prop(
        "Further sources that it may send as.", default=None, update_allowed=True
    )
    vnic_type: VnicType = prop(
        "How it is attached.", name="binding:vnic_type", default="normal", update_allowed=True
    )
    port_security_enabled: bool | None = prop(
        "Whether it filters traffic; by default as its network says.",
        default=None,
        update_allowed=True,
    )
    qos_policy: QosPolicyId | None = prop("Its QoS policy.", default=None, update_allowed=True)
    propagate_uplink_status: bool | None = prop(
        "Whether a virtual function's link follows its card's.", default=None, update_allowed=True
    )
    replacement_policy: Literal["AUTO", "REPLACE_ALWAYS"] = prop(
        "With REPLACE_ALWAYS, any change to the port replaces it.",
        default="AUTO",
        update_allowed=True,
        hidden=True,
        deprecated="remove it; a port that has not changed is never replaced",
    )

    attributes = {
        "admin_state_up": Attribute("Whether it carries traffic."),
        "device_id": Attribute("The ID of what uses it.", live=True),
        "device_owner": Attribute("The kind of thing that uses it.", live=True),
        "fixed_ips": Attribute("Its addresses, each with ip_address and subnet_id."),
        "mac_address": Attribute("Its hardware address."),
        "name": Attribute("Its name."),
        "network_id": Attribute("The ID of its network."),
        "security_groups": Attribute("The IDs of its security groups."),
        "status": Attribute("Its state, such as ACTIVE or DOWN.", live=True),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "allowed_address_pairs": Attribute("The further sources that it may send as."),
        "subnets": Attribute("The whole subnet of each of its addresses.", live=True),
        "network": Attribute("Its whole network.", live=True),
        "port_security_enabled": Attribute("Whether it filters traffic."),
        "qos_policy_id": Attribute("The ID of its QoS policy."),
        "dns_assignment": Attribute("Its entries in DNS."),
        "propagate_uplink_status": Attribute("Whether its link follows its card's."),
    }

    collection = PORTS
    api_names = {
        "network": "network_id",
        "subnet": "subnet_id",
        "qos_policy": "qos_policy_id",
        "no_fixed_ips": None,
        "replacement_policy": None,
    }
    cleared = {
        "allowed_address_pairs": [],
        "device_id": "",
        "device_owner": "",
        "dns_name": "",
        "propagate_uplink_status": True,
    }

    def validate(self) -> None:
        super().validate()
        if self.no_fixed_ips and self.fixed_ips:
            raise Invalid('cannot be true when "fixed_ips" is given', "no_fixed_ips")

    def needs_replacement(self, old: Self) -> str | None:
        always = self.replacement_policy == "REPLACE_ALWAYS"
        return "its replacement_policy is REPLACE_ALWAYS" if always else None

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.subnets_of(self.network)

    def holds(self) -> Iterator[str]:
        for address in filter(None, (self.mac_address, *self._addresses())):
            yield f"neutron:address:{self.network}:{canonical(address)}"

    def _addresses(self) -> list[str]:
        return [each.ip_address for each in self.fixed_ips or () if each.ip_address]

    async def preflight(self, ctx: Session) -> None:
        for address in self._addresses():
            await require_free(ctx, self.network, address)

    def fields(self) -> dict[str, Json]:
        fields = super().fields()
        # Left empty, these are for Nova or Neutron to fill in.
        fields["fixed_ips"] = [each for each in fields.get("fixed_ips", ()) if each]
        for name in ("device_id", "device_owner", "fixed_ips"):
            if not fields[name]:
                del fields[name]
        return fields | ({"fixed_ips": []} if self.no_fixed_ips else {})

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes, fields = self.changes(ctx, old), self.fields()
        changes.pop("fixed_ips", None)
        if "fixed_ips" in fields and ctx.changed & {"fixed_ips", "no_fixed_ips"}:
            changes["fixed_ips"] = fields["fixed_ips"]
        elif "no_fixed_ips" in ctx.changed:
            subnets = (await NETWORKS.known(ctx, self.network))["subnets"]
            changes["fixed_ips"] = [{"subnet_id": each} for each in subnets[:1]]
        if self.security_groups is None and ctx.changed & {
            "security_groups",
            "port_security_enabled",
        }:
            # Neutron adds the default group in a create, and forbids any on an unfiltered port.
            default = (
                [await SECURITY_GROUPS.find(ctx, "default")] if await self._filters(ctx) else []
            )
            changes["security_groups"] = default
        if "port_security_enabled" in changes:
            changes["port_security_enabled"] = await self._filters(ctx)
        if isinstance(profile := changes.get("binding:profile"), dict):
            changes["binding:profile"] = await _with_nova_profile_keys(ctx, profile, old)
        await self.send_changes(ctx, changes)

    async def _filters(self, ctx: Context) -> bool:
        if self.port_security_enabled is not None:
            return self.port_security_enabled
        return bool((await NETWORKS.known(ctx, self.network)).get("port_security_enabled", True))

    async def handle_delete(self, ctx: Context) -> None:
        try:
            await super().handle_delete(ctx)
        except Rejected as error:
            if error.fault.status != 403 or not (self.device_id or self.device_owner):
                raise
            # A member may not delete a server's port, but the template itself made it one.
            await PORTS.update(ctx, ctx.id, {"device_id": "", "device_owner": ""})
            await super().handle_delete(ctx)

    async def handle_release(self, ctx: Context) -> None:
        live = await PORTS.show(ctx, ctx.id)
        if live["device_owner"].startswith("network:") and "interface" in live["device_owner"]:
            # A router's port keeps its addresses until it leaves the router, which deletes it.
            url = ROUTERS.url(live["device_id"], "remove_router_interface")
            with retry_early_errors(ctx, "InUse"):
                await ctx.client(Neutron).put(url, {"port_id": ctx.id})
            return
        # Neutron takes no address from a port while a floating IP leads to it.
        for each in await FLOATING_IPS.list(ctx, port_id=ctx.id):
            with suppress(NotFound):
                await FLOATING_IPS.update(ctx, each["id"], {"port_id": None})
        await PORTS.update(ctx, ctx.id, {"fixed_ips": []})
        if not self.mac_address:
            return
        try:
            await PORTS.update(ctx, ctx.id, {"mac_address": None})  # which asks for a new one
        except Rejected:
            # That is for admins. A port that nothing uses can give it up by going early.
            if not live["device_id"]:
                await PORTS.delete(ctx, ctx.id)

    def observed(self, live: Json) -> dict[str, Json]:
        asked = self.fields().get("fixed_ips", ())
        # A subnet with SLAAC gives each port an address, unasked.
        addresses = [
            each
            for each in live["fixed_ips"]
            if ":" not in each["ip_address"] or any(agrees(one, each) for one in asked)
        ]
        return super().observed({**live, "fixed_ips": addresses})

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        if ctx.action is not Action.CHECK:
            return await super().attributes_of(ctx, live)
        subnets = [await SUBNETS.known(ctx, each["subnet_id"]) for each in live["fixed_ips"]]
        return await super().attributes_of(ctx, live) | {
            "subnets": list(map(self.unmark, subnets)),
            "network": self.unmark(await NETWORKS.known(ctx, live["network_id"])),
        }


async def require_free(session: Session, network: str, address: str) -> None:
    """Raise `Refused` if a port of the network has the address."""
    for other in await PORTS.list(session, network_id=network, fixed_ips=f"ip_address={address}"):
        raise Refused(f"the port {other['id']} has the address {address}")


async def _with_nova_profile_keys(
    ctx: Context, profile: dict[str, Json], old: Port
) -> dict[str, Json]:
    """Neutron replaces a binding profile whole, though Nova keeps a card's address in it."""
    ours = old.value_specs.get("binding:profile") or {}
    live = (await PORTS.show(ctx, ctx.id)).get("binding:profile") or {}
    merged = {key: value for key, value in live.items() if key not in ours} | profile
    return {key: value for key, value in merged.items() if value is not None}
