"""Shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Invalid,
    Json,
    Peer,
    Proposal,
    Range,
    Refused,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, quotas, steps
from stoker_openstack.apis.manila import (
    SHARE_TYPES,
    SHARES,
    SNAPSHOTS,
    Manila,
    ShareNetworkId,
    ShareTypeId,
    SnapshotId,
    act,
)
from stoker_openstack.listed import Listed
from stoker_openstack.manila import access
from stoker_openstack.manila.access import AccessRule
from stoker_openstack.marks import InMetadata
from stoker_openstack.states import States
from stoker_openstack.verdicts import are_known, foreign

_PASSING: Final = ("creating", "creating_from_snapshot", "extending", "shrinking")
_UPDATE_NAMES: Final = {
    "name": "display_name",
    "description": "display_description",
    "is_public": "is_public",
}


class Share(Listed):
    """A file system that clients mount over the network."""

    share_protocol: Literal["NFS", "CIFS", "GlusterFS", "HDFS", "CEPHFS"] = prop("Its protocol.")
    size: Annotated[int, Range(min=1)] = prop(
        "Its size in GiB. It grows in place, and shrinks if its files fit.", update_allowed=True
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    metadata: dict[str, Json] = prop(
        "Keys and values to keep with it.", default={}, update_allowed=True, as_text=True
    )
    is_public: bool = prop("Whether every project sees it.", default=False, update_allowed=True)
    access_rules: list[AccessRule] = prop("Who may use it.", default=[], update_allowed=True)
    snapshot: SnapshotId | None = prop("A snapshot to copy.", default=None)
    share_network: ShareNetworkId | None = prop("The network to export it on.", default=None)
    share_type: ShareTypeId | None = prop("Its type; by default the cloud's.", default=None)

    attributes = {
        "availability_zone": Attribute("Its zone."),
        "host": Attribute("Its back end, which only an admin sees."),
        "export_locations": Attribute("The paths at which it can be mounted."),
        "share_server_id": Attribute("The server that exports it, which only an admin sees."),
        "created_at": Attribute("When it was made."),
        "status": Attribute("Its state, such as available.", live=True),
        "project_id": Attribute("Its project."),
    }

    collection = SHARES
    mark = InMetadata()
    states = States(
        ready=("available",),
        failed=(
            *("error", "error_deleting", "manage_error", "reverting_error", "extending_error"),
            *("shrinking_error", "shrinking_possible_data_loss_error"),
        ),
        advice="`openstack share message list` may say why",
    )
    api_names = {
        "share_protocol": "share_proto",
        "snapshot": "snapshot_id",
        "share_network": "share_network_id",
        "access_rules": None,
    }

    def validate(self) -> None:
        if len(access.by_key(self.access_rules)) < len(self.access_rules):
            raise Invalid("two of them are for the same client", "access_rules")

    def fields(self) -> dict[str, Json]:
        spelt = {
            "share_proto": self.share_protocol.upper(),
            "metadata": steps.as_metadata(self.metadata),
        }
        return super().fields() | spelt

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        return {"shares": 1, "gigabytes": self.size}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name in ("share_type", "share_network") and not proposal.values[name] and self.snapshot:
            return True  # it has those of the snapshot's share
        if name == "share_type" and not self.share_type:
            default = await SHARE_TYPES.visible(ctx, "default")
            return default is None or bool(default["id"] == live["share_type"])
        return await super().has_already(ctx, name, live, proposal)

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        lasting = await super().lasting_attributes(ctx, changed, live)
        return lasting | {"export_locations": await _export_locations(ctx, live["id"])}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> None:
        if live["status"] in self.states.failed:
            raise Refused(f"it is in state {live['status']}; have it reset, or use --replace")
        growth = self.size - live["size"] if are_known(proposal, "size") else 0
        if short := await quotas.shortage(ctx, Manila, {"gigabytes": growth}):
            raise Refused(f"it cannot grow, because {short}")

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        listed = await SNAPSHOTS.list(ctx, share_id=current.id)
        ids = (each["id"] for each in listed if each["share_id"] == current.id)
        return Verdict(dependants=foreign(proposal, "snapshot", ids))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await steps.begin(ctx)
        if "access_rules" in ctx.changed:
            written = access.by_key(old.access_rules), access.by_key(self.access_rules)
            await entries.record(ctx, "access_rules", *written)
        if "metadata" in ctx.changed:
            await self._update_metadata(ctx, old)
        changes = await self.changes(ctx, old)
        await self.send_changes(
            ctx, {key: changes[name] for name, key in _UPDATE_NAMES.items() if name in changes}
        )

    async def _update_metadata(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "metadata", old.metadata, self.metadata)
        manila, held = ctx.client(Manila), (await self.read(ctx))["metadata"]
        for key in entries.dropped(ctx, "metadata", held, self.metadata):
            await manila.delete(SHARES.url(ctx.id, "metadata", key))
        if self.metadata:
            body = {"metadata": steps.as_metadata(self.metadata)}
            await manila.post(SHARES.url(ctx.id, "metadata"), body)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if "size" in ctx.changed and live["size"] != self.size:
            action = "extend" if self.size > live["size"] else "shrink"
            if steps.was_requested(ctx, action):
                raise ResourceError(f"Manila could not {action} the share; {self.states.advice}")
            await act(ctx, SHARES, ctx.id, action, {"new_size": self.size})
            await steps.record_requested(ctx, action)
            return None
        has_rules = (
            self.access_rules if ctx.action is Action.CREATE else "access_rules" in ctx.changed
        )
        return None if has_rules and not await access.converge(ctx, self.access_rules) else live

    async def handle_delete(self, ctx: Context) -> None:
        status = (await self.read(ctx))["status"]
        if status in _PASSING:
            raise Busy(f"the share is in state {status}")
        if status != "deleting":
            await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().properties_of(ctx, live) | {
            "metadata": steps.metadata_seen(self.metadata, live["metadata"]),
            "access_rules": access.as_written(await access.present(ctx, ctx.id), self.access_rules),
        }

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        values = await super().attributes_of(ctx, live)
        return values | {"export_locations": await _export_locations(ctx, ctx.id)}


async def _export_locations(session: Session, share: str) -> list[str]:
    """Return the paths that are for clients, the preferred ones first."""
    reply = await session.client(Manila).get(SHARES.url(share, "export_locations"))
    usable = [each for each in reply["export_locations"] if not each.get("is_admin_only")]
    return [
        each["path"] for each in sorted(usable, key=lambda e: (not e.get("preferred"), e["path"]))
    ]
