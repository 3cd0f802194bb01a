"""Records which plugin provides each name, and imports the name's target on first use."""

import threading
from collections.abc import Collection, Iterator
from typing import Any, Final, NamedTuple

from stoker.catalog.discovery import Manifest, explain, installed_manifests, load, same_target
from stoker.catalog.inspection import declaration_errors
from stoker.plugin.values import did_you_mean

_FUNCTIONS: Final = ("constraint", "function", "client", "sink")


class Unavailable(Exception):
    """A type, or another part of a plugin, cannot be used. The message says why."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class Unknown(Unavailable):
    """No plugin provides the name."""


class Registration(NamedTuple):
    """One plugin's entry for a name."""

    manifest: Manifest
    target: Any
    names: tuple[str, ...]
    """For a type, its identity followed by its aliases."""
    deprecated: str | None = None


def _type_registrations(manifest: Manifest) -> Iterator[tuple[str, Registration]]:
    from stoker.plugin.hooks import Deprecated

    old = {name: each for name, each in manifest.types.items() if isinstance(each, Deprecated)}
    targets = {name: each for name, each in manifest.types.items() if name not in old}
    targets |= {name: each.target for name, each in old.items()}
    by_target: dict[object, list[str]] = {}
    for name, target in targets.items():
        by_target.setdefault(target if isinstance(target, str) else id(target), []).append(name)
    for name, names in ((name, group) for group in by_target.values() for name in group):
        instead = f'use "{names[0]}"' if name != names[0] else "it has no successor"
        advice = (old[name].advice or instead) if name in old else None
        yield name, Registration(manifest, targets[name], tuple(names), advice)


class Index:
    """The registrations of a fixed set of plugins, with a cache of the imported targets."""

    def __init__(self, manifests: list[Manifest]) -> None:
        self.manifests = manifests
        self.registrations: dict[str, dict[str, list[Registration]]] = {
            kind: {} for kind in ("type", *_FUNCTIONS)
        }
        self._loaded: dict[tuple[str, str], Any] = {}
        for manifest in manifests:
            for name, registration in _type_registrations(manifest):
                self._add("type", name, registration)
            for kind in _FUNCTIONS:
                for name, target in getattr(manifest, f"{kind}s").items():
                    self._add(kind, name, Registration(manifest, target, (name,)))

    def _add(self, kind: str, name: str, registration: Registration) -> None:
        conflicts = self.registrations[kind].setdefault(name, [])
        if conflicts and registration.manifest.error:
            return
        if conflicts and conflicts[0].manifest.error:
            conflicts.clear()  # a broken plugin cannot take a name from a working one
        if not any(same_target(each.target, registration.target) for each in conflicts):
            conflicts.append(registration)

    def get(self, kind: str, name: str) -> Any:
        """Return the imported and checked target of a registered name. Raises `Unavailable`."""
        if (kind, name) not in self._loaded:
            self._loaded[kind, name] = self._load(kind, name)
        loaded = self._loaded[kind, name]
        if isinstance(loaded, Unavailable):
            raise Unavailable(str(loaded), loaded.hint)
        return loaded

    def _load(self, kind: str, name: str) -> Any:
        registration, *conflicts = self.registrations[kind][name]
        subject = f'the {kind} "{name}"'
        if conflicts:
            owners = " and ".join(_title(each.manifest) for each in (registration, *conflicts))
            return Unavailable(f"{subject} is claimed by {owners}", "keep only one of them")
        reason = registration.manifest.error
        if reason is None:
            try:
                target = load(registration.target)
                reason = (
                    "; ".join(declaration_errors(target)) if kind == "type" else _uncallable(target)
                )
            except (Exception, SystemExit) as error:
                reason = explain(error)
        if reason:
            return Unavailable(
                f"{subject} of {_title(registration.manifest)} failed to load: {reason}"
            )
        return target

    def failures(self, manifest: Manifest) -> dict[str, str]:
        """Import all that a plugin provides, and return the reason for each part that failed."""
        failures = {}
        for kind in self.registrations:
            for name in getattr(manifest, f"{kind}s"):
                try:
                    self.get(kind, name)
                except Unavailable as error:
                    failures[name] = str(error)
        return failures

    def unknown(self, kind: str, name: str, choices: Collection[str]) -> Unknown:
        hints = [did_you_mean(name, choices)]
        hints += (
            f"it may belong to {_title(manifest)}, which failed to load: {manifest.error}"
            for manifest in self.manifests
            if manifest.error and not manifest.types
        )
        hint = " ".join(filter(None, hints)) or "is its plugin installed?"
        return Unknown(f'unknown {kind} "{name}"', hint)


def _title(manifest: Manifest) -> str:
    same = manifest.name == manifest.distribution
    return manifest.name if same else f"{manifest.distribution} ({manifest.name})"


def _uncallable(target: object) -> str:
    return "" if callable(target) else "it is not a function"


class Registry:
    """The plugins and their index, which a catalog shares with its restricted views.

    It has a lock because templates are compiled on threads.
    """

    def __init__(self, installed: bool) -> None:
        self.host = Manifest("host", "host")
        self.manifests = [self.host]
        self._undiscovered = installed
        self._index: Index | None = None
        self._lock = threading.RLock()

    def index(self) -> Index:
        return self._index or self._make_index()

    def _make_index(self) -> Index:
        with self._lock:
            if self._undiscovered:
                self.manifests[:0] = installed_manifests()
                self._undiscovered = False
            self._index = self._index or Index(self.manifests)
            return self._index

    def changed(self) -> None:
        with self._lock:
            self._index = None
