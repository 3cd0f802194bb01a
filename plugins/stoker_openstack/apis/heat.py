"""Heat's API."""

from __future__ import annotations

from stoker_openstack.client import Service


class Heat(Service):
    """The orchestration service, from which stacks are adopted."""

    types = ("orchestration",)
    major = 1
