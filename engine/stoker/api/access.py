"""Authentication: the `Authenticator` protocol, and the two that need no other service."""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from starlette.requests import Request

from stoker.api import peers
from stoker.api.errors import Refusal
from stoker.plugin import Json

PROJECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,254}")

_TOKEN = re.compile(r"[!-~]{1,8192}")
_SHORTEST_TOKEN = 16
_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:]+)\]|(?P<other>[0-9a-z.]+))(?::[0-9]+)?")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


@dataclass(frozen=True, slots=True)
class Identity:
    """The caller of a request. For a signal URL or a resumed run, only the project is known."""

    project: str
    user: str = ""
    read_only: bool = False
    token: str = field(default="", repr=False)
    """A Keystone token, which the run then acts with."""
    token_info: Json = field(default=None, repr=False)
    """Keystone's reply about that token."""


class Authenticator(Protocol):
    cloud_projects: bool
    """Whether projects are the cloud's own project IDs, and not just names for sets of stacks."""

    async def identify(self, request: Request, project: str) -> Identity:
        """Return the caller, or raise `Refusal`. The API itself refuses one of another project."""


class Loopback:
    """Admits the user who runs this process to any project, with no token, but no web page."""

    cloud_projects = False

    async def identify(self, request: Request, project: str) -> Identity:
        headers = request.headers
        if request.client and not is_loopback(request.client.host):
            raise Refusal(403, "with no authentication, only this machine is served")
        # A web page can point its own name at 127.0.0.1, but it still sends that name as Host.
        host = _HOST.fullmatch(headers.get("host", "").lower())
        if not host or not is_loopback(host["six"] or host["other"]):
            raise Refusal(403, "with no authentication, the Host header must name loopback")
        if any(each != f"{request.url.scheme}://{host[0]}" for each in headers.getlist("origin")):
            raise Refusal(403, "with no authentication, a foreign Origin is refused")
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise Refusal(403, "with no authentication, a request from another site is refused")
        if media_type(request) in _FORMS:
            raise Refusal(415, "a form's Content-Type is refused; send application/json")
        # Behind a proxy, the socket does not show who the caller is. A server may also take the
        # peer's address from such a header, in which anyone can name another user's connection.
        if any(name in headers for name in _PROXY_HEADERS):
            raise Refusal(403, "with no authentication, a request through a proxy is refused")
        if not await peers.is_own_user(request.client, request.scope.get("server")):
            raise Refusal(
                403,
                "with no authentication, only the user who runs the server is served, over a TCP "
                "connection of their own; others need a token (--token-file or --keystone)",
            )
        return Identity(project)


class StaticTokens:
    """One secret for each project, which a client sends as `X-Auth-Token`."""

    cloud_projects = False

    def __init__(self, tokens: Mapping[str, str]) -> None:
        for project, token in tokens.items():
            if not PROJECT.fullmatch(project):
                raise ValueError("a project's name is letters, digits and _ . @ -")
            if len(token) < _SHORTEST_TOKEN or not _TOKEN.fullmatch(token):
                raise ValueError(
                    f"a token is at least {_SHORTEST_TOKEN} ASCII characters, with no space"
                )
        if len(set(tokens.values())) < len(tokens):
            raise ValueError("two projects have the same token")
        # Digests all have the same length, so comparing them does not reveal a token's length.
        self._digests = {project: digest(token) for project, token in tokens.items()}

    async def identify(self, request: Request, project: str) -> Identity:
        given = digest(token_of(request))
        owners = [name for name, each in self._digests.items() if hmac.compare_digest(each, given)]
        if not owners:
            raise Refusal(401, "the token is not valid")
        return Identity(owners[0])


def token_of(request: Request, challenge: Mapping[str, str] | None = None) -> str:
    token = request.headers.get("x-auth-token", "")
    if not _TOKEN.fullmatch(token):
        raise Refusal(401, "send a token in the X-Auth-Token header", headers=challenge)
    return token


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or peers.parse_address(host).is_loopback
    except ValueError:
        return False
