"""The types, constraints, functions, clients, policies and event sinks that an engine can use."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from stoker.catalog.discovery import Manifest, import_path
from stoker.catalog.inspection import custom_constraints
from stoker.catalog.on_demand import OnDemandTypes
from stoker.catalog.registry import Claim, Index, Registry, Unavailable
from stoker.errors import Missing
from stoker.plugin.resource import Resource
from stoker.plugin.session import Session
from stoker.plugin.struct import schema_of
from stoker.plugin.values import Json, did_you_mean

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
    prefixes: tuple[str, ...] = ()
    """The prefixes of the type names for which it makes types on demand."""
    disabled: bool = False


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
        return name in self._registry.index().claims["function"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._registry.index().claims["function"])

    def __len__(self) -> int:
        return len(self._registry.index().claims["function"])


class Catalog:
    """What the plugins give. Nothing is discovered or imported until it is needed.

    Args:
        installed: Take the plugins of the entry-point group `stoker`.
        allow: Patterns, such as `OS::Heat::*`. A type is usable if one of its names matches.
        host_access: Turn on the types that act on the machine that runs the engine.
        prefer: The plugins, best first, whose claim on a name wins over any other plugin's.
        disable: The plugins that are not to be loaded at all.
    """

    def __init__(
        self,
        *,
        installed: bool = True,
        allow: Collection[str] | None = None,
        host_access: bool = False,
        prefer: Sequence[str] = (),
        disable: Collection[str] = (),
    ) -> None:
        self._registry = Registry(installed, _patterns(prefer), _patterns(disable))
        self._on_demand = OnDemandTypes({})
        self._allowed: tuple[tuple[str, ...], ...] = () if allow is None else (_patterns(allow),)
        self._host_access = host_access
        self._found: tuple[Index | None, dict[tuple[str, str], TypeInfo]] = (None, {})
        self.functions: Mapping[str, Callable[[Json], Json]] = _Functions(self._registry)
        """Template functions by name. Reading one that cannot be used raises `Unavailable`."""

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a module, or any object, that has functions marked `@hookimpl`."""
        name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
        manifest = Manifest(name, name).read(lambda: plugin, self._registry.disable)
        self._registry.manifests.append(manifest)
        self._registry.changed()

    def add_type(self, name: str, cls: type[Resource]) -> None:
        """Add one type. A further name for the same class is an alias."""
        self._registry.host.parts["type"][name] = cls
        self._registry.changed()

    def add_constraint(self, name: str, check: Callable[..., Any]) -> None:
        """Add `def check(value)`, or `async def check(session, value)`."""
        self._registry.host.parts["constraint"][name] = check
        self._registry.changed()

    def add_function(self, name: str, function: Callable[[Json], Json]) -> None:
        """Add a pure template function."""
        self._registry.host.parts["function"][name] = function
        self._registry.changed()

    def add_policy(self, name: str, policy: Callable[[Any], Iterable[tuple[str, str]]]) -> None:
        """Add `def policy(plan)`, which yields a path and a reason for whatever it refuses."""
        self._registry.host.parts["policy"][name] = policy
        self._registry.changed()

    def add_sink(self, sink: Callable[..., Any], *, name: str = "") -> None:
        """Add `async def sink(event)`. Its position is kept under `name`, by default its own."""
        if name in self._registry.sink_names.values():
            raise ValueError(f'there is a sink named "{name}" already')
        if name:
            self._registry.sink_names[id(sink)] = name
        self._registry.host.add_sink(sink)
        self._registry.changed()

    def restricted(self, allow: Collection[str]) -> Catalog:
        """A view that has only those of this catalog's types which the patterns allow."""
        view = copy.copy(self)
        view._allowed = (*self._allowed, _patterns(allow))
        view._found = (None, {})
        return view

    def with_settings(self, settings: Mapping[str, Mapping[str, str]]) -> Catalog:
        """A view whose types on demand are made with these settings. An `Engine` takes one."""
        view = copy.copy(self)
        view._on_demand, view._found = OnDemandTypes(settings), (None, {})
        return view

    def find(self, name: str, provider: str = "") -> TypeInfo:
        """A type, imported or made on first use. Raises `Unavailable`.

        With a `provider`, it is the type that an object made by that distribution has.
        """
        index = self._registry.index()
        if self._found[0] is not index:
            self._found = (index, {})
        found, key = self._found[1], (name, provider)
        if key not in found:
            found[key] = (
                self._find_for(index, name, provider) if provider else self._find(index, name)
            )
        return found[key]

    async def load(self, name: str, provider: str = "") -> TypeInfo:
        """As `find`, but a type that is yet to be made on demand is made on a thread."""
        if (name, provider) in self._found[1] or not self.is_on_demand(name):
            return self.find(name, provider)
        import anyio.to_thread

        return await anyio.to_thread.run_sync(self.find, name, provider, abandon_on_cancel=True)

    def is_on_demand(self, name: str) -> bool:
        """Whether finding a name may have a plugin make a type, which can take a while."""
        return any(each.kind == "prefix" for each in self._registry.index().type_claims(name))

    def is_claimed(self, name: str, provider: str = "") -> bool:
        """Whether a plugin, or one of that distribution, has a type's name or answers for it.

        The empty prefix says nothing about a name, so it counts only for its own distribution.
        """
        claims = self._registry.index().type_claims(name)
        return any(e.manifest.is_from(provider) if provider else e.names[0] for e in claims)

    def _find_for(self, index: Index, name: str, provider: str) -> TypeInfo:
        """Another plugin may take an object for gone, so it needs the operator's word to try."""
        if own := [each for each in index.type_claims(name) if each.manifest.is_from(provider)]:
            return self._find(index, name, own)
        if any(each.is_disabled and each.is_from(provider) for each in index.manifests):
            raise Unavailable(f"its plugin {provider} is disabled", "enable that")
        found = self.find(name)
        others = [each for each in index.manifests if each.is_from(found.provider)]
        if provider == "host" or any(index.is_preferred(m) or not m.is_installed for m in others):
            return found
        hint = f"install {provider}, or prefer {found.provider} if that has taken its place"
        raise Unavailable(f'it was made by {provider}, which no longer has "{name}"', hint)

    def _find(self, index: Index, name: str, claims: Sequence[Claim] = ()) -> TypeInfo:
        for _, equals in groupby(claims or index.type_claims(name), index.rank):
            if offers := [offer for each in equals if (offer := self._offer(index, each, name))]:
                claim = index.only(name, offers)
                break
        else:
            raise index.unknown("type", name, self._names_near(index, name))
        cls = claim.target if claim.kind == "prefix" else index.load(claim)
        self._check_host_access(name, cls.traits.touches_host)
        deprecated = claim.deprecated or cls.traits.deprecated
        identity = name if claim.kind == "prefix" else claim.names[0]
        return TypeInfo(identity, cls, claim.manifest.distribution, deprecated)

    def _offer(self, index: Index, claim: Claim, name: str) -> Claim | None:
        """Return a claim if it covers a name. That of a prefix gets the class as its target."""
        if not self._allows(claim.names if claim.kind == "type" else [name]):
            raise Unavailable(f'the type "{name}" is not allowed here', "ask the operator")
        if claim.kind == "type":
            return claim
        self._check_host_access(name, index.load(claim).touches_host)
        cls = self._on_demand.find(index, claim, name)
        return claim._replace(target=cls) if cls else None

    def _check_host_access(self, name: str, touches_host: bool) -> None:
        if touches_host and not self._host_access:
            raise Unavailable(
                f'the type "{name}" acts on the machine that runs the engine, and is turned off',
                "the operator can turn on host access",
            )

    def _allows(self, names: Iterable[str]) -> bool:
        return all(
            any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
            for patterns in self._allowed
        )

    def _names_near(self, index: Index, name: str) -> list[str]:
        prefixes = (each.names[0] for each in index.type_claims(name) if each.kind == "prefix")
        return [*self.names(), *(n for each in prefixes for n in self.names_on_demand(each))]

    def _exact_claim(self, name: str, provider: str = "") -> Claim | None:
        claims = self._registry.index().claims["type"].get(name, ())
        own = (each for each in claims if len(claims) > 1 and each.manifest.is_from(provider))
        return next(own, claims[0] if claims else None)

    def identity(self, name: str, provider: str = "") -> str:
        """The type's identity, with no import; the name itself if it is unknown."""
        claim = self._exact_claim(name, provider)
        return claim.names[0] if claim else name

    def aliases(self, name: str) -> list[str]:
        """The type's names other than its identity, with no import."""
        claim = self._exact_claim(name)
        return list(claim.names[1:]) if claim else []

    def names(self) -> list[str]:
        """Return every allowed name and alias, without importing. `find` may still refuse one."""
        claims = self._registry.index().claims["type"]
        return sorted(name for name, each in claims.items() if self._allows(each[0].names))

    def names_on_demand(self, prefix: str) -> list[str]:
        """Return the allowed names that the sources for a prefix list. It may block."""
        index, names = self._registry.index(), set()
        for claim in index.claims["prefix"].get(prefix, ()):
            with suppress(Unavailable):
                self._check_host_access(prefix, index.load(claim).touches_host)
                names.update(self._on_demand.names(index, claim))
        return sorted(name for name in names if self._allows([name]))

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

    def environment_schema(self) -> dict[str, Json]:
        """A JSON Schema of the environments that use these types, for an editor."""
        from stoker.catalog.json_schema import environment_schema

        return environment_schema({name: each.cls for name, each in self.usable().items()})

    def constraint(self, name: str) -> Callable[..., Any]:
        """A custom constraint; a coroutine function if it is a look-up. Raises `Unavailable`."""
        index = self._registry.index()
        if name not in index.claims["constraint"]:
            raise index.unknown("constraint", name, index.claims["constraint"])
        check: Callable[..., Any] = index.get("constraint", name)
        return check

    def client_factory(self, kind: type) -> Callable[[Session], object] | None:
        """What a plugin gave for making this class of client. Raises `Unavailable`."""
        index = self._registry.index()
        for name in index.claims["client"]:
            # An SDK's public path to a class is often not the module that defines it.
            if name == import_path(kind) or _is_exported_as(kind, name):
                factory: Callable[[Session], object] = index.get("client", name)
                return factory
        return None

    def policies(self) -> list[tuple[str, Callable[..., Any]]]:
        """Return every policy, with its name. Raises `Unavailable` if one does not load."""
        index = self._registry.index()
        for each in index.manifests:
            if each.has_policies and each.error:
                raise Unavailable(f"the policies of {each.title} failed to load: {each.error}")
        claims = index.claims["policy"].items()
        return [(name, index.load(claim)) for name, own in claims for claim in own]

    def version_of(self, plugin: str) -> str:
        """Return the version of a usable plugin or distribution, or raise `Unavailable`."""
        manifests = self._registry.index().manifests
        if not (own := [each for each in manifests if each.is_named(plugin)]):
            names = (name for each in manifests for name in (each.name, each.distribution))
            raise Unavailable("it is not installed", did_you_mean(plugin, names) or "install it")
        for each in own:
            if each.is_disabled or each.error:
                raise Unavailable(
                    f"it failed to load: {each.error}" if each.error else "it is disabled"
                )
        return own[0].version

    def sinks(self) -> dict[str, Callable[..., Any]]:
        """Return the event sinks that load, each by a name that is the same in every process."""
        index = self._registry.index()
        sinks: dict[str, Callable[..., Any]] = {}
        for key in index.claims["sink"]:
            with suppress(Unavailable):
                sink = index.get("sink", key)
                name = self._registry.sink_names.get(id(sink)) or _sink_name(sink)
                while name in sinks:
                    name += "+"
                sinks[name] = sink
        return sinks

    def plugins(self) -> list[PluginInfo]:
        """Describe every plugin, after importing and checking all that it provides."""
        index = self._registry.index()
        return [
            PluginInfo(
                manifest.name,
                manifest.distribution,
                manifest.version,
                tuple(manifest.parts["type"]),
                manifest.error,
                {}
                if manifest.error
                else self._missing_constraints(index, manifest) | index.failures(manifest),
                tuple(manifest.parts["prefix"]),
                manifest.is_disabled,
            )
            for manifest in index.manifests
            if manifest is not self._registry.host or manifest.parts["type"]
        ]

    def _missing_constraints(self, index: Index, manifest: Manifest) -> dict[str, str]:
        """The types that name a constraint which no plugin gives."""
        known, missing = index.claims["constraint"], {}
        for name in manifest.parts["type"]:
            claim = next(each for each in index.claims["type"][name] if each.manifest is manifest)
            with suppress(Unavailable):
                for each in custom_constraints(schema_of(index.load(claim))):
                    if each not in known:
                        error = index.unknown("constraint", each, known)
                        missing[name] = f"{error} ({error.hint})"
        return missing


def _sink_name(sink: object) -> str:
    while isinstance(sink, partial):
        sink = sink.func
    return str(import_path(sink if hasattr(sink, "__qualname__") else type(sink)))


def _patterns(allow: Collection[str]) -> tuple[str, ...]:
    # Taken letter by letter, "OS::*" would allow everything.
    return (allow,) if isinstance(allow, str) else tuple(allow)


def _is_exported_as(kind: type, path: str) -> bool:
    module, _, name = path.partition(":")
    return getattr(sys.modules.get(module), name, None) is kind
