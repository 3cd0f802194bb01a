"""The types, constraints, functions, clients and event sinks that an engine can use."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from stoker.catalog.discovery import Manifest, import_path
from stoker.catalog.inspection import custom_constraints
from stoker.catalog.registry import Index, Registration, Registry, Unavailable
from stoker.errors import Missing
from stoker.plugin.resource import Resource
from stoker.plugin.session import Session
from stoker.plugin.struct import schema_of
from stoker.plugin.values import Json

if TYPE_CHECKING:
    from stoker.catalog.manual import TypeManual

__all__ = ["Catalog", "PluginInfo", "TypeInfo", "Unavailable"]


class TypeInfo(NamedTuple):
    """A resource type, as found by one of its names."""

    identity: str
    """The name that the ledger stores for the type, whichever alias was looked up."""
    cls: type[Resource]
    provider: str
    """The distribution that it comes from."""
    deprecated: str | None
    """What to do instead of using this name or this type."""


class PluginInfo(NamedTuple):
    """A plugin, for `stoker plugin list`."""

    name: str
    distribution: str
    version: str
    types: tuple[str, ...]
    error: str | None
    """Why the whole plugin failed to load."""
    failures: Mapping[str, str]
    """If the plugin itself loaded, the reason for each type or other part that failed to."""


class _Functions(Mapping[str, Callable[[Json], Json]]):
    """The template functions by name. Each is imported when it is first read."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __getitem__(self, name: str) -> Callable[[Json], Json]:
        if name not in self:
            raise KeyError(name)
        function: Callable[[Json], Json] = self._registry.index().get("function", name)
        return function

    def __contains__(self, name: object) -> bool:
        return name in self._registry.index().registrations["function"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._registry.index().registrations["function"])

    def __len__(self) -> int:
        return len(self._registry.index().registrations["function"])


