"""Works out how a port should filter traffic, where the template leaves that to the defaults."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Final, NamedTuple

from stoker.plugin import Context, Json, Session
from stoker_openstack import entries
from stoker_openstack.api_values import agrees, canonical
from stoker_openstack.apis.neutron import NETWORKS, SECURITY_GROUPS
from stoker_openstack.client import Rejected
from stoker_openstack.collection import once

FILTER_FIELDS: Final = frozenset(
    ("port_security_enabled", "security_groups", "allowed_address_pairs")
)
_DEFAULT: Final = "default"
_WITHOUT_EXTENSIONS: Final[Mapping[str, Json]] = {
    "port_security_enabled": True,
    "security_groups": [],
    "allowed_address_pairs": [],
}
"""Each of these fields comes from an extension that a cloud may lack."""


class Filtering(NamedTuple):
    """Whether a port filters traffic, and by which security groups."""

    enabled: bool
    groups: list[str]


async def filtering_of(session: Session, port: Json, fields: Mapping[str, Json]) -> Filtering:
    """Return what Neutron would give the port in a create that had these fields."""
    enabled, groups = fields.get("port_security_enabled"), fields.get("security_groups")
    # Neutron trusts a port that is made for its own use, but not one that a router takes later.
    if enabled is None and fields.get("device_owner", "").startswith("network:"):
        return Filtering(port["port_security_enabled"], port["security_groups"])
    if enabled is None and groups:
        enabled = True
    elif enabled is None:
        network = await NETWORKS.visible(session, port["network_id"]) or port
        enabled = network.get("port_security_enabled", True)
    if not enabled:
        return Filtering(False, [])
    return Filtering(True, await _default_groups(session, port) if groups is None else groups)


async def _default_groups(session: Session, port: Json) -> list[str]:
    project = port["project_id"]
    fetch = partial(SECURITY_GROUPS.named, session, _DEFAULT, project_id=project)
    try:
        return [each["id"] for each in await once(session, ("default group", project), fetch)]
    except Rejected as error:
        if error.fault.status != 404:
            raise
        return []  # the cloud has no security groups


async def record_filters(
    ctx: Context, groups: Iterable[Sequence[str] | None], pairs: Iterable[Json]
) -> None:
    """Before `refilter`, record the lists of groups and the pairs that were or are wanted."""
    await entries.record(ctx, "groups", *([_DEFAULT] if each is None else each for each in groups))
    await entries.record(ctx, "pairs", map(_source, pairs))


async def refilter(ctx: Context, port: Json, fields: Mapping[str, Json]) -> dict[str, Json]:
    """Return the changes that make a port filter as its fields say, but keep what others added."""
    port = {**_WITHOUT_EXTENSIONS, **port}
    enabled, groups = await filtering_of(ctx, port, fields)
    pairs = [*fields.get("allowed_address_pairs", ())]
    if enabled:
        others = entries.added_by_others(ctx, "groups", [*port["security_groups"], _DEFAULT])
        if others and _DEFAULT not in others:
            others -= {*await _default_groups(ctx, port)}
        groups = sorted({*groups, *others} - {_DEFAULT})
        present = port["allowed_address_pairs"]
        others = entries.added_by_others(ctx, "pairs", map(_source, present))
        pairs += [each for each in present if _source(each) in others]
    wanted = {
        "port_security_enabled": enabled,
        "security_groups": groups,
        "allowed_address_pairs": pairs,
    }
    return {name: each for name, each in wanted.items() if not agrees(each, port[name])}


async def filter_drift(ctx: Context, port: Json, fields: Mapping[str, Json]) -> dict[str, Json]:
    """Return the fields in which a port's filtering differs from what a create would give it."""
    if "port_security_enabled" not in port:
        return {}
    port = {**_WITHOUT_EXTENSIONS, **port}
    enabled, groups = await filtering_of(ctx, port, fields)
    is_enabled = port["port_security_enabled"]
    is_default = "port_security_enabled" not in fields
    if is_default and is_enabled and not enabled and not ctx.peer(port["network_id"]):
        return {}  # the network's owner has changed its default, and the port is the safer for it
    wanted = {"port_security_enabled": enabled, "security_groups": groups}
    wanted["allowed_address_pairs"] = fields.get("allowed_address_pairs", [])
    return {name: port[name] for name, each in wanted.items() if not agrees(each, port.get(name))}


def _source(pair: Json) -> str:
    return canonical(pair["ip_address"])
