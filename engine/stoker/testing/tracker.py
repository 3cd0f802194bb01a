"""Tracks which objects exist, without trusting the ledger."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from stoker.ledger.records import Row, new_id
from stoker.plugin import Action, Context, Json, NotFound, Resource, dump
from stoker.plugin.values import same
from stoker.testing.harness import Harness
from stoker.testing.interceptor import Call

Inventory = Callable[[], Iterable[Hashable] | Awaitable[Iterable[Hashable]]]


class TrackedObject(NamedTuple):
    """An object whose ID a handler returned, with all that is needed to read or delete it."""

    stack: str
    row: Row

    def __str__(self) -> str:
        return f"{self.row.type} {self.row.physical_id}"


class ObjectTracker:
    """Finds objects in two ways: by the author's inventory, and by `read` on each created ID."""

    def __init__(self, harness: Harness, inventory: Inventory | None) -> None:
        self._harness, self._inventory = harness, inventory
        self._objects: dict[tuple[type[Resource], str], TrackedObject] = {}
        self._deleted: set[tuple[type[Resource], str]] = set()
        """The objects whose `handle_delete` has returned."""
        self._appeared: set[Hashable] = set()
        harness.interceptor.on_return = self._note

    def _note(self, resource: Resource, ctx: Context, call: Call, answer: Json) -> None:
        cls = type(resource)
        names = call.method in ("handle_create", "find_created") and isinstance(answer, str)
        key = cls, answer if names else ctx.id
        if cls.traits.effect_free or not key[1]:
            return
        if call.method == "handle_delete":
            self._deleted.add(key)
        elif names:
            self._deleted.discard(key)
        if call.method == "handle_delete" and not is_readable(cls):
            self._objects.pop(key, None)  # it cannot be read, so trust the delete
        elif key in self._objects or (names or call.action is Action.CREATE):
            properties: Mapping[str, Json] = dump(resource)
            if (known := self._objects.get(key)) and _has_let_go(known.row.properties, properties):
                properties = known.row.properties  # a link that has let go names nothing to read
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
                properties=properties,
                metadata=ctx.metadata,
                data=ctx.data,
                started=ctx.started,
            )
            self._objects[key] = TrackedObject(call.stack, row)

    def stacks(self) -> list[str]:
        """Name the stacks that have made an object."""
        return list(dict.fromkeys(each.stack for each in self._objects.values()))

    async def inventory(self) -> frozenset[Hashable]:
        found = self._inventory() if self._inventory else ()
        return frozenset(await found if inspect.isawaitable(found) else found)

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """Attribute the objects that appear in this block to the plugin, and not to the test."""
        before = await self.inventory()
        try:
            yield
        finally:
            self._appeared |= await self.inventory() - before

    async def leftovers(self) -> list[str]:
        """Return the objects that the kit's steps made and that still exist."""
        inventory = self._appeared & await self.inventory()
        return sorted(map(str, inventory)) or list(map(str, await self.orphans()))

    async def orphans(self, stack: str | None = None) -> list[TrackedObject]:
        """Return the objects that exist although the ledger has no row for them."""
        unclaimed = {k: v for k, v in self._objects.items() if stack in (None, v.stack)}
        for name in {each.stack for each in unclaimed.values()}:
            for row in await self._harness.rows(name):
                if not row.nested:
                    cls = self._harness.class_of(row)
                    unclaimed.pop((cls, row.physical_id), None)
                    # A type that reads by its properties takes an equal successor for the old one.
                    for key in unclaimed.keys() & self._deleted:
                        if key[0] is cls and same(unclaimed[key].row.properties, row.properties):
                            del unclaimed[key]
        for key, tracked in list(unclaimed.items()):
            if not await self.exists(tracked):
                del unclaimed[key], self._objects[key]
        return list(unclaimed.values())

    async def exists(self, tracked: TrackedObject) -> bool:
        method = "read" if self._harness.class_of(tracked.row).implements("read") else "observe"
        query = partial(self._harness.internals.query, *tracked, Action.CHECK, method)
        try:
            try:
                await query()
            except NotFound:
                raise
            except Exception:  # the engine would never read it after the peers that it needs
                await query(former_peers=True)
        except NotFound:
            return False
        return True

    async def destroy(self, tracked: TrackedObject) -> None:
        """Delete an object with its own handlers, and leave the ledger as it is."""
        await self._harness.internals.delete(*tracked)

    async def delete_tracked(
        self, stack: str | None = None, only: Iterable[str] | None = None
    ) -> None:
        """Delete the tracked objects, newest first, so that a failed test leaves nothing behind."""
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


def _has_let_go(old: Mapping[str, Json], new: Mapping[str, Json]) -> bool:
    """Whether an update has done nothing but clear properties."""
    return all(not value or same(value, old.get(name)) for name, value in new.items())
