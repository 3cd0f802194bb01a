"""Servers."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Copy,
    Invalid,
    Json,
    Normalize,
    NotYetKnown,
    Peer,
    Proposal,
    Resource,
    ResourceError,
    Session,
    SoftwareConfigs,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries, server_states, steps
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.apis.neutron import SecurityGroupId
from stoker_openstack.apis.nova import SERVERS, FlavorId, Nova
from stoker_openstack.client import Rejected
from stoker_openstack.marks import METADATA_KEY
from stoker_openstack.neutron.base import as_set, must_apply
from stoker_openstack.nova import agent, rebuilding
from stoker_openstack.nova.actions import act_once
from stoker_openstack.nova.base import BaseServer
from stoker_openstack.nova.disks import (
    ATTACHED,
    BlockDevice,
    BlockDeviceV2,
    Disk,
    describe_the_same,
)
from stoker_openstack.nova.interfaces import Interface, PortProperties, first_address
from stoker_openstack.nova.nics import Nic
from stoker_openstack.nova.ports import floating_ips
from stoker_openstack.nova.user_data import Format, encode
from stoker_openstack.verdicts import Claims

_CONSOLES: Final = {
    "novnc": "vnc",
    "xvpvnc": "vnc",
    "spice-html5": "spice",
    "rdp-html5": "rdp",
    "serial": "serial",
    "webmks": "mks",
}

_EXAMPLE_ADDRESS = "192.0.2.10"


def _example_networks(server: Resource) -> Json:
    nics = dump(server)["networks"] or [{}]
    return {each.get("network") or "private": [_EXAMPLE_ADDRESS] for each in nics}


class Server(agent.Agent, BaseServer, polls=True):
    """A virtual machine. `deletion_policy: Snapshot` leaves an image of it."""

    flavor: FlavorId = prop("Its flavor; see flavor_update_policy.", update_allowed=True)
    image: ImageId | None = prop(
        "The image to boot from; see image_update_policy.", default=None, update_allowed=True
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    networks: list[Interface] | None = prop(
        "Its interfaces, in order; by default one on the project's only network.",
        default=None,
        update_allowed=True,
    )
    security_groups: list[SecurityGroupId] = prop(
        "The security groups of the ports that are made for it.", default=[], update_allowed=True
    )
    block_device_mapping: list[BlockDevice] | None = prop(
        "Its volumes, by device. Only a data volume that exists can come or go in place.",
        default=None,
        update_allowed=True,
    )
    block_device_mapping_v2: list[BlockDeviceV2] | None = prop(
        "Its volumes, swap space and ephemeral disks. Likewise.", default=None, update_allowed=True
    )
    metadata: dict[str, Json] = prop(
        "Keys and values that the guest can read. What is not text is written as JSON.",
        default={},
        update_allowed=True,
        as_text=True,
    )
    tags: Annotated[list[str], Normalize(as_set)] | None = prop(
        "Labels to find it by.", default=None, update_allowed=True
    )
    scheduler_hints: dict[str, Json] | None = prop(
        "Hints for Nova's scheduler, such as a server group's ID as group.", default=None
    )
    user_data: str = prop(
        "A script or a config for its first boot, or a software config by `get_resource`.",
        default="",
        update_allowed=True,
    )
    user_data_format: Format = prop(
        "RAW passes user_data as it is. HEAT_CFNTOOLS bundles it as a script to run, and "
        "SOFTWARE_CONFIG as a part for cloud-init; both add the resource's metadata.",
        default="HEAT_CFNTOOLS",
    )
    flavor_update_policy: Literal["RESIZE", "REPLACE"] = prop(
        "What a new flavor does.", default="RESIZE", update_allowed=True
    )
    image_update_policy: Literal["REBUILD", "REPLACE", "REBUILD_PRESERVE_EPHEMERAL"] = prop(
        "What a new image does. A rebuild erases the root disk.",
        default="REBUILD",
        update_allowed=True,
    )
    user_data_update_policy: Literal["REPLACE", "IGNORE", "REBUILD"] = prop(
        "What new user data does.", default="REPLACE", update_allowed=True
    )
    admin_pass: str | None = prop(
        "The administrator's password.", default=None, update_allowed=True, secret=True
    )
    config_drive: bool | None = prop("Whether it gets its metadata on a disk too.", default=None)
    disk_config: Literal["AUTO", "MANUAL"] | None = prop(
        "Whether Nova grows the root partition.", name="diskConfig", default=None
    )
    personality: dict[str, str] = prop(
        "Files to write at boot, by path.", default={}, deprecated="write them with user_data"
    )
    admin_user: str | None = prop(
        "Has no effect, as in Heat.",
        default=None,
        hidden=True,
        deprecated="it has no effect; make the account with user_data",
    )
    reservation_id: Json = prop(
        "An ID for a batch of servers.", default=None, unsupported="Nova chooses this itself"
    )

    attributes = {
        "name": Attribute("Its name."),
        "networks": Attribute(
            "Lists of its addresses, by their network's name and by its ID.",
            example=_example_networks,
        ),
        "addresses": Attribute("Likewise, with addr, version, port, subnets and network for each."),
        "first_address": Attribute(
            "One of its addresses.", deprecated="use networks", example=_EXAMPLE_ADDRESS
        ),
        "instance_name": Attribute(
            "Its name on the hypervisor, which only an admin sees.",
            key="OS-EXT-SRV-ATTR:instance_name",
        ),
        "accessIPv4": Attribute("An IPv4 address set by hand.", deprecated="use networks"),
        "accessIPv6": Attribute("An IPv6 address set by hand.", deprecated="use networks"),
        "console_urls": Attribute(
            "By type, such as novnc, a short-lived URL of its console, or why there is none.",
            live=True,
            secret=True,
        ),
        "tags": Attribute("Its tags."),
        "os_collect_config": Attribute("Where its agent fetches deployments.", secret=True),
    }

    api_names = {
        "availability_zone": "OS-EXT-AZ:availability_zone",
        "diskConfig": "OS-DCF:diskConfig",
    }
    chosen = frozenset({"availability_zone"})
    written_as = {
        "flavor": ("flavor",),
        "nics": ("networks",),
        "groups": ("security_groups",),
        "disks": ("block_device_mapping", "block_device_mapping_v2"),
        "metadata": ("metadata",),
    }

    def validate(self) -> None:
        if self.block_device_mapping and self.block_device_mapping_v2:
            raise Invalid('cannot be given with "block_device_mapping"', "block_device_mapping_v2")
        sources = bool(self.image) + sum(disk.boots for disk in self.disks())
        if not sources:
            raise Invalid('give "image", or a block device to boot from')
        if sources > 1 and self.block_device_mapping_v2:
            raise Invalid(
                "the server has more than one thing to boot from",
                "block_device_mapping_v2",
                hint="give the others boot_index: -1",
            )
        if self.personality and any(
            each.volume_type for each in self.block_device_mapping_v2 or ()
        ):
            raise Invalid(
                'cannot be given with a "volume_type": no version of Nova\'s API takes both',
                "personality",
                hint="write the files with user_data",
            )
        networks = self.networks or []
        if len(networks) > 1 and any(each.allocate_network for each in networks):
            raise Invalid('an entry with "allocate_network" must be the only one', "networks")
        if self.security_groups and any(each.port for each in networks):
            raise Invalid(
                'cannot be given with a "port" in networks',
                "security_groups",
                hint="set them on the port",
            )

    def needs_replacement(self, old: Self) -> str | None:
        for name in ("flavor", "image", "user_data"):
            policy = f"{name}_update_policy"
            if getattr(self, policy) == "REPLACE" and getattr(self, name) != getattr(old, name):
                return f"{name} changed, and {policy} is REPLACE"
        if self._fixed_devices() != old._fixed_devices():
            return "a block device changed that cannot be attached or detached"
        return None if bool(self.image) == bool(old.image) else "it boots from another kind of disk"

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        same = {"admin_user"}
        with suppress(NotYetKnown):
            same |= {"security_groups"} if {*self.groups()} == {*old.groups()} else set()
        with suppress(NotYetKnown):
            same |= set() if self.config_drive or old.config_drive else {"config_drive"}
        with suppress(NotYetKnown):
            if _meanings(self._devices()) == _meanings(old._devices()):
                same.update(self.written_as["disks"])
        return changed - same

    def _devices(self) -> Sequence[BlockDevice | BlockDeviceV2]:
        return self.block_device_mapping or self.block_device_mapping_v2 or ()

    def _fixed_devices(self) -> list[Json]:
        return _meanings([each for each in self._devices() if not each.disk().is_detachable])

    def predict(self) -> Mapping[str, Json]:
        return {"name": self.name} if self.name else {}

    def has_agent(self) -> bool:
        return self.user_data_format == "SOFTWARE_CONFIG"

    def uses_mailboxes(self) -> bool:
        return self.wants_feed()

    def holds(self) -> Iterator[str]:
        yield from super().holds()
        yield from self.feed_keys()

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield from self.feed_needs()

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It cannot give up its feed, or the container of that."""
        feed = own.data.get("feed")
        if feed and (other.id == feed["container"] or Claims.of(other).known & {*self.feed_keys()}):
            return None
        return super().without(other, own)

    # What its server has

    def server_name(self, ctx: Context) -> str:
        return self.name or super().server_name(ctx)

    def nics(self) -> Sequence[Nic]:
        if not self.networks:
            return [Nic()]
        return [each.nic() for each in self.networks if each.allocate_network != "none"]

    def groups(self) -> Sequence[str]:
        return [*dict.fromkeys(filter(None, self.security_groups or ()))]

    def disks(self) -> Sequence[Disk]:
        return [each.disk() for each in self._devices()]

    def with_nics(self, nics: Sequence[Nic | None]) -> dict[str, Json]:
        written = [*map(dump, self.networks or [Interface()])]
        kept = [
            entry | {"subnet": nic.subnet or None, "floating_ip": nic.floating_ip or None}
            for entry, nic in zip(written, nics, strict=True)
            if nic
        ]
        return {"networks": kept or [dump(Interface(allocate_network="none"))]}

    def without_volumes(self, volumes: Collection[str]) -> dict[str, Json]:
        name = "block_device_mapping" if self.block_device_mapping else "block_device_mapping_v2"
        return {name: [dump(each) for each in self._devices() if each.volume_id not in volumes]}

    def server_metadata(self) -> dict[str, str]:
        return steps.as_metadata(self.metadata)

    def hints(self) -> Mapping[str, Json]:
        return self.scheduler_hints or {}

    async def extra_create_fields(self, ctx: Context) -> dict[str, Json]:
        if any(each.port and each.port_extra_properties for each in self.networks or ()):
            ctx.warn("port_extra_properties has no effect on a port that exists")
        devices = [each.mapping() for each in self.block_device_mapping_v2 or ()]
        if devices and self.image:
            root = {"source_type": "image", "uuid": self.image, "destination_type": "local"}
            devices.insert(0, {**root, "boot_index": 0, "delete_on_termination": True})
        return {
            "block_device_mapping": [each.mapping() for each in self.block_device_mapping or ()],
            "block_device_mapping_v2": devices,
            "user_data": await self.encoded_user_data(ctx),
            "adminPass": self.admin_pass,
            "config_drive": self.config_drive,
            "OS-DCF:diskConfig": self.disk_config,
            "personality": self.files(),
            "tags": self.tags,
        }

    async def encoded_user_data(self, ctx: Context) -> str:
        """Its user data, as Nova takes it."""
        text = self.user_data
        if self.user_data_format != "HEAT_CFNTOOLS" and text:  # it may be the ID of a config
            peer = ctx.peer(text)
            if config := peer.attributes if peer else await ctx.client(SoftwareConfigs).get(text):
                text = config.get("config", text) or ""
        if self.user_data_format == "SOFTWARE_CONFIG":
            return encode(str(text), self.user_data_format, await self.connect(ctx, ("ec2",)))
        return encode(str(text), self.user_data_format, ctx.metadata, api=await ctx.server_url())

    async def handle_import(self, ctx: Context) -> None:
        await super().handle_import(ctx)
        await agent.adopt(ctx, self)
        if self.wants_feed():
            marked = await SERVERS.show(ctx, ctx.id)
            await self.find_feed(ctx, marked["metadata"].get(METADATA_KEY))

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            agent.announce(ctx)
        is_done = await super().check_complete(ctx)
        if is_done and ctx.action is Action.DELETE:
            await agent.disconnect(ctx)
        return is_done

    def files(self) -> list[Json]:
        """Its `personality`, as Nova takes it."""
        return [
            {"path": path, "contents": base64.b64encode((text or "").encode()).decode()}
            for path, text in sorted(self.personality.items())
        ]

    # Before an action

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        with suppress(NotYetKnown):
            encode(self.user_data, self.user_data_format, {})  # which refuses too much of it
        await self.review_new_feed(ctx, proposal)
        return await super().review_create(ctx, proposal)

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        old = self.stored(proposal)
        if name == "image" and self.image and old.image:
            return not (
                proposal.restoring or rebuilding.has_new_image(self, frozenset([name]), live)
            )
        if name == "diskConfig":
            return bool(live.get("OS-DCF:diskConfig") == (self.disk_config or "MANUAL"))
        if name in self.written_as["disks"]:
            before, after = _meanings(old._devices()), _meanings(self._devices())
            return await describe_the_same(ctx, live, before, after)
        return await super().has_already(ctx, name, live, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        assert proposal.current
        changed, require = proposal.changed, partial(server_states.require, proposal)
        await self.review_transport(ctx, proposal)
        erases, is_certain = rebuilding.may_happen(self, proposal, live)
        if erases:
            require(live, "rebuild")
            await rebuilding.check(self, ctx, proposal)
            live = live | ({"status": "ACTIVE"} if live["status"] == "ERROR" else {})
        elif "admin_pass" in changed and proposal.values["admin_pass"]:
            require(live, "change the password of")
        if "tags" in changed:
            require(live, "change the metadata or tags of")
        verdict = await super().review_update(ctx, proposal, live)
        return verdict._replace(erases="its root disk", certain=is_certain) if erases else verdict

    def snapshot_copy(self, id: str) -> Copy | None:
        return self.image_copy(id, "image")

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        own = {
            name: live.get(self.attributes[name].key or name)
            for name in {"name", "instance_name", "accessIPv4", "accessIPv6"} - changed
        }
        tags = {} if "tags" in changed else {"tags": sorted(live["tags"])}
        return own | tags | await super().lasting_attributes(ctx, changed, live)

    # Update

    def _needs_new_password(self, ctx: Context) -> bool:
        wanted = "admin_pass" in ctx.changed and bool(self.admin_pass)
        return wanted and not steps.was_requested(ctx, "changePassword")

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await rebuilding.remember_user_data(ctx, old)
        if "tags" in ctx.changed:
            await entries.record(ctx, "tags", old.tags, self.tags)
        await super().handle_update(ctx, old)
        await agent.publish(ctx)
        if "name" in ctx.changed:
            await SERVERS.update(ctx, ctx.id, {"name": self.server_name(ctx)})

    def is_ready(self, ctx: Context, live: Json) -> bool:
        is_broken = live["status"] == "ERROR" and not server_states.task(live)
        return (is_broken and rebuilding.is_due(self, ctx, live)) or super().is_ready(ctx, live)

    async def finish(self, ctx: Context, live: Json) -> Json:
        # A resize comes first, since the new image may need it; but only a rebuild mends an error.
        if live["status"] != "ERROR" and (live := await super().finish(ctx, live)) is None:
            return None
        if rebuilding.is_due(self, ctx, live):
            await rebuilding.request(self, ctx)
            return None
        if steps.was_requested(ctx, "rebuild") and ctx.action is Action.UPDATE:
            if live["image"] and live["image"]["id"] != self.image:
                raise ResourceError(f"Nova could not rebuild the server {ctx.id}")
        elif self._needs_new_password(ctx):
            await act_once(ctx, "changePassword", {"adminPass": self.admin_pass})
        await rebuilding.forget_user_data(ctx)
        tags = sorted(entries.added_by_others(ctx, "tags", live["tags"]).union(self.tags or ()))
        if must_apply(ctx, "tags") and sorted(live["tags"]) != tags:
            path = SERVERS.url(ctx.id, "tags")
            await ctx.client(Nova).put(path, {"tags": tags}, version=SERVERS.version)
            return live | {"tags": tags}
        return live

    # Reading

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = {
            "flavor": live["flavor"]["id"],
            "metadata": steps.metadata_seen(self.metadata, live["metadata"]),
        }
        if self.name:
            seen["name"] = live["name"]
        if self.image and live["image"]:
            seen["image"] = live["image"]["id"]
        if self.tags is not None:
            seen["tags"] = sorted(live["tags"])
        attached = {each["id"] for each in live[ATTACHED]}
        if lost := {disk.volume for disk in self.disks() if disk.is_detachable} - attached:
            seen |= self.without_volumes(lost)
        return seen | await self._observe_networks(ctx)

    async def _observe_networks(self, ctx: Context) -> dict[str, Json]:
        """Show in `networks` and `security_groups` how its ports differ from what they ask for."""
        nics, (present, drift) = self.nics(), await self.observe_ports(ctx)
        bound = await floating_ips(ctx, [present[at] for at in present if nics[at].floating_ip])
        leads_to = {each["id"]: each["port_id"] for each in bound}
        written, kept = [*map(dump, self.networks or [Interface()])], []
        seen: dict[str, Json] = {}
        for at, port in sorted(present.items()):
            entry, fields = written[at], drift.get(at, {})
            if nics[at].floating_ip and leads_to.get(nics[at].floating_ip) != port["id"]:
                entry = entry | {"floating_ip": None}
            if fields.get("security_groups"):
                groups = {*seen.get("security_groups", ()), *fields.pop("security_groups")}
                seen["security_groups"] = sorted(groups)
            if fields:
                extra = entry["port_extra_properties"] or dump(PortProperties())
                specs = {"value_specs": extra["value_specs"] | fields}
                entry = entry | {"port_extra_properties": extra | specs}
            kept.append(entry)
        is_explicit = bool(self.networks and not self.networks[0].allocate_network)
        if kept != written and (kept or is_explicit):
            seen["networks"] = kept or [dump(Interface(allocate_network="none"))]
        return seen

    def address_attributes(self, found: Mapping[str, Sequence[Json]]) -> dict[str, Json]:
        return {
            "addresses": found,
            "networks": {key: [each["addr"] for each in found[key]] for key in found},
            "first_address": first_address(found) or "",
        }

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        values = await super().attributes_of(ctx, live) | await self.read_addresses(ctx, live)
        values["tags"] = sorted(live["tags"])
        values["os_collect_config"] = agent.attribute(ctx)
        del values["console_urls"]
        if ctx.action is Action.CHECK:  # only when they are used, since each opens a way in
            values["console_urls"] = {kind: await _console(ctx, kind) for kind in _CONSOLES}
        return values


def _meanings(devices: Sequence[BlockDevice | BlockDeviceV2]) -> list[Json]:
    """Their order matters only if it is what gives them their names."""
    meanings = [each.meaning() for each in devices]
    if all("device_name" in each or each["boot_index"] == 0 for each in meanings):
        meanings.sort(key=lambda each: each.get("device_name", ""))
    return meanings


async def _console(ctx: Context, kind: str) -> str:
    body = {"remote_console": {"protocol": _CONSOLES[kind], "type": kind}}
    try:
        path = SERVERS.url(ctx.id, "remote-consoles")
        return str(
            (await ctx.client(Nova).post(path, body, version="2.8"))["remote_console"]["url"]
        )
    except Rejected as error:
        return f"not available: {error.fault.message}"
