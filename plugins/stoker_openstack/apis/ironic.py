"""Ironic's API, and the property types that name its objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Patched


class Ironic(Service):
    """The bare metal service."""

    types = ("baremetal", "bare-metal")
    major = 1
    microversion_name = "baremetal"
    microversion_header = "X-OpenStack-Ironic-API-Version"
    microversion = "1.53"

    def is_busy(self, fault: Fault) -> bool:
        return fault.status == 409 and "is locked by host" in fault.message


class _NamedInPath(Patched):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        return []  # a path takes a name too, which `find` has tried


NODES: Final = _NamedInPath(Ironic, "node", "/nodes", None, id_key="uuid", free_ids=True)
PORT_GROUPS: Final = _NamedInPath(
    Ironic, "port group", "/portgroups", None, id_key="uuid", free_ids=True
)
PORTS: Final = Patched(Ironic, "port", "/ports", None, detail="/detail", id_key="uuid")

NodeId = Annotated[str, Resolve(NODES.find)]
PortGroupId = Annotated[str, Resolve(PORT_GROUPS.find)]
