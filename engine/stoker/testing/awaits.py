"""Sees each `await` in a plugin's own code at which a handler gives way to the event loop."""

from __future__ import annotations

import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


@types.coroutine
def watch_awaits(
    handler: Coroutine[Any, Any, T], on_resume: Callable[[str], Awaitable[None]]
) -> Generator[Any, Any, T]:
    """Await a handler. Before it goes on from a wait, await `on_resume` with the place of that."""
    thrown: BaseException | None = None
    while True:
        try:
            awaited = handler.send(None) if thrown is None else handler.throw(thrown)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            thrown, place = None, _place(handler)
            yield awaited
            if place:
                yield from on_resume(place).__await__()
        except BaseException as error:
            thrown = error


def _place(handler: Any) -> str:
    """Name the lines at which a handler waits. A wait that the kit watches anyway has no name."""
    package, lines = handler.cr_frame.f_globals["__name__"].partition(".")[0], []
    while frame := getattr(handler, "cr_frame", None):
        module = frame.f_globals["__name__"]
        if module in ("stoker.testing.http", "stoker.testing.clients"):
            return ""
        if frame.f_code.co_name == "watched_save":
            return ""
        if module.partition(".")[0] == package:
            lines.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
        handler = handler.cr_await
    return f"the await at {', '.join(lines)}"
