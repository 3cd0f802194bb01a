"""A request's body and query, read strictly: a name that is not known is refused."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import anyio
from starlette.datastructures import QueryParams
from starlette.requests import Request

from stoker.api.errors import Refusal, not_found, unsupported
from stoker.plugin import Json, did_you_mean

_LARGE_BODY = 64 * 1024
_DEEPEST = 128
_KINDS: Mapping[type, str] = {str: "text", dict: "a map", list: "a list"}


def check_length(request: Request, limit: int) -> None:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and (len(declared) > 18 or int(declared) > limit):
        raise _too_large(limit)


def check_path(request: Request) -> None:
    if any("\0" in step for step in request.path_params.values()):
        raise not_found("no name holds a NUL character")


async def read_json(request: Request, limit: int) -> Json:
    """Return the parsed body, or None if it is empty. Reading stops once it is past the limit."""
    check_length(request, limit)
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise _too_large(limit)
    if len(content) > _LARGE_BODY:
        return await anyio.to_thread.run_sync(_parse, content)
    return _parse(content) if content.strip() else None


def _too_large(limit: int) -> Refusal:
    message = f"the body is past the limit of {limit:,} bytes"
    return Refusal(413, message, "RequestLimitExceeded", {"Connection": "close"})


def _parse(content: bytearray) -> Json:
    try:
        data = json.loads(content)
        _check_storable(data, _DEEPEST)
    except RecursionError:
        raise Refusal(400, f"the body is nested more than {_DEEPEST} levels deep") from None
    except UnicodeError:
        raise Refusal(400, "the body holds text that is not valid Unicode") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    return data


def _check_storable(value: Json, levels_left: int) -> None:
    """Refuse NaN and half a surrogate pair, which Python parses but no ledger or client accepts."""
    if levels_left < 0:
        raise RecursionError
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")
    elif isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_storable(each, levels_left - 1)


def check_names(given: Iterable[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            raise unsupported(f'the {what} "{name[:80]}"', did_you_mean(name[:80], known))


class Fields:
    """The fields of a request, with methods that convert or refuse each. Null means absent."""

    def __init__(self, values: Mapping[str, Json]) -> None:
        self.values = {name: value for name, value in values.items() if value is not None}

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str, kind: type | tuple[type, ...], default: Json = None) -> Any:
        value = self.values.get(name, default)
        if name in self.values and not isinstance(value, kind):
            kinds = kind if isinstance(kind, tuple) else (kind,)
            raise Refusal(400, f"{name} must be {' or '.join(_KINDS[each] for each in kinds)}")
        return value

    def text(self, name: str) -> str:
        """Return a required field that holds a name or an ID."""
        value: str = self.get(name, str, "")
        if not value:
            raise Refusal(400, f"the request needs a {name}")
        if not value.isprintable():
            raise Refusal(400, f"{name} must be printable text")
        return value

    def texts(self, name: str) -> list[str]:
        values: list[str] = self.get(name, list, [])
        if not all(isinstance(each, str) for each in values):
            raise Refusal(400, f"{name} must be a list of text")
        return values

    def flag(self, name: str, default: bool = False) -> bool:
        word = str(self.values.get(name, default)).lower()
        if word not in ("true", "false"):
            raise Refusal(400, f"{name} must be true or false")
        return word == "true"

    def count(self, name: str) -> int | None:
        if name not in self.values:
            return None
        if not re.fullmatch("[0-9]{1,9}", str(self.values[name])):
            raise Refusal(400, f"{name} must be a whole number, from 0 to 999999999")
        return int(self.values[name])


class Query(Fields):
    """The query parameters. A filter may be repeated; for any other name, the last value counts."""

    def __init__(self, params: QueryParams) -> None:
        super().__init__({name: value or None for name, value in params.items()})
        self._params = params

    def all(self, *names: str) -> list[str]:
        return [value for name in names for value in self._params.getlist(name) if value]
