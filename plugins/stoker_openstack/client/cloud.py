"""`Cloud`, which holds the login and the connection pool, and finds each service's endpoint."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Final, Generic, Self, TypeVar

import anyio

from stoker.plugin import Busy, Client, Json, Refused, Session
from stoker_openstack.client import discovery, login
from stoker_openstack.client.config import Config
from stoker_openstack.client.connections import ConnectionPool
from stoker_openstack.client.faults import Fault, Rejected, Unreachable
from stoker_openstack.client.idle import IdleLogin, IdleLogins
from stoker_openstack.client.login import Token

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

_FAILURE_CACHE_SECONDS: Final = 10.0
"""How long a failure is reused, so that many resources do not each try a wrong password."""
_RENEW_AT: Final = 0.9
"""Of a token's life. Services pass a token on, so it must outlast the request that brings it."""


class _SingleFlight(Generic[T]):
    """A value that one caller fetches while the others wait. They share its result or its error."""

    def __init__(self, value: T | None = None) -> None:
        self.value = value
        self._lock = anyio.Lock()
        self._failure: tuple[Busy | Refused, float] | None = None

    async def get(self, fetch: Callable[[], Awaitable[T]], stale: T | None = None) -> T:
        async with self._lock:
            if self.value is None or self.value is stale:
                if self._failure and anyio.current_time() < self._failure[1]:
                    raise self._failure[0].with_traceback(None)
                try:
                    self.value = await fetch()
                except (Busy, Refused) as error:
                    self._failure = (error, anyio.current_time() + _FAILURE_CACHE_SECONDS)
                    raise
            return self.value


