"""Containers."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    AllowedPattern,
    Attribute,
    Context,
    Invalid,
    Json,
    Peer,
    Proposal,
    Range,
    ResourceError,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.api_values import is_empty, plain_name
from stoker_openstack.apis.cinder import VolumeId
from stoker_openstack.apis.neutron import NETWORKS, SecurityGroupId
from stoker_openstack.apis.zun import CONTAINERS
from stoker_openstack.collection import Collection
from stoker_openstack.marks import InMetadata
from stoker_openstack.neutron import edges, keys
from stoker_openstack.resource import GRACE
from stoker_openstack.rest import RestResource
from stoker_openstack.states import States
from stoker_openstack.verdicts import Claims
from stoker_openstack.zun import networks as nets
from stoker_openstack.zun.networks import Network

_TTY: Final = "1.36"

RestartPolicy = Annotated[
    str,
    AllowedPattern(
        r"|no|always|unless-stopped|on-failure(:\d*)?",
        description="must be no, always, unless-stopped, on-failure or on-failure:COUNT",
    ),
]


class Mount(Struct):
    """A volume in a container's file system."""

    mount_path: str = prop("Where it appears.")
    volume_id: VolumeId | None = prop("A volume that exists.", default=None)
    volume_size: Annotated[int, Range(min=1)] | None = prop(
        "The GiB of a new volume, which is deleted with the container.", default=None
    )

    def validate(self) -> None:
        if bool(self.volume_id) == bool(self.volume_size):
            raise Invalid('give either "volume_id" or "volume_size"')


