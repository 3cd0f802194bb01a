"""Swift's API, which keeps all but an object's content in headers."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from stoker.plugin import Json, NotFound
from stoker_openstack.client import Service, segment
from stoker_openstack.client.faults import Fault

NEWEST: Final = {"X-Newest": "true"}
"""Has Swift ask every replica, since the first may be out of date."""


def path_of(container: str, name: str | None = None) -> str:
    """The path of a container, or of an object. Some proxies refuse an encoded slash."""
    steps = () if name is None else (each and segment(each) for each in name.split("/"))
    return "/".join(("", segment(container), *steps))


class Swift(Service):
    """The object store. Paths start after the account, so the empty one is the account's."""

    types = ("object-store",)
    major = 1

    def is_missing(self, fault: Fault) -> bool:
        """Its errors are plain pages, but only its own have a request's ID."""
        return fault.status == 404 and bool(fault.request_id)

    async def head(self, path: str) -> dict[str, str]:
        """Return the headers, with their names in lower case."""
        return dict((await self.request("HEAD", path, headers=NEWEST)).headers)

    async def head_if_any(self, path: str) -> dict[str, str] | None:
        with suppress(NotFound):
            return await self.head(path)
        return None

    async def set(self, path: str, headers: Mapping[str, str]) -> None:
        """Change some headers of an account or a container. An empty value removes one."""
        if headers:
            await self.request("POST", path, headers=headers)

    async def objects(
        self, container: str, *, most: int | None = None, **query: Json
    ) -> list[Json]:
        """List a container, by name."""
        found: list[Json] = []
        query |= {"format": "json", "limit": most}
        while page := await self.call("GET", path_of(container), query=query, headers=NEWEST):
            found += page
            if most:
                break
            query["marker"] = page[-1]["name"]
        return found

    async def discard(self, path: str) -> None:
        with suppress(NotFound):
            await self.delete(path)

    async def limits(self) -> Mapping[str, Json]:
        """Return the cluster's limits, or none if it does not publish them."""
        root = await self.root()
        reply = await self.cloud.send_as_guest(
            self.name, "GET", root.rpartition("/v1")[0] + "/info"
        )
        with suppress(ValueError, LookupError, TypeError):
            return dict(reply.json()["swift"])
        return {}
