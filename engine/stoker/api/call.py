"""`Endpoint` declares a route, and `Call` is what its handler receives."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

import anyio
from starlette.requests import Request

from stoker import Tenant
from stoker.api.access import Identity, media_type
from stoker.api.errors import Refusal
from stoker.api.inputs import Fields, Query, check_names, read_json
from stoker.api.trusts import Trusts
from stoker.plugin import Json

T = TypeVar("T")

_MANY = 200


class Call:
    """An authenticated request, with its caller and the tenant that it acts on."""

    def __init__(
        self,
        request: Request,
        who: Identity,
        tenant: Tenant,
        max_body: int,
        for_all_projects: Callable[[Call], Awaitable[list[Call]]],
        trusts: Trusts | None,
    ) -> None:
        self.trusts = trusts
        self.request, self.who, self.tenant, self.max_body = request, who, tenant, max_body
        self._for_all_projects = for_all_projects
        self.params: dict[str, str] = request.path_params
        self.query = Query(request.query_params)
        self._base = f"{root_url(request)}/v1/{who.project}"

    def url(self, *steps: str) -> str:
        return "/".join([self._base, *(quote(step, safe="") for step in steps)])

    async def projects(self) -> list[Call]:
        """Return a copy of this call for each project that a list is to cover."""
        return await self._for_all_projects(self) if self.query.flag("global_tenant") else [self]

    def delegating(self, stack_name: str) -> AbstractAsyncContextManager[None]:
        """Return a context for posting a request whose run may have to go on without the caller."""
        if self.trusts and self.who.token_info:
            return self.trusts.delegating(self.who, stack_name)
        return nullcontext()

    async def json(self) -> Json:
        data = await read_json(self.request, self.max_body)
        # A web page can send these content types to any server, but only if it adds no header.
        lax = ("", "text/plain") if "x-auth-token" in self.request.headers else ()
        if data is not None and media_type(self.request) not in ("application/json", *lax):
            raise Refusal(415, "send the body with Content-Type: application/json")
        return data

    async def body(self, known: Collection[str]) -> Fields:
        if not isinstance(data := await self.json(), dict):
            raise Refusal(400, "the body must be a JSON object")
        check_names(data, known, "field")
        return Fields(data)


class Endpoint(NamedTuple):
    """A route under `/v1/{project}`."""

    methods: str
    path: str
    handle: Callable[[Call], Awaitable[Json]]
    """Returns a `Response`, or the JSON data of a 200 response."""
    query: Collection[str] | None = ()
    """The query parameters that it accepts. None for a redirect, which passes all of them on."""
    for_readers: bool | None = None
    """Whether a read-only caller may use it. By default, only with GET."""
    for_guests: bool = False
    """Whether an adopted resource may use it for itself, with a login that Heat made."""


def root_url(request: Request) -> str:
    """Return the URL at which the API is mounted, as this client reached it."""
    url, mount = request.url, quote(request.scope.get("root_path", ""))
    # A proxy that ends TLS passes the public host on, but not the scheme or a prefix that it took.
    public: str = request.scope["app"].url or ""
    if urlsplit(public).netloc in (url.netloc, request.headers.get("x-forwarded-host")):
        return public.rstrip("/")
    return f"{url.scheme}://{url.netloc}{mount}"


def link(href: str, rel: str = "self") -> Json:
    return {"href": href, "rel": rel}


def timestamp(seconds: float) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None


async def off_loop_if_many(items: Sequence[object], work: Callable[[], T]) -> T:
    """Call `work`, in a thread if there are so many items that it would hold up the loop."""
    return await anyio.to_thread.run_sync(work) if len(items) > _MANY else work()
