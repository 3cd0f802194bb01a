"""Magnum's API, and the property types that name its objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Service
from stoker_openstack.collection import Patched


class Magnum(Service):
    """The container infrastructure service."""

    types = ("container-infra", "container-infrastructure-management")
    major = 1
    microversion_name = "container-infra"


class _Unfiltered(Patched):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        return [each for each in await self.list(session) if each["name"] == name]


TEMPLATES: Final = _Unfiltered(
    Magnum, "cluster template", "/clustertemplates", None, id_key="uuid"
).listing(sort_dir="desc")
CLUSTERS: Final = _Unfiltered(
    Magnum, "cluster", "/clusters", None, detail="/detail", id_key="uuid"
).listing(sort_dir="desc")

TemplateId = Annotated[str, Resolve(TEMPLATES.find)]
