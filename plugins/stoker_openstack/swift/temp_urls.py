"""Containers that guests reach with temporary URLs, and so with no login."""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Mapping
from typing import Final
from urllib.parse import unquote, urlsplit

from stoker.plugin import Busy, Json, Refused, Session
from stoker_openstack.apis.swift import Swift, path_of
from stoker_openstack.client import Rejected
from stoker_openstack.swift.headers import ACCOUNT, CONTAINER

_KEY: Final = "temp-url-key"
_FOR_GUESTS: Final = f"{CONTAINER}stoker-guests"
"""Marks a container that was made for guests, which the last of them deletes."""
_EXPIRES: Final = 4102444800
"""The start of 2100. A guest cannot be given a new URL."""


def sign(place: Json, method: str, name: str) -> str:
    """Return a URL for one object of a container that `prepare` has described."""
    url = place["root"] + path_of(place["container"], name)
    path = urlsplit(url).path
    text = f"{method}\n{_EXPIRES}\n{unquote(path[path.find('/v1') :])}"
    signature = hmac.new(place["key"].encode(), text.encode(), place["digest"]).hexdigest()
    return f"{url}?temp_url_sig={signature}&temp_url_expires={_EXPIRES}"


def place_of(url: str) -> tuple[str, str]:
    """Return the container and the object of a URL that Heat made."""
    steps = unquote(urlsplit(url).path).partition("/v1/")[2].split("/", 2)
    if len(steps) < 3 or not all(steps):
        raise Refused("its URL does not lead to an object of Swift")
    return steps[1], steps[2]


async def require_scope(session: Session, place: Json) -> Swift:
    """Refuse another project's login, to which everything would seem to be gone."""
    swift = session.client(Swift)
    if (scope := await swift.cloud.scope()) != place["scope"]:
        raise Refused(
            f"its guest uses Swift in {place['scope']}, but this run is in {scope}; "
            "use the credentials of the first"
        )
    return swift


async def prepare(session: Session, place: Json, headers: Mapping[str, str] = {}) -> Json:
    """Make the `container` of a place if there is none, and add what `sign` needs.

    The account's key is never set, since the URLs of others may rest on it.
    """
    swift, path = await require_scope(session, place), path_of(place["container"])
    if (held := await swift.head_if_any(path)) is None:
        held = {_FOR_GUESTS: "true", CONTAINER + _KEY: secrets.token_hex(32), **headers}
        await swift.request("PUT", path, headers=held)
    own = held.get(CONTAINER + _KEY)
    found = await _try_key(swift, place, own)
    found = found or await _try_key(swift, place, (await swift.head("")).get(ACCOUNT + _KEY))
    if not (found or own):
        await swift.set(path, {CONTAINER + _KEY: (own := secrets.token_hex(32))})
        found = await _try_key(swift, place, own)
    if not found:
        raise Refused(
            "Swift takes no temporary URL with a container's key; give the account one with "
            "`openstack object store account set --property Temp-URL-Key=SECRET`"
        )
    return found | {"root": await _public_root(swift)}


async def _try_key(swift: Swift, place: Json, key: str | None) -> Json:
    """Clusters differ in the keys and digests that they take, so a URL is tried first."""
    root = await swift.cloud.endpoint(swift.types)
    for digest in ("sha256", "sha512", "sha1") if key else ():
        tried = {**place, "root": root, "key": key, "digest": digest}
        url = sign(tried, "GET", secrets.token_hex())  # of no object, since it may be logged
        reply = await swift.cloud.send_as_guest(swift.name, "HEAD", url)
        if reply.is_success or reply.status_code == 404:
            return tried
    return None


async def _public_root(swift: Swift) -> str:
    """A guest is outside the cloud's own network, even if this process is within it."""
    token, config = await swift.cloud.token(), swift.cloud.config
    own = config.of_service(swift.types)
    try:
        region = token.region(own.get("region_name", config.region))
        return token.endpoint(swift.types, "public", region).rstrip("/")
    except Refused:
        return await swift.cloud.endpoint(swift.types)


async def remove_if_unused(swift: Swift, place: Json) -> None:
    """Delete a container that stoker or Heat made for guests, unless it still has objects."""
    path = path_of(place["container"])
    held = await swift.head_if_any(path)
    if held and (_FOR_GUESTS in held or (place.get("is_heats") and not place.get("is_given"))):
        try:
            await swift.discard(path)
        except Rejected as error:
            if error.fault.status != 409:
                raise
            if place["container"] == place.get("name"):  # no one else has objects there
                raise Busy("Swift still counts objects in its container") from None
