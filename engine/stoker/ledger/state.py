"""Holds one root stack's part of the ledger in memory, with its indexes and unwritten changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from stoker.ledger.records import Event, Request, Row, Stack, new_id
from stoker.ledger.store import ChangeCounters, DetachedStack, Holder, Lease, Writes
from stoker.plugin.values import Json


class StackState:
    """One root stack and its rows. Changes made between two awaits reach the store together.

    The indexed fields (stack, name, edges, ID and reference) change only through the methods
    here. Any other field is set on the row, which is then passed to `put`.
    """

    def __init__(
        self,
        stack: Stack,
        rows: Iterable[Row] = (),
        counters: ChangeCounters | None = None,
        shared: Iterable[Holder] = (),
    ) -> None:
        self.stack = stack
        self.counters = counters
        """The store's counters when the stack was read. They are None if a request was open."""
        self.shared: dict[str, list[Holder]] = {}
        """By physical ID, the rows of other stacks for the objects that this one took over."""
        for holder in shared:
            self.shared.setdefault(holder.row.physical_id, []).append(holder)
        self.rows: dict[str, Row] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.on_unused: Callable[[Row], None] = lambda row: None
        """This is called with a row once no other row requires it or lies within it."""
        self._named: dict[str, dict[str, list[Row]]] = {}
        self._entries: dict[str, Row] = {}
        self._users: defaultdict[str, int] = defaultdict(int)
        self._by_id: defaultdict[str, dict[Row, None]] = defaultdict(dict)
        self._dirty: dict[str, Row | None] = {}
        self._stack_dirty = False
        self._events: list[Event] = []
        self._requests: dict[str, Request] = {}
        self._detached: list[DetachedStack] = []
        self._others: list[tuple[Lease, Writes]] = []
        for row in rows:
            self._register(row)

    # Finding rows

    def members(self, stack_id: str) -> Mapping[str, Sequence[Row]]:
        """The visible rows of one stack, by name."""
        return self._named.get(stack_id, {})

    def named(self, stack_id: str, name: str) -> Sequence[Row]:
        names = self._named.get(stack_id)
        return names.get(name, ()) if names else ()

    def current(self, stack_id: str, name: str) -> Row | None:
        for row in self.named(stack_id, name):
            if not row.retired:
                return row
        return None

    def visible_row(self, stack_id: str, name: str) -> Row | None:
        """The row that users see under a name: the current one, or else the last retired one."""
        row = None
        for row in self.named(stack_id, name):
            if not row.retired:
                break
        return row

    def entry(self, stack_id: str) -> Row | None:
        """The entry row of a nested stack. A root stack has none."""
        return self._entries.get(stack_id)

    def ancestors(self, row: Row) -> Iterator[Row]:
        """The entries of the nested stacks that a row is in, innermost first."""
        entry = self._entries.get(row.stack_id)
        while entry:
            yield entry
            entry = self._entries.get(entry.stack_id)

    def is_leaving(self, row: Row) -> bool:
        """Whether a row is retired, or lies within a nested stack that is."""
        return row.retired or any(entry.retired for entry in self.ancestors(row))

    def within(self, stack_id: str, depth: int | None = None) -> list[Row]:
        """A stack's visible rows down to `depth`, with each nested stack before its members."""
        found = []
        for rows in self.members(stack_id).values():
            for row in rows:
                found.append(row)
                if row.nested and depth != 0:
                    found += self.within(row.physical_id, depth and depth - 1)
        return found

    def path(self, row: Row) -> str:
        entry = self._entries.get(row.stack_id)
        return f"{self.path(entry)}/{row.name}" if entry else row.name

    def at(self, path: str) -> Sequence[Row]:
        """The rows at a path, found through the visible row of each nested stack on the way."""
        *parents, name = path.split("/")
        stack_id = self.stack.id
        for parent in parents:
            entry = self.visible_row(stack_id, parent)
            if entry is None or not entry.nested:
                return ()
            stack_id = entry.physical_id
        return self.named(stack_id, name)

    def stack_name(self, stack_id: str) -> str:
        entry = self._entries.get(stack_id)
        return entry.physical_name if entry else self.stack.name

    def known_as(self, reference: str) -> Collection[Row]:
        """The rows that have this physical ID or reference."""
        return self._by_id.get(reference, ())

    def has(self, row: Row) -> bool:
        """Whether a row has been added, and has not been dropped since."""
        return self.rows.get(row.id) is row

    def is_used(self, row: Row) -> bool:
        """Whether any other row requires this one, or lies within it."""
        return row.id in self._users or (row.nested and row.physical_id in self._named)

    def has_visible_user(self, row_id: str) -> bool:
        """Whether anything but the exit of its own stack requires a row."""
        row = self.rows.get(row_id)
        holder = row and self._entries.get(row.stack_id)
        exit_row = holder and self.rows.get(holder.exit)
        return self._users.get(row_id, 0) > bool(exit_row and row_id in exit_row.requires)

    # Changing rows

    def add(self, row: Row) -> Row:
        self._register(row)
        self.put(row)
        return row

    def put(self, row: Row) -> None:
        """Mark a row for the next write. A row that is not in the state is ignored."""
        if self.rows.get(row.id) is row:
            self._dirty[row.id] = row
            self.on_change()

    def amend(self, row: Row, **fields: Json) -> None:
        """Set any fields but `requires`, the indexed ones included."""
        if not self.has(row):  # it is yet to be added
            vars(row).update(fields)
            return
        left = row.stack_id
        self._unindex(row)
        vars(row).update(fields)
        self._index(row)
        self.put(row)
        if left != row.stack_id:
            self._check_emptied(left)

    def require(self, row: Row, edges: Sequence[str]) -> None:
        """Replace a row's edges."""
        old, row.requires = row.requires, edges
        for each in edges:
            self._users[each] += 1
        self.put(row)
        self._release_edges(old)

    def drop(self, row: Row) -> None:
        del self.rows[row.id]
        self._unindex(row)
        self._dirty[row.id] = None
        self.on_change()
        self._release_edges(row.requires)
        self._check_emptied(row.stack_id)

    def leave_shadow(self, row: Row) -> None:
        """Give a row a new ID and no edges. A shadow keeps the old ones for the rows that use it.

        An object whose ID the row passed on, such as a port, then stays until its users change too.
        """
        if row.id not in self._users:
            self.require(row, ())
            return
        shadow = Row(
            id=row.id,
            stack_id=row.stack_id,
            name=row.name,
            hidden=True,
            retired=True,
            requires=row.requires,
        )
        row.id, row.requires = new_id(), ()
        for each in (shadow, row):
            self.rows[each.id] = each
            self.put(each)

    def replace_placeholder(self, placeholder: Row, row: Row) -> None:
        """Put a new row in place of one that nothing uses: one write, and no delete."""
        row.id = placeholder.id
        self._unindex(placeholder)
        self.add(row)

    def forget(self, row: Row) -> None:
        """Drop a row that may still be required. A shadow keeps the order that it gave."""
        self.leave_shadow(row)
        self.drop(row)

    def _register(self, row: Row) -> None:
        self.rows[row.id] = row
        self._index(row)
        for each in row.requires:
            self._users[each] += 1

    def _index(self, row: Row) -> None:
        if row.hidden:
            return
        self._named.setdefault(row.stack_id, {}).setdefault(row.name, []).append(row)
        if row.nested:
            self._entries[row.physical_id] = row
        for key in filter(None, (row.physical_id, row.reference)):
            self._by_id[key][row] = None

    def _unindex(self, row: Row) -> None:
        if row.hidden:
            return
        names = self._named[row.stack_id]
        names[row.name].remove(row)
        if not names[row.name]:
            del names[row.name]
            if not names:
                del self._named[row.stack_id]
        if row.nested:
            del self._entries[row.physical_id]
        for key in filter(None, (row.physical_id, row.reference)):
            self._by_id[key].pop(row, None)
            if not self._by_id[key]:
                del self._by_id[key]

    def _release_edges(self, edges: Iterable[str]) -> None:
        for each in edges:
            self._users[each] -= 1
            if not self._users[each]:
                del self._users[each]
                if row := self.rows.get(each):
                    self.on_unused(row)

    def _check_emptied(self, stack_id: str) -> None:
        if stack_id not in self._named and (entry := self._entries.get(stack_id)):
            self.on_unused(entry)

    # The rest of a transaction

    def put_stack(self) -> None:
        self._stack_dirty = True
        self.on_change()

    def put_request(self, request: Request) -> None:
        self._requests[request.id] = request
        self.on_change()

    def put_detached(self, detached: DetachedStack) -> None:
        self._detached.append(detached)
        self.on_change()

    def put_other(self, lease: Lease, other: StackState) -> None:
        """Have another stack's changes stored in the same transaction as this one's."""
        self._others.append((lease, other.take_writes()))
        self.on_change()

    @property
    def is_untouched(self) -> bool:
        return not (self._dirty or self._stack_dirty or self._events)

    def next_cursor(self) -> int:
        return self.stack.last_event + 1

    def log(self, event: Event) -> None:
        self.stack.last_event = event.cursor
        self._events.append(event)
        self.on_change()

    def take_writes(self) -> Writes:
        """Return everything that has changed since the last call."""
        writes = Writes(
            last_event=self.stack.last_event,
            stack=self.stack.copy() if self._stack_dirty else None,
            rows=[row.copy() for row in self._dirty.values() if row],
            dropped=[row_id for row_id, row in self._dirty.items() if not row],
            events=self._events,
            requests=[request.copy() for request in self._requests.values()],
            detached=self._detached,
            others=self._others,
        )
        self._stack_dirty, self._others = False, []
        self._dirty, self._events, self._requests, self._detached = {}, [], {}, []
        return writes
