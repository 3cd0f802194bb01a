"""The ASGI app, which authenticates each request, checks it and passes it to its handler."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TypedDict

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route, Router
from starlette.types import Message, Receive, Scope, Send

from stoker import Clients, Engine, Limits, StokerError, StoreError, Tenant
from stoker.api import discovery
from stoker.api.access import PROJECT, Authenticator, Identity, Loopback
from stoker.api.call import Call, Endpoint
from stoker.api.encoding import respond
from stoker.api.errors import Refusal, as_refusal, not_found
from stoker.api.guests import GuestRoutes
from stoker.api.inputs import check_length, check_names, check_path
from stoker.api.keystone import Keystone, connection_settings
from stoker.api.routes import ENDPOINTS
from stoker.api.software import SoftwareRoutes, with_configs
from stoker.api.trusts import Trusts
from stoker.ledger.records import new_id
from stoker.ledger.server import SIGNALS, signal_url

_log = logging.getLogger("stoker.api")

_MAX_BODY = 16 * 1024 * 1024
_SIGNAL_KEY = re.compile(r"(/signals/[^/]+/).+")


class Terms(TypedDict, total=False):
    """The keywords of `Engine.tenant` that a host may choose for each caller."""

    limits: Limits
    allow: Collection[str]
    clients: Clients
    settings: Mapping[str, Mapping[str, str]]


class Api:
    """Heat's API at `/v1/<project>`, where a project is a namespace of the engine.

    Args:
        engine: The engine to serve. The host enters and leaves it.
        auth: Identifies callers. The default admits this process's user, with no token.
        url: Where alarms and servers reach this app. Without it, there are no signal URLs.
        terms: Gives each caller its limits, allowed types, clients and settings.
        own_credentials: Share the credentials of the engine and of this process with every caller.
            Without it, only a caller that `Loopback` admits gets them, since they are that user's.
        max_body: The largest request body, in bytes.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        auth: Authenticator | None = None,
        url: str | None = None,
        terms: Callable[[Identity], Terms] = lambda who: {},
        own_credentials: bool = False,
        max_body: int = _MAX_BODY,
    ) -> None:
        self._engine, self._auth, self._terms = engine, auth or Loopback(), terms
        self._shares_credentials = bool(own_credentials) or isinstance(self._auth, Loopback)
        self._max_body, self.url = max_body, url
        if url:
            engine.set_signal_url(lambda stack, key: signal_url(url, stack, key))
        self._is_announced = not url
        self._trusts = Trusts(engine) if isinstance(self._auth, Keystone) else None
        self._guests = GuestRoutes(engine, self, self._auth, max_body)
        self.routes = [
            *discovery.routes(self._guests.cfn_poll),
            *self._guests.routes(),
            *(
                Route(
                    f"/v1/{{project}}{each.path}",
                    self._authorized(each),
                    methods=each.methods.split(),
                )
                for each in (*ENDPOINTS, *SoftwareRoutes(engine).endpoints())
            ),
        ]
        self._router = Router(self.routes, redirect_slashes=False)

    async def announce(self) -> None:
        """Record `url` in the ledger, so that an engine with no server makes the same signal URLs.

        The first request does this too.
        """
        if not self._is_announced and self.url:
            await self._engine.server_records.put(*SIGNALS, self.url)
            self._is_announced = True

    def unattended(self, namespace: str) -> Tenant:
        """Return a project's tenant for work that no user is making. Pass this as `resume`."""
        return self._tenant(Identity(namespace))

    def _tenant(self, who: Identity) -> Tenant:
        engine, namespace, terms = self._engine, who.project, self._terms(who).copy()
        if (clients := terms.get("clients")) is None:
            # A ready-made client cannot be limited to a caller's token or to one cloud project.
            shares_clients = self._shares_credentials and not (
                who.token or self._auth.cloud_projects
            )
            clients = engine.tenant(namespace, share_credentials=shares_clients).clients
        if self._trusts:
            clients = self._trusts.with_trust(clients, who)
        terms["clients"] = with_configs(clients, engine, who.project)
        terms["settings"] = {**terms.get("settings", {}), "caller": self._caller_settings(who)}
        return engine.tenant(
            namespace, actor=who.user, share_credentials=self._shares_credentials, **terms
        )

    def _caller_settings(self, who: Identity) -> dict[str, str]:
        """Return the settings that tell a plugin whose rights a run has in OpenStack."""
        if who.token:
            return {
                "token": who.token,
                "token_info": json.dumps(who.token_info),
                "connection": json.dumps(connection_settings(self._engine.settings("openstack"))),
            }
        # Where projects are the cloud's own, a run must stay within the project of its stack.
        return {"project_id": who.project} if self._auth.cloud_projects else {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._router(scope, receive, send)
            return

        async def send_and_hide_signal_key(message: Message) -> None:
            if message["type"] == "http.response.start":
                request_id = b"x-openstack-request-id", f"req-{new_id()}".encode()
                message = {**message, "headers": [*message["headers"], request_id]}
                if b"Signature=" in scope["query_string"]:
                    scope["query_string"] = b""
                # The server writes its access log from this same scope.
                scope["path"] = _SIGNAL_KEY.sub(r"\1-", scope["path"])
                scope["raw_path"] = scope["path"].encode(errors="replace")
            await send(message)

        try:
            if scope["method"] == "OPTIONS":
                await self._options(scope)(scope, receive, send_and_hide_signal_key)
                return
            # With an "app", the router raises its 404 and 405 in place of answering them.
            await self._router({**scope, "app": self}, receive, send_and_hide_signal_key)
        except ClientDisconnect:
            pass
        except Exception as error:
            await _refusal_for(error).response()(scope, receive, send_and_hide_signal_key)

    def _options(self, scope: Scope) -> Response:
        """Say which methods a path has. No header lets another site's page use them."""
        fitting = [each for each in self.routes if each.matches(scope)[0] is not Match.NONE]
        if not fitting:
            raise not_found("there is no such route")
        methods = sorted({"OPTIONS"}.union(*(each.methods or () for each in fitting)))
        return Response(status_code=204, headers={"Allow": ",".join(methods)})

    def _authorized(self, endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
        async def serve(request: Request) -> Response:
            check_length(request, self._max_body)
            project = request.path_params["project"]
            if endpoint.for_guests and (answer := await self._guests.as_heats_user(request)):
                return answer
            who = await self._auth.identify(request, project)
            if who.project != project:
                raise Refusal(403, "the token is for another project", "Forbidden")
            reads = request.method in ("GET", "HEAD")
            if who.read_only and not (
                reads if endpoint.for_readers is None else endpoint.for_readers
            ):
                raise Refusal(403, "the token's roles do not allow this", "Forbidden")
            if not PROJECT.fullmatch(project):
                raise not_found("a project's name is letters, digits and _ . @ -")
            check_path(request)
            await self.announce()
            if endpoint.query is not None:
                check_names(request.query_params, endpoint.query, "query parameter")
            answer = await endpoint.handle(self._call(request, who))
            return answer if isinstance(answer, Response) else await respond(answer)

        return serve

    def _call(self, request: Request, who: Identity) -> Call:
        return Call(
            request,
            who,
            self._tenant(who),
            self._max_body,
            self._calls_for_all_projects,
            self._trusts,
        )

    async def _calls_for_all_projects(self, call: Call) -> list[Call]:
        if not isinstance(self._auth, Loopback):
            message = (
                "a token is good for its own project only, so global_tenant is refused; "
                "`openstack stack list` sends it for --all-projects and --long"
            )
            raise Refusal(403, message, "Forbidden")
        in_use = {*await self._engine.namespaces(), *await self._engine.software.namespaces()}
        projects = sorted(filter(PROJECT.fullmatch, in_use | {call.who.project}))
        return [self._call(call.request, Identity(project)) for project in projects]


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        message = "there is no such route" if error.status_code == 404 else error.detail.lower()
        return Refusal(error.status_code, message, headers=error.headers)
    if isinstance(error, StoreError):
        _log.error("a request failed: %s", error)
    if isinstance(error, StokerError):
        return as_refusal(error)
    _log.error("a fault in stoker ended a request", exc_info=error)
    return Refusal(500, "a fault in stoker ended the request; the server's log has it")
