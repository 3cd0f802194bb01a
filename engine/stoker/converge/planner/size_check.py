"""Counts a goal's resources quickly, to refuse an oversized stack without a whole walk."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping
from typing import cast

from stoker.converge.plan import Edits
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal, ResolvedType
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.stacks import StackContext, TemplateStack
from stoker.converge.walk.values import ResourceValue
from stoker.converge.walk.walker import Walk
from stoker.plugin import Child, Nested, NotYetKnown, Resource
from stoker.plugin.struct import build
from stoker.template import Registry, Template


class SizeCheck(Walk):
    """Opens only the nested stacks, one at a time, and leaves their faults to the planner.

    It may count too few, since the planner counts again, but it never counts too many.
    """

    def __init__(self, run: RunContext, goal: Goal, resources_left: int) -> None:
        super().__init__(run, goal, LookupCache(run, online=False), Edits())
        self.resources_left = resources_left
        self._sizes: dict[Hashable, int] = {}
        self._fixed_sizes: dict[tuple[Template | None, Registry], int] = {}
        """The sizes of the templates that have no condition and no nested stack."""

    async def count(self, stack: StackContext) -> None:
        """Count the resources of a stack's nested stacks, and raise `TooMany` past the limit."""
        stack.resources = dict.fromkeys(stack.specs, ResourceValue())
        is_flat = True
        for name, spec in stack.specs.items():
            node = Node(stack, name)
            try:
                if spec.certain and (resolved := await self.resolve_type(node)).nested:
                    is_flat = False
                    await self._count_nested(node, resolved)
            except TooMany:
                raise
            except Exception:
                pass
            await self.run.share.step()
        if is_flat and isinstance(stack, TemplateStack) and stack.template.is_static:
            self._fixed_sizes[stack.template, stack.address.registry] = len(stack.specs)

    async def _count_nested(self, node: Node, resolved: ResolvedType) -> None:
        key = resolved.template, node.stack.address.registry.descend(node.name, resolved.target)
        if key in self._fixed_sizes:
            self.count_resources(self._fixed_sizes[key], node.stack, node.name)
        else:
            with only_exceptions():
                await self.act(node, *await self.consider(node))

    async def act(self, node: Node, desired: Desired, choice: Choice) -> None:
        entry = None if choice.is_new else choice.row
        key = None if entry else _inputs(node, desired)
        if key in self._sizes:
            self.count_resources(self._sizes[key], node.stack, node.name)
            return
        left_before = self.resources_left
        with contextlib.suppress(NotYetKnown):
            resource = cast(Nested, build(desired.type.cls, desired.values))
            is_template = desired.type.template is not None
            child = Child() if is_template else resource.child(self.before(node, desired, entry))
            await self.count(await self.open_child(node, desired, child, entry))
        if key:
            self._sizes[key] = left_before - self.resources_left

    async def find_edge_types(self, stack: StackContext) -> Mapping[str, type[Resource]]:
        return {}  # the order of resources does not change their number

    def fail(self, node: Node, error: Exception) -> None:
        raise error

    def report_faults(self, node: Node) -> None:
        pass


def _inputs(node: Node, desired: Desired) -> Hashable:
    """All that decides the size of a new nested stack. One that exists has its own data too."""
    address, target = node.stack.address, desired.type.target
    values = repr((desired.values, desired.metadata, desired.raw_update_policy))
    return target, values, address.file, address.registry.descend(node.name, target)
