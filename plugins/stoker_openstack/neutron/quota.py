"""A project's limits in Neutron."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.plugin import Json, Session
from stoker_openstack.apis.neutron import QUOTAS, Neutron, has_extension
from stoker_openstack.project_quota import Limit, ProjectQuota, limit


class Quota(ProjectQuota):
    """A project's limits in Neutron. Only an admin can set them."""

    network: Limit | None = limit("networks")
    subnet: Limit | None = limit("subnets")
    subnetpool: Limit | None = limit("subnet pools")
    port: Limit | None = limit("ports")
    router: Limit | None = limit("routers")
    floatingip: Limit | None = limit("floating IPs")
    security_group: Limit | None = limit("security groups")
    security_group_rule: Limit | None = limit("security group rules")
    rbac_policy: Limit | None = limit("RBAC policies")

    collection = QUOTAS

    async def read_defaults(self, session: Session) -> Json:
        return (await session.client(Neutron).get(QUOTAS.url(self.project, "default")))["quota"]

    async def send(self, session: Session, limits: Mapping[str, int]) -> None:
        # Older releases take any limit, and the oldest refuse this flag.
        force = {"force": True} if await has_extension(session, "quota-check-limit-default") else {}
        await super().send(session, {**limits, **force})
