"""A quick count of a goal's resources, to refuse one past the limit without a full walk."""

from __future__ import annotations

import contextlib
from typing import cast

from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import ResourceValue
from stoker.converge.walk.walker import TooMany, Walk
from stoker.plugin import Child, Nested, NotYetKnown
from stoker.plugin.struct import build

_SAMPLES = 3
"""Where so many nested stacks of one type and parent are of one size, the rest are taken to be."""


class SizeCheck(Walk):
    """Opens only nested stacks, one at a time. Their faults are the planner's to report."""

    def __init__(self, run: RunContext, goal: Goal, resources_left: int) -> None:
        super().__init__(run, goal, LookupCache(run, online=False), {})
        self.resources_left = resources_left
        self._sizes: dict[tuple[str, str], int] = {}

    async def count(self, stack: StackContext) -> None:
        """Raises `TooMany`."""
        stack.resources = dict.fromkeys(stack.specs, ResourceValue())
        seen: dict[str, list[int]] = {}
        for name, spec in stack.specs.items():
            sizes = seen.setdefault(spec.type, [])
            if len(sizes) == _SAMPLES and len(set(sizes)) == 1:
                self.count_resources(sizes[0], stack, name)
                continue
            resources_left, node = self.resources_left, Node(stack, name)
            try:
                if spec.certain and (await self.resolve_type(node)).nested:
                    await self.act(node, *await self.consider(node))
            except TooMany:
                raise
            except Exception:
                pass
            sizes[:] = [*sizes[1 - _SAMPLES :], resources_left - self.resources_left]
            await self.run.share.step()

    async def act(self, node: Node, desired: Desired, choice: Choice) -> None:
        inputs = desired.type.template and (desired.type.template.file, repr(desired.values))
        if inputs in self._sizes:
            self.count_resources(self._sizes[inputs], node.stack, node.name)
            return
        resources_left, entry = self.resources_left, None if choice.is_new else choice.row
        with contextlib.suppress(NotYetKnown):
            resource = cast(Nested, build(desired.type.cls, desired.values))
            child = Child() if inputs else resource.child(self.before(node, desired, entry))
            await self.count(await self.open_child(node, desired, child, entry))
        if inputs:
            self._sizes[inputs] = resources_left - self.resources_left

    def fail(self, node: Node, error: Exception) -> None:
        raise error

    def report_faults(self, node: Node) -> None:
        pass
