"""The class that each service's API extends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Self, TypedDict, Unpack
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from stoker.plugin import Busy, Client, Json, NotFound, OutcomeUnknown, Refused, Session
from stoker_openstack.client.cloud import Cloud
from stoker_openstack.client.discovery import version_of
from stoker_openstack.client.faults import Fault, Missing, Rejected

if TYPE_CHECKING:
    import httpx


def segment(text: str) -> str:
    """An ID or a name as one step of a path. Everything that a user wrote goes through this."""
    if not text:  # the request would go to the whole collection
        raise NotFound("no object has an empty ID")
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


class RequestOptions(TypedDict, total=False):
    """What a request may have besides its method, path and body."""

    query: Mapping[str, Json]
    headers: Mapping[str, str]
    version: str | None
    """The microversion, in place of the service's."""


class Service(Client):
    """One API of the run's cloud, as `ctx.client(Neutron)`. Messages use the class's name.

    Paths start after the version, as `/networks` does. A failure raises `Busy` or `Rejected` where
    nothing happened, `Missing` where the object is gone, and otherwise `OutcomeUnknown`.
    """

    types: ClassVar[tuple[str, ...]]
    """Its types in the catalog, the preferred one first."""
    major: ClassVar[int]
    """The major version of its API."""
    microversion_name: ClassVar[str | None] = None
    """Its name in the header `OpenStack-API-Version`, such as `compute`."""
    microversion_header: ClassVar[str | None] = None
    """A header of its own, for a service that does not read that one in every release."""
    microversion: ClassVar[str | None] = None
    """What a request asks for, unless it names another."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.name = type(self).__name__

    @classmethod
    def create(cls, session: Session) -> Self:
        return cls(session.client(Cloud))

    def is_busy(self, fault: Fault) -> bool:
        """Whether a refusal will pass if one waits, as some with status 409 do."""
        return False

    def is_missing(self, fault: Fault) -> bool:
        """Whether a refusal means that the object does not exist."""
        return fault.names_missing_object

    @classmethod
    async def require(cls, session: Session) -> None:
        """Refuse a service that the login's catalog does not have.

        With no login there is no telling, and a plan is still of use, such as in a review.
        """
        try:
            token = await (cloud := session.client(cls).cloud).token()
        except Refused:
            return
        if token.catalog:
            await cloud.endpoint(cls.types)

    async def root(self) -> str:
        """Return the URL at which its paths start."""
        return await self.cloud.root(self.name, self.types, self.major)

    async def supports(self, version: str) -> bool:
        """Whether the service is at least as new as a microversion, such as `2.52`."""
        api = await self.cloud.api(self.name, self.types, self.major)
        return api.newest >= version_of(version)

    async def negotiate(self, newest: str) -> str:
        """Return the latest microversion that the service has, up to one that the caller knows."""
        api = await self.cloud.api(self.name, self.types, self.major)
        return ".".join(map(str, min(api.newest, version_of(newest))))

    async def get(self, path: str, *, version: str | None = None, **query: Json) -> Json:
        return await self.call("GET", path, query=query, version=version)

    async def post(self, path: str, body: Json, *, version: str | None = None) -> Json:
        return await self.call("POST", path, body, version=version)

    async def put(self, path: str, body: Json = None, *, version: str | None = None) -> Json:
        return await self.call("PUT", path, body, version=version)

    async def delete(self, path: str, *, version: str | None = None, **query: Json) -> None:
        await self.request("DELETE", path, query=query, version=version)

    async def list(
        self,
        path: str,
        key: str | None,
        query: Mapping[str, Json],
        *,
        version: str | None = None,
        one_page: bool = False,
    ) -> list[Json]:
        """The items of every page. They are under `key`, or else each page is a bare list."""
        items: list[Json] = []
        asked, markers = dict(query), set()
        while True:
            page = await self.call("GET", path, query=asked, version=version)
            if key is None or one_page:
                return [*(page if key is None else page[key])]
            items += page[key]
            # Only the place in the list is taken from a link. Its host may be wrong, and some
            # services garble the filters.
            place = dict(parse_qsl(urlsplit(_next_link(page, key)).query))
            marker = place.get("marker") or place.get("offset")
            if not page[key] or not marker or marker in markers:
                return items
            markers.add(marker)
            asked |= {name: place[name] for name in ("marker", "offset", "limit") if name in place}

    async def call(
        self, method: str, path: str, body: Json = None, **options: Unpack[RequestOptions]
    ) -> Json:
        """The reply's JSON, or None if it has no body."""
        response = await self.request(method, path, body, **options)
        try:
            return response.json() if response.content else None
        except ValueError:
            kind = Refused if method == "GET" else OutcomeUnknown
            raise kind(f"{self.name}'s answer to {method} {path} is not JSON") from None

    async def request(
        self, method: str, path: str, body: Json = None, **options: Unpack[RequestOptions]
    ) -> httpx.Response:
        """A successful reply. Bytes are sent as they are; a list in a query repeats its key."""
        headers = dict(options.get("headers", {}))
        if self.microversion_name and (version := options.get("version") or self.microversion):
            if not await self.supports(version):
                raise Refused(
                    f"this needs version {version} of {self.name}'s API; the cloud's is older"
                )
            headers["OpenStack-API-Version"] = f"{self.microversion_name} {version}"
            if self.microversion_header:
                headers[self.microversion_header] = version
        url = await self.root() + path
        given = options.get("query", {})
        if query := {name: value for name, value in given.items() if value is not None}:
            url += "?" + urlencode(query, doseq=True, quote_via=quote)
        json, content = (None, body) if isinstance(body, bytes) else (body, None)
        response = await self.cloud.send(
            self.name, method, url, headers=headers, json=json, content=content
        )
        if response.is_success:
            return response
        fault = Fault.of(self.name, response)
        if self.is_busy(fault):
            raise Busy(str(fault), retry_after=fault.retry_after)
        if self.is_missing(fault):
            raise Missing(fault)
        if fault.status == 404:
            raise Rejected(fault, f"the endpoint is wrong, or does not offer {method} {path}")
        raise Rejected(fault)


def _next_link(page: Json, key: str) -> str:
    links = page.get(f"{key}_links") or page.get("links") or ()
    if isinstance(links, dict):  # Keystone
        return links.get("next") or ""
    listed = (each["href"] for each in links if each["rel"] == "next")
    return next(listed, page.get("next") or "")  # Glance has the latter
