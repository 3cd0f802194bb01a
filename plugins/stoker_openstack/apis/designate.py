"""Designate's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Resolve
from stoker_openstack.client import Service
from stoker_openstack.collection import Collection


class Designate(Service):
    """The DNS service."""

    types = ("dns",)
    major = 2


ZONES: Final = Collection(Designate, "zone", "/zones", None, update_method="PATCH")
RECORD_SETS: Final = Collection(Designate, "record set", "/zones/{}/recordsets", None)

ZoneId = Annotated[str, Resolve(ZONES.find)]