class Catalog:
    """What the plugins give. Nothing is discovered or imported until it is needed.

    Args:
        installed: Take the plugins of the entry-point group `stoker`.
        allow: Patterns, such as `OS::Heat::*`. A type is usable if one of its names matches.
        host_access: Turn on the types that act on the machine that runs the engine.
    """

    def __init__(
        self,
        *,
        installed: bool = True,
        allow: Collection[str] | None = None,
        host_access: bool = False,
    ) -> None:
        self._registry = Registry(installed)
        self._allowed: tuple[tuple[str, ...], ...] = () if allow is None else (_patterns(allow),)
        self._host_access = host_access
        self._found: tuple[Index | None, dict[str, TypeInfo]] = (None, {})
        self.functions: Mapping[str, Callable[[Json], Json]] = _Functions(self._registry)
        """Template functions by name. Reading one that cannot be used raises `Unavailable`."""

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a module, or any object, that has functions marked `@hookimpl`."""
        name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
        self._registry.manifests.append(Manifest(name, name).read(lambda: plugin))
        self._registry.changed()

    def add_type(self, name: str, cls: type[Resource]) -> None:
        """Add one type. A further name for the same class is an alias."""
        self._registry.host.types[name] = cls
        self._registry.changed()

    def add_constraint(self, name: str, check: Callable[..., Any]) -> None:
        """Add `def check(value)`, or `async def check(session, value)`."""
        self._registry.host.constraints[name] = check
        self._registry.changed()

    def add_function(self, name: str, function: Callable[[Json], Json]) -> None:
        """Add a pure template function."""
        self._registry.host.functions[name] = function
        self._registry.changed()

    def add_sink(self, sink: Callable[..., Any]) -> None:
        """Add `async def sink(event)`."""
        self._registry.host.add_sink(sink)
        self._registry.changed()

    def restricted(self, allow: Collection[str]) -> Catalog:
        """A view that has only those of this catalog's types which the patterns allow."""
        view = copy.copy(self)
        view._allowed = (*self._allowed, _patterns(allow))
        view._found = (None, {})
        return view

    def find(self, name: str) -> TypeInfo:
        """A type, imported and checked on first use. Raises `Unavailable`."""
        index = self._registry.index()
        if self._found[0] is not index:
            self._found = (index, {})
        found = self._found[1]
        if name not in found:
            found[name] = self._find(index, name)
        return found[name]

    def _find(self, index: Index, name: str) -> TypeInfo:
        if name not in index.registrations["type"]:
            raise index.unknown("type", name, self.names())
        registration = index.registrations["type"][name][0]
        if not self._allows(registration):
            raise Unavailable(f'the type "{name}" is not allowed here', "ask the operator")
        cls = index.get("type", name)
        # Rows are stored under the type's identity, so that name must load too.
        index.get("type", registration.names[0])
        if cls.traits.touches_host and not self._host_access:
            raise Unavailable(
                f'the type "{name}" acts on the machine that runs the engine, and is turned off',
                "the operator can turn on host access",
            )
        deprecated = registration.deprecated or cls.traits.deprecated
        return TypeInfo(registration.names[0], cls, registration.manifest.distribution, deprecated)

    def _allows(self, registration: Registration) -> bool:
        return all(
            any(fnmatchcase(name, pattern) for name in registration.names for pattern in patterns)
            for patterns in self._allowed
        )

    def identity(self, name: str) -> str:
        """The type's identity, with no import; the name itself if it is unknown."""
        registrations = self._registry.index().registrations["type"].get(name)
        return registrations[0].names[0] if registrations else name

    def aliases(self, name: str) -> list[str]:
        """The type's names other than its identity, with no import."""
        registrations = self._registry.index().registrations["type"].get(name)
        return list(registrations[0].names[1:]) if registrations else []

    def names(self) -> list[str]:
        """Return every allowed name and alias, without importing. `find` may still refuse one."""
        registrations = self._registry.index().registrations["type"]
        return sorted(name for name, each in registrations.items() if self._allows(each[0]))

    def usable(self) -> dict[str, TypeInfo]:
        """Every name that `find` accepts. It imports all types; listings skip `hidden` ones."""
        usable = {}
        for name in self.names():
            with suppress(Unavailable):
                usable[name] = self.find(name)
        return usable

    def manual(self, name: str) -> TypeManual:
        """A type's description, properties and attributes, as JSON data. Raises `Missing`."""
        from stoker.catalog.manual import describe

        try:
            found = self.find(name)
        except Unavailable as error:
            raise Missing(f"{error} ({error.hint})" if error.hint else str(error)) from None
        return describe(found.cls, found.identity, self.aliases(name), found.provider)

    def json_schema(self) -> dict[str, Json]:
        """A JSON Schema of the templates that use these types, for an editor or a form."""
        from stoker.catalog.json_schema import template_schema

        usable = self.usable()
        return template_schema(
            {name: each.cls for name, each in usable.items()},
            {(each.identity, *self.aliases(name)): each.cls for name, each in usable.items()},
            self.functions,
        )

    def constraint(self, name: str) -> Callable[..., Any]:
        """A custom constraint; a coroutine function if it is a look-up. Raises `Unavailable`."""
        index = self._registry.index()
        if name not in index.registrations["constraint"]:
            raise index.unknown("constraint", name, index.registrations["constraint"])
        check: Callable[..., Any] = index.get("constraint", name)
        return check

    def client_factory(self, kind: type) -> Callable[[Session], object] | None:
        """What a plugin gave for making this class of client. Raises `Unavailable`."""
        index = self._registry.index()
        for name in index.registrations["client"]:
            # An SDK's public path to a class is often not the module that defines it.
            if name == import_path(kind) or _is_exported_as(kind, name):
                factory: Callable[[Session], object] = index.get("client", name)
                return factory
        return None

    def sinks(self) -> list[Callable[..., Any]]:
        """Return the event sinks that load. `plugins` reports those that do not."""
        index, sinks = self._registry.index(), []
        for name in index.registrations["sink"]:
            with suppress(Unavailable):
                sinks.append(index.get("sink", name))
        return sinks

    def plugins(self) -> list[PluginInfo]:
        """Describe every plugin, after importing and checking all that it provides."""
        index = self._registry.index()
        return [
            PluginInfo(
                manifest.name,
                manifest.distribution,
                manifest.version,
                tuple(manifest.types),
                manifest.error,
                {}
                if manifest.error
                else self._missing_constraints(index, manifest) | index.failures(manifest),
            )
            for manifest in index.manifests
            if manifest is not self._registry.host or manifest.types
        ]

    def _missing_constraints(self, index: Index, manifest: Manifest) -> dict[str, str]:
        """The types that name a constraint which no plugin gives."""
        known, missing = index.registrations["constraint"], {}
        for name in manifest.types:
            with suppress(Unavailable):
                for each in custom_constraints(schema_of(index.get("type", name))):
                    if each not in known:
                        error = index.unknown("constraint", each, known)
                        missing[name] = f"{error} ({error.hint})"
        return missing


def _patterns(allow: Collection[str]) -> tuple[str, ...]:
    # Taken letter by letter, "OS::*" would allow everything.
    return (allow,) if isinstance(allow, str) else tuple(allow)


def _is_exported_as(kind: type, path: str) -> bool:
    module, _, name = path.partition(":")
    return getattr(sys.modules.get(module), name, None) is kind
