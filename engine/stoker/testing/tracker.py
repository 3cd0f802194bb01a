"""What exists, as far as the kit can tell without trusting the ledger."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from typing import NamedTuple

from stoker.ledger.records import Row, new_id
from stoker.plugin import Action, Context, Json, NotFound, Resource, dump
from stoker.testing.harness import Harness
from stoker.testing.interceptor import Call

Inventory = Callable[[], Iterable[Hashable] | Awaitable[Iterable[Hashable]]]


class TrackedObject(NamedTuple):
    """An object that a handler has named, with all that it takes to read or delete it."""

    stack: str
    row: Row

    def __str__(self) -> str:
        return f"{self.row.type} {self.row.physical_id}"


class ObjectTracker:
    """Has two witnesses: the author's inventory, and `read` for each ID that a create gave."""

    def __init__(self, harness: Harness, inventory: Inventory | None) -> None:
        self._harness, self._inventory = harness, inventory
        self._objects: dict[tuple[type[Resource], str], TrackedObject] = {}
        self._appeared: set[Hashable] = set()
        harness.interceptor.on_return = self._note

    def _note(self, resource: Resource, ctx: Context, call: Call, answer: Json) -> None:
        cls = type(resource)
        names = call.method in ("handle_create", "find_created") and isinstance(answer, str)
        key = cls, answer if names else ctx.id
        if cls.traits.effect_free or not key[1]:
            return
        if call.method == "handle_delete" and not is_readable(cls):
            self._objects.pop(key, None)  # its word is all there is
        elif key in self._objects or (names or call.action is Action.CREATE):
            row = Row(
                id=new_id(),
                stack_id=ctx.stack_id,
                name=ctx.name,
                type=call.type,
                plugin=self._harness.catalog.identity_of(cls),
                schema_version=cls.traits.schema_version,
                physical_id=key[1],
                physical_name=ctx.physical_name,
                token=ctx.token,
                properties=dump(resource),
                metadata=ctx.metadata,
                data=ctx.data,
                started=ctx.started,
            )
            self._objects[key] = TrackedObject(call.stack, row)

    async def inventory(self) -> frozenset[Hashable]:
        found = self._inventory() if self._inventory else ()
        return frozenset(await found if inspect.isawaitable(found) else found)

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """What appears within is the plugin's doing; what a test adds between steps is not."""
        before = await self.inventory()
        try:
            yield
        finally:
            self._appeared |= await self.inventory() - before

    async def leftovers(self) -> list[str]:
        """All that the kit's steps have made and that is still there."""
        inventory = self._appeared & await self.inventory()
        return sorted(map(str, inventory)) or list(map(str, await self.orphans()))

    async def orphans(self, stack: str | None = None) -> list[TrackedObject]:
        """The objects that exist, though the ledger has no row for them."""
        unclaimed = {k: v for k, v in self._objects.items() if stack in (None, v.stack)}
        for name in {each.stack for each in unclaimed.values()}:
            for row in await self._harness.rows(name):
                if not row.nested:
                    unclaimed.pop((self._harness.class_of(row), row.physical_id), None)
        for key, tracked in list(unclaimed.items()):
            if not await self.exists(tracked):
                del unclaimed[key], self._objects[key]
        return list(unclaimed.values())

    async def exists(self, tracked: TrackedObject) -> bool:
        method = "read" if self._harness.class_of(tracked.row).implements("read") else "observe"
        try:
            await self._harness.internals.query(*tracked, Action.CHECK, method)
        except NotFound:
            return False
        return True

    async def destroy(self, tracked: TrackedObject) -> None:
        """Delete an object with its own handlers, and leave the ledger as it is."""
        await self._harness.internals.delete(*tracked)

    async def delete_tracked(
        self, stack: str | None = None, only: Iterable[str] | None = None
    ) -> None:
        """Delete what is known of, newest first, so that a failed test litters no service."""
        wanted = None if only is None else set(only)
        for key, tracked in reversed(list(self._objects.items())):
            if stack in (None, tracked.stack) and (wanted is None or key[1] in wanted):
                with contextlib.suppress(Exception):
                    await self.destroy(tracked)
                del self._objects[key]

    async def delete_orphans(self, stack: str) -> None:
        await self.delete_tracked(
            stack, [each.row.physical_id for each in await self.orphans(stack)]
        )

    def ignore(self, items: Iterable[Hashable]) -> None:
        self._appeared.difference_update(items)


def is_readable(cls: type[Resource]) -> bool:
    return cls.implements("read") or cls.implements("observe")
