"""Helps a type that lists other objects, each of which can be in only one such list."""

from __future__ import annotations

from stoker.plugin import Json, Peer
from stoker_openstack.verdicts import Claims, known_items


def claims(ids: Json) -> list[str]:
    """For `holds`, return a key for each listed object that is known."""
    return [f"neutron:part:{id}" for id in known_items(ids)]


def dropping(other: Peer, name: str, ids: Json) -> dict[str, Json]:
    """For `without`, drop from a list the object that is to go, and those that it wants."""
    wanted = Claims.of(other).known
    lost = [id for id in known_items(ids) if id == other.id or wanted.issuperset(claims([id]))]
    return {name: [id for id in ids if id not in lost]} if lost else {}
