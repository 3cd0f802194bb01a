"""Finds out, before a server is created or changed, what Nova would refuse or fail to do."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from stoker.plugin import Json, NotFound, Refused, Session
from stoker_openstack import quotas
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import FLAVORS, SERVER_GROUPS, Nova
from stoker_openstack.client import Cloud
from stoker_openstack.zones import require_zone

_GIB: Final = 1024**3
_LONGEST_TEXT: Final = 255
_DISKS: Final = {"disk": "root disk", "OS-FLV-EXT-DATA:ephemeral": "ephemeral disk"}


async def check_zone(session: Session, zone: str | None) -> None:
    """An admin may add a host to the zone, as in `nova:host`."""
    await require_zone(session, Nova, (zone or "").partition(":")[0])


async def check_image(session: Session, flavor_id: str, image_id: str) -> None:
    """Refuse an image that cannot be booted with a flavor."""
    image = await IMAGES.known(session, image_id)
    if image.get("status", "active") != "active":
        raise Refused(f'the image "{image["name"]}" is {image["status"]}')
    if flavor := await FLAVORS.visible(session, flavor_id):
        _require_fit(flavor, image)


def _require_fit(flavor: Json, image: Json) -> None:
    ram = image.get("min_ram") or 0
    disk = max(image.get("min_disk") or 0, -(-(image.get("size") or 0) // _GIB))
    for need, has, unit in (
        (ram, flavor["ram"], "MiB of memory"),
        (disk, flavor["disk"] or disk, "GiB of disk"),  # a disk of 0 takes the image's size
    ):
        if need > has:
            raise Refused(
                f'the image "{image["name"]}" needs {need} {unit}, '
                f'and the flavor "{flavor["name"]}" has {has}'
            )


async def check_resize(session: Session, live: Json, flavor_id: str) -> None:
    """Refuse a flavor to which a server cannot be resized."""
    flavor = await FLAVORS.known(session, flavor_id)
    # Its image and its flavor may have been withdrawn.
    if live["image"] and (image := await IMAGES.visible(session, live["image"]["id"])):
        _require_fit(flavor, image)
    if before := await FLAVORS.visible(session, live["flavor"]["id"]):
        for key, disk in _DISKS.items():
            if flavor[key] < before[key] and (live["image"] or key != "disk"):
                raise Refused(
                    f"a resize cannot shrink its {disk} from {before[key]} GiB to {flavor[key]}; "
                    "choose another flavor, or use --replace"
                )
        await check_growth(session, live["flavor"]["id"], flavor_id)


async def size_of(session: Session, flavor_id: str) -> dict[str, int]:
    """Return how much of the quotas one server of a flavor takes."""
    flavor = await FLAVORS.known(session, flavor_id)
    return {"instances": 1, "cores": flavor["vcpus"], "ram": flavor["ram"]}


async def check_growth(session: Session, before: str, after: str) -> None:
    """Refuse a flavor for which the quota has no room, even once the old one's share is free."""
    with suppress(NotFound):
        old, new = await size_of(session, before), await size_of(session, after)
        more = {name: new[name] - old[name] for name in new}
        if short := await quotas.shortage(session, Nova, more):
            raise Refused(f"{short}; raise the quota, or free some of it in an earlier apply")


def check_metadata(metadata: Mapping[str, str]) -> None:
    for key, value in metadata.items():
        if max(len(key), len(value)) > _LONGEST_TEXT:
            raise Refused(
                f"Nova takes {_LONGEST_TEXT} characters in a key or a value of metadata, and "
                f'"{key[:40]}" has more'
            )


async def check_hints(session: Session, hints: Mapping[str, Json]) -> None:
    if isinstance(group := hints.get("group"), str) and group:
        await SERVER_GROUPS.known(session, group)


async def require_unlocked(session: Session, live: Json) -> None:
    if live.get("locked") and not (await session.client(Cloud).token()).is_admin:
        raise Refused(f"the server {live['id']} is locked; unlock it first")
