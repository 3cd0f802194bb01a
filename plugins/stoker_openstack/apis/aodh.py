"""Aodh's API."""

from __future__ import annotations

from typing import Final

from stoker_openstack.client import Service
from stoker_openstack.collection import Collection


class Aodh(Service):
    """The alarming service."""

    types = ("alarming", "alarm")
    major = 2


ALARMS: Final = Collection(Aodh, "alarm", "/alarms", None, plural=None, id_key="alarm_id")
