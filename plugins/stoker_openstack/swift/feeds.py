"""A server's feed: the object in Swift that holds the document which its agent polls.

A feed is described by its `scope`, `container`, `object` and `owner`. The server writes the
document's metadata, and each deployment writes its own entry.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from email.utils import parsedate_to_datetime
from typing import Final

import anyio

from stoker.plugin import Json, NotFound, Refused, Session
from stoker_openstack.apis.swift import NEWEST, Swift, path_of
from stoker_openstack.swift import temp_urls

_OWNER: Final = "x-object-meta-stoker"


def _lock(session: Session, feed: Json) -> AbstractAsyncContextManager[object]:
    return session.lock(("swift feed", feed["scope"], feed["container"]))


def _path(feed: Json) -> str:
    return path_of(feed["container"], feed["object"])


def taken(container: str, name: str) -> Refused:
    return Refused(
        f'the object "{name}" of the container "{container}" exists already; delete it, or name '
        "another in deployment_swift_data"
    )


def _is_own(feed: Json, headers: Mapping[str, str]) -> bool:
    return bool(headers.get(_OWNER) == feed["owner"] or feed.get("is_heats"))


async def url_of(session: Session, feed: Json) -> str:
    """Make room for a feed, and return the URL that reads it."""
    async with _lock(session, feed):
        return temp_urls.sign(await temp_urls.prepare(session, feed), "GET", feed["object"])


async def publish(session: Session, feed: Json, metadata: Mapping[str, Json]) -> None:
    """Write a server's metadata, and keep the deployments that its feed has."""
    swift = await temp_urls.require_scope(session, feed)
    async with _lock(session, feed):
        try:
            before, headers = await _read(swift, feed)
        except NotFound:
            before, headers = {}, {}
        if headers and not _is_own(feed, headers):
            raise taken(feed["container"], feed["object"])
        after = {**metadata, "deployments": before.get("deployments", [])}
        if after != before:
            await _write(swift, feed, after, headers)


async def deploy(session: Session, feed: Json, deployment_id: str, config: Json) -> None:
    """Put a deployment's config in a feed, or take it out."""
    swift = await temp_urls.require_scope(session, feed)
    async with _lock(session, feed):
        document, headers = await _read(swift, feed)
        if not _is_own(feed, headers):
            raise NotFound("the object in Swift is now another server's")
        before = document.get("deployments", [])
        after = [each for each in before if each.get("deployment_id") != deployment_id]
        after += [{**config, "deployment_id": deployment_id}] if config else []
        after.sort(key=lambda each: (each["name"] or "", each["creation_time"], each["id"]))
        if {each["id"] for each in after} != {each["id"] for each in before}:
            await _write(swift, feed, document | {"deployments": after}, headers)


async def remove(session: Session, feed: Json) -> None:
    swift = await temp_urls.require_scope(session, feed)
    async with _lock(session, feed):
        if (headers := await swift.head_if_any(_path(feed))) and _is_own(feed, headers):
            await swift.discard(_path(feed))
        await temp_urls.remove_if_unused(swift, feed)


async def exists(session: Session, feed: Json) -> bool:
    headers = await (await temp_urls.require_scope(session, feed)).head_if_any(_path(feed))
    return headers is not None and _is_own(feed, headers)


async def _read(swift: Swift, feed: Json) -> tuple[dict[str, Json], Mapping[str, str]]:
    reply = await swift.request("GET", _path(feed), headers=NEWEST)
    try:
        return dict(reply.json()), reply.headers
    except (TypeError, ValueError):
        return {}, reply.headers


async def _write(swift: Swift, feed: Json, document: Json, before: Mapping[str, str]) -> None:
    # An agent skips a document whose Last-Modified it has seen, and that counts whole seconds.
    times = [before.get(name) for name in ("date", "last-modified")]
    if len(known := [parsedate_to_datetime(each) for each in times if each]) == 2:
        await anyio.sleep(1 if known[0] <= known[1] else 0)
    headers = {"Content-Type": "application/json", _OWNER: feed["owner"]}
    headers |= {} if before else {"If-None-Match": "*"}
    await swift.request("PUT", _path(feed), json.dumps(document).encode(), headers=headers)
