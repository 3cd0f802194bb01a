"""Takes a stack over from a running Heat, with no more rights than the stack's owner has.

`reading` turns what Heat shows into its export format, `hidden` finds the values that Heat masks,
and `letting_go` makes Heat give the stack up, with the templates that `retaining` writes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from stoker.plugin import HeatStacks, Json, Session
from stoker_openstack.apis.heat import Heat
from stoker_openstack.heat import hidden, letting_go, reading


class RunningHeat(HeatStacks):
    """The Heat in the catalog of the run's cloud."""

    def __init__(self, heat: Heat) -> None:
        self._heat = heat

    @classmethod
    def create(cls, session: Session) -> Self:
        return cls(session.client(Heat))

    async def export(self, name: str) -> dict[str, Json]:
        data = await reading.export(self._heat, name)
        await hidden.recover(self._heat, data)
        return data

    async def let_go(self, stack_id: str, is_adopted: Callable[[str], bool]) -> str:
        return await letting_go.let_go(self._heat, stack_id, is_adopted)
