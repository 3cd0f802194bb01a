"""Stops a run, and has the waits and deadlines that a stop or a signal can cut short."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Self

import anyio

from stoker.converge.runtime.fairness import RunShare
from stoker.ledger.watch import Notifier
from stoker.plugin import ResourceError


class RunStopped(Exception):
    """The run is stopping. The work that this interrupts has not failed."""


class Stopper:
    """Knows whether a run is stopping, and what in it is asleep."""

    def __init__(self, share: RunShare, beside: Stopper | None = None) -> None:
        """A message that arrives `beside` a run can wake what is asleep in that run."""
        self.is_stopping = False
        self.share = share
        self.sleepers: dict[Sleeper, None] = beside.sleepers if beside else {}

    def stop(self) -> None:
        """Start nothing more, and end every wait. Calls in flight go on to record their results."""
        self.is_stopping = True
        for sleeper in self.sleepers:
            sleeper.notify()

    def wake(self, key: str) -> None:
        for sleeper in self.sleepers:
            if key in sleeper.keys:
                sleeper.notify()

    def sleeper(self, keys: Collection[str] = ()) -> Sleeper:
        return Sleeper(self, keys)

    async def sleep(self, seconds: float) -> None:
        """Raises `RunStopped` if the run stops meanwhile."""
        with self.sleeper() as sleeper:
            await sleeper.sleep(seconds)


class Sleeper(Notifier):
    """A wait that ends early when one of its keys is woken. It listens throughout its `with`."""

    __slots__ = ("_stopper", "keys")

    def __init__(self, stopper: Stopper, keys: Collection[str]) -> None:
        super().__init__()
        self._stopper, self.keys = stopper, keys

    def __enter__(self) -> Self:
        self._stopper.sleepers[self] = None
        return self

    def __exit__(self, *exception: object) -> None:
        del self._stopper.sleepers[self]

    async def sleep(self, seconds: float | None) -> None:
        stopper = self._stopper
        if not stopper.is_stopping:
            await self.wait(seconds)
            if stopper.share.must_wait():  # thousands may wake at once
                await stopper.share.wait(polling=True)
        if stopper.is_stopping:
            raise RunStopped


class Deadline:
    """Bounds the time of a plugin's code within its `with`, and then raises `ResourceError`."""

    __slots__ = ("_last", "_limit", "_scope")

    def __init__(self, limit: float, last: Callable[[], str]) -> None:
        """`last` says what the code was last waiting for."""
        self._limit, self._last, self._scope = limit, last, anyio.move_on_after(limit)

    def __enter__(self) -> None:
        self._scope.__enter__()

    def __exit__(self, *exception: Any) -> None:
        if self._scope.__exit__(*exception):
            last = self._last() and f"; last: {self._last()}"
            raise ResourceError(f"timed out after {self._limit:g} s{last}") from None
