"""What a request does to the ledger before it converges. A plan does the same to a copy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from stoker.converge import adoption, tour
from stoker.converge.newcomers import physical_name
from stoker.converge.plan import Edits
from stoker.converge.site import Site
from stoker.errors import Conflict, Missing
from stoker.ledger.book import Book
from stoker.ledger.records import Row, State, new_id
from stoker.plugin import Action, did_you_mean


async def make_edits(site: Site, edits: Edits) -> None:
    """The moves and marks come last and together, so that a crash cannot repeat half of them."""
    if edits.refresh:
        await tour.refresh(site)
    if site.failures or site.pace.stopping:
        return
    if edits.adopt:
        adoption.seed(site, site.stack.id, edits.adopt)
    if edits.moves:
        move(site, edits.moves)
    for path in edits.replace:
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
    if not row.blank:
        row.unhealthy = True
        site.mark(row, Action.CHECK, State.FAILED, reason)


def move(site: Site, moves: Mapping[str, str]) -> None:
    """All at once, so that two resources may trade names. One that has moved already is let be."""
    book = site.book
    todo = {old: new for old, new in moves.items() if _live(book, old) or not _live(book, new)}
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

    for row in moving.values():  # out of each other's way first
        book.amend(row, name=row.id)
    for old, new in sorted(todo.items(), key=lambda each: each[1].count("/")):
        stack_id, name = _make_way(site, new), new.rpartition("/")[2]
        if vacant := book.current(stack_id, name):
            book.forget(vacant)
        book.amend(moving[old], stack_id=stack_id, name=name, retired=False)
        site.note(moving[old], f"moved from {old}")
    site.stack.moves = [*site.stack.moves, *([old, new] for old, new in todo.items())]
    book.put_stack()


def moves_back(book: Book) -> dict[str, str]:
    """What would undo the moves that were made since the last good goal."""
    back: dict[str, str] = {}
    for old, new in book.stack.moves:
        back[new] = old
    for new, old in list(back.items()):
        # Follow a resource that moved twice, but not two that traded places.
        seen = {new}
        while old in back and old not in seen and not _live(book, old):
            seen.add(old)
            old = back[new] = back[old]
    return {new: old for new, old in back.items() if new != old and _live(book, new)}


def _live(book: Book, path: str) -> Row | None:
    rows = (row for row in book.at(path) if not row.blank and row.pending != Action.DELETE)
    return min(rows, key=lambda row: row.retired, default=None)


def _holders(path: str) -> Iterable[str]:
    parts = path.split("/")
    return ("/".join(parts[:depth]) for depth in range(1, len(parts)))


def _make_way(site: Site, path: str) -> str:
    """The ID of the stack that is to hold a path, with an entry made for each that is lacking."""
    book, stack_id = site.book, site.stack.id
    for name in path.split("/")[:-1]:
        entry = book.foremost(stack_id, name)
        if entry and entry.nested and entry.pending != Action.DELETE:
            # It may require the row that moves into it, and neither could then be deleted first.
            book.leave_shadow(entry)
        else:
            if vacant := book.current(stack_id, name):
                book.forget(vacant)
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
