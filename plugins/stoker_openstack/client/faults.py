"""Reads the error from a service's reply, in any of the formats that the services use."""

from __future__ import annotations

import json
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Final, NamedTuple, Self

from stoker.plugin import Busy, Json, NotFound, Refused

if TYPE_CHECKING:
    import httpx

_LONGEST_MESSAGE: Final = 600
_MARKUP: Final = re.compile(r"</?(?:!doctype|html|head|title|body|center|h1|hr|br|p)\b[^>]*>", re.I)
_NO_SUCH_ROUTE: Final = re.compile(
    r"(404 )?not found\.?$|the resource could not be found|the requested url|no route", re.I
)

_EXHAUSTED: Final = (
    *("NoNetworkAvailable", "NoNetworkFoundInMaximumAllowedAttempts", "SubnetAllocationError"),
    *("HostMacAddressGenerationFailure", "FlavorDisabled", "ServiceProfileDisabled"),
)
"""Errors that Neutron gives as 500 or 503, though it has decided that nothing is to be done."""
_NO_FREE_HOST: Final = "Not enough hosts available"
"""The same for Blazar, whose errors have no kind."""
_CUT_OFF: Final = (408, 499)
"""What a proxy says when it has given up on a request that it may have passed on."""

_STRING: Final = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ECHO: Final = re.compile(
    rf"""\bValue:\s(
        [{{\[] (?:{_STRING}|[^'"])*? [}}\]] (?=\.\s)  # a map or a list, as Python writes it
        | [{{\[] .*  # one that was cut short
        | [A-Za-z0-9+/=]{{40,}}  # base64
    )""",
    re.S | re.X,
)


class Fault(NamedTuple):
    """A reply that is not a success."""

    service: str
    status: int
    message: str
    kind: str = ""
    """The service's name for the error, such as `IpAddressInUse` or `itemNotFound`."""
    request_id: str = ""
    retry_after: float | None = None
    from_api: bool = False
    """It has the form of an OpenStack error, which a proxy's page has not."""

    @classmethod
    def of(cls, service: str, response: httpx.Response) -> Self:
        try:
            kind, message = _explanation(response.json())
        except ValueError:
            kind, message = "", ""
        text = " ".join(_MARKUP.sub(" ", _without_echo(message or response.text)).split())
        headers = response.headers
        return cls(
            service,
            response.status_code,
            text[:_LONGEST_MESSAGE] or response.reason_phrase,
            kind,
            headers.get("x-openstack-request-id") or headers.get("x-compute-request-id", ""),
            _delay(headers.get("retry-after", "")),
            from_api=bool(message),
        )

    @property
    def names_missing_object(self) -> bool:
        """Whether this is the API's word on an object, and not on a path that leads nowhere."""
        return self.status == 404 and self.from_api and not _NO_SUCH_ROUTE.match(self.message)

    @property
    def is_answer(self) -> bool:
        """Whether the service has decided on the request. If not, it may yet be carried out."""
        if self.status >= 500:
            return self.status == 501 or self.kind in _EXHAUSTED or _NO_FREE_HOST in self.message
        return self.from_api or self.status not in _CUT_OFF

    def __str__(self) -> str:
        request = f" (request {self.request_id})" if self.request_id else ""
        return f"{self.service} answered {self.status}: {self.message}{request}"


class Rejected(Refused):
    """A service refused a request. `fault` has the status and the service's own words."""

    def __init__(self, fault: Fault, advice: str = "") -> None:
        super().__init__(f"{fault}; {advice}" if advice else str(fault))
        self.fault = fault


class Unreachable(Busy):
    """No connection to a service could be made."""


class Missing(Rejected, NotFound):
    """A service says that an object does not exist."""


def _explanation(body: Json) -> tuple[str, str]:
    """The error's kind and message, which are at the top or under a single key."""
    if not isinstance(body, dict):
        return "", ""
    if isinstance(message := body.get("message") or body.get("faultstring"), str):
        return str(body.get("type", "")), message
    if body.keys() == {"code", "title", "description"}:  # Octavia, of a parent in the path
        return "", str(body["description"] or "")
    if isinstance(text := body.get("error_message"), str):  # Blazar; Ironic's holds more JSON
        with suppress(ValueError):
            return _explanation(json.loads(text))
        return "", text
    match body.get("errors"):  # Magnum and Zun
        case [{"detail": str(detail)} as first, *_]:
            return str(first.get("code", "")), detail
    for key, inner in body.items():
        kind, message = _explanation(inner)
        if message:
            return kind or key, message
    return "", ""


def _without_echo(message: str) -> str:
    """Nova and Cinder quote what fails their schema, even twice. User data in it may be secret."""
    echo = _ECHO.search(message)
    return message.replace(echo[1], "...") if echo and len(echo[1]) > len("{}") else message


def _delay(header: str) -> float | None:
    """Retry-After holds either seconds or a date."""
    if not header:
        return None
    if header.isdecimal():
        return float(header)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None
