"""What a request does to the ledger before it converges. A plan does the same to a copy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from stoker.converge.plan import Edits
from stoker.converge.resource import maintenance
from stoker.converge.runtime.context import Site
from stoker.converge.walk import export_format
from stoker.converge.walk.row_fields import physical_name
from stoker.errors import Conflict, Missing
from stoker.ledger.records import Row, State, new_id
from stoker.ledger.state import Book
from stoker.plugin import Action, did_you_mean


async def make_edits(site: Site, edits: Edits) -> None:
    """The moves and marks come last and together, so that a crash cannot repeat half of them."""
    if edits.refresh:
        await maintenance.refresh(site)
    if site.failures or site.pace.stopping:
        return
    if edits.adopt:
        export_format.seed(site, site.stack.id, edits.adopt)
    if edits.undo:
        _undo(site)
    if edits.moves:
        move(site, edits.moves)
    for path in edits.replace:
        if not (row := row_at(site.book, path)).unhealthy:
            site.stack.marked = [*site.stack.marked, row.token]
            site.book.put_stack()
        mark_unhealthy(site, path, "it is to be replaced")


def row_at(book: Book, path: str) -> Row:
    """The row that users see at a path. Raises `Missing`."""
    rows = book.at(path)
    if not rows:
        hint = did_you_mean(path, map(book.path, book.within(book.stack.id)[:2000]))
        message = f'the stack "{book.stack.name}" has no resource "{path}"'
        raise Missing(f"{message}; {hint}" if hint else message)
    return next((row for row in rows if not row.retired), rows[-1])


def mark_unhealthy(site: Site, path: str, reason: str) -> None:
    row = row_at(site.book, path)
    if row.external:
        raise Conflict(f"{path} is external, so stoker cannot replace it")
    if row.blank:
        site.note(row, "it needs no mark: it has no object, and the next apply makes one")
    else:
        row.unhealthy = True
        site.mark(row, Action.CHECK, State.FAILED, reason)


def move(site: Site, moves: Mapping[str, str]) -> None:
    """All at once, so that two resources may trade names. One that has moved already is let be."""
    book = site.book
    todo = {old: new for old, new in moves.items() if not _has_moved(book, old, new)}
    moving = {old: row_at(book, old) for old in todo}
    for old, new in todo.items():
        if not all(new.split("/")) or f"{new}/".startswith(f"{old}/"):
            raise Conflict(f'{old} cannot move to "{new}"')
        if (other := _live(book, new)) and other not in moving.values():
            raise Conflict(f"{old} cannot move to {new}, where there is a resource already")
        for holder in _holders(new):
            if (other := _live(book, holder)) and not other.nested and other not in moving.values():
                raise Conflict(f"{old} cannot move into {holder}, which is not a nested stack")
    if len(set(todo.values())) < len(todo):
        raise Conflict("two resources cannot move to one path")
    site.stack.moved = {row.token: old for old, row in moving.items()} | {**site.stack.moved}
    _relocate(site, {moving[old]: new for old, new in todo.items()})


def _has_moved(book: Book, old: str, new: str) -> bool:
    arrived = [row for row in book.at(new) if not row.blank]
    was_there = any(book.stack.moved.get(row.token) == old for row in arrived)
    return was_there or bool(arrived and not _live(book, old))


def _relocate(site: Site, places: Mapping[Row, str]) -> None:
    """What is at a destination gives way to the row that arrives."""
    book = site.book
    origins = {row: book.path(row) for row in places}
    for row in places:  # out of each other's way first
        protected = row.protected or any(each.protected for each in book.ancestors(row))
        book.amend(row, name=row.id, protected=protected)
    for row, path in sorted(places.items(), key=lambda each: each[1].count("/")):
        stack_id, name = _make_way(site, path), path.rpartition("/")[2]
        _vacate(book, stack_id, name)
        book.amend(row, stack_id=stack_id, name=name, retired=False)
        site.note(row, f"moved from {origins[row]}")
    book.put_stack()


def _vacate(book: Book, stack_id: str, name: str) -> None:
    if row := book.current(stack_id, name):
        row.retired = True
        book.put(row)
        if row.blank:
            book.forget(row)


def _undo(site: Site) -> None:
    """Put the ledger's own records back, so that converging finds the original objects."""
    book, stack = site.book, site.stack
    rows = [row for row in book.within(stack.id) if row.nested or row.pending != Action.DELETE]
    for row in rows:
        if row.earlier_data is not None:
            row.data = row.earlier_data
        if row.token in stack.marked:
            row.unhealthy = False
            site.mark(row, Action.CHECK, State.COMPLETE)
            successor = book.current(row.stack_id, row.name)
            if successor and successor is not row and not row.released:
                successor.unhealthy = True
                book.put(successor)
    _relocate(site, {row: stack.moved[row.token] for row in rows if row.token in stack.moved})
    forget_the_way_back(book)


def forget_the_way_back(book: Book) -> None:
    book.stack.moved, book.stack.marked = {}, ()
    book.put_stack()
    for row in book.rows.values():
        if row.earlier_data is not None:
            row.earlier_data = None
            book.put(row)


def _live(book: Book, path: str) -> Row | None:
    rows = (row for row in book.at(path) if not row.blank)
    return min(
        (r for r in rows if r.nested or r.pending != Action.DELETE),
        key=lambda r: r.retired,
        default=None,
    )


def _holders(path: str) -> Iterable[str]:
    parts = path.split("/")
    return ("/".join(parts[:depth]) for depth in range(1, len(parts)))


def _make_way(site: Site, path: str) -> str:
    """The ID of the stack that is to hold a path, with an entry made for each that is lacking."""
    book, stack_id = site.book, site.stack.id
    for name in path.split("/")[:-1]:
        entry = book.foremost(stack_id, name)
        if entry and entry.nested:
            # It may require the row that moves into it, and neither could then be deleted first.
            book.leave_shadow(entry)
        else:
            _vacate(book, stack_id, name)
            token = new_id()
            entry = book.add(
                Row(
                    id=new_id(),
                    stack_id=stack_id,
                    name=name,
                    nested=True,
                    physical_id=new_id(),
                    physical_name=physical_name(book.stack_name(stack_id), name, token),
                    token=token,
                    pending=Action.CREATE,
                    run=site.run,
                    created=site.now(),
                )
            )
        stack_id = entry.physical_id
    return stack_id
