"""A project's limits in Nova."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stoker.plugin import Session, prop
from stoker_openstack.apis.nova import QUOTAS
from stoker_openstack.project_quota import Limit, ProjectQuota, limit


def _of_files(what: str) -> Any:
    advice = "Nova's newer API injects no files"
    return prop(f"The most {what}.", default=None, update_allowed=True, deprecated=advice)


class Quota(ProjectQuota):
    """A project's limits in Nova. Only an admin can set them."""

    instances: Limit | None = limit("servers")
    cores: Limit | None = limit("processors")
    ram: Limit | None = limit("MiB of memory")
    key_pairs: Limit | None = limit("key pairs of each user")
    metadata_items: Limit | None = limit("metadata keys of each server")
    server_groups: Limit | None = limit("server groups")
    server_group_members: Limit | None = limit("servers in each group")
    fixed_ips: Limit | None = limit("addresses in Nova's former networks")
    floating_ips: Limit | None = limit("floating IPs in those")
    security_groups: Limit | None = limit("security groups in those")
    security_group_rules: Limit | None = limit("rules in each such group")
    injected_files: Limit | None = _of_files("files injected into a server")
    injected_file_content_bytes: Limit | None = _of_files("bytes in such a file")
    injected_file_path_bytes: Limit | None = _of_files("bytes in its path")

    collection = QUOTAS

    async def send(self, session: Session, limits: Mapping[str, int]) -> None:
        await super().send(session, {**limits, "force": True})
