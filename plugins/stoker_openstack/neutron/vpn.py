"""IPsec tunnels, with their services and policies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any, Final, Literal

from stoker.plugin import (
    AllowedValues,
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Normalize,
    Peer,
    Proposal,
    Range,
    Refused,
    Resolve,
    Session,
    Struct,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import (
    IKE_POLICIES,
    IPSEC_POLICIES,
    SITE_CONNECTIONS,
    VPN_SERVICES,
    Cidr,
    RouterId,
    SubnetId,
    has_extension,
)
from stoker_openstack.collection import Collection
from stoker_openstack.marks import ByFields
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import Described, as_set, shown
from stoker_openstack.states import States
from stoker_openstack.verdicts import dependants, is_leaving, only_unmanaged

_MODES: Final = ("", "-ctr", *(f"-{mode}-{n}" for mode in ("ccm", "gcm") for n in (8, 12, 16)))
_WITHOUT_SHA1: Final = (
    "vpn-no-sha1-3des",
    "floating-ip-router-writable",
    "security-groups-default-statefulness",
)
"""The extensions that show a Neutron with no sha1 or 3des.

Release 29 lacks the first, and stores such a policy although it can then neither list nor delete
it. The other two came with that release.
"""

Hash = Literal["sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac"]
Cipher = Annotated[
    str,
    AllowedValues("3des", *(f"aes-{bits}{mode}" for mode in _MODES for bits in (128, 192, 256))),
]
Group = Annotated[str, AllowedValues(*(f"group{n}" for n in (2, 5, *range(14, 32))))]
Seconds = Annotated[int, Range(min=0)]


async def _connections(session: Session, kind: Collection, id: str) -> Sequence[Json]:
    """Return the site connections that use a VPN service or a policy."""
    return await SITE_CONNECTIONS.list(session, **{f"{kind.key}_id": id})


async def _has_any(session: Session, *extensions: str) -> bool:
    return any([await has_extension(session, each) for each in extensions])


class _Reported(Described):
    """An object that takes no update until an agent has reported on it."""

    admin_state_up: bool = prop("Whether it carries traffic.", default=True, update_allowed=True)


class VPNService(_Reported):
    """Lets a router be one end of IPsec tunnels, for one of its subnets."""

    router: RouterId = prop("The router, which must have a gateway.", formerly="router_id")
    subnet: SubnetId = prop("A subnet of that router.", formerly="subnet_id")

    attributes = {
        **shown("name", "description", "admin_state_up", "router_id", "subnet_id", "tenant_id"),
        "status": Attribute("Its state. It is PENDING_CREATE until it has a tunnel.", live=True),
    }

    collection = VPN_SERVICES
    # A description that was cut for a token could not be mended until there is a tunnel.
    mark = ByFields(("name", "description", "router_id", "subnet_id"), filters=("router_id",))
    api_names = {"router": "router_id", "subnet": "subnet_id"}

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.interfaces_of(self.router)
        yield edges.gateway_of(self.router)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        is_pending = live["status"] == "PENDING_CREATE"
        if is_pending and not await _connections(ctx, VPN_SERVICES, live["id"]):
            return Verdict(replace="Neutron changes no VPN service that has yet to get a tunnel")
        return await super().review_update(ctx, proposal, live)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        users = await _connections(ctx, VPN_SERVICES, current.id)
        return Verdict(dependants=dependants(proposal, SITE_CONNECTIONS.noun, users))


class Lifetime(Struct):
    """How long a key is used."""

    units: Literal["seconds", "kilobytes"] = prop("Neutron takes only seconds.", default="seconds")
    value: Annotated[int, Range(min=60)] = prop("How many.", default=3600)

    def validate(self) -> None:
        if self.units != "seconds":
            raise Invalid('Neutron takes only "seconds"', "units")


class _Policy(Described):
    """What both phases of a negotiation have. Neutron changes no policy that a tunnel uses."""

    auth_algorithm: Hash | None = prop(
        "The hash; by default sha256, or sha1 on an older cloud.", default=None, update_allowed=True
    )
    encryption_algorithm: Cipher = prop("The cipher.", default="aes-128", update_allowed=True)
    pfs: Group = prop("The Diffie-Hellman group.", default="group5", update_allowed=True)
    lifetime: Lifetime | None = prop("By default an hour.", default=None, update_allowed=True)

    attributes = shown(
        "name",
        "description",
        "auth_algorithm",
        "encryption_algorithm",
        "pfs",
        "lifetime",
        "tenant_id",
    )

    cleared = {"description": "", "lifetime": {"units": "seconds", "value": 3600}}

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        for name, weak in ("auth_algorithm", "sha1"), ("encryption_algorithm", "3des"):
            if proposal.values[name] == weak and await _has_any(ctx, *_WITHOUT_SHA1):
                raise Refused(f"this Neutron no longer takes {weak}; choose another {name}")

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        await self.review_create(ctx, proposal)
        users = await _connections(ctx, self.collection, live["id"])
        names = dependants(proposal, SITE_CONNECTIONS.noun, users)
        if only_unmanaged(proposal, names) or all(is_leaving(proposal, id) for id in names):
            return Verdict(dependants=names)
        return Verdict(replace="Neutron changes no policy that a site connection uses")

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        users = await _connections(ctx, self.collection, current.id)
        names = dependants(proposal, SITE_CONNECTIONS.noun, users)
        return Verdict(dependants=only_unmanaged(proposal, names))

    async def _hash(self, session: Session) -> str:
        is_new = await _has_any(session, *_WITHOUT_SHA1, "vpn-aes-ctr")
        return self.auth_algorithm or ("sha256" if is_new else "sha1")

    async def handle_create(self, ctx: Context) -> str:
        return await self.send_create(
            ctx, self.body(ctx) | {"auth_algorithm": await self._hash(ctx)}
        )

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if "auth_algorithm" in changes:
            changes["auth_algorithm"] = await self._hash(ctx)
        return changes


class IKEPolicy(_Policy):
    """How the two ends of a tunnel agree on keys."""

    ike_version: Literal["v1", "v2"] = prop("The version.", default="v1", update_allowed=True)
    phase1_negotiation_mode: Literal["main"] = prop("The only mode.", default="main")

    attributes = _Policy.attributes | shown("ike_version", "phase1_negotiation_mode")

    collection = IKE_POLICIES


class IPsecPolicy(_Policy):
    """How a tunnel protects its traffic."""

    transform_protocol: Literal["esp", "ah", "ah-esp"] = prop(
        "The protocol.", default="esp", update_allowed=True
    )
    encapsulation_mode: Literal["tunnel", "transport"] = prop(
        "How packets are wrapped.", default="tunnel", update_allowed=True
    )

    attributes = _Policy.attributes | shown("transform_protocol", "encapsulation_mode")

    collection = IPSEC_POLICIES


class DeadPeerDetection(Struct):
    """How a tunnel notices that its peer is gone."""

    actions: Literal["clear", "disabled", "hold", "restart", "restart-by-peer"] = prop(
        "What it does then.", default="hold"
    )
    interval: Seconds = prop("The seconds between two probes.", default=30)
    timeout: Seconds = prop("The seconds after which it gives up.", default=120)

    def validate(self) -> None:
        if self.timeout <= self.interval:
            raise Invalid('must be more than "interval"', "timeout")


class IPsecSiteConnection(_Reported):
    """An IPsec tunnel to another site. It is complete even while its peer does not answer."""

    vpnservice_id: Annotated[str, Resolve(VPN_SERVICES.find)] = prop("Its VPN service.")
    ikepolicy_id: Annotated[str, Resolve(IKE_POLICIES.find)] = prop("Its IKE policy.")
    ipsecpolicy_id: Annotated[str, Resolve(IPSEC_POLICIES.find)] = prop("Its IPsec policy.")
    peer_address: str = prop("The peer's public address or host name.", update_allowed=True)
    peer_id: str = prop("The peer's identity.", update_allowed=True)
    peer_cidrs: Annotated[list[Cidr], Length(min=1), Normalize(as_set)] = prop(
        "The subnets behind the peer.", update_allowed=True
    )
    psk: str = prop("The pre-shared key.", secret=True, update_allowed=True)
    mtu: Annotated[int, Range(min=68)] = prop(
        "The size of its largest packet, in bytes.", default=1500, update_allowed=True
    )
    initiator: Literal["bi-directional", "response-only"] = prop(
        "Whether this end may open it too.", default="bi-directional", update_allowed=True
    )
    dpd: DeadPeerDetection | None = prop("Dead peer detection.", default=None, update_allowed=True)

    attributes = {
        **shown("name", "description", "admin_state_up", "tenant_id", "auth_mode", "route_mode"),
        **shown("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id", "mtu", "initiator", "dpd"),
        **shown("peer_address", "peer_id", "peer_cidrs"),
        "psk": Attribute("The pre-shared key.", secret=True),
        "status": Attribute("Its state, such as ACTIVE or DOWN.", live=True),
    }

    collection = SITE_CONNECTIONS
    states = States(busy=("PENDING_CREATE", "PENDING_UPDATE"), failed=("ERROR",))
    api_names = {"actions": "action"}
    cleared = {"description": "", "dpd": {"action": "hold", "interval": 30, "timeout": 120}}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        with suppress(ValueError):
            ip_address(self.peer_address)
            return seen
        return seen | {"peer_address": self.peer_address}  # Neutron stores what a name resolves to
