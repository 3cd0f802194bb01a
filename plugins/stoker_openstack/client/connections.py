"""Sends requests on the connection pool, and retries one only when that is safe."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Final

import anyio

from stoker.plugin import Busy, Json, OutcomeUnknown, Refused
from stoker_openstack.client.config import Config
from stoker_openstack.client.faults import Fault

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
        config: Config,
        http: httpx.AsyncClient | None,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self._config, self._http, self._transport = config, http, transport
        self._owned = http is None and transport is None
        self._opening = anyio.Lock()
        self._slots: dict[str, anyio.Semaphore] = {}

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
        """The service's verdict: a reply whose status is below 500, and is not "slow down".

        Otherwise raises `Busy` if nothing can have happened, and `OutcomeUnknown` if it may have.
        `idempotent` says that a method other than GET or HEAD may be repeated.
        """
        http = self._http or await self._open()
        import httpx

        try:
            request = http.build_request(method, url, headers=headers, json=json, content=content)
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
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused(
                    f"cannot trust {place}: {error}; set cacert to its CA's file"
                ) from None
            raise Busy(f"cannot reach {place}: {_reason(error)}") from None
        except httpx.RequestError as error:
            kind = Busy if idempotent else OutcomeUnknown
            raise kind(f"no answer from {place}: {_reason(error)}") from None

        status = response.status_code
        if status in (413, 429) or (status >= 500 and status != 501):
            fault = Fault.of(service, response)
            if status >= 500 and not idempotent:
                raise OutcomeUnknown(str(fault))
            if status != 413 or fault.retry_after:  # with no delay, 413 is a quota and not a rate
                raise Busy(str(fault), retry_after=fault.retry_after)
        return response

    async def _open(self) -> httpx.AsyncClient:
        async with self._opening:
            # Importing httpx and reading the trusted certificates would stall the loop.
            self._http = self._http or await anyio.to_thread.run_sync(self._new_pool)
            return self._http

    def _new_pool(self) -> httpx.AsyncClient:
        import httpx

        if self._transport is not None:
            return httpx.AsyncClient(transport=self._transport, timeout=self._config.timeout)
        return httpx.AsyncClient(
            verify=_tls(self._config),
            timeout=httpx.Timeout(self._config.timeout, connect=min(self._config.timeout, 10)),
            # Apache drops an idle connection at 5 seconds, and a POST must not race with that.
            limits=httpx.Limits(keepalive_expiry=4),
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
    import httpx

    cacert, cert, key = (
        Path(each).expanduser() if each else None
        for each in (config.cacert, config.cert, config.key)
    )
    try:
        if cacert and config.verify:
            context = ssl.create_default_context(cafile=cacert)
        else:
            context = httpx.create_ssl_context(verify=config.verify)
        if cert:
            context.load_cert_chain(cert, key)
    except OSError as error:
        files = " and ".join(str(each) for each in (cacert, cert, key) if each)
        raise Refused(f"cannot load the certificates in {files}: {error.strerror}") from None
    return context
