"""The base class of the types that set a project's limits in one service."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

from stoker.plugin import Action, Context, Invalid, Json, NotFound, Range, Session, dump, prop
from stoker_openstack.apis.keystone import ProjectId
from stoker_openstack.collection import Collection
from stoker_openstack.resource import Setting

Limit = Annotated[int, Range(min=-1)]


def limit(what: str) -> Any:
    """Declare one limit, as in `port: Limit | None = limit("ports")`."""
    return prop(f"The most {what}; -1 is no limit.", default=None, update_allowed=True)


class ProjectQuota(Setting):
    """Sets some of a project's limits, and gives each its earlier value when it is dropped.

    A type declares its `collection`, whose IDs are those of projects, and a `limit` for each
    property, under the API's name. `read_defaults` and `send` may differ between services.
    """

    project: ProjectId = prop("The project.")

    collection: ClassVar[Collection]

    async def read_defaults(self, session: Session) -> Json:
        """Return the limits of a project for which none is set."""
        url = self.collection.url(self.project, "defaults")
        return (await session.client(self.collection.service).get(url))[self.collection.key]

    async def send(self, session: Session, limits: Mapping[str, int]) -> None:
        """Set these limits, even if the project uses more already."""
        await self.collection.update(session, self.project, limits)

    def limits(self) -> dict[str, int]:
        """The limits that are set."""
        given = dump(self).items()
        return {name: each for name, each in given if name != "project" and each is not None}

    def validate(self) -> None:
        if not self.limits():
            raise Invalid(f"give at least one of {', '.join(sorted({*dump(self)} - {'project'}))}")

    def holds(self) -> Iterator[str]:
        for name in self.limits():
            yield f"quota:{self.collection.service.__name__}:{self.project}:{name}"

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await self._apply(ctx, self.limits())

    async def handle_delete(self, ctx: Context) -> None:
        await self._apply(ctx, {})

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            await self._apply(ctx, self.limits())
        return True

    async def _apply(self, ctx: Context, wanted: Mapping[str, int]) -> None:
        """Set the wanted limits, and restore the others that this resource has ever set."""
        live = await self.collection.show(ctx, self.project)
        earlier = {name: live.get(name) for name in wanted} | ctx.data.get("earlier", {})
        if not earlier:
            return
        await ctx.save(earlier=earlier)
        limits = earlier | {**wanted}
        if not wanted and await self._are_defaults(ctx, live | limits):
            # With no record of its own, the project follows later changes of the defaults.
            await self.collection.delete(ctx, self.project)
        else:
            await self.send(ctx, limits)
        if wanted and earlier.keys() != wanted.keys():
            await ctx.save(earlier={name: earlier[name] for name in wanted})

    async def _are_defaults(self, session: Session, limits: Mapping[str, Json]) -> bool:
        defaults = await self.read_defaults(session)
        return all(
            defaults.get(name, each) == each for name, each in limits.items() if name != "id"
        )

    async def read(self, ctx: Context) -> Json:
        live, wanted = await self.collection.show(ctx, self.project), self.limits()
        if any(live.get(name) != each for name, each in wanted.items()):
            earlier = ctx.data.get("earlier") or await self.read_defaults(ctx)
            if all(live.get(name) == earlier.get(name) for name in wanted):
                raise NotFound(f"the limits of the project {self.project} are as they were before")
        return live

    async def handle_import(self, ctx: Context) -> None:
        """What the limits were before is not known, so a delete restores the defaults."""
        defaults = await self.read_defaults(ctx)
        await ctx.save(earlier={name: defaults[name] for name in self.limits() if name in defaults})
