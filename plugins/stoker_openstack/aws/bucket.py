"""S3's buckets, as containers of Swift."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, Literal

from stoker.plugin import Attribute, Context, Invalid, Json, Session, Struct, dump, prop
from stoker_openstack.client import Cloud
from stoker_openstack.swift.base import BaseContainer
from stoker_openstack.swift.headers import (
    CONTAINER,
    READ,
    WRITE,
    as_headers,
    check_metadata,
    check_text,
    header_of,
)

_TAG: Final = f"{CONTAINER}s3-tag-"
_PAGES: Final = {"IndexDocument": f"{CONTAINER}web-index", "ErrorDocument": f"{CONTAINER}web-error"}
_SHARED: Final = ("PublicRead", "PublicReadWrite", "AuthenticatedRead")


class Website(Struct):
    index: str | None = prop("The object to show for a folder.", name="IndexDocument", default=None)
    error: str | None = prop("The object to show for an error.", name="ErrorDocument", default=None)


class Tag(Struct):
    key: str = prop("Its name.", name="Key")
    value: str = prop("Its value.", name="Value")


class Bucket(BaseContainer):
    """A container of Swift with a unique name. It must be empty when it is deleted."""

    access: (
        Literal[
            "Private",
            "PublicRead",
            "PublicReadWrite",
            "AuthenticatedRead",
            "BucketOwnerRead",
            "BucketOwnerFullControl",
        ]
        | None
    ) = prop(
        "Who may use it besides its owners. AuthenticatedRead lets the project's users read, and "
        "PublicReadWrite lets any user of the cloud write.",
        name="AccessControl",
        default=None,
        update_allowed=True,
    )
    website: Website | None = prop(
        "Its pages as a static site.",
        name="WebsiteConfiguration",
        default=None,
        update_allowed=True,
    )
    tags: list[Tag] = prop("Its labels.", name="Tags", default=[], update_allowed=True)

    attributes = {
        "DomainName": Attribute("The host of its URL."),
        "WebsiteURL": Attribute("Its URL."),
    }

    def validate(self) -> None:
        if len(self._tags()) < len(self.tags):
            raise Invalid("has a key twice", "Tags")
        check_metadata(self._tags(), "Tags")
        for name, page in self._pages().items():
            check_text(page, "WebsiteConfiguration", name)

    def _tags(self) -> dict[str, str]:
        return {each.key: each.value for each in self.tags}

    def _pages(self) -> dict[str, str | None]:
        site = self.website or Website()
        return {"IndexDocument": site.index, "ErrorDocument": site.error}

    async def headers(self, ctx: Session) -> dict[str, str]:
        readers = ".r:*" if self.access in _SHARED else ""
        if self.access == "AuthenticatedRead":
            readers = f"{(await ctx.client(Cloud).token()).project_id}:*"
        return {
            READ: readers,
            WRITE: "*:*" if self.access == "PublicReadWrite" else "",
            **{_PAGES[name]: (page or "").strip() for name, page in self._pages().items()},
            **as_headers(_TAG, self._tags()),
        }

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live, own, seen = await self.read(ctx), await self.headers(ctx), dict[str, Json]()
        if (access := _access_of(live)) != (self.access if self.access in _SHARED else "Private"):
            seen["AccessControl"] = access
        if any(live.get(header, "") != own[header] for header in _PAGES.values()):
            seen["WebsiteConfiguration"] = {name: live.get(each) for name, each in _PAGES.items()}
        held = {name: each for name, each in live.items() if name.startswith(_TAG)}
        if held != {name: each for name, each in own.items() if name.startswith(_TAG) and each}:
            keys = {header_of(_TAG, key): key for key in self._tags()}
            seen["Tags"] = [
                {"Key": keys.get(name, name.removeprefix(_TAG)), "Value": each}
                for name, each in held.items()
            ]
        written = dump(self)
        return {name: seen.get(name, each) for name, each in written.items()}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return await self.addresses(ctx)


def _access_of(live: Mapping[str, str]) -> str:
    """Name the access that some ACLs come to. Heat's name one user, or a bare project."""
    readers, writers = (live.get(each, "").split(",") for each in (READ, WRITE))
    if "*:*" in writers:
        return "PublicReadWrite" if ".r:*" in readers else "write-only for all users"
    if ".r:*" in readers:
        return "PublicRead"
    is_shared = any(each and (each.endswith(":*") or ":" not in each) for each in readers)
    return "AuthenticatedRead" if is_shared else "Private"
