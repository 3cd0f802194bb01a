"""Glance's API, and the property type that names an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Service
from stoker_openstack.collection import Collection, WithOperators, as_patch


class Glance(Service):
    """The image service."""

    types = ("image",)
    major = 2


class _Images(WithOperators):
    async def update(self, session: Session, id: str, body: Json) -> Json:
        """Set the image's fields, and remove those that are None."""
        patch = as_patch(body)
        self.forget(session, id)
        headers = {"Content-Type": "application/openstack-images-v2.1-json-patch"}
        return await session.client(Glance).call("PATCH", self.url(id), patch, headers=headers)

    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        # Without an operator, Glance would take the "ubuntu" of "ubuntu:24.04" for one.
        listed = await self.list(session, name=f"eq:{name}", **filters)
        return [each for each in listed if each["name"] == name]


IMAGES: Final = _Images(Glance, "image", "/images", None, id_filter="id")
MEMBERS: Final = Collection(Glance, "member", "/images/{}/members", None, id_key="member_id")

ImageId = Annotated[str, Resolve(IMAGES.find)]
