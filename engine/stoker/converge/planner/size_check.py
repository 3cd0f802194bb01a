"""A quick count of a goal's resources, to refuse one past the limit without a full walk."""

from __future__ import annotations

import contextlib
from typing import cast

from stoker.converge.walk.decide import Choice, Wanted
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import Level
from stoker.converge.walk.values import Subject
from stoker.converge.walk.walker import TooMany, Walk
from stoker.plugin import Child, Nested, NotYetKnown
from stoker.plugin.struct import build

_SAMPLES = 3
"""Where so many nested stacks of one type and parent are of one size, the rest are taken to be."""


class Census(Walk):
    """Opens only nested stacks, one at a time. Their faults are the planner's to report."""

    _sizes: dict[tuple[str, str], int]

    async def count(self, level: Level) -> None:
        """Raises `TooMany`."""
        self._sizes = {}
        await self._count(level)

    async def _count(self, level: Level) -> None:
        level.subjects = dict.fromkeys(level.specs, Subject())
        seen: dict[str, list[int]] = {}
        for name, spec in level.specs.items():
            sizes = seen.setdefault(spec.type, [])
            if len(sizes) == _SAMPLES and len(set(sizes)) == 1:
                self.make_room(sizes[0], level, name)
                continue
            room, node = self.room, Node(level, name)
            try:
                if spec.certain and (await self.kind(node)).nested:
                    await self.act(node, *await self.consider(node))
            except TooMany:
                raise
            except Exception:
                pass
            sizes[:] = [*sizes[1 - _SAMPLES :], room - self.room]
            await self.run.share.step()

    async def act(self, node: Node, wanted: Wanted, choice: Choice) -> None:
        inputs = wanted.kind.template and (wanted.kind.template.file, repr(wanted.values))
        if inputs in self._sizes:
            self.make_room(self._sizes[inputs], node.level, node.name)
            return
        room, entry = self.room, None if choice.is_new else choice.row
        with contextlib.suppress(NotYetKnown):
            resource = cast(Nested, build(wanted.kind.cls, wanted.values))
            child = Child() if inputs else resource.child(self.before(node, wanted, entry))
            await self._count(await self.open_child(node, wanted, child, entry))
        if inputs:
            self._sizes[inputs] = room - self.room

    def fail(self, node: Node, error: Exception) -> None:
        raise error

    def vet(self, node: Node) -> None:
        pass
