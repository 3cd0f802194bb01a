"""Fetches a provider from a registry that speaks Terraform's provider registry protocol."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Final, NamedTuple, Self

import anyio
import httpx

from stoker.plugin import Json, NotFound, ProxyTransport, Refused, tls_context
from stoker_terraform.binaries import LARGEST, MACHINE, PLATFORM, SYSTEM, preference, unpack

DEFAULT_HOST: Final = "registry.opentofu.org"
_WORD: Final = r"[a-z0-9][a-z0-9_-]{0,63}"
_SOURCE: Final = re.compile(rf"(?:(?:([a-z0-9][a-z0-9.-]*(?::[0-9]+)?)/)?({_WORD})/)?({_WORD})")
_VERSION: Final = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")
_LARGEST_DOCUMENT: Final = 16 * 2**20
_MOST_LISTED: Final = 5


class Address(NamedTuple):
    """Where a provider is published."""

    host: str
    author: str
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _SOURCE.fullmatch(text.lower())):
            raise Refused(f"{text!r} is not a provider's source; write [[HOST/]NAMESPACE/]NAME")
        return cls(parts[1] or DEFAULT_HOST, parts[2] or "hashicorp", parts[3])

    def __str__(self) -> str:
        return "/".join(self)


async def fetch(address: Address, version: str | None, into: Path) -> Path:
    """Install a version of a provider, or its newest release, and return its folder."""
    async with httpx.AsyncClient(
        transport=ProxyTransport(verify=tls_context()),
        follow_redirects=True,
        timeout=60,
        event_hooks={"request": [_require_tls]},
    ) as client:
        try:
            return await _fetch(client, address, version and version.removeprefix("v"), into)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Refused(f"cannot fetch {address}: {error or type(error).__name__}") from None
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Refused(f"{address.host} does not answer as a registry of providers") from None


async def _fetch(
    client: httpx.AsyncClient, address: Address, wanted: str | None, into: Path
) -> Path:
    services = httpx.URL(f"https://{address.host}/.well-known/terraform.json")
    root = (await _document(client, services))["providers.v1"].rstrip("/")
    base = services.join(f"{root}/{address.author}/{address.name}/")
    try:
        listed = (await _document(client, base.join("versions")))["versions"]
    except NotFound:
        raise Refused(f"there is no provider {address}") from None
    version = _choose(address, [each["version"] for each in listed], wanted)
    if (folder := into.joinpath(*address, version, PLATFORM)).exists():
        return folder
    about = base.join(f"{version}/download/{SYSTEM}/{MACHINE}")
    try:
        package = await _document(client, about)
    except NotFound:
        raise Refused(f"{address} {version} has no package for {PLATFORM}") from None
    if not {"5", "6"} & {each.partition(".")[0] for each in package.get("protocols") or ["5"]}:
        raise Refused(f"{address} {version} speaks neither protocol 5 nor 6; fetch a later one")
    sums = (await _content(client, about.join(package["shasums_url"]))).decode().splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        file, digest = Path(scratch, f"{address.name}.zip"), hashlib.sha256()
        async with await anyio.open_file(file, "wb") as written:
            async for chunk in _chunks(client, about.join(package["download_url"]), LARGEST):
                digest.update(chunk)
                await written.write(chunk)
        is_listed = [digest.hexdigest(), package["filename"]] in map(str.split, sums)
        if digest.hexdigest() != package["shasum"] or not is_listed:
            raise Refused(
                f"the package of {address} {version} does not have its published checksum"
            )
        unpack(file, folder)
    return folder


def _choose(address: Address, listed: list[str], wanted: str | None) -> str:
    versions = sorted(filter(_VERSION.fullmatch, listed), key=preference, reverse=True)
    if versions and wanted in (*versions, None):
        return wanted or versions[0]
    newest = ", ".join(versions[:_MOST_LISTED]) or "none"
    raise Refused(f"{address} has no version {wanted or 'at all'!r}; its newest are {newest}")


async def _document(client: httpx.AsyncClient, url: httpx.URL) -> Json:
    return json.loads(await _content(client, url))


async def _content(client: httpx.AsyncClient, url: httpx.URL) -> bytes:
    return b"".join([each async for each in _chunks(client, url, _LARGEST_DOCUMENT)])


async def _chunks(client: httpx.AsyncClient, url: httpx.URL, most: int) -> AsyncIterator[bytes]:
    shown = url.copy_with(query=None, userinfo=b"")  # a download's query may be a signature
    async with client.stream("GET", url) as reply:
        if not reply.is_success:
            kind = NotFound if reply.status_code == 404 else Refused
            raise kind(f"{shown} answered {reply.status_code}")
        async for chunk in reply.aiter_bytes():
            if (most := most - len(chunk)) < 0:
                raise Refused(f"{shown} is too large")
            yield chunk


async def _require_tls(request: httpx.Request) -> None:
    if request.url.scheme != "https":
        raise Refused(f"the registry leads to {request.url.host} without TLS")
