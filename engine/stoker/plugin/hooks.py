"""The hooks by which a plugin says what it has. Each is optional, and is called once.

A plugin is a module that an entry point of the group `stoker` names. It is imported by every
command, so it should import little: a target written as `"package.module:name"` is imported only
when it is first used.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

import pluggy

from stoker.plugin.resource import Resource

API_VERSION: Final = 1
"""The newest version of the plugin API that this engine offers."""

hookimpl: Final = pluggy.HookimplMarker("stoker")
_hookspec: Final = pluggy.HookspecMarker("stoker")

Target: TypeAlias = str | Callable[..., Any]
"""A function or class, or the `"package.module:name"` by which to import it."""


class Deprecated(NamedTuple):
    """In `stoker_types`: an old name for a type. A template that uses it gets a warning."""

    target: str | type[Resource]
    advice: str = ""
    """By default, to use the type's first name."""


@_hookspec
def stoker_api_version() -> int:
    """The version of the plugin API that the plugin needs; 1 if it does not say."""
    raise NotImplementedError


@_hookspec
def stoker_types() -> Mapping[str, str | type[Resource] | Deprecated]:
    """Resource types by name.

    A class's first name that is not `Deprecated` is its identity, which the ledger stores, so keep
    it first. Further names for the same target are aliases.
    """
    raise NotImplementedError


@_hookspec
def stoker_constraints() -> Mapping[str, Target]:
    """Custom constraints by name. Each raises `Invalid` or `NotFound` for a bad value.

    One is either `def check(value)`, or a look-up, `async def check(session, value)`, which
    `validate` leaves out.
    """
    raise NotImplementedError


@_hookspec
def stoker_functions() -> Mapping[str, Target]:
    """Template functions by name. Each is a pure `def function(arguments) -> Json`."""
    raise NotImplementedError


@_hookspec
def stoker_clients() -> Mapping[str | type, Target]:
    """For each class of client that does not extend `Client`, a `def make(session)`."""
    raise NotImplementedError


@_hookspec
def stoker_event_sinks() -> Iterable[Target]:
    """Functions, `async def sink(event)`, that are given every event."""
    raise NotImplementedError
