"""A project's limits in Cinder."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.plugin import Peer, Proposal, Refused, Session, is_known
from stoker_openstack.apis.cinder import QUOTAS, Cinder
from stoker_openstack.project_quota import Limit, ProjectQuota, limit


class Quota(ProjectQuota):
    """A project's limits in Cinder. Only an admin can set them, and none below what is in use."""

    volumes: Limit | None = limit("volumes")
    snapshots: Limit | None = limit("snapshots")
    gigabytes: Limit | None = limit("GiB of volumes and snapshots")
    backups: Limit | None = limit("backups")
    backup_gigabytes: Limit | None = limit("GiB of backups")

    collection = QUOTAS

    async def _used(self, session: Session) -> dict[str, int]:
        reply = await session.client(Cinder).get(QUOTAS.url(self.project), usage="true")
        held = reply["quota_set"].items()
        return {name: each["in_use"] + each["reserved"] for name, each in held if name != "id"}

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        used = await self._used(ctx)
        for name, each in self.limits().items():
            if is_known(each) and 0 <= each < used[name]:
                raise Refused(f"the project uses {used[name]} {name}, and Cinder takes no less")

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> None:
        await self.review_create(ctx, proposal)

    async def send(self, session: Session, limits: Mapping[str, int]) -> None:
        """An earlier limit that the project has outgrown comes back as what it uses."""
        used = await self._used(session)
        allowed = {
            name: each if each in (-1, self.limits().get(name)) else max(each, used[name])
            for name, each in limits.items()
        }
        await super().send(session, allowed)
