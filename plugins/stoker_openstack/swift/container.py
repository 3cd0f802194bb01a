"""Containers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    Refused,
    Session,
    prop,
)
from stoker_openstack.apis.swift import Swift
from stoker_openstack.swift.base import MARK, BaseContainer
from stoker_openstack.swift.headers import (
    ACCOUNT,
    CONTAINER,
    READ,
    WRITE,
    as_acl,
    as_headers,
    check_metadata,
    header_of,
    text_of,
)

Acl = Annotated[str, Normalize(as_acl)]


class Container(BaseContainer):
    """A container of objects. Only a new name replaces it."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    readers: Acl | None = prop(
        'Who may read its objects, such as ".r:*" for anyone.',
        name="X-Container-Read",
        default=None,
        update_allowed=True,
    )
    writers: Acl | None = prop(
        'Who may write objects, such as "PROJECT_ID:USER_ID".',
        name="X-Container-Write",
        default=None,
        update_allowed=True,
    )
    metadata: dict[str, Json] = prop(
        "Its metadata.", name="X-Container-Meta", default={}, update_allowed=True, as_text=True
    )
    account_metadata: dict[str, Json] = prop(
        "Metadata for the whole account, which stays when the container is deleted.",
        name="X-Account-Meta",
        default={},
        update_allowed=True,
        as_text=True,
    )
    purge: bool = prop(
        "Whether its delete takes its objects too. Otherwise it must be empty by then.",
        name="PurgeOnDelete",
        default=False,
        update_allowed=True,
    )

    attributes = {
        "DomainName": Attribute("The host of its URL."),
        "WebsiteURL": Attribute("Its URL."),
        "RootURL": Attribute("The account's URL."),
        "ObjectCount": Attribute("How many objects it holds.", live=True, example=0),
        "BytesUsed": Attribute("Their size.", live=True, example=0),
        "HeadContainer": Attribute("Its headers.", live=True, example={}),
    }

    def validate(self) -> None:
        if self.name and ("/" in self.name or len(self.name.encode()) > 256):
            raise Invalid("must have no slash, and at most 256 bytes", "name")
        if any(each.startswith(".r:") for each in (self.writers or "").split(",")):
            hint = '"*:*" means any user who has logged in'
            raise Invalid("cannot have a referrer", "X-Container-Write", hint=hint)
        check_metadata(self.metadata, "X-Container-Meta")
        check_metadata(self.account_metadata, "X-Account-Meta")
        if MARK in as_headers(CONTAINER, self.metadata):
            raise Invalid('the key "stoker" is taken by the create token', "X-Container-Meta")

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        return changed - {"name"} if "name" in changed and not (self.name or old.name) else changed

    def given_name(self) -> str | None:
        return self.name

    def purges(self) -> bool:
        return self.purge

    def _not_empty(self, name: str) -> Refused:
        return Refused(f"{super()._not_empty(name)}, or first apply PurgeOnDelete: true")

    async def headers(self, ctx: Session) -> dict[str, str]:
        return {
            READ: self.readers or "",
            WRITE: self.writers or "",
            **as_headers(CONTAINER, self.metadata),
            **as_headers(ACCOUNT, self.account_metadata),
        }

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live, own = await self.read(ctx), await self.headers(ctx)
        others = {
            name.removeprefix(CONTAINER): each
            for name, each in live.items()
            if name.startswith(CONTAINER) and name not in own
        }
        account = await ctx.client(Swift).head("") if self.account_metadata else {}
        return {
            "name": self.name and ctx.id,
            "X-Container-Read": live.get(READ, "" if self.readers == "" else None),
            "X-Container-Write": live.get(WRITE, "" if self.writers == "" else None),
            "X-Container-Meta": _seen(CONTAINER, self.metadata, live) | others,
            "X-Account-Meta": _seen(ACCOUNT, self.account_metadata, account),
        }

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        if ctx.action is not Action.CHECK:  # later resources may put objects in it
            return await self.addresses(ctx)
        live = await self.read(ctx)
        return await self.addresses(ctx) | {
            "ObjectCount": int(live.get("x-container-object-count", 0)),
            "BytesUsed": int(live.get("x-container-bytes-used", 0)),
            "HeadContainer": live,
        }


def _seen(prefix: str, written: Mapping[str, Json], live: Mapping[str, str]) -> dict[str, Json]:
    """Return what Swift has under a template's keys, with a value that agrees as it was written."""
    held = {key: live.get(header_of(prefix, key), "") for key in written}
    return {
        key: each if text_of(each) == held[key] else held[key]
        for key, each in written.items()
        if held[key] or not text_of(each)
    }
