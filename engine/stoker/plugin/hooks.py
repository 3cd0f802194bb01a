"""The hooks by which a plugin lists what it provides. Each is optional, and is called once.

A plugin is a module that an entry point of the group `stoker` names. Every command imports that
module, so it should import little. Write each target as `"package.module:name"`, and it is imported
only when it is first used.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

import pluggy

from stoker.plugin.resource import Resource

API_VERSION: Final = 2
"""The newest version of the plugin API that this engine offers."""

hookimpl: Final = pluggy.HookimplMarker("stoker")
_hookspec: Final = pluggy.HookspecMarker("stoker")

Target: TypeAlias = str | Callable[..., Any]
"""A function or class, or the `"package.module:name"` by which to import it."""


class Deprecated(NamedTuple):
    """Marks a name in `stoker_types` as an old one. A template that uses it gets a warning."""

    target: str | type[Resource]
    advice: str = ""
    """What the warning advises. By default, it advises the type's first name."""


class Fallback(NamedTuple):
    """Marks a hook's entry as one that is used only if no other plugin provides its name."""

    target: Target | Deprecated


@_hookspec
def stoker_api_version() -> int:
    """Return the version of the plugin API that the plugin needs. Without this hook, it is 1."""
    raise NotImplementedError


@_hookspec
def stoker_types() -> Mapping[str, str | type[Resource] | Deprecated | Fallback]:
    """Return the plugin's resource types, by name.

    The ledger identifies a class by its first name that is not `Deprecated`, so that name must stay
    first in later releases. Further names for the same target are aliases.
    """
    raise NotImplementedError


@_hookspec
def stoker_type_prefixes() -> Mapping[str, Target | Fallback]:
    """Return, for each prefix of type names, the `TypeSource` that makes those types on demand."""
    raise NotImplementedError


@_hookspec
def stoker_constraints() -> Mapping[str, Target | Fallback]:
    """Return the plugin's custom constraints, by name.

    A constraint is either `def check(value)` or, if it needs a service, `async def check(session,
    value)`. It raises `Invalid` or `NotFound` for a bad value. `stoker validate` skips the async
    ones.
    """
    raise NotImplementedError


@_hookspec
def stoker_functions() -> Mapping[str, Target | Fallback]:
    """Return the plugin's template functions, by name.

    Each is a pure `def function(arguments) -> Json`.
    """
    raise NotImplementedError


@_hookspec
def stoker_clients() -> Mapping[str | type, Target | Fallback]:
    """Return a factory, `def make(session)`, for each client class that is not a `Client`."""
    raise NotImplementedError


@_hookspec
def stoker_policies() -> Mapping[str, Target]:
    """Return the plugin's policies, by name.

    Each is a `def policy(plan)` that yields a path and a reason for whatever it refuses in a plan.
    """
    raise NotImplementedError


@_hookspec
def stoker_event_sinks() -> Iterable[Target]:
    """Return the functions, each an `async def sink(event)`, that receive every event."""
    raise NotImplementedError
