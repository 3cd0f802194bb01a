"""Finds the installed plugins and calls their hooks. A plugin that fails affects no other."""

from __future__ import annotations

import functools
import pkgutil
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, Final

from stoker.plugin.values import did_you_mean

_HOOKS: Final = {
    "stoker_types": "type",
    "stoker_type_prefixes": "prefix",
    "stoker_constraints": "constraint",
    "stoker_functions": "function",
    "stoker_clients": "client",
    "stoker_policies": "policy",
}
_ORDERING_OPTIONS: Final = ("tryfirst", "trylast", "wrapper", "hookwrapper")


class Manifest:
    """The names and targets that one plugin's hooks return. The targets are not yet imported."""

    def __init__(self, name: str, distribution: str, version: str = "") -> None:
        self.name, self.distribution, self.version = name, distribution, version
        self.parts: dict[str, dict[str, Any]] = {kind: {} for kind in (*_HOOKS.values(), "sink")}
        """By kind and name, the targets."""
        self.error: str | None = None
        """The reason why the plugin cannot be used, if there is one."""
        self.is_disabled = self.is_installed = self.has_policies = False

    @property
    def title(self) -> str:
        same = self.name == self.distribution
        return self.name if same else f"{self.distribution} ({self.name})"

    def is_named(self, name: str) -> bool:
        """Whether an operator's word means this plugin, or its distribution."""
        return name == self.name or self.is_from(name)

    def is_from(self, distribution: str) -> bool:
        own = self.distribution
        return distribution == own or _normalized(distribution) == _normalized(own)

    def read(self, load: Callable[[], object], disable: Collection[str]) -> Manifest:
        """Load the plugin and call its hooks, unless it is disabled."""
        self.is_disabled = any(map(self.is_named, disable))
        try:
            if not self.is_disabled:
                self._call_hooks(load())
        except (Exception, SystemExit) as error:
            self.error = self.error or explain(error)
        return self

    def _call_hooks(self, plugin: object) -> None:
        import pluggy

        from stoker.plugin import hooks

        self.has_policies = hasattr(plugin, "stoker_policies")
        # A manager to itself, so that each answer, and each failure, has a known source.
        manager = pluggy.PluginManager("stoker")
        manager.add_hookspecs(hooks)
        manager.register(plugin, self.name)
        used = [each.name for each in manager.get_hookcallers(plugin) or ()]
        known = [name for name in vars(hooks) if name.startswith("stoker_")]

        for caller in manager.get_hookcallers(plugin) or ():
            for each in caller.get_hookimpls():
                if option := next((name for name in _ORDERING_OPTIONS if getattr(each, name)), ""):
                    self.error = (
                        f"{caller.name} has {option}, but each plugin's hooks are called apart "
                        "from the others'; to give way to another plugin, use Fallback"
                    )
        needed = max(manager.hook.stoker_api_version(), default=1)
        if needed > hooks.API_VERSION:
            self.error = (
                f"it needs version {needed} of the plugin API, and this stoker has version "
                f"{hooks.API_VERSION}; upgrade stoker"
            )
        elif unknown := sorted(set(used) - set(known)):
            hint = did_you_mean(unknown[0], known)
            self.error = f"{unknown[0]} is not a hook" + (f" ({hint})" if hint else "")
        elif unmarked := [name for name in known if hasattr(plugin, name) and name not in used]:
            self.error = f"{unmarked[0]} lacks the decorator @hookimpl"
        elif not used:
            self.error = "it has no function that is marked @hookimpl"

        # Even a plugin that cannot be used is asked, so that its types can say why.
        for hook, section in _HOOKS.items():
            for answer in getattr(manager.hook, hook)():
                for name, target in answer.items():
                    key = import_path(name) if section == "client" else name
                    if not isinstance(key, str):
                        raise TypeError(f"{hook} gives the name {name!r}, which is not text")
                    self.parts[section][key] = target
        for answer in manager.hook.stoker_event_sinks():
            for sink in answer:
                self.add_sink(sink)

    def add_sink(self, target: Any) -> None:
        # A sink has no name, so its key must keep two functions of one name apart.
        key = target if isinstance(target, str) else f"{import_path(target)} at {id(target):#x}"
        self.parts["sink"][key] = target


def _normalized(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def installed_manifests(disable: Collection[str]) -> Iterator[Manifest]:
    """Yield a manifest for each entry point of the group `stoker`."""
    from importlib.metadata import Distribution, entry_points

    @functools.cache  # a distribution's metadata, README and all, is parsed at each look
    def source(distribution: Distribution) -> tuple[str, str]:
        about = distribution.metadata
        return about["Name"], about["Version"]

    for entry in sorted(entry_points(group="stoker"), key=lambda each: each.value):
        name, version = source(entry.dist) if entry.dist else (entry.module, "")
        manifest = Manifest(entry.name, name, version)
        manifest.is_installed = True
        yield manifest.read(entry.load, disable)


def load(target: Any) -> Any:
    """The object that a target stands for."""
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


def import_path(target: Any) -> Any:
    """The `"module:name"` of a class or function. Anything else stands for itself."""
    if hasattr(target, "__qualname__"):
        return f"{target.__module__}:{target.__qualname__}"
    return target


def same_target(one: Any, other: Any) -> bool:
    """Return whether two targets are the same object, judged without importing either."""
    if isinstance(one, str) or isinstance(other, str):
        return bool(import_path(one) == import_path(other))
    return one is other


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
