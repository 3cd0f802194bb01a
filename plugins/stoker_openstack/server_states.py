"""The states of a server in which Nova takes each kind of change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from stoker.plugin import Json, Proposal, Refused

STABLE: Final = (
    *("ACTIVE", "SHUTOFF", "SUSPENDED", "PAUSED", "RESCUE"),
    *("VERIFY_RESIZE", "SHELVED", "SHELVED_OFFLOADED"),
)
_ALLOWING: Final[Mapping[str, tuple[str, ...]]] = {
    "update": STABLE,
    "resize": ("ACTIVE", "SHUTOFF", "VERIFY_RESIZE"),
    "rebuild": ("ACTIVE", "SHUTOFF", "ERROR"),
    "change the password of": ("ACTIVE",),
    "change the metadata or tags of": ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"),
    "change the ports of": ("ACTIVE", "SHUTOFF", "PAUSED"),
    "change the volumes of": tuple(each for each in STABLE if each not in ("SUSPENDED", "RESCUE")),
}


def allows(proposal: Proposal, server: Json, change: str) -> bool:
    """Return whether Nova takes a change, or may once the work in progress has ended."""
    status = server["status"]
    if status == "SUSPENDED" and any(
        "suspended" in each.data for each in proposal.managed(server["id"])
    ):
        status = "ACTIVE"  # the stack suspended it, and resumes it first
    is_settled = status in (*STABLE, "ERROR") and not server.get("OS-EXT-STS:task_state")
    return status in _ALLOWING[change] or not is_settled


def require(proposal: Proposal, server: Json, change: str) -> None:
    if not allows(proposal, server, change):
        raise Refused(
            f"Nova cannot {change} the server {server['id']} in state {server['status']}; "
            "get it running, or use --replace for it"
        )
