"""Injects faults into the calls of a client that does not use httpx, such as an SDK or a pool."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from stoker.plugin import Client
from stoker.testing.interceptor import FaultKind, Interceptor

_DEPTH = 2
"""An SDK keeps its calls in objects such as `client.sdk.queues`."""

_within: ContextVar[object] = ContextVar("within", default=None)


class ClientFaults:
    """Wraps the public methods of each client that a plugin is given, and of the objects in it."""

    def __init__(self, interceptor: Interceptor, errors: Sequence[Exception]) -> None:
        self._interceptor, self._errors = interceptor, errors
        self._wrapped: dict[int, tuple[object, dict[str, Any]]] = {}
        """By its `id`, each object, with the instance attributes that it had in their place."""
        self._wrappers: set[type] = set()
        """The plugin's own `Client` classes that have been seen to call an object within them."""

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        self._interceptor.on_client = self._wrap
        try:
            yield
        finally:
            self._interceptor.on_client = lambda client: None
            while self._wrapped:
                target, earlier = self._wrapped.popitem()[1]
                for name, value in earlier.items():
                    vars(target).pop(name)
                    vars(target).update({} if value is None else {name: value})

    def _wrap(self, target: object, depth: int = _DEPTH) -> None:
        if id(target) in self._wrapped or not _can_be_wrapped(target):
            return
        own = dict(vars(target))
        earlier: dict[str, Any] = {}
        self._wrapped[id(target)] = target, earlier
        for name in dir(target):
            if name[0] != "_" and inspect.isfunction(inspect.getattr_static(target, name, None)):
                earlier[name] = own.get(name)
                vars(target)[name] = self._watched(target, name, getattr(target, name))
        for inner in own.values() if depth else ():
            self._wrap(inner, depth - 1)

    def _watched(self, target: object, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        interceptor = self._interceptor

        @functools.wraps(method)
        def blocking(*args: Any, **options: Any) -> Any:
            with self._call(target, name) as point:
                answer = method(*args, **options)
                if point and point[1]:
                    interceptor.stop_here(*point)
                is_plain = type(answer).__module__ == "contextlib"
                return _Entering(answer, self._wrap) if is_plain and point else answer

        @functools.wraps(method)
        async def waiting(*args: Any, **options: Any) -> Any:
            with self._call(target, name) as point:
                answer = await method(*args, **options)
                if point and point[1]:
                    await interceptor.stop_point(FaultKind.STOP_AFTER, *point)
                return answer

        return waiting if inspect.iscoroutinefunction(method) else blocking

    @contextlib.contextmanager
    def _call(self, target: object, name: str) -> Iterator[tuple[str, bool] | None]:
        """Fail a call if that is due. Give its name and whether it may change something."""
        interceptor, outer = self._interceptor, _within.get()
        if isinstance(outer, Client) and outer is not target:
            # The faults belong to the SDK, so that they meet the plugin's own handling of them.
            self._wrappers.add(type(outer))
        if outer is not None or type(target) in self._wrappers or not interceptor.is_under_test():
            yield None
            return
        trace, call = interceptor.trace, interceptor.call.get()
        operation = f"{type(target).__name__}.{name} in {call or 'a look-up'}"
        changes = call is not None and call.method.startswith("handle_")
        if trace.is_fault_due(FaultKind.UNREACHABLE, operation, changes):
            raise ConnectionError("the kit refused the connection")
        for error in self._errors:
            if trace.is_fault_due(FaultKind.RAISED, f"{operation} ({error!r})", changes):
                raise error.with_traceback(None)
        token = _within.set(target)
        try:
            yield operation, changes
        finally:
            _within.reset(token)
        if trace.is_fault_due(FaultKind.LOST, operation, changes):
            raise TimeoutError("the kit lost the reply")


class _Entering:
    """A context manager that has its value wrapped, such as a connection that a pool lends."""

    def __init__(self, manager: Any, wrap: Callable[[object, int], None]) -> None:
        self._manager, self._wrap = manager, wrap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def __enter__(self) -> Any:
        self._wrap(value := self._manager.__enter__(), 0)
        return value

    def __exit__(self, *error: object) -> Any:
        return self._manager.__exit__(*error)

    async def __aenter__(self) -> Any:
        self._wrap(value := await self._manager.__aenter__(), 0)
        return value

    async def __aexit__(self, *error: object) -> Any:
        return await self._manager.__aexit__(*error)


def _can_be_wrapped(target: object) -> bool:
    kind = type(target)
    is_standard = kind.__module__.partition(".")[0] in (*sys.stdlib_module_names, "anyio", "stoker")
    is_plain = kind.__name__ == "SimpleNamespace" or not is_standard
    return is_plain and isinstance(getattr(target, "__dict__", None), dict)
