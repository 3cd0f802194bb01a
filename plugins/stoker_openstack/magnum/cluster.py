"""Clusters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Final, Self

from stoker.plugin import (
    Action,
    AllowedPattern,
    Attribute,
    Busy,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Range,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.magnum import CLUSTERS, TEMPLATES, Magnum, TemplateId
from stoker_openstack.apis.nova import KeyPairName
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InMetadata
from stoker_openstack.neutron import edges
from stoker_openstack.resource import GRACE
from stoker_openstack.states import States
from stoker_openstack.verdicts import are_known

_ACTIONS: Final = ("CREATE", "UPDATE", "DELETE", "ROLLBACK", "RESUME")
_NODE_GROUPS: Final = "1.9"

Count = Annotated[int, Range(min=1)]
Name = Annotated[
    str,
    AllowedPattern(
        r"([A-Za-z][A-Za-z0-9_.-]{0,241})?",
        description="must start with a letter, and have only letters, digits and _.-",
    ),
]


class Cluster(Listed):
    """A cluster of servers that runs containers."""

    name: Name | None = prop("Its name; by default one that Magnum makes up.", default=None)
    cluster_template: TemplateId = prop("The settings to build it from.")
    keypair: KeyPairName | None = prop("Its key pair; by default the template's.", default=None)
    node_count: Count = prop("How many workers it has.", default=1, update_allowed=True)
    master_count: Count = prop("How many masters it has.", default=1, immutable=True)
    discovery_url: str | None = prop(
        "Where its nodes find each other.", default=None, immutable=True
    )
    create_timeout: Annotated[int, Range(min=0)] = prop(
        "The minutes that its create may take; 0 is no limit.", default=60, update_allowed=True
    )

    attributes = {
        "name": Attribute("Its name."),
        "status": Attribute("Its state, such as CREATE_COMPLETE.", live=True),
        "status_reason": Attribute("Why it is in that state.", live=True),
        "api_address": Attribute("The URL of its API."),
        "stack_id": Attribute("What Magnum's driver knows it by."),
        "coe_version": Attribute("The version of the software that runs containers."),
        "container_version": Attribute("The version of the container engine."),
        "master_count": Attribute("How many masters it has."),
        "master_addresses": Attribute("Their addresses."),
        "node_count": Attribute("How many workers it has."),
        "node_addresses": Attribute("Their addresses."),
        "discovery_url": Attribute("Where its nodes find each other."),
        "cluster_template_id": Attribute("Its template's ID."),
        "keypair": Attribute("Its key pair."),
        "create_timeout": Attribute("The minutes that its create was given."),
    }

    collection = CLUSTERS
    mark = InMetadata("labels", is_filter=False)
    states = States(
        busy=tuple(f"{each}_IN_PROGRESS" for each in _ACTIONS),
        failed=tuple(f"{each}_FAILED" for each in _ACTIONS),
        gone=("DELETE_COMPLETE",),
        reason="status_reason",
        lag=GRACE,
    )
    api_names = {"cluster_template": "cluster_template_id", "create_timeout": None}
    chosen = frozenset({"name", "discovery_url"})
    side_effects = {"node_count": ("node_addresses",)}
    whole_replies = False

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.ROUTING

    def fields(self) -> dict[str, Json]:
        return {key: each for key, each in super().fields().items() if each != ""}

    def predict(self) -> Mapping[str, Json]:
        return {"name": self.name} if self.name else {}

    def time_limit(self, action: Action) -> float | None:
        if action is not Action.CREATE:
            return None
        return max(self.create_timeout + 5, 60) * 60 if self.create_timeout else math.inf

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        """A cluster that has failed is read alone, since a list lacks its faults."""
        listed = await super().read_many(ctx, peers)
        return {id: live for id, live in listed.items() if live["status"] not in cls.states.failed}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if "node_count" not in proposal.changed:
            return None
        self.states.refuse_if_failed(live)
        is_known = are_known(proposal, "node_count")
        shrinks = not is_known or self.node_count < await _default_workers(ctx, live)
        return Verdict(erases="the workers that it gives up" if shrinks else "", certain=is_known)

    async def handle_create(self, ctx: Context) -> str:
        # Any label of a cluster's own would hide those of its template.
        labels = (await TEMPLATES.show(ctx, self.cluster_template))["labels"]
        more = {"labels": labels, "create_timeout": self.create_timeout}
        return await self.send_create(ctx, self.fields() | more)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if "node_count" not in ctx.changed:
            return
        if not self.is_ready(ctx, live := await self.read(ctx)):
            raise Busy(f"the cluster is in state {live['status']}")  # Magnum would drop the request
        if await _default_workers(ctx, live) != self.node_count:
            await ctx.save(before={"updated_at": live["updated_at"]})
            await self.send_changes(ctx, {"node_count": self.node_count})

    async def finish(self, ctx: Context, live: Json) -> Json:
        """For a moment after a request, the cluster still reads as it did before."""
        if "node_count" not in ctx.changed or not (before := ctx.data.get("before")):
            return live
        if await _default_workers(ctx, live) != self.node_count:
            return None
        live = await self.read(ctx)  # the earlier copy may be from before the count was set
        if before.items() <= live.items() or live["status"] != "UPDATE_COMPLETE":
            return None
        await ctx.save(before=None)
        return live

    async def check_complete(self, ctx: Context) -> bool:
        try:
            return await super().check_complete(ctx)
        except NotFound:
            if ctx.action is Action.CREATE and _may_yet_appear(ctx):
                return False
            raise

    async def handle_delete(self, ctx: Context) -> None:
        try:
            await super().handle_delete(ctx)
        except NotFound:
            if _may_yet_appear(ctx):
                raise Busy("Magnum may not have recorded the cluster yet") from None
            raise

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        workers = {"node_count": await _default_workers(ctx, live)}
        return await super().properties_of(ctx, live | workers)


def _may_yet_appear(ctx: Context) -> bool:
    """Magnum records a cluster only after it has answered the create."""
    return not ctx.attributes and ctx.now() - ctx.created < GRACE


async def _default_workers(session: Session, cluster: Json) -> int:
    """Return the count that an update sets. The cluster's own includes further node groups."""
    magnum = session.client(Magnum)
    if await magnum.supports(_NODE_GROUPS):
        path = CLUSTERS.url(cluster["uuid"], "nodegroups")
        for each in await magnum.list(path, "nodegroups", {"role": "worker"}, version=_NODE_GROUPS):
            if each["is_default"] and each["role"] == "worker":
                return int(each["node_count"])
    return int(cluster["node_count"])
