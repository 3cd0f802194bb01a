"""What the types that take signals share."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote_plus

from stoker.plugin import Attribute, Context, Invalid, Json

JSON_HEADERS = ("Content-Type: application/json", "Accept: application/json")
_URL_ATTRIBUTES = (
    "endpoint",
    "curl_cli",
    "signal",
    "token",
    "alarm_url",
    "AlarmUrl",
    "signal_url",
    "Reference",
)
_SIGNATURE = re.compile(r"[?&]Signature=([^&\s\"']+)")
_USER = re.compile(r'"user_id": "(\w+)"')


def url_attribute(description: str) -> Attribute:
    """An attribute that holds the signal URL, with which anyone can send a signal."""
    return Attribute(f"{description} Null with no server.", secret=True, live=True, signal_url=True)


def fields_of(data: Json) -> dict[str, Json]:
    """A signal's body, which is a map or nothing."""
    if data is not None and not isinstance(data, dict):
        raise Invalid("a signal's data must be a map")
    return data or {}


async def adopt_urls(ctx: Context) -> None:
    """Keep the attributes that hold the URLs which Heat gave out, and answer their credentials.

    The rest of the resource's data is a user and keys that only Heat needs.
    """
    shown = {**_exported_urls(ctx.data), **ctx.attributes}
    urls = {name: each for name in _URL_ATTRIBUTES if isinstance(each := shown.get(name), str)}
    await ctx.save(**dict.fromkeys(ctx.data) | {"heat_urls": urls or None})
    ctx.index(*_credentials(urls))


def kept_urls(ctx: Context) -> dict[str, Json]:
    return dict(ctx.data.get("heat_urls", {}))


def _exported_urls(data: Mapping[str, Json]) -> dict[str, Json]:
    """Work out the attributes from the data of Heat's export, which has none."""
    token, endpoint, signed = map(data.get, ("token", "endpoint", "ec2_signed_url"))
    if not (token and endpoint):
        return {"alarm_url": signed, "AlarmUrl": signed, "signal_url": data.get("heat_signal_url")}
    headers = (f"X-Auth-Token: {token}", *JSON_HEADERS)
    return {"token": token, "endpoint": endpoint, "curl_cli": curl(headers, str(endpoint))}


def curl(headers: Iterable[str], url: str) -> str:
    """Return a command that posts a signal."""
    return shlex.join(["curl", "-i", "-X", "POST", *(x for h in headers for x in ("-H", h)), url])


def _credentials(urls: Mapping[str, str]) -> Iterator[str]:
    """Yield the keys by which the server finds the resource when one of those URLs is called."""
    if urls.get("token"):
        yield f"heat-token:{urls['token']}"
    for text in urls.values():
        yield from (f"heat-signature:{unquote_plus(each)}" for each in _SIGNATURE.findall(text))
    yield from (f"heat-user:{each}" for each in _USER.findall(urls.get("signal", "")))


async def save_reference(ctx: Context) -> None:
    """Store the signal URL that a CloudFormation type starts with, which is its reference.

    Other resources hold the reference, so it must not change when a later command is run with or
    without a server.
    """
    await ctx.save(url=kept_urls(ctx).get("Reference", ctx.signal_url))


def saved_reference(ctx: Context) -> str:
    return ctx.data.get("url") or ctx.id
