"""Which agents host a network or a router."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

from stoker.plugin import Action, Context, Json
from stoker_openstack.apis.neutron import NETWORKS, ROUTERS, Neutron
from stoker_openstack.client import segment
from stoker_openstack.collection import Collection


class Scheduler(NamedTuple):
    """One of Neutron's two agent schedulers, and the property that steers it."""

    collection: Collection
    prefix: str

    @property
    def _property(self) -> str:
        return f"{self.prefix}_agent_ids"

    async def apply(self, ctx: Context, wanted: Sequence[str] | None) -> None:
        """Have just these agents host the object. If none were ever named, Neutron chooses."""
        if not (wanted if ctx.action is Action.CREATE else self._property in ctx.changed):
            return
        neutron, present, asked = ctx.client(Neutron), await self._hosts(ctx), set(wanted or ())
        hosted = f"{self.prefix}-{self.collection.key}s"
        for agent in sorted(present - asked):
            await neutron.delete(f"/agents/{segment(agent)}/{hosted}/{segment(ctx.id)}")
        for agent in sorted(asked - present):
            body = {f"{self.collection.key}_id": ctx.id}
            await neutron.post(f"/agents/{segment(agent)}/{hosted}", body)

    async def observe(self, ctx: Context, wanted: Sequence[str] | None) -> dict[str, Json]:
        return {self._property: sorted(await self._hosts(ctx))} if wanted else {}

    async def _hosts(self, ctx: Context) -> set[str]:
        reply = await ctx.client(Neutron).get(self.collection.url(ctx.id, f"{self.prefix}-agents"))
        return {agent["id"] for agent in reply["agents"]}


DHCP: Final = Scheduler(NETWORKS, "dhcp")
L3: Final = Scheduler(ROUTERS, "l3")