class Container(RestResource):
    """A container that runs on one of the cloud's hosts."""

    image: str = prop("Its image.")
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    command: str | None = prop("What it runs, quoted as in a shell.", default=None)
    cpu: float | None = prop("How many processors it may use.", default=None, update_allowed=True)
    memory: int | None = prop("Its memory in MiB.", default=None, update_allowed=True)
    environment: dict[str, Json] = prop("Its variables.", default={}, as_text=True)
    labels: dict[str, Json] = prop("Keys and values to keep with it.", default={}, as_text=True)
    workdir: str | None = prop("Its working folder.", default=None)
    hostname: str | None = prop("Its host name.", default=None)
    image_driver: Literal["docker", "glance"] | None = prop("Where the image is.", default=None)
    image_pull_policy: Literal["ifnotpresent", "always", "never"] | None = prop(
        "When the image is fetched.", default=None
    )
    restart_policy: RestartPolicy | None = prop("When it is started again.", default=None)
    interactive: bool | None = prop("Whether its standard input stays open.", default=None)
    tty: bool | None = prop(
        "Whether it has a terminal; by default if it is interactive.", default=None
    )
    hints: dict[str, Json] = prop("Hints for Zun's scheduler.", default={})
    security_groups: list[SecurityGroupId] = prop("Its security groups.", default=[])
    mounts: list[Mount] = prop("Its volumes.", default=[])
    networks: list[Network] = prop(
        "Its networks; by default one that Zun chooses.", default=[], update_allowed=True
    )

    attributes = {
        "name": Attribute("Its name."),
        "addresses": Attribute("Its addresses, under each network's ID and its name."),
    }

    collection = CONTAINERS
    mark = InMetadata("labels", is_filter=False)
    states = States(
        ready=("Running", "Stopped", "Paused"),
        failed=("Error", "Dead"),
        gone=("Deleted",),
        reason="status_reason",
        lag=GRACE,
    )
    api_names = {"networks": None, "mounts": None}
    cleared = {"cpu": 1.0, "memory": 512}
    ordered = frozenset({"command"})
    side_effects = {"networks": ("addresses",)}

    def validate(self) -> None:
        try:
            shlex.split(self.command or "")
        except ValueError:
            raise Invalid("has a quote that is not closed", "command") from None

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield from (edges.subnets_of(each.network) for each in self.networks if each.network)

    def holds(self) -> Iterator[str]:
        for each in self.networks:
            yield from each.holds()
        yield from self._mounted()

    def _mounted(self) -> Iterator[str]:
        return (f"zun:mount:{each.volume_id}" for each in self.mounts if each.volume_id)

    def needs_replacement(self, old: Self) -> str | None:
        return (
            "only a create lets Zun choose a network"
            if old.networks and not self.networks
            else None
        )

    def own_collection(self) -> Collection:
        return CONTAINERS if self.tty is None else replace(CONTAINERS, version=_TTY)

    def fields(self) -> dict[str, Json]:
        policy, _, retries = (self.restart_policy or "").partition(":")
        fields = super().fields() | {
            "command": shlex.split(self.command or ""),
            "restart_policy": policy and {"Name": policy, "MaximumRetryCount": retries or "0"},
            "environment": steps.as_metadata(self.environment),
            "labels": steps.as_metadata(self.labels),
        }
        return {key: each for key, each in fields.items() if not is_empty(each)}

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": plain_name(ctx.physical_name, 255)} | self.fields()

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if ctx.action is Action.CREATE and self.interactive and live["status"] == "Stopped":
            raise ResourceError("the container has stopped, though it is interactive")
        return super().is_ready(ctx, live) and not live.get("task_state")

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It gives up an address for one that Zun chooses, and a port if it has another network."""
        claims, kept = Claims.of(other), []
        for each in self.networks:
            if not claims.may_include(each.holds()):
                kept.append(each)
            elif each.fixed_ip:
                kept.append(Network(network=each.network))
        if not kept or claims.known & {*self._mounted()}:
            return None
        if kept != self.networks:
            return {"networks": [dump(each) for each in kept]}
        # It is out of a rival's way, but it cannot get off what it stands on.
        is_rival = isinstance(other.resource, Container) or any(
            key.startswith(keys.ADDRESS) for key in claims.known
        )
        is_base = other.leaving or any(each.port == other.id for each in self.networks)
        return {} if is_rival and not is_base else None

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        return Verdict(conflicts=await nets.holders(ctx, proposal, self.networks))

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        self.states.refuse_if_failed(live)
        if "networks" not in proposal.changed:
            return None
        new = [each for each in self.networks if each not in self.stored(proposal).networks]
        holders = await nets.holders(ctx, proposal, new)
        return Verdict(conflicts=[each for each in holders if each != live["uuid"]])

    async def handle_create(self, ctx: Context) -> str:
        mounts = [
            {"destination": each.mount_path}
            | ({"source": each.volume_id} if each.volume_id else {"size": each.volume_size})
            for each in self.mounts
        ]
        more = {"nets": [each.request() for each in self.networks], "mounts": mounts}
        return await self.send_create(ctx, self.body(ctx) | {k: e for k, e in more.items() if e})

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await steps.begin(ctx)
        if "networks" in ctx.changed:
            had = await nets.by_network(ctx, old.networks) or (await self.read(ctx))["addresses"]
            await entries.record(ctx, "networks", had, await nets.by_network(ctx, self.networks))
            await entries.record(ctx, "addresses", *(each.holds() for each in old.networks))
        await super().handle_update(ctx, old)

    async def finish(self, ctx: Context, live: Json) -> Json:
        is_due = "networks" in ctx.changed and not await nets.converge(ctx, self.networks, live)
        return None if is_due else live

    async def handle_delete(self, ctx: Context) -> None:
        await CONTAINERS.delete(ctx, ctx.id, stop="true")

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        if isinstance(seen.get("command"), list):
            seen["command"] = shlex.join(live["command"])
        if isinstance(policy := seen.get("restart_policy"), dict):
            seen["restart_policy"] = policy["Name"]
        if isinstance(seen.get("memory"), str):
            seen["memory"] = int(live["memory"])
        if self.networks and (held := live["addresses"]):
            wanted = await nets.by_network(ctx, self.networks)
            met = [id for id, each in wanted.items() if each.is_met(held.get(id, ()))]
            others = [Network(network=id) for id in held if id not in wanted]
            seen["networks"] = [dump(each) for each in (*map(wanted.__getitem__, met), *others)]
        return seen

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return await super().lasting_attributes(ctx, changed, await _with_names(ctx, live))

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().attributes_of(ctx, await _with_names(ctx, live))


async def _with_names(session: Session, live: Json) -> Json:
    """Return a container with its addresses under the name of each network too."""
    addresses = dict(live["addresses"] or {})
    for id, held in [*addresses.items()]:
        if (network := await NETWORKS.visible(session, id)) and network["name"]:
            addresses[network["name"]] = [*addresses.get(network["name"], ()), *held]
    return live | {"addresses": addresses}
