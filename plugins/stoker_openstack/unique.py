"""The base classes of the types whose names are unique in the whole cloud."""

from __future__ import annotations

from collections.abc import Iterable

from stoker.plugin import Context, Json, Proposal, Session, Verdict
from stoker_openstack.listed import Listed
from stoker_openstack.verdicts import are_known, conflict


class UniquelyNamed(Listed):
    """A type with a property `name`. A successor of the same name needs the old object gone."""

    def holds(self) -> Iterable[str]:
        return self.provides()

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        kind, name = self.collection, proposal.values["name"]
        others = await kind.named(ctx, name) if name and are_known(proposal, "name") else ()
        problem = f'a {kind.noun} named "{name}" exists; choose another name, or import that one'
        return Verdict(
            conflicts=[conflict(proposal, each[kind.id_key], problem=problem) for each in others]
        )

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        if "name" in proposal.changed and proposal.values["name"] != live["name"]:
            return await self.review_create(ctx, proposal)
        return Verdict()


class Renamable(UniquelyNamed):
    """One that gives up its name for a generated one, so that nothing on it is taken down."""

    async def handle_release(self, ctx: Context) -> None:
        await self.collection.update(ctx, ctx.id, {"name": ctx.physical_name})

    async def handle_reclaim(self, ctx: Context) -> None:
        await self.collection.update(ctx, ctx.id, {"name": self.body(ctx)["name"]})
