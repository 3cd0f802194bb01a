"""Share networks and their security services, from which Manila sets up share servers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.apis.manila import (
    SECURITY_SERVICES,
    SHARE_NETWORKS,
    SHARES,
    SecurityServiceId,
    act,
)
from stoker_openstack.apis.neutron import SUBNETS, NetworkId
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InDescription
from stoker_openstack.references import Within
from stoker_openstack.verdicts import are_known, foreign, is_leaving

_LABELS: Final = frozenset({"name", "description"})
"""All that Manila lets change once a share server has been set up from the object."""


class _Labelled(Listed):
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)

    mark = InDescription()
    deletes_at_once = True


class ShareNetwork(_Labelled):
    """The subnet on which shares are exported, and the directories that know their users."""

    neutron_network: NetworkId | None = prop(
        "The network; by default the subnet's.", default=None, update_allowed=True
    )
    neutron_subnet: Annotated[str, Within(SUBNETS, "neutron_network", "network_id")] | None = prop(
        "The subnet.", default=None, update_allowed=True
    )
    security_services: list[SecurityServiceId] = prop(
        "Its security services, at most one of each type.", default=[], update_allowed=True
    )
    nova_network: str | None = prop(
        "A network of Nova's.",
        default=None,
        hidden=True,
        unsupported="Nova has no networks any more; use neutron_subnet",
    )

    attributes = {
        "segmentation_id": Attribute("Its VLAN or tunnel ID, once it has a share.", live=True),
        "cidr": Attribute("Its addresses, once it has a share.", live=True),
        "ip_version": Attribute("4 or 6, once it has a share.", live=True),
        "network_type": Attribute("Its type, such as vlan, once it has a share.", live=True),
    }

    collection = SHARE_NETWORKS
    api_names = {
        "neutron_network": "neutron_net_id",
        "neutron_subnet": "neutron_subnet_id",
        "security_services": None,
    }
    defers_live = True

    def validate(self) -> None:
        if self.neutron_network and not self.neutron_subnet:
            raise Invalid('needs "neutron_subnet"', "neutron_network")

    async def _place(self, ctx: Session) -> dict[str, Json]:
        """Manila takes a subnet only with its network."""
        network = (
            self.neutron_subnet and (await SUBNETS.known(ctx, self.neutron_subnet))["network_id"]
        )
        if self.neutron_network and self.neutron_network != network:
            raise Refused(f"the subnet is in the network {network}, not in {self.neutron_network}")
        return {"neutron_net_id": network, "neutron_subnet_id": self.neutron_subnet}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "security_services":
            return {*self.security_services} == {*self.stored(proposal).security_services}
        if name == "neutron_network":
            return bool((await self._place(ctx))["neutron_net_id"] == live["neutron_net_id"])
        return await super().has_already(ctx, name, live, proposal)

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        await self._place(ctx)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        return await _review_change(ctx, proposal, [live]) if proposal.changed - _LABELS else None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=foreign(proposal, "share", await _shares_on(ctx, current.id)))

    async def handle_create(self, ctx: Context) -> str:
        place = await self._place(ctx) if self.neutron_subnet else {}
        return await self.send_create(ctx, self.body(ctx) | place)

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        if "security_services" in ctx.changed:
            await entries.record(ctx, "services", old.security_services, self.security_services)
        changes = {key: e for key, e in (await super().changes(ctx, old)).items() if key in _LABELS}
        if "neutron_subnet" in ctx.changed:
            place, live = await self._place(ctx), await self.read(ctx)
            changes |= place if live["neutron_subnet_id"] != self.neutron_subnet else {}
        return changes

    async def finish(self, ctx: Context, live: Json) -> Json:
        if (
            self.security_services
            if ctx.action is Action.CREATE
            else "security_services" in ctx.changed
        ):
            held = await self._services(ctx)
            for id in entries.dropped(ctx, "services", held, self.security_services):
                await act(
                    ctx,
                    SHARE_NETWORKS,
                    ctx.id,
                    "remove_security_service",
                    {"security_service_id": id},
                )
            for id in sorted({*self.security_services} - {*held}):
                await act(
                    ctx, SHARE_NETWORKS, ctx.id, "add_security_service", {"security_service_id": id}
                )
        return live

    async def _services(self, ctx: Context) -> list[str]:
        return [each["id"] for each in await SECURITY_SERVICES.list(ctx, share_network_id=ctx.id)]

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = await self._services(ctx)
        services = self.security_services if {*held} == {*self.security_services} else held
        return await super().properties_of(ctx, live) | {"security_services": services}


class SecurityService(_Labelled):
    """A directory or a Kerberos realm against which share servers check their users."""

    type: Literal["ldap", "kerberos", "active_directory"] = prop("Its kind.")
    server: str | None = prop("Its address or host name.", default=None, update_allowed=True)
    dns_ip: str | None = prop("A DNS server that knows it.", default=None, update_allowed=True)
    domain: str | None = prop("Its domain.", default=None, update_allowed=True)
    user: str | None = prop("Whom share servers log in as.", default=None, update_allowed=True)
    password: str | None = prop(
        "That user's password.", default=None, update_allowed=True, secret=True
    )

    collection = SECURITY_SERVICES

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if proposal.changed <= _LABELS:
            return None
        networks = await SHARE_NETWORKS.list(ctx, security_service_id=live["id"])
        return await _review_change(ctx, proposal, networks)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        networks = await SHARE_NETWORKS.list(ctx, security_service_id=current.id)
        return Verdict(dependants=foreign(proposal, "share network", (e["id"] for e in networks)))


async def _shares_on(session: Session, network: str) -> list[str]:
    listed = await SHARES.list(session, share_network_id=network)
    return [each["id"] for each in listed if each["share_network_id"] == network]


async def _review_change(ctx: Session, proposal: Proposal, networks: Sequence[Json]) -> Verdict:
    """Judge a change of what the share servers of these networks were set up from."""
    shares = [id for each in networks for id in await _shares_on(ctx, each["id"])]
    settings = sorted(proposal.changed - _LABELS)
    if staying := [id for id in shares if not is_leaving(proposal, id)]:
        raise Refused(
            f"Manila cannot change {', '.join(settings)} under the share {staying[0]}; "
            "use --replace, which gives up the data of the stack's shares"
        )
    # A share server outlasts its shares, and only an admin can see it. It leaves a CIDR, though.
    if shares or any(each.get("cidr") for each in networks):
        return Verdict(forcing=settings, certain=are_known(proposal, *settings))
    return Verdict()
