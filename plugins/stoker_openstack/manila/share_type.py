"""Share types."""

from __future__ import annotations

from dataclasses import replace
from typing import Final, Self

from stoker.plugin import Context, Json, Peer, Proposal, Session, Verdict, prop
from stoker_openstack import entries, steps
from stoker_openstack.apis.manila import SHARE_TYPES, SHARES, Manila
from stoker_openstack.marks import InDescription
from stoker_openstack.unique import UniquelyNamed
from stoker_openstack.verdicts import dependants

_PUBLIC: Final = "share_type_access:is_public"
_FLAGS: Final = ("driver_handles_share_servers", "snapshot_support")
"""The extra specifications that are properties of their own."""

_UPDATES: Final = "2.50"


class ShareType(UniquelyNamed):
    """A kind of share, which says what its back end must offer. Only an admin can make one."""

    name: str = prop("Its name.", update_allowed=True)
    is_public: bool = prop("Whether every project may use it.", default=True, update_allowed=True)
    driver_handles_share_servers: bool = prop(
        "Whether its shares are exported on a share network.", update_allowed=True
    )
    snapshot_support: bool = prop(
        "Whether its shares can have snapshots.", default=True, update_allowed=True
    )
    extra_specs: dict[str, Json] = prop(
        "What else a back end must offer.", default={}, update_allowed=True, as_text=True
    )

    collection = SHARE_TYPES
    mark = InDescription(filters=())
    api_names = {"is_public": _PUBLIC} | dict.fromkeys(_FLAGS)
    deletes_at_once = True

    def fields(self) -> dict[str, Json]:
        """As in Heat, `extra_specs` overrides the properties that stand for two of them."""
        flags = {name: str(getattr(self, name)) for name in _FLAGS}
        return super().fields() | {"extra_specs": flags | steps.as_metadata(self.extra_specs)}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        verdict, labels = await super().review_update(ctx, proposal, live), {"name", "is_public"}
        if proposal.changed & labels and not await ctx.client(Manila).supports(_UPDATES):
            return verdict._replace(forcing=proposal.changed & labels)
        return verdict

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        shares = await SHARES.list(ctx, all_tenants=1, share_type_id=current.id)
        of_type = (each for each in shares if each["share_type"] == current.id)
        return Verdict(dependants=dependants(proposal, SHARES.noun, of_type))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "extra_specs", old.extra_specs, self.extra_specs)
        manila, live, wanted = ctx.client(Manila), await self.read(ctx), self.fields()
        specs = wanted.pop("extra_specs")
        if any(live[key] != each for key, each in wanted.items()):
            await replace(SHARE_TYPES, version=_UPDATES).update(ctx, ctx.id, wanted)
        await manila.post(SHARE_TYPES.url(ctx.id, "extra_specs"), {"extra_specs": specs})
        for key in entries.dropped(ctx, "extra_specs", live["extra_specs"], specs):
            await manila.delete(SHARE_TYPES.url(ctx.id, "extra_specs", key))

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = dict(live["extra_specs"])
        flags = {
            name: "true" in str(held.pop(name, "")).lower()
            for name in _FLAGS
            if name not in self.extra_specs
        }
        specs = {"extra_specs": steps.metadata_seen(self.extra_specs, held)}
        return await super().properties_of(ctx, live) | flags | specs
