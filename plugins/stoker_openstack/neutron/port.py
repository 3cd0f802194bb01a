"""Ports."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    UNKNOWN,
    Action,
    Attribute,
    Context,
    Custom,
    Invalid,
    Json,
    Normalize,
    Peer,
    Proposal,
    Session,
    Struct,
    Verdict,
    dump,
    is_known,
    prop,
)
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import (
    NETWORKS,
    PORTS,
    ROUTERS,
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
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.addresses import leaving_test, pair_up, readdress
from stoker_openstack.neutron.base import Extensible, Tagged, as_set, retry_early_errors
from stoker_openstack.neutron.filtering import FILTER_FIELDS, filter_drift, record_filters, refilter
from stoker_openstack.neutron.subnet import BaseSubnet
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import (
    Claims,
    are_known,
    dependant,
    is_leaving,
    only_managed,
    only_unmanaged,
)

VnicType = Literal[
    "normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder", "smart-nic"
]
_ADDRESSING: Final = frozenset({"fixed_ips", "no_fixed_ips"})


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
        "fixed_ips": Attribute(
            "Its addresses, each with ip_address and subnet_id.",
            example=[{"ip_address": "192.0.2.20", "subnet_id": "subnet"}],
        ),
        "mac_address": Attribute("Its hardware address.", example="fa:16:3e:00:00:01"),
        "name": Attribute("Its name."),
        "network_id": Attribute("The ID of its network."),
        "security_groups": Attribute("The IDs of its security groups."),
        "status": Attribute("Its state, such as ACTIVE or DOWN.", live=True),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "allowed_address_pairs": Attribute("The further sources that it may send as."),
        "subnets": Attribute(
            "The whole subnet of each of its addresses.",
            live=True,
            example=[{"id": "subnet", "cidr": "192.0.2.0/24", "gateway_ip": "192.0.2.1"}],
        ),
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
    chosen = frozenset({"mac_address"})
    side_effects = {
        **dict.fromkeys(_ADDRESSING, ("fixed_ips", "dns_assignment")),
        **dict.fromkeys(FILTER_FIELDS, (*FILTER_FIELDS,)),
        "dns_name": ("dns_assignment",),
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
        if self.qos_policy:
            yield edges.rules_of(self.qos_policy)

    def holds(self) -> Iterator[str]:
        if self.mac_address:
            yield keys.address(self.network, self.mac_address)
        for each in self.fixed_ips or ():
            if each.ip_address:
                yield keys.address(self.network, each.ip_address)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can give up addresses. It cannot outlast its network, or an interface that uses it."""
        claims, network = Claims.of(other), self.network
        fixed = {keys.use_of(own.id), self.mac_address and keys.address(network, self.mac_address)}
        if other.id == network or fixed & claims.known:
            return None

        def is_contested(address: Json) -> bool:
            if isinstance(other.resource, BaseSubnet):
                return bool(address.get("subnet_id") == other.id)
            if not any(key.startswith(keys.ADDRESS) for key in claims.known):
                return True  # a verdict has named this port, for an address that has no key
            places = (network, address.get("subnet_id", network))
            return claims.may_include(keys.address(each, address["ip_address"]) for each in places)

        present, asked = own.attributes.get("fixed_ips", []), self._asked()
        pairs = pair_up(present if asked is None else asked, present)
        held = [address or entry for entry, address in pairs if is_known(entry)]
        held = [each for each in held if "ip_address" in each]
        if len(kept := [each for each in held if not is_contested(each)]) == len(held):
            return {}
        written = [
            FixedIp(subnet=each.get("subnet_id"), ip_address=each["ip_address"]) for each in kept
        ]
        return {"fixed_ips": [*map(dump, written)], "no_fixed_ips": not kept}

    def following(self, port: Json, aspect: users.Aspect) -> Collection[str]:
        if aspect == "addresses" and self._asked() is None:
            return ["fixed_ips"]
        takes_default = self.port_security_enabled is None and not self.security_groups
        return ["port_security_enabled"] if aspect == "filtering" and takes_default else []

    def _asked(self) -> list[Json] | None:
        return _asked(dump(self))

    def fields(self) -> dict[str, Json]:
        fields = super().fields() | {"fixed_ips": self._asked()}
        # Left empty, these are for Nova or Neutron to fill in.
        unset = {"device_id": "", "device_owner": "", "fixed_ips": None}
        return {name: each for name, each in fields.items() if each != unset.get(name, ...)}

    # Before an action

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        asked = [each for each in _asked(proposal.values) or () if each is not UNKNOWN]
        named = [text for each in asked if isinstance(text := each.get("ip_address"), str)]
        await users.require_subnets(ctx, proposal, self.network, named)
        return Verdict(conflicts=await users.address_holders(ctx, proposal, self.network, named))

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        await super().review_update(ctx, proposal, live)
        kind = "binding:vnic_type"
        is_retyped = kind in proposal.changed and proposal.values[kind] != live.get(kind, "normal")
        if is_retyped and self._server(proposal, live):
            return Verdict(replace=f"{kind} cannot change while a server uses it", forcing=[kind])
        if proposal.changed & _ADDRESSING:
            return await self._check_addresses(ctx, proposal, live)
        return Verdict()

    async def _check_addresses(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        wanted, stored = proposal.values, dump(self.stored(proposal))
        asked = _asked(wanted)
        change = await readdress(ctx, live, asked, partial(is_leaving, proposal))
        if change.lost and users.is_interface(live):
            reason = "a router's port cannot change its address"
            return Verdict(replace=reason, certain=is_known(asked))
        # If the values are the same, it follows a change of its network that a plan has not made.
        is_following = all(wanted[name] == stored[name] for name in _ADDRESSING)
        moved = [live] if change.fixed_ips is not None or is_following else []
        holders = (
            await self.review_create(ctx, proposal) if are_known(proposal, "network") else None
        )
        # Neutron deletes the forwardings to an address that a port gives up.
        forwardings = await users.forwardings_to(ctx, live["id"]) if change.lost else []
        lost = [each for each in forwardings if each["internal_ip_address"] in change.lost]
        return Verdict(
            conflicts=holders.conflicts if holders else (),
            dependants=[users.binder(proposal, each) for each in change.cut_off]
            + only_managed(proposal, lost),
            outdates=users.followers(proposal, moved, "attributes"),
        )

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live = await PORTS.show(ctx, current.id)
        names = await users.built_on(ctx, proposal, current.id)
        if users.is_interface(live):
            # The stack's own interface goes with it, and is replaced for its new ID.
            names += only_unmanaged(proposal, users.interface_of(proposal, live))
            return Verdict(dependants=names + await users.interface_users(ctx, proposal, live))
        server = self._server(proposal, live)
        return Verdict(dependants=[*names, server] if server else names)

    def _server(self, proposal: Proposal, live: Json) -> str | None:
        """Name the server to which Nova has attached the port."""
        if not live["device_owner"].startswith("compute:") or self.device_id or self.device_owner:
            return None
        return dependant(proposal, live["device_id"], called=f"the server {live['device_id']}")

    # Actions

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if not ctx.changed & {*_ADDRESSING, *FILTER_FIELDS, "value_specs"}:
            return changes
        live = await PORTS.show(ctx, ctx.id)
        changes = {name: changes[name] for name in changes.keys() - _ADDRESSING - FILTER_FIELDS}
        if ctx.changed & _ADDRESSING:
            change = await readdress(ctx, live, self._asked(), leaving_test(ctx))
            changes |= {} if change.fixed_ips is None else {"fixed_ips": change.fixed_ips}
        if ctx.changed & FILTER_FIELDS:
            pairs = [pair for each in (old, self) for pair in each.allowed_address_pairs or ()]
            await record_filters(ctx, (old.security_groups, self.security_groups), map(dump, pairs))
            changes |= await refilter(ctx, live, self.fields())
        return as_port_update(live, changes, old.value_specs)

    async def finish(self, ctx: Context, live: Json) -> Json:
        is_going = leaving_test(ctx)
        is_misplaced = any(is_going(each["subnet_id"]) for each in live.get("fixed_ips", ()))
        if ctx.action is Action.CREATE and self._asked() is None and is_misplaced:
            fixed_ips = (await readdress(ctx, live, None, is_going)).fixed_ips
            if fixed_ips is not None:
                live = self.mark.strip(await PORTS.update(ctx, ctx.id, {"fixed_ips": fixed_ips}))
        return await super().finish(ctx, live)

    async def handle_delete(self, ctx: Context) -> None:
        with retry_early_errors(ctx, "InUse"):
            try:
                await PORTS.delete(ctx, ctx.id)
            except Rejected as error:
                if error.fault.status == 403 and (self.device_id or self.device_owner):
                    # A member may not delete a server's port, but the template made it one.
                    await PORTS.update(ctx, ctx.id, {"device_id": "", "device_owner": ""})
                    await PORTS.delete(ctx, ctx.id)
                elif not (error.fault.kind == "ServicePortInUse" and await _leave_router(ctx)):
                    raise

    # Reading

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        asked = self.fields().get("fixed_ips", ())
        # A subnet with SLAAC gives each port an address, unasked.
        addresses = [
            each
            for each in live["fixed_ips"]
            if ":" not in each["ip_address"] or any(agrees(one, each) for one in asked)
        ]
        seen = await super().properties_of(ctx, {**live, "fixed_ips": addresses})
        drift = {} if is_import(ctx) else await filter_drift(ctx, live, self.fields())
        return seen | {name: each for name, each in drift.items() if getattr(self, name) is None}

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        if ctx.action is not Action.CHECK:
            return await super().attributes_of(ctx, live)
        subnets = [await SUBNETS.visible(ctx, each["subnet_id"]) for each in live["fixed_ips"]]
        network = await NETWORKS.visible(ctx, live["network_id"])
        return await super().attributes_of(ctx, live) | {
            "subnets": list(map(self.mark.strip, filter(None, subnets))),
            "network": network and self.mark.strip(network),
        }


def _asked(values: Mapping[str, Json]) -> list[Json] | None:
    """Return a port's `fixed_ips` as Neutron takes them, or None if Neutron is to choose."""
    if UNKNOWN in (values["fixed_ips"], values["no_fixed_ips"]):
        return [UNKNOWN]
    if values["no_fixed_ips"]:
        return []
    names = {"subnet": "subnet_id", "ip_address": "ip_address"}
    entries = [
        each
        if each is UNKNOWN
        else {key: each[name] for name, key in names.items() if each.get(name)}
        for each in filter(None, values["fixed_ips"] or ())
    ]
    return [*filter(None, entries)] or None


async def _leave_router(ctx: Context) -> bool:
    """Remove the stack's interface that uses the port, which deletes both. False if it has none."""
    router = (await PORTS.show(ctx, ctx.id))["device_id"]
    if not ctx.peer(f"{router}:port_id={ctx.id}"):
        return False
    url = ROUTERS.url(router, "remove_router_interface")
    await ctx.client(Neutron).put(url, {"port_id": ctx.id})
    return True


def as_port_update(
    live: Json, changes: dict[str, Json], before: Mapping[str, Json]
) -> dict[str, Json]:
    """Adjust the fields that an update treats otherwise than a create. `before` were set."""
    if isinstance(profile := changes.get("binding:profile"), dict):
        # Neutron replaces a binding profile whole, though Nova keeps a card's address in it.
        ours, held = before.get("binding:profile") or {}, live.get("binding:profile") or {}
        merged = {key: value for key, value in held.items() if key not in ours} | profile
        changes["binding:profile"] = {key: each for key, each in merged.items() if each is not None}
    if (options := changes.get("extra_dhcp_opts")) is not None:
        # Neutron keeps an option until it is sent with no value.
        wanted = {each["opt_name"] for each in options}
        dropped = {each["opt_name"] for each in before.get("extra_dhcp_opts") or ()} - wanted
        held = [each for each in live.get("extra_dhcp_opts", ()) if each["opt_name"] in dropped]
        changes["extra_dhcp_opts"] = [*options, *(each | {"opt_value": None} for each in held)]
    return changes
