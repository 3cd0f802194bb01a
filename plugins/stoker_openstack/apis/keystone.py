"""Keystone's API, and the property types that name its objects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Service
from stoker_openstack.collection import Collection

_IN_DOMAIN: Final = re.compile(r"(?P<name>.+)\{(?P<domain>[^{}]+)\}", re.S)
_LONG_ID: Final = re.compile(r"[0-9a-f]{64}")
"""What Keystone makes for the users and groups of a directory such as LDAP."""


class Keystone(Service):
    """The identity service."""

    types = ("identity",)
    major = 3


class _InDomain(Collection):
    """Names are unique only within a domain, so one may be written as `name{domain}`."""

    async def find(self, session: Session, value: str, **filters: Json) -> str:
        if _LONG_ID.fullmatch(value):
            return str((await self.show(session, value))["id"])
        if not (match := _IN_DOMAIN.fullmatch(value)):
            return await super().find(session, value, **filters)
        domain = await DOMAINS.find(session, match["domain"])
        return await super().find(session, match["name"], domain_id=domain)


class _Roles(_InDomain):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        """A role's name has no case. Whether the filter knows that depends on the database."""
        return await super().named(session, name, **filters) or [
            each
            for each in await self.list(session, **filters)
            if each["name"].lower() == name.lower()
        ]


class _InCatalog(Collection):
    """A part of the catalog. It is listed whole, since every login is given as much."""

    async def list_around(self, session: Session, ids: Sequence[str]) -> Mapping[str, Json]:
        return {each["id"]: each for each in await self.list(session)}


class _Regions(_InCatalog):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        return []  # a region has only an ID


def _collection(kind: type[Collection], noun: str, *, free_ids: bool = False) -> Collection:
    return kind(Keystone, noun, f"/{noun}s", noun, update_method="PATCH", free_ids=free_ids)


DOMAINS: Final = _collection(Collection, "domain", free_ids=True)
PROJECTS: Final = _collection(_InDomain, "project")
USERS: Final = _collection(_InDomain, "user")
GROUPS: Final = _collection(_InDomain, "group")
ROLES: Final = _collection(_Roles, "role")
REGIONS: Final = _collection(_Regions, "region", free_ids=True)
SERVICES: Final = _collection(_InCatalog, "service")
ENDPOINTS: Final = _collection(_InCatalog, "endpoint")

DomainId = Annotated[str, Resolve(DOMAINS.find)]
ProjectId = Annotated[str, Resolve(PROJECTS.find)]
UserId = Annotated[str, Resolve(USERS.find)]
GroupId = Annotated[str, Resolve(GROUPS.find)]
RoleId = Annotated[str, Resolve(ROLES.find)]
RegionId = Annotated[str, Resolve(REGIONS.find)]
ServiceId = Annotated[str, Resolve(SERVICES.find)]
