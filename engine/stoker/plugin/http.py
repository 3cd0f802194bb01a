"""HTTP clients that take proxies and trusted authorities from the variables that `requests` reads.

httpx reads the same variables in its own way. It fails on a prefix in `no_proxy`, and passes over
`REQUESTS_CA_BUNDLE` and the system's trust store.
"""

from __future__ import annotations

import functools
import os
import ssl
from pathlib import Path
from typing import Any, Final
from urllib.request import getproxies

import certifi
import httpx

from stoker.plugin.files import check_certificate_size

_BUNDLES: Final = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


def tls_context(
    cacert: str | None = None,
    cert: str | None = None,
    key: str | None = None,
    *,
    verify: bool = True,
) -> ssl.SSLContext:
    """Return a client's TLS context. It reads files, and raises `OSError` if that fails.

    It trusts `cacert`, which is a file or a folder, or else the bundle that a variable names, or
    else the system's authorities and Mozilla's. `cert` and `key` are the client's own certificate.
    """
    cacert = cacert or next(filter(None, map(os.environ.get, _BUNDLES)), None)
    if verify and not (cacert or cert):
        return _usual_context()
    context = _trusting(cacert) if verify else httpx.create_ssl_context(verify=False)
    if cert:
        check_certificate_size(cert, key)
        context.load_cert_chain(Path(cert).expanduser(), key and Path(key).expanduser())
    return context


@functools.cache
def _usual_context() -> ssl.SSLContext:
    return _trusting(None)


def _trusting(cacert: str | None) -> ssl.SSLContext:
    if cacert:
        path = Path(cacert).expanduser()
        if path.is_dir():
            return ssl.create_default_context(capath=path)
        check_certificate_size(cacert)
        return ssl.create_default_context(cafile=path)
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def proxy_for(url: str) -> str | None:
    """Return the proxy through which the process's variables send a request, if there is one."""
    if not getproxies().keys() - {"no"}:
        return None  # which spares most commands a slow import
    from requests.utils import get_environ_proxies, select_proxy

    proxy = select_proxy(url, get_environ_proxies(url))
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None


class ProxyTransport(httpx.AsyncBaseTransport):
    """Sends each request through the proxy that `proxy_for` gives for its host.

    The options are those of `httpx.AsyncHTTPTransport`, such as `verify`.
    """

    def __init__(self, **options: Any) -> None:
        self._options = options
        self._by_origin: dict[str, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        if origin not in self._by_origin:
            try:
                transport = httpx.AsyncHTTPTransport(proxy=proxy_for(origin), **self._options)
            except (ValueError, httpx.InvalidURL):  # whose message may quote a password
                raise httpx.ProxyError("its proxy's URL is not http, https or socks5") from None
            self._by_origin[origin] = transport
        return await self._by_origin[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_origin.values():
            await transport.aclose()
