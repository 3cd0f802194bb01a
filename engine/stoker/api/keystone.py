"""Authenticates callers by their Keystone tokens."""

from __future__ import annotations

import contextlib
import logging
import re
import time
from collections.abc import Callable, Collection, Mapping
from datetime import datetime

import httpx
from starlette.requests import Request

from stoker.api.access import Identity, digest, token_of
from stoker.api.errors import Refusal
from stoker.plugin import Json, ProxyTransport, tls_context

_log = logging.getLogger("stoker.api")

_MOST_CACHED = 1_000
_TIMEOUT = 15
_CONNECTION_SETTING = re.compile(
    r"(.+[-_])?(region[-_]name|interface|endpoint[-_]type)|cacert|verify|insecure|api[-_]timeout"
    r"|concurrency|poll[-_]interval|.+[-_](endpoint[-_]override|service[-_](type|name))",
    re.IGNORECASE,
)


def connection_settings(openstack: Mapping[str, str]) -> dict[str, str]:
    """Return the OpenStack settings that say how to reach the cloud, without any credential."""
    return {name: each for name, each in openstack.items() if _CONNECTION_SETTING.fullmatch(name)}


class Keystone:
    """Validates each token with that same token, so the server needs no account of its own.

    Args:
        url: Keystone's address, with or without `/v3`.
        writers: The roles that may do everything in their project.
        readers: The roles that may only read. As in OpenStack, the case of a role does not matter.
        cache_seconds: How long an answer is trusted, and so how late a revocation is seen.
        cacert: The path of the certificates to trust, in place of the usual ones.
        http: A client to ask with. It stays the caller's to close, and brings its own TLS.
        clock: Seconds since the epoch.
    """

    cloud_projects = True

    def __init__(
        self,
        url: str,
        *,
        writers: Collection[str] = ("member", "_member_", "admin"),
        readers: Collection[str] = ("reader",),
        cache_seconds: float = 30.0,
        cacert: str | None = None,
        http: httpx.AsyncClient | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        root = re.sub(r"(/v3)?/*$", "", url, count=1)
        self._url = f"{root}/v3/auth/tokens"
        self._challenge = {"WWW-Authenticate": f'Keystone uri="{root}"'}
        self._writers, self._readers = ({*map(str.lower, each)} for each in (writers, readers))
        self._cache_seconds, self._http, self._clock = cache_seconds, http, clock
        self._tls = tls_context(cacert)  # made once, because that is slow
        self._cache: dict[bytes, tuple[Json, float]] = {}

    async def identify(self, request: Request, project: str) -> Identity:
        info = await self.token_info(request)
        about = info["token"]
        roles = {each["name"].lower() for each in about.get("roles", ())}
        if not about.get("project", {}).get("id"):
            raise Refusal(403, "the token is not scoped to a project", "Forbidden")
        if not roles & (self._writers | self._readers):
            wanted = ", ".join(sorted(self._writers | self._readers))
            raise Refusal(403, f"the token has none of the roles {wanted}", "Forbidden")
        read_only, token = not roles & self._writers, token_of(request)
        return Identity(about["project"]["id"], about["user"]["name"], read_only, token, info)

    async def token_info(self, request: Request) -> Json:
        """Return what Keystone says of a request's token, or raise `Refusal` if it is not valid."""
        token = token_of(request, self._challenge)
        key = digest(token)
        if (cached := self._cache.get(key)) and self._clock() < cached[1]:
            return cached[0]
        info, expiry = await self._validate(token)
        now = self._clock()
        self._cache = {k: each for k, each in self._cache.items() if now < each[1]}
        if len(self._cache) < _MOST_CACHED:
            self._cache[key] = info, min(expiry, now + self._cache_seconds)
        return info

    async def _validate(self, token: str) -> tuple[Json, float]:
        invalid = Refusal(401, "the token is not valid, or has expired", headers=self._challenge)
        try:
            reply = await self._request_token_info(token)
            if reply.status_code in (400, 401, 403, 404):
                raise invalid
            info = reply.raise_for_status().json()
            about = info["token"]
            expiry = datetime.fromisoformat(about["expires_at"]).timestamp()
            for each in (about["user"], *about.get("roles", ())):
                str.lower(each["name"])  # a reply of another shape is Keystone's fault
        except (httpx.HTTPError, LookupError, TypeError, ValueError) as error:
            _log.warning("Keystone could not validate a token: %s", type(error).__name__)
            raise Refusal(503, "Keystone could not validate the token; try again") from None
        if expiry <= self._clock():
            raise invalid
        return info, expiry

    async def _request_token_info(self, token: str) -> httpx.Response:
        async with contextlib.AsyncExitStack() as exits:
            http = self._http or await exits.enter_async_context(
                httpx.AsyncClient(transport=ProxyTransport(verify=self._tls), timeout=_TIMEOUT)
            )
            headers = {"X-Auth-Token": token, "X-Subject-Token": token}
            return await http.get(self._url, headers=headers)
