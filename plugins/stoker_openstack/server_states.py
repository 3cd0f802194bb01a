"""What the states of a server mean, and in which of them Nova takes each kind of change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from stoker.plugin import Json, NotFound, Proposal, Refused, ResourceError

STABLE: Final = (
    *("ACTIVE", "SHUTOFF", "SUSPENDED", "PAUSED", "RESCUE"),
    *("VERIFY_RESIZE", "SHELVED", "SHELVED_OFFLOADED"),
)
DELETED: Final = ("DELETED", "SOFT_DELETED")
_ALLOWING: Final[Mapping[str, tuple[str, ...]]] = {
    "update": STABLE,
    "resize": ("ACTIVE", "SHUTOFF", "VERIFY_RESIZE"),
    "rebuild": ("ACTIVE", "SHUTOFF", "ERROR"),
    "change the password of": ("ACTIVE",),
    "change the metadata or tags of": ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED"),
    "change the ports of": ("ACTIVE", "SHUTOFF", "PAUSED"),
    "change the volumes of": tuple(each for each in STABLE if each not in ("SUSPENDED", "RESCUE")),
}


def task(server: Json) -> str | None:
    """Return what Nova is doing to a server, if anything."""
    name: str | None = server.get("OS-EXT-STS:task_state")
    return name


def present(server: Json) -> Json:
    """Return the server, or raise `NotFound` if Nova shows it only as deleted."""
    if server["status"] in DELETED:
        raise NotFound(f"the server {server['id']} has been deleted")
    return server


def failure(server: Json) -> ResourceError:
    """Return the error for a server in state ERROR."""
    reason = (server.get("fault") or {}).get("message") or "Nova gives no reason"
    return ResourceError(f"the server {server['id']} is in state ERROR: {reason}")


def allows(proposal: Proposal, server: Json, change: str) -> bool:
    """Return whether Nova takes a change, or may once the work in progress has ended."""
    status = server["status"]
    if status == "SUSPENDED" and any(
        "suspended" in each.data for each in proposal.managed(server["id"])
    ):
        status = "ACTIVE"  # the stack suspended it, and resumes it first
    is_settled = status in (*STABLE, "ERROR") and not task(server)
    return status in _ALLOWING[change] or not is_settled


def require(proposal: Proposal, server: Json, change: str) -> None:
    if not allows(proposal, server, change):
        raise Refused(
            f"Nova cannot {change} the server {server['id']} in state {server['status']}; "
            "get it running, or use --replace for it"
        )
