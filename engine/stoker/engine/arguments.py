"""Checks the arguments that a host passes to the engine, before any of them reaches the ledger."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence

from stoker.errors import Fault, InvalidInput
from stoker.plugin import Json
from stoker.template import Limits

_LAST_CURSOR = 2**63 - 1
_LONGEST_MESSAGE = 4_000
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


def _is_list(value: Json, of: type = str) -> bool:
    is_single = isinstance(value, str | bytes | Mapping)  # these iterate, but are not lists
    return (
        not is_single
        and isinstance(value, Collection)
        and all(isinstance(each, of) for each in value)
    )


def _is_map(value: Json, of: type = object) -> bool:
    return isinstance(value, Mapping) and _is_list([*value]) and _is_list([*value.values()], of=of)


def _is_integer(value: Json) -> bool:
    return isinstance(value, int | None) and not isinstance(value, bool)


def _is_refactors(value: Json) -> bool:
    return _is_map(value) and all(
        _is_list(each) if name == "retain" else name in ("moves", "imports") and _is_map(each, str)
        for name, each in value.items()
    )


_OPTION_TYPES: Sequence[tuple[str, str, Callable[[Json], bool]]] = (
    (
        "existing refresh refuse_omitted rollback no_destroy only_listed if_unchanged unhealthy "
        "protected",
        "true or false",
        lambda value: isinstance(value, bool | None),
    ),
    (
        "timeout",
        "a number of seconds",
        lambda value: isinstance(value, int | float | None) and not isinstance(value, bool),
    ),
    ("after", "an event's cursor, which is a whole number", _is_integer),
    ("depth", "a whole number from 0", lambda value: _is_integer(value) and (value or 0) >= 0),
    ("limits", "a stoker.Limits", lambda value: isinstance(value, Limits | None)),
    ("if_revision hook physical_id", "text", lambda value: isinstance(value, str | None)),
    ("path reason actor message commit", "text", lambda value: isinstance(value, str)),
    (
        "tags",
        "a list of text",
        lambda value: isinstance(value, list | tuple | None) and _is_list(value or ()),
    ),
    (
        "clear_parameters clear_environments secret_parameters replace retain absent",
        "a list of text",
        _is_list,
    ),
    ("refactors", "a map of moves, imports and retain", _is_refactors),
    ("names", "a list of text", lambda value: value is None or _is_list(value)),
    ("environments", "a list", lambda value: _is_list(value, of=object)),
    ("files", "a map by name", lambda value: value is None or _is_map(value)),
    (
        "settings",
        "a map of sections, each a map",
        lambda value: value is None or _is_map(value, Mapping),
    ),
    ("parameters", "a map by name", _is_map),
    ("moves imports found", "a map from paths to text", lambda value: _is_map(value, str)),
)


def check_options(options: Mapping[str, Json], kind: type | None = None) -> None:
    """Refuse unknown or mistyped options, which would be stored and fail the run much later."""
    if kind and (unknown := options.keys() - kind.__annotations__.keys()):
        raise TypeError(f"unexpected keyword arguments: {', '.join(sorted(unknown))}")
    for names, expected, fits in _OPTION_TYPES:
        for name in names.split():
            if name in options and not fits(options[name]):
                raise TypeError(f"{name} is {expected}")
    for name in ("message", "commit"):
        if len(options.get(name, "")) > _LONGEST_MESSAGE:
            raise InvalidInput([Fault(f"a {name} has at most {_LONGEST_MESSAGE:,} characters")])
    timeout = options.get("timeout")
    if timeout is not None and not 0 < timeout <= sys.float_info.max:
        message = "the timeout must be a finite number of seconds above 0"
        raise InvalidInput([Fault(message, hint="for no limit, give None")])


def check_name(name: object, what: str = "a stack's name or ID") -> None:
    """Refuse a name that is not text, or that a database could not store."""
    if not isinstance(name, str):
        raise TypeError(f"{what} is text")
    if _UNSTORABLE.search(name):
        raise InvalidInput([Fault(f"{what} must be valid Unicode, with no NUL")])


def as_cursor(after: int | None) -> int:
    """Clamp a cursor to the range of a database's integers, which holds every event."""
    check_options({"after": after})
    return min(max(after or 0, 0), _LAST_CURSOR)
