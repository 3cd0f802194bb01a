"""Sends requests on the connection pool, and retries one only when that is safe."""

from __future__ import annotations

import ssl
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Final

import anyio

from stoker.plugin import Busy, Json, OutcomeUnknown, Refused
from stoker_openstack.client.config import Config
from stoker_openstack.client.faults import Fault, Unreachable

if TYPE_CHECKING:
    import httpx

_PAUSES: Final = (0.25, 1.0)
"""Seconds before each further try. After these, it is for the engine to try again."""
_LONGEST_PAUSE: Final = 5.0
_MOST_REDIRECTS: Final = 3


class ConnectionPool:
    """The HTTP connections to a cloud. They are opened on first use, unless the caller has some."""

    def __init__(
        self,
        config: Callable[[], Config],
        http: httpx.AsyncClient | None,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self._get_config, self._http, self._transport = config, http, transport
        self._owned = http is None and transport is None
        self._opening = anyio.Lock()
        self._slots: dict[str, anyio.Semaphore] = {}

    @property
    def _config(self) -> Config:
        return self._get_config()

    @property
    def is_open(self) -> bool:
        return self._http is not None or self._opening.locked()

    def fork(self, config: Callable[[], Config]) -> ConnectionPool:
        """Return a pool with other settings. If this one has the caller's client, so has that."""
        return ConnectionPool(config, None if self._owned else self._http, self._transport)

    def take_over(self, other: ConnectionPool) -> None:
        """Go on with the connections of a pool that has the same settings. This one has none."""
        self._http, other._http = other._http, None

    async def aclose(self) -> None:
        if self._owned and self._http is not None:
            http, self._http = self._http, None
            await http.aclose()

    async def send(
        self,
        service: str,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str],
        json: Json = None,
        content: bytes | None = None,
        idempotent: bool = False,
    ) -> httpx.Response:
        """The service's answer, which may be a refusal, but is not "slow down".

        Otherwise raises `Busy` if nothing can have happened, and `OutcomeUnknown` if it may have.
        `idempotent` says that a method other than GET or HEAD may be repeated.
        """
        http = self._http or await self._open()
        import httpx

        try:
            # Swift keeps users' text in headers, as UTF-8.
            raw = {name.encode("ascii"): value.encode() for name, value in headers.items()}
            request = http.build_request(method, url, headers=raw, json=json, content=content)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise Refused(f"cannot make a request for {service}: {error}") from None
        idempotent = idempotent or method in ("GET", "HEAD")
        for pause in _PAUSES:
            try:
                return await self._attempt(http, service, request, idempotent)
            except Busy as busy:
                if (busy.retry_after or 0) > _LONGEST_PAUSE:
                    raise
                await anyio.sleep(pause if busy.retry_after is None else busy.retry_after)
        return await self._attempt(http, service, request, idempotent)

    async def _attempt(
        self, http: httpx.AsyncClient, service: str, request: httpx.Request, idempotent: bool
    ) -> httpx.Response:
        import httpx

        if service not in self._slots:
            self._slots[service] = anyio.Semaphore(self._config.concurrency)
        place = f"{service} at {_origin(request.url)}"
        try:
            async with self._slots[service]:
                response = await _follow(http, service, request, idempotent)
        except httpx.UnsupportedProtocol:
            raise Refused(f"the URL of {service} must start with https:// or http://") from None
        except httpx.LocalProtocolError:  # whose message may quote the token
            raise Refused(f"a header for {service} holds a character that HTTP forbids") from None
        except (
            httpx.ConnectError,
            httpx.ConnectTimeout,
            httpx.PoolTimeout,
            httpx.ProxyError,
        ) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused(
                    f"cannot trust {place}: {error}; set cacert to its CA's file"
                ) from None
            raise Unreachable(f"cannot reach {place}: {_reason(error)}") from None
        except httpx.RequestError as error:
            kind = Busy if idempotent else OutcomeUnknown
            raise kind(f"no answer from {place}: {_reason(error)}") from None

        if response.is_error:
            fault = Fault.of(service, response)
            if not (fault.is_answer or idempotent):
                raise OutcomeUnknown(str(fault))
            # With no delay, 413 is a quota and not a rate.
            if (
                not fault.is_answer
                or fault.status == 429
                or (fault.status == 413 and fault.retry_after)
            ):
                raise Busy(str(fault), retry_after=fault.retry_after)
        return response

    async def _open(self) -> httpx.AsyncClient:
        async with self._opening:
            # Importing httpx and reading the trusted certificates would stall the loop.
            self._http = self._http or await anyio.to_thread.run_sync(self._new_pool)
            return self._http

    def _new_pool(self) -> httpx.AsyncClient:
        import httpx

        from stoker.plugin import ProxyTransport

        return httpx.AsyncClient(
            # Apache drops an idle connection at 5 seconds, and a POST must not race with that.
            transport=self._transport
            or ProxyTransport(verify=_tls(self._config), limits=httpx.Limits(keepalive_expiry=4)),
            timeout=httpx.Timeout(self._config.timeout, connect=min(self._config.timeout, 10)),
        )


async def _follow(
    http: httpx.AsyncClient, service: str, request: httpx.Request, idempotent: bool
) -> httpx.Response:
    """httpx would take the token to any host, and would turn a redirected POST into a GET."""
    for _ in range(_MOST_REDIRECTS + 1):
        response = await http.send(request, follow_redirects=False)
        onward = response.next_request
        if onward is None:
            return response
        if _origin(onward.url) != _origin(request.url) or onward.method != request.method:
            # Only 307 and 308 say that nothing was done. A 303 may point at what was made.
            kind = Refused if idempotent or response.status_code in (307, 308) else OutcomeUnknown
            raise kind(
                f"{service} redirects to {_origin(onward.url)}{onward.url.path}; "
                "if that is its address, set it as the auth_url or as an endpoint override"
            )
        request = onward
    raise Refused(f"{service} redirects without end")


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _reason(error: Exception) -> str:
    return str(error) or type(error).__name__


def _tls(config: Config) -> ssl.SSLContext:
    from stoker.plugin import tls_context

    if config.authority and config.verify:
        import ssl

        try:
            return ssl.create_default_context(cadata=config.authority)
        except (ssl.SSLError, TypeError):
            raise Refused("ca_cert must be the PEM text of a certificate") from None
    files = config.cacert, config.cert, config.key
    try:
        return tls_context(*files, verify=config.verify)
    except OSError as error:
        named = " and ".join(filter(None, files)) or "the bundle that a variable names"
        raise Refused(f"cannot load the certificates in {named}: {error.strerror}") from None
