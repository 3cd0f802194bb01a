"""Injects faults into a plugin's HTTP requests. It patches the client, so any transport works."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any
from unittest import mock
from urllib.parse import unquote_plus

import httpx

from stoker.testing.interceptor import Call, FaultKind, Interceptor

_ID = re.compile(r"/[^/]*[0-9][^/]*")
_READS = ("GET", "HEAD", "OPTIONS")
_CREDENTIALS = ("authorization", "token", "key", "secret")


@functools.lru_cache(16)
def _cached_ssl_context(files: tuple[str | None, ...], **options: Any) -> ssl.SSLContext:
    return httpx.create_ssl_context(**options)


def _ssl_context(**options: Any) -> ssl.SSLContext:
    """Load the certificates once. Each of a contract's hundreds of engines makes a new client."""
    files = tuple(map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))
    return _cached_ssl_context(files, **options)


class _Exchange:
    """One HTTP request, and the points at which a fault can be injected into it."""

    def __init__(self, interceptor: Interceptor, request: httpx.Request) -> None:
        self._trace, self._request = interceptor.trace, request
        caller = interceptor.call.get() or "a look-up"
        self._is_delete = isinstance(caller, Call) and caller.method == "handle_delete"
        if isinstance(caller, Call):
            interceptor.uses_httpx = interceptor.uses_service = True
        # A look-up or a preflight may ask by POST, as to have a document validated.
        self.changes = request.method not in _READS and isinstance(caller, Call)
        self.shown = f"{request.method} {request.url.path} in {caller}"
        self.operation = f"{request.method} {_ID.sub('/*', request.url.path)} in {caller}"

    def _is_fault_due(self, kind: FaultKind) -> bool:
        return self._trace.is_fault_due(kind, self.operation, self.changes, self.shown)

    def intercept(self) -> httpx.Response | None:
        """Inject a fault that keeps the request from its service, if one is due."""
        if self._is_fault_due(FaultKind.UNREACHABLE):
            raise httpx.ConnectError("the kit refused the connection", request=self._request)
        if self._is_fault_due(FaultKind.UNAVAILABLE):
            return httpx.Response(503, text="the kit says: try later", request=self._request)
        deletes = self._is_delete and self.changes
        if (deletes or self._trace.is_outage) and self._is_fault_due(FaultKind.BROKEN):
            return httpx.Response(500, text="the kit says: it broke", request=self._request)
        if deletes and self._is_fault_due(FaultKind.CONFLICT):
            return httpx.Response(409, text="the kit says: it is in use", request=self._request)
        return None

    def deliver(self, response: httpx.Response) -> httpx.Response:
        request = self._request
        with contextlib.suppress(httpx.StreamError):
            body = request.content if self.changes else response.content
            text = f"{unquote_plus(request.url.query.decode())} {body.decode(errors='replace')}"
            self._trace.requests.append((self.changes, text))
        if self._is_fault_due(FaultKind.LOST):
            raise httpx.ReadTimeout("the kit lost the reply", request=request)
        return response


@contextlib.contextmanager
def watch_requests(
    interceptor: Interceptor, on_credential: Callable[[str], None]
) -> Iterator[None]:
    """Intercept the httpx requests that the kit's own engines make, and leave all others alone."""
    send_async, send_sync = httpx.AsyncClient.send, httpx.Client.send
    sending = ContextVar("sending", default=False)  # a transport may have a client of its own

    @contextlib.contextmanager
    def exchange(request: httpx.Request) -> Iterator[_Exchange]:
        token = sending.set(True)
        try:
            yield _Exchange(interceptor, request)
        finally:
            sending.reset(token)
            for name, value in request.headers.items():
                if name.endswith(_CREDENTIALS) and "idempotency" not in name:
                    on_credential(value.rpartition(" ")[2])

    async def on_loop(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> Any:
        if sending.get() or not interceptor.is_under_test():
            return await send_async(client, request, **options)
        with exchange(request) as this:
            if refusal := this.intercept():
                return refusal
            response = await send_async(client, request, **options)
            if this.changes:
                await interceptor.stop_point(FaultKind.STOP_AFTER, this.operation, True, this.shown)
            return this.deliver(response)

    def on_thread(client: httpx.Client, request: httpx.Request, **options: Any) -> Any:
        if sending.get() or not interceptor.is_under_test():
            return send_sync(client, request, **options)
        with exchange(request) as this:
            return this.intercept() or this.deliver(send_sync(client, request, **options))

    with (
        mock.patch("httpx._transports.default.create_ssl_context", _ssl_context),
        mock.patch.object(httpx.AsyncClient, "send", on_loop),
        mock.patch.object(httpx.Client, "send", on_thread),
    ):
        yield
