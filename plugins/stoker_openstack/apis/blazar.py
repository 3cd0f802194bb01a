"""Blazar's API."""

from __future__ import annotations

from typing import Final

from stoker.plugin import Json
from stoker_openstack.client import Service
from stoker_openstack.collection import Collection


class Blazar(Service):
    """The reservation service."""

    types = ("reservation",)
    major = 1


class _BareRequests(Collection):
    def _wrap(self, body: Json) -> Json:
        return body  # only replies are wrapped


HOSTS: Final = _BareRequests(Blazar, "host", "/os-hosts", "host", "hosts")
LEASES: Final = _BareRequests(Blazar, "lease", "/leases", "lease")