class Cloud(Client):
    """One project of one cloud. It connects and logs in on first use.

    Args:
        config: Its settings, or a function that reads them, which is called on a thread.
        token: A login that the caller holds already. It is renewed only if `config` says how.
        http: A client to send with. It stays the caller's to close, and brings its own TLS.
        transport: Likewise, a transport.
    """

    def __init__(
        self,
        config: Config | Callable[[], Config],
        *,
        token: Token | None = None,
        http: httpx.AsyncClient | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._config = config
        self._loading = _SingleFlight[Config]()
        self._pool = ConnectionPool(lambda: self.config, http, transport)
        self._token = _SingleFlight(token)
        self._renew_at = math.inf
        if token and not callable(config) and self._renewable:
            left = token.expires - time.time() - token.lifetime * (1 - _RENEW_AT)
            self._renew_at = anyio.current_time() + left
        self._apis: dict[str, _SingleFlight[discovery.Api]] = {}
        self._given = token
        self._idle: IdleLogins | None = None
        """Where it may find an earlier run's login, and leaves its own."""
        self._since: float | None = None
        """When its login was first used, by this run or an earlier one."""

    @property
    def config(self) -> Config:
        if callable(self._config):
            self._config = self._config()
        return self._config

    @property
    def _renewable(self) -> bool:
        return bool(self.config.auth) and login.method_of(self.config.auth) != "token"

    @classmethod
    def create(cls, session: Session) -> Self:
        """Log in as the caller's token, as a tenant's own settings, or else as this process."""
        cloud = cls._with_credentials_of(session)
        cloud._idle = session.client(IdleLogins)
        return cloud

    @classmethod
    def _with_credentials_of(cls, session: Session) -> Self:
        settings, caller = session.settings("openstack"), session.settings("caller")
        if "token" in caller:
            info = json.loads(caller["token_info"])
            config = Config.without_login(json.loads(caller.get("connection", "{}")) | {**settings})
            return cls.from_token(caller["token"], info, config=config)
        if not session.may_use_host_credentials:
            return cls(Config.of_tenant(settings))

        def load() -> Config:
            config = Config.load(settings, os.environ)
            return config.within(caller["project_id"]) if "project_id" in caller else config

        return cls(load)

    @classmethod
    def from_env(
        cls,
        cloud: str = "",
        *,
        http: httpx.AsyncClient | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> Self:
        """The named cloud of clouds.yaml, or else the one that the `OS_*` variables describe."""
        return cls(Config.load({"cloud": cloud}, os.environ), http=http, transport=transport)

    @classmethod
    def from_token(
        cls,
        token: str,
        body: Json,
        *,
        config: Config | None = None,
        http: httpx.AsyncClient | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> Self:
        """Act for a user whose token a server has validated. `body` is Keystone's reply to that."""
        held = Token.parse(token, body)
        return cls(config or Config(), token=held, http=http, transport=transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        idle, self._idle, token = self._idle, None, self._token.value
        if idle is None or token is None or self._since is None:
            await self._pool.aclose()
            return
        apis = {name: each.value for name, each in self._apis.items() if each.value}
        pool = self._pool.fork(lambda: self.config)
        pool.take_over(self._pool)
        await idle.put(
            IdleLogin(self.config, self._given, token, self._renew_at, apis, pool, self._since)
        )

    async def token(self) -> Token:
        """The current login."""
        if self._since is None and self._idle is not None:
            await self._take_idle_login(self._idle)
        held = self._token.value
        if held is not None and anyio.current_time() < self._renew_at:
            return held
        return await self._token.get(self._log_in, stale=held)

    async def scope(self) -> str:
        """Where objects are made. Keystone's IDs are random, so they tell clouds apart too."""
        token = await self.token()
        region = usual = token.region(self.config.region)
        for kind, own in sorted(self.config.services.items()):
            if kind != "identity" and own.get("region_name", usual) != usual:
                region += f", with {kind} in {own['region_name']}"
        if token.project_id:
            return f"project {token.project_id}" + (region and f" in {region}")
        keystone = next((each["id"] for each in token.catalog if each["type"] == "identity"), "")
        owner = f"domain {token.domain_id}" if token.domain_id else "the system"
        return f"{owner} of Keystone {keystone}" + (region and f" in {region}")

    async def root(self, name: str, types: Sequence[str], major: int) -> str:
        """The URL of one major version of a service. It is discovered only if need be."""
        url = await self.endpoint(types)
        return (
            url if discovery.is_versioned(url, major) else (await self.api(name, types, major)).url
        )

    async def api(self, name: str, types: Sequence[str], major: int) -> discovery.Api:
        """What the service says of that version."""
        if name not in self._apis:
            self._apis[name] = _SingleFlight()
        once = self._apis[name]
        return once.value or await once.get(lambda: self._discover(name, types, major))

    async def send(
        self,
        service: str,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str],
        json: Json = None,
        content: bytes | None = None,
    ) -> httpx.Response:
        """Send with the token. A 401 comes before any effect, so even a POST may follow it."""

        async def attempt(token: Token) -> httpx.Response:
            signed = {"Accept": "application/json", "X-Auth-Token": token.value, **headers}
            return await self._pool.send(
                service, method, url, headers=signed, json=json, content=content
            )

        token = await self.token()
        response = await attempt(token)
        if response.status_code != 401:
            return response
        if (renewed := await self.renew(token)) is None:
            advice = "the token has expired or was revoked; ask again with a new one to go on"
            raise Rejected(Fault.of(service, response), advice)
        return await attempt(renewed)

    async def renew(self, stale: Token) -> Token | None:
        """Return a newer login than one that was refused, or None if there can be none."""
        return await self._token.get(self._log_in, stale=stale) if self._renewable else None

    async def send_as_guest(self, service: str, method: str, url: str) -> httpx.Response:
        """Send with no token, to a URL that needs none or carries its own proof."""
        return await self._pool.send(service, method, url, headers={})

    async def endpoint(self, types: Sequence[str]) -> str:
        """The URL that the settings or the catalog give for a service."""
        token, config = await self.token(), self.config
        own = config.of_service(types)
        region = token.region(own.get("region_name", config.region))
        if url := own.get("endpoint"):
            url = url.replace("%(project_id)s", token.project_id).rstrip("/")
            token.check_override(url, types, region)
            return url
        types = [own["service_type"]] if "service_type" in own else types
        interface = own.get("interface", config.interface)
        return token.endpoint(types, interface, region, own.get("service_name", "")).rstrip("/")

    async def _discover(self, name: str, types: Sequence[str], major: int) -> discovery.Api:
        url = await self.endpoint(types)
        said = ""
        # Some services, such as Ironic and Zun, state their microversions only at their root.
        for each in dict.fromkeys((discovery.document_url(url, major), discovery.root_url(url))):
            response = await self.send(name, "GET", each, headers={})
            with suppress(ValueError):
                if api := discovery.choose(url, major, response.json()):
                    return api
            said = said or (f" ({Fault.of(name, response)})" if response.is_error else "")
        raise Refused(f"{url} does not offer version {major} of {name}'s API{said}")

    async def _load_config(self) -> Config:
        if callable(load := self._config):
            self._config = await self._loading.get(lambda: anyio.to_thread.run_sync(load))
        return self.config

    async def _take_idle_login(self, idle: IdleLogins) -> None:
        config = await self._load_config()
        if self._since is not None:  # another caller has come first
            return
        self._since = anyio.current_time()
        if not self._pool.is_open and (found := idle.take(config, self._given)):
            self._token.value, self._renew_at = found.token, found.renew_at
            self._apis |= {name: _SingleFlight(api) for name, api in found.apis.items()}
            self._pool.take_over(found.pool)
            self._since = found.since

    async def _log_in(self) -> Token:
        await self._load_config()
        try:
            if login.is_built_in(self.config.auth.get("auth_type")):
                token = Token.parse(*await self._request_token())
            else:
                token = Token.parse(*await anyio.to_thread.run_sync(self._ask_keystoneauth))
        except (LookupError, TypeError, ValueError):
            raise Refused(
                "cannot log in: what answers at the auth_url is not Keystone, in version 3"
            ) from None
        if self.config.only_project not in (None, token.project_id):
            raise Refused("cannot log in: the server's credentials are bound to another project")
        if self._renewable:
            self._renew_at = anyio.current_time() + token.lifetime * _RENEW_AT
        return token

    def _ask_keystoneauth(self) -> tuple[str, Json]:
        from stoker_openstack.client import other_logins

        config = self.config
        cacert, cert, key = (
            each and str(Path(each).expanduser())
            for each in (config.cacert, config.cert, config.key)
        )
        return other_logins.log_in(
            config.auth_url,
            config.auth,
            verify=config.verify and (cacert or True),
            cert=(cert, key) if key else cert,
            timeout=config.timeout,
        )

    async def _request_token(self) -> tuple[str, Json]:
        auth, url = self.config.auth, login.tokens_url(self.config.auth_url)
        body, headers = login.login_request(auth), {"Accept": "application/json"}
        if body is None:
            headers |= {"X-Auth-Token": auth["token"], "X-Subject-Token": auth["token"]}
        try:
            response = await self._pool.send(
                "Keystone",
                "POST" if body else "GET",
                url,
                headers=headers,
                json=body,
                idempotent=True,
            )
        except Unreachable as error:
            if self._token.value is not None:
                raise
            # A cloud that has never answered is more likely misspelt than busy.
            raise Refused(f"cannot log in: {error}") from None
        if not response.is_success:
            fault = str(Fault.of("Keystone", response))
            if response.status_code == 400:  # it quotes the part of the request that it dislikes
                for secret in filter(None, map(auth.get, login.SECRETS)):
                    fault = fault.replace(repr(secret)[1:-1], "******").replace(secret, "******")
            raise Refused(f"cannot log in: {fault}")
        return response.headers["X-Subject-Token"], response.json()
