"""Finds what uses an object that projects can share, and so keeps it and its sharing in place."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Final

from stoker.plugin import Proposal, Session
from stoker_openstack.apis.neutron import FLOATING_IPS, NETWORKS, PORTS, ROUTERS, SUBNET_POOLS
from stoker_openstack.verdicts import first_managed

_REFERRERS: Final = {
    "qos_policy": [
        *((kind, "qos_policy_id") for kind in (NETWORKS, PORTS, FLOATING_IPS)),
        (ROUTERS, "external_gateway_info.qos_policy_id"),
    ],
    "address_scope": [(SUBNET_POOLS, "address_scope_id")],
    "external_network": [(ROUTERS, "external_gateway_info.network_id")],
}
"""For each kind, the fields of other objects that refer to one."""


async def foreign_users(
    session: Session,
    proposal: Proposal,
    of: str,
    id: str,
    counts: Callable[[str], bool] = lambda project: True,
) -> list[str]:
    """Name the users of an object that are not the stack's, in the projects that count."""
    names = []
    for kind, field in _REFERRERS.get(of, ()):
        # Neutron ignores some of these as filters, so all are listed, with few fields.
        path = field.split(".")
        fields = ["id", "project_id", path[0], *["device_id"] * (kind is PORTS)]
        for each in await kind.list(session, fields=fields):
            used = reduce(lambda held, key: held and held.get(key), path, each)
            is_own = first_managed(proposal, each["id"], each.get("device_id"))
            if used == id and counts(each["project_id"]) and not is_own:
                names.append(f"the {kind.noun} {each['id']}")
    return names
