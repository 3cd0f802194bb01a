"""Runs each call to a plugin in a task of its own, so that its caller can always be cancelled.

A plugin may be stuck in a thread, shield itself, or swallow its cancellation. Such a call is
*abandoned*: its caller goes on, and the call is left to end by itself or with the engine.
"""

from __future__ import annotations

import asyncio
import contextlib
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, TypeVar

import anyio
import anyio.to_thread

from stoker.ledger.watch import Notifier
from stoker.plugin import ResourceError

T = TypeVar("T")

_UNWIND_SECONDS = 1.0
"""A cancelled call has this long to end, before it is abandoned."""
_MOST_CANCELLATIONS = 200
"""A call that has swallowed this many gets no more, or it would keep the event loop busy."""


class Call(Generic[T]):
    """One call to a plugin, which starts at once."""

    def __init__(self, name: str, work: Callable[[], Awaitable[T]]) -> None:
        self.name = name
        self.has_ended = False
        self.has_returned = False
        self.answer: T
        self.error: Exception | None = None
        self.on_end: list[Callable[[], object]] = []
        self._scope, self._shield = anyio.CancelScope(), anyio.CancelScope()
        self._ended = Notifier()
        self._is_dropped = False
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            if not self._scope.cancel_called:
                with self._scope, self._shield:
                    self.answer = await self._steps(work().__await__())
                    self.has_returned = True
        except BaseException as error:
            self.error = as_exception(error, self.name)
        self.has_ended = True
        self._ended.notify()
        for callback in self.on_end:
            callback()

    @types.coroutine
    def _steps(self, coroutine: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await a coroutine, and see each cancellation on its way in."""
        cancellations, thrown = 0, None
        while True:
            try:
                awaited = coroutine.send(None) if thrown is None else coroutine.throw(thrown)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                thrown = None
                yield awaited
            except BaseException as error:
                if self._is_dropped or isinstance(error, GeneratorExit):
                    with contextlib.suppress(RuntimeError):  # it may ignore even this
                        coroutine.close()
                    raise
                thrown = error
                cancellations += self._scope.cancel_called
                if cancellations == _MOST_CANCELLATIONS:
                    self._shield.shield = True

    async def wait(self) -> None:
        if not self.has_ended:
            await self._ended.wait()

    async def cancel(self) -> None:
        """Cancel the call, and give it a moment to end."""
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            if not self.has_ended:
                await self._ended.wait(_UNWIND_SECONDS)

    def drop(self) -> None:
        """End the call's task, whatever it does. A thread that it waits for goes on."""
        self._is_dropped = True
        self.on_end.clear()
        self.task.cancel()


class PluginCalls:
    """Makes an engine's calls to plugins, and keeps those that have been abandoned."""

    def __init__(self) -> None:
        self._abandoned: dict[Call[Any], str] = {}
        """Each has the token of the row whose object it may still change, or else empty text."""
        self._one_ended = Notifier()

    async def run(
        self,
        name: str,
        work: Callable[[], Awaitable[T]],
        changes: str = "",
        on_cancel: Callable[[Call[T]], object] = lambda call: None,
    ) -> T:
        """Return what a call returns. It raises only an `Exception`, or the caller's cancellation.

        `changes` is the token of the row whose object the call may change. If the caller is
        cancelled, `on_cancel` is given the call once that has ended or has been abandoned.
        """
        call = Call(name, work)
        try:
            await call.wait()
        except asyncio.CancelledError:
            try:
                await call.cancel()
            finally:
                if not call.has_ended:
                    self._abandon(call, changes)
                on_cancel(call)
            raise
        if call.error:
            raise call.error
        return call.answer

    def _abandon(self, call: Call[Any], changes: str) -> None:
        # It may be stuck on one of the few threads that the engine and all plugins share.
        threads = anyio.to_thread.current_default_thread_limiter()
        threads.total_tokens += 1

        def forget() -> None:
            del self._abandoned[call]
            self._one_ended.notify()

        def give_back(task: object) -> None:
            threads.total_tokens -= 1

        self._abandoned[call] = changes
        call.on_end.append(forget)
        call.task.add_done_callback(give_back)

    def still_changing(self, token: str) -> str:
        """Name an abandoned call that may yet change a row's object, or return empty text."""
        calls = self._abandoned.items()
        return next((call.name for call, changes in calls if changes and changes == token), "")

    async def wait_for_creates(self) -> None:
        """Wait until no abandoned create is running, since each may still give an ID."""
        while any(call.name == "handle_create" for call in self._abandoned):
            await self._one_ended.wait()

    def drop_abandoned(self) -> None:
        """End the abandoned calls, which would keep the event loop from closing."""
        while self._abandoned:
            self._abandoned.popitem()[0].drop()


def as_exception(error: BaseException, source: str = "a plugin") -> Exception:
    """Return an error that a plugin has raised, in a form that fails only its own resource."""
    if isinstance(error, Exception):
        return error
    if isinstance(error, SystemExit):
        failure = ResourceError(f"{source} tried to end the process")
    elif isinstance(error, asyncio.CancelledError):
        failure = ResourceError(f"{source} let another task's cancellation escape")
    else:
        failure = ResourceError(f"{source} raised {type(error).__name__}")
    failure.__cause__ = error
    return failure


class only_exceptions:
    """A context that applies `as_exception` to what a plugin's pure methods raise within it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, Exception | asyncio.CancelledError | GeneratorExit):
            return
        if not (isinstance(error, BaseExceptionGroup) and error.subgroup(asyncio.CancelledError)):
            raise as_exception(error) from error
