"""A project's limits in Octavia."""

from __future__ import annotations

from stoker.plugin import Json, Session
from stoker_openstack.apis.octavia import QUOTAS, Octavia
from stoker_openstack.project_quota import Limit, ProjectQuota, limit

_ALIASES = ("load_balancer", "health_monitor")
"""Octavia shows two limits under a second name too."""


class Quota(ProjectQuota):
    """A project's limits in Octavia. Only an admin can set them."""

    loadbalancer: Limit | None = limit("load balancers")
    listener: Limit | None = limit("listeners")
    pool: Limit | None = limit("pools")
    member: Limit | None = limit("pool members")
    healthmonitor: Limit | None = limit("health monitors")

    collection = QUOTAS

    async def read_defaults(self, session: Session) -> Json:
        reply = await session.client(Octavia).get(QUOTAS.url(self.project, "default"))
        return {name: each for name, each in reply["quota"].items() if name not in _ALIASES}
