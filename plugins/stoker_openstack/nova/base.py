"""The life cycle of a server, whichever type describes it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Final

from stoker.plugin import (
    Action,
    Busy,
    Context,
    Copy,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, quotas, replies, server_states, steps
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.apis.neutron import PORTS
from stoker_openstack.apis.nova import SERVERS, FlavorId, KeyPairName, Nova, act
from stoker_openstack.cinder import attaching
from stoker_openstack.cinder.attachment import VolumeAttachment
from stoker_openstack.client import Rejected
from stoker_openstack.listed import Listed
from stoker_openstack.marks import METADATA_KEY, InMetadata
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.filtering import record_filters
from stoker_openstack.nova import actions, checks, deleting, reviews
from stoker_openstack.nova.disks import (
    ATTACHED,
    Disk,
    reattach,
    record_attached,
)
from stoker_openstack.nova.interfaces import addresses
from stoker_openstack.nova.making_way import freed
from stoker_openstack.nova.nics import Nic, match
from stoker_openstack.nova.ports import PortManager, oldest_first
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import Claims, are_known, is_leaving

_SUBNET_WAIT_SECONDS: Final = 60.0
_LONGEST_NAME: Final = 53
"""With `.novalocal`, a host name's 63 characters."""


class BaseServer(Listed):
    """The base class of servers. A subclass describes its NICs, disks and metadata.

    The create token goes in the metadata, because every version of Nova accepts that.
    """

    flavor: FlavorId = prop("Its flavor. A change resizes it.", update_allowed=True)
    image: ImageId | None = prop("The image to boot from.", default=None, update_allowed=True)
    key_name: KeyPairName | None = prop("A key pair to log in with.", default=None)
    availability_zone: Zone | None = prop("The zone to make it in.", default=None)

    collection = SERVERS
    mark = InMetadata()
    written_as: ClassVar[Mapping[str, tuple[str, ...]]]
    """The properties behind its `flavor`, `nics`, `groups`, `disks` and `metadata`."""

    # What a type says

    def nics(self) -> Sequence[Nic]:
        raise NotImplementedError

    def groups(self) -> Sequence[str]:
        """The IDs of its security groups."""
        raise NotImplementedError

    def disks(self) -> Sequence[Disk]:
        raise NotImplementedError

    def server_metadata(self) -> dict[str, str]:
        """Its metadata in Nova."""
        raise NotImplementedError

    def hints(self) -> Mapping[str, Json]:
        """For Nova's scheduler."""
        raise NotImplementedError

    async def extra_create_fields(self, ctx: Context) -> dict[str, Json]:
        """The rest of the body of its create."""
        raise NotImplementedError

    def with_nics(self, nics: Sequence[Nic | None]) -> dict[str, Json]:
        """Return the properties that give it these NICs. None stands for one that it loses."""
        raise NotImplementedError

    def without_volumes(self, volumes: Collection[str]) -> dict[str, Json]:
        """Return the properties that leave these given volumes out."""
        raise NotImplementedError

    def address_attributes(self, found: Mapping[str, Sequence[Json]]) -> dict[str, Json]:
        """Return the attributes that show these addresses."""
        raise NotImplementedError

    def server_name(self, ctx: Context) -> str:
        name = ctx.physical_name
        if len(name) <= _LONGEST_NAME:
            return name
        return f"{name[:2]}-{name[3 - _LONGEST_NAME :]}"  # its end is what is unique

    # Pure

    def provides(self) -> Iterator[str]:
        yield from super().provides()
        yield from (edges.server_on(nic.port) for nic in self.nics() if nic.port)

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        for nic in self.nics():
            if nic.network:
                yield edges.subnets_of(nic.network)
            if nic.floating_ip:
                yield edges.ROUTING

    def holds(self) -> Iterator[str]:
        for nic in self.nics():
            yield from nic.holds()
        for disk in self.disks():
            if disk.volume:
                yield attaching.attachment_key(disk.volume)

    def changes_its(self, part: str, changed: frozenset[str]) -> bool:
        return not changed.isdisjoint(self.written_as[part])

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can give up ports, addresses, floating IPs and data volumes, but not its root disk."""
        assert isinstance(own.resource, BaseServer)
        claims, nics, before = Claims.of(other), self.nics(), own.resource.nics()
        wanted = [
            disk
            for disk in self.disks()
            if disk.volume
            if disk.volume == other.id
            or attaching.attachment_key(disk.volume) in claims.known
            or (disk.is_detachable and not claims.is_complete)
        ]
        if not all(disk.is_detachable for disk in wanted):
            return None
        if isinstance(other.resource, VolumeAttachment) and not wanted:
            return None  # only its delete can free a volume that Nova will not detach
        after = [freed(nic, other, own, nic in before) for nic in nics]
        changes = {} if after == nics else self.with_nics(after)
        return changes | (self.without_volumes([disk.volume for disk in wanted]) if wanted else {})

    def following(self, port: Json, aspect: users.Aspect) -> Collection[str]:
        own = [nic for nic in self.nics() if nic.fits(port)]
        made = [] if any(nic.port for nic in own) else own
        follows = {
            "attributes": True,
            "addresses": any(nic.asked() is None for nic in made),
            "filtering": any("port_security_enabled" not in nic.fields for nic in made),
        }
        return self.written_as["nics"][:1] if follows[aspect] else ()

    def port_manager(self, ctx: Context) -> PortManager:
        return PortManager(ctx, self.nics(), self.groups())

    # Before an action

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        return await checks.size_of(ctx, self.flavor)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        old = proposal.current and proposal.current.resource
        with suppress(NotYetKnown):
            await checks.check_zone(ctx, self.availability_zone)
        with suppress(NotYetKnown):
            if self.image:
                await checks.check_image(ctx, self.flavor, self.image)
        with suppress(NotYetKnown):
            if isinstance(old, BaseServer) and old.flavor != self.flavor:
                await checks.check_growth(ctx, old.flavor, self.flavor)
        with suppress(NotYetKnown):
            await checks.check_hints(ctx, self.hints())
        with suppress(NotYetKnown):
            checks.check_metadata(self.server_metadata())
        return Verdict(conflicts=await self._holders(ctx, proposal, (), ()))

    async def _holders(
        self, ctx: Session, proposal: Proposal, nics: Sequence[Nic], disks: Sequence[Disk]
    ) -> list[str]:
        """Name the objects that have what it needs, besides the NICs and disks that it has."""
        names = []
        for part in ("nics", "disks"):
            if not are_known(proposal, *self.written_as[part]):
                written = (proposal.values[name] for name in self.written_as[part])
                names += [key for each in written for key in reviews.keys_among(proposal, each)]
        with suppress(NotYetKnown):
            new = [nic for nic in self.nics() if nic not in nics]
            names += await reviews.nic_holders(ctx, proposal, new)
        with suppress(NotYetKnown):
            await reviews.check_volumes(ctx, proposal, [d for d in self.disks() if d not in disks])
        return names

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name in self.written_as["flavor"] and live["status"] != "VERIFY_RESIZE":
            return bool(server_states.present(live)["flavor"]["id"] == self.flavor)
        return await super().has_already(ctx, name, server_states.present(live), proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        old = self.stored(proposal)
        changed, require = proposal.changed, partial(server_states.require, proposal)
        await checks.require_unlocked(ctx, server_states.present(live))
        require(live, "update")
        if self.changes_its("flavor", changed):
            require(live, "resize")
            live = live | ({"status": "ACTIVE"} if live["status"] == "VERIFY_RESIZE" else {})
            with suppress(NotYetKnown):
                await checks.check_resize(ctx, live, self.flavor)
        if self.changes_its("metadata", changed):
            require(live, "change the metadata or tags of")
            with suppress(NotYetKnown):
                checks.check_metadata(self.server_metadata())
        if self.changes_its("disks", changed):
            require(live, "change the volumes of")
        verdict = Verdict(conflicts=await self._holders(ctx, proposal, old.nics(), old.disks()))
        if not self.changes_its("nics", changed):
            return verdict
        if are_known(proposal, *self.written_as["nics"]):
            names = await reviews.nic_dependants(ctx, proposal, live, old.nics(), self.nics())
            return verdict._replace(dependants=names)
        require(live, "change the ports of")
        association = keys.binding_to(live["id"])
        return verdict._replace(dependants=[association] if proposal.managed(association) else [])

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        if self.changes_its("nics", changed):
            return {}
        ports = oldest_first(await PORTS.list(ctx, device_id=live["id"])) if self.nics() else ()
        return self.address_attributes(await addresses(ctx, live, ports, self.nics()))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live = server_states.present(await SERVERS.show(ctx, current.id))
        await checks.require_unlocked(ctx, live)
        for id in (each["id"] for each in live[ATTACHED] if each["delete_on_termination"]):
            stays = proposal.managed(id) and not is_leaving(proposal, id)
            if stays and not await ctx.client(Nova).supports(attaching.CHANGEABLE_FATE):
                raise Refused(
                    f"Nova would delete the volume {id} with it, for its delete_on_termination, "
                    "though the stack keeps that volume; remove or replace the two together"
                )
        association = keys.binding_to(current.id)
        return Verdict(dependants=[association] if proposal.managed(association) else [])

    # Create

    async def handle_create(self, ctx: Context) -> str:
        nics = self.nics()
        server = {
            "name": self.server_name(ctx),
            "flavorRef": self.flavor,
            "imageRef": self.image,
            "key_name": self.key_name,
            "availability_zone": self.availability_zone,
            "metadata": self.server_metadata() | {METADATA_KEY: ctx.token},
            **await self.extra_create_fields(ctx),
        }
        if not all(nic.port or nic.needs_own_port for nic in nics):
            server["security_groups"] = [{"name": each} for each in self.groups()]
        if nics and not nics[0].is_unspecified:
            server["networks"] = await self.port_manager(ctx).for_boot()
        elif not nics or nics[0].allocates:
            server["networks"] = "auto" if nics else "none"
        server = {key: each for key, each in server.items() if each not in (None, "", [], {})}
        version = await _choose_microversion(ctx, server)

        if any(disk.creates_volume for disk in self.disks()):
            await ctx.save(unborn=True)
        hints = {"os:scheduler_hints": self.hints()} if self.hints() else {}
        body = {"server": {"imageRef": ""} | server, **hints}
        try:
            async with quotas.waiting_for_room(ctx, SERVERS):
                reply = await ctx.client(Nova).post(SERVERS.path, body, version=version)
        except Rejected as error:
            # The subnet may be on its way, in a stack that this one has no edge to.
            if (
                "requires a subnet" in error.fault.message
                and ctx.now() - ctx.started < _SUBNET_WAIT_SECONDS
            ):
                raise Busy(error.fault.message, retry_after=1) from None
            raise
        id = str(reply["server"]["id"])
        replies.remember(ctx, {"id": id, "status": "BUILD", "metadata": {}})
        return id

    async def find_created(self, ctx: Context) -> str | None:
        for live in await SERVERS.named(ctx, self.server_name(ctx)):
            if live["metadata"].get(METADATA_KEY) == ctx.token:
                return str(live["id"])
        return None

    async def handle_import(self, ctx: Context) -> None:
        await self.port_manager(ctx).adopt()

    async def observe_ports(self, ctx: Context) -> tuple[dict[int, Json], dict[int, Json]]:
        """Return, by the index of each NIC that has a port, that port and how it has drifted."""
        nics, manager = self.nics(), self.port_manager(ctx)
        present = match(nics, await manager.attached()) if nics else {}
        watched = {} if is_import(ctx) and not self.groups() else present
        return present, {at: await manager.drift(nics[at], port) for at, port in watched.items()}

    async def read_addresses(self, ctx: Context, live: Json) -> dict[str, Json]:
        ports = await self.port_manager(ctx).attached() if self.nics() else ()
        return self.address_attributes(await addresses(ctx, live, ports, self.nics()))

    # Waiting

    async def read(self, ctx: Context) -> Json:
        return server_states.present(await super().read(ctx))

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        listed = await super().read_many(ctx, peers)
        return {
            id: live for id, live in listed.items() if live["status"] not in server_states.DELETED
        }

    async def check_complete(self, ctx: Context) -> bool:
        steps.align_next_poll(ctx)
        if ctx.action is Action.DELETE:
            return await deleting.is_complete(ctx, self.port_manager(ctx))
        if ctx.action is Action.SNAPSHOT:
            return not server_states.task(await self.poll(ctx)) and await actions.has_image(ctx)
        return await super().check_complete(ctx)

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if server_states.task(server_states.present(live)):
            return False
        if live["status"] == "ERROR":
            raise server_states.failure(live)
        return live["status"] in server_states.STABLE

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE:
            if "unborn" in ctx.data:
                await ctx.save(unborn=None)
            await self.port_manager(ctx).bind_floating_ips()
        elif ctx.action is Action.UPDATE:
            return live if await self._is_updated(ctx, live) else None
        elif ctx.action is Action.SUSPEND and live["status"] == "ACTIVE":
            raise ResourceError(f"Nova could not suspend the server {ctx.id}")
        elif ctx.action is Action.RESUME and live["status"] == "SUSPENDED":
            raise ResourceError(f"Nova could not resume the server {ctx.id}")
        return live

    # Update

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await steps.begin(ctx, resize=old.flavor != self.flavor or None)
        has_new_nics = self.changes_its("nics", ctx.changed)
        if has_new_nics or self.changes_its("groups", ctx.changed):
            nics = (*old.nics(), *self.nics())
            pairs = [each for nic in nics for each in nic.fields.get("allowed_address_pairs", ())]
            await record_filters(ctx, (old.groups() or None, self.groups() or None), pairs)
        if has_new_nics:
            # The new layout is listed too, for the action that follows if this one fails.
            layouts = [*_layouts(ctx)]
            layouts += [each for each in (old.nics(), self.nics()) if each not in layouts]
            await ctx.save(layouts=[[nic._asdict() for nic in each] for each in layouts])
        if self.changes_its("disks", ctx.changed):
            await record_attached(ctx, old.disks(), self.disks())
        if self.changes_its("metadata", ctx.changed):
            await entries.record(ctx, "metadata", old.server_metadata(), self.server_metadata())

    async def _is_updated(self, ctx: Context, live: Json) -> bool:
        """Take the next step of an update, and say whether none is left."""
        if "resize" in ctx.data and not await actions.resize(ctx, live, self.flavor):
            return False
        if "layouts" in ctx.data:
            if await self.port_manager(ctx).reconcile(_layouts(ctx)):
                await ctx.save(layouts=None)
            return False
        if self.changes_its("disks", ctx.changed) and not await reattach(ctx, live, self.disks()):
            return False
        if self.changes_its("groups", ctx.changed):
            await self.port_manager(ctx).refilter()
        if self.changes_its("metadata", ctx.changed):
            await self._set_metadata(ctx, live["metadata"])
        return True

    async def _set_metadata(self, ctx: Context, present: Mapping[str, str]) -> None:
        nova, wanted = ctx.client(Nova), self.server_metadata()
        others = entries.added_by_others(ctx, "metadata", present)
        for key in sorted(present.keys() - wanted.keys() - others):
            with suppress(NotFound):
                await nova.delete(SERVERS.url(ctx.id, "metadata", key))
        if differing := {key: each for key, each in wanted.items() if present.get(key) != each}:
            await nova.post(SERVERS.url(ctx.id, "metadata"), {"metadata": differing})

    # Other actions

    async def handle_suspend(self, ctx: Context) -> None:
        await self._switch(ctx, "ACTIVE", "suspend")

    async def handle_resume(self, ctx: Context) -> None:
        await self._switch(ctx, "SUSPENDED", "resume")

    async def _switch(self, ctx: Context, status: str, action: str) -> None:
        live = server_states.present(await self.poll(ctx))
        if task := server_states.task(live):
            raise Busy(f"the server is {task}")
        if live["status"] == status:
            await ctx.save(suspended=action == "suspend" or None)  # which lets a delete resume it
            await act(ctx, ctx.id, action)

    def image_copy(self, id: str, restores: str) -> Copy | None:
        """For `snapshot_copy`. A volume that is a resource, its root too, has its own copy."""
        if any(disk.creates_volume for disk in self.disks()):
            raise Refused("Nova made a volume for it; make that a resource, which can be backed up")
        if any(disk.boots and disk.volume for disk in self.disks()):
            return None
        return Copy("Stoker::Nova::Image", {"server": id}, restores)

    async def handle_snapshot(self, ctx: Context) -> None:
        await actions.request_image(ctx)

    async def handle_reclaim(self, ctx: Context) -> None:
        """Attach again what a server gave up by a release, as stored state may record."""
        if "releasing" in ctx.data:
            await steps.begin(ctx, releasing=None)
        await self.port_manager(ctx).reconcile([])
        given = [
            disk._replace(is_detachable=True)
            for disk in self.disks()
            if disk.volume and not disk.boots
        ]
        if not await reattach(ctx, await self.read(ctx), given):
            raise Busy("Nova is attaching its volumes")

    # Delete

    async def handle_delete(self, ctx: Context) -> None:
        await deleting.begin(ctx, self.port_manager(ctx), self.disks())


def _layouts(ctx: Context) -> list[Sequence[Nic]]:
    return [[Nic(**nic) for nic in each] for each in ctx.data.get("layouts", ())]


async def _choose_microversion(ctx: Context, server: dict[str, Json]) -> str | None:
    """The latest microversion that Nova has and that takes the body, which is adjusted to suit it.

    Some things work only at a later one, though the request is the same: a volume that has
    multiattach from 2.60, and a port with a guaranteed bandwidth from 2.72.
    """
    nova, networks = ctx.client(Nova), server.get("networks")
    devices = server.get("block_device_mapping_v2", ())
    version = None
    # From 2.37 a server must name its networks, and "auto" may make one.
    if networks or devices or "block_device_mapping" in server:
        version = await nova.negotiate("2.56" if "personality" in server else "2.72")
    for least, is_needed in (
        ("2.67", any("volume_type" in each for each in devices)),
        ("2.42", isinstance(networks, list) and any("tag" in each for each in networks)),
        ("2.37", isinstance(networks, str)),
    ):
        if is_needed and not await nova.supports(least):
            return least  # which the request then refuses, by name
    if version and await nova.supports("2.37"):
        server.setdefault("networks", "auto")
    if not (version and await nova.supports("2.52")):
        server.pop("tags", None)  # they follow when it is built
    return version
