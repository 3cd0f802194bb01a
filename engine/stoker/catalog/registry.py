"""Records which plugins claim each name, ranks their claims, and imports a target on first use."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from stoker.catalog.discovery import Manifest, explain, installed_manifests, load, same_target
from stoker.catalog.inspection import declaration_errors
from stoker.errors import Missing
from stoker.plugin.values import did_you_mean

KINDS: Final = ("type", "prefix", "constraint", "function", "client", "sink", "policy")


class Unavailable(Exception):
    """A type, or another part of a plugin, cannot be used. The message says why."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class Unknown(Unavailable):
    """No plugin provides the name."""


class Claim(NamedTuple):
    """One plugin's entry for a name, or for a prefix of type names."""

    manifest: Manifest
    kind: str
    target: Any
    names: tuple[str, ...]
    """For a type, its identity followed by its aliases."""
    is_fallback: bool
    deprecated: str | None = None


def _claims(manifest: Manifest, kind: str) -> Iterator[tuple[str, Claim]]:
    from stoker.plugin.hooks import Deprecated, Fallback

    entries = manifest.parts[kind]
    fallbacks = {name for name, each in entries.items() if isinstance(each, Fallback)}
    targets = {name: each.target if name in fallbacks else each for name, each in entries.items()}
    if kind != "type":
        for name, target in targets.items():
            yield name, Claim(manifest, kind, target, (name,), name in fallbacks)
        return
    old = {name: each for name, each in targets.items() if isinstance(each, Deprecated)}
    targets = {name: each for name, each in targets.items() if name not in old}
    targets |= {name: each.target for name, each in old.items()}
    by_target: dict[object, list[str]] = {}
    for name, target in targets.items():
        by_target.setdefault(target if isinstance(target, str) else id(target), []).append(name)
    for name, names in ((name, group) for group in by_target.values() for name in group):
        instead = f'use "{names[0]}"' if name != names[0] else "it has no successor"
        advice = (old[name].advice or instead) if name in old else None
        yield name, Claim(manifest, kind, targets[name], tuple(names), name in fallbacks, advice)


class Index:
    """The claims of a fixed set of plugins, with a cache of the imported targets."""

    def __init__(self, manifests: list[Manifest], prefer: Sequence[str]) -> None:
        self.manifests, self._prefer = manifests, prefer
        self.claims: dict[str, dict[str, list[Claim]]] = {kind: {} for kind in KINDS}
        """By kind and name, the claims with the best first."""
        self._loaded: dict[tuple[Manifest, str, str], Any] = {}
        for kind, by_name in self.claims.items():
            for manifest in manifests:
                for name, claim in _claims(manifest, kind):
                    by_name.setdefault(name, []).append(claim)
            for claims in by_name.values():
                if len(claims) > 1:
                    claims.sort(key=self.rank)

    def is_preferred(self, manifest: Manifest) -> bool:
        return any(map(manifest.is_named, self._prefer))

    def rank(self, claim: Claim) -> tuple[int, bool, int, bool]:
        """Order claims: a preferred plugin's, a proper one, a more exact one, and a working one."""
        places = (n for n, name in enumerate(self._prefer) if claim.manifest.is_named(name))
        vagueness = -len(claim.names[0]) if claim.kind == "prefix" else -1_000
        is_broken = claim.manifest.error is not None
        return next(places, len(self._prefer)), claim.is_fallback, vagueness, is_broken

    def type_claims(self, name: str) -> list[Claim]:
        """Return the claims on a type's name and on its prefixes, with the best first."""
        exact, prefixes = self.claims["type"].get(name, []), self.claims["prefix"].items()
        vague = [
            claim for prefix, claims in prefixes if name.startswith(prefix) for claim in claims
        ]
        return sorted([*exact, *vague], key=self.rank) if vague else exact

    def only(self, name: str, claims: Sequence[Claim]) -> Claim:
        """Return the best of some sorted claims, or raise `Unavailable` if two are as good."""
        best = claims[0]
        equal = (each for each in claims[1:] if self.rank(each) == self.rank(best))
        if rivals := [each for each in equal if not same_target(each.target, best.target)]:
            owners = " and ".join(each.manifest.title for each in (best, *rivals))
            kind = "type" if best.kind == "prefix" else best.kind
            hint = "the operator can prefer one of them, or disable one"
            raise Unavailable(f'the {kind} "{name}" is claimed by {owners}', hint)
        return best

    def get(self, kind: str, name: str) -> Any:
        """Return the target of the best claim on a name. Raises `Unavailable`."""
        return self.load(self.only(name, self.claims[kind][name]))

    def load(self, claim: Claim) -> Any:
        """Return a claim's imported and checked target. Raises `Unavailable`."""
        key = claim.manifest, claim.kind, claim.names[0]
        if key not in self._loaded:
            self._loaded[key] = _load(claim)
        if isinstance(loaded := self._loaded[key], Unavailable):
            raise Unavailable(str(loaded), loaded.hint)
        return loaded

    def failures(self, manifest: Manifest) -> dict[str, str]:
        """Import all that a plugin provides, and return the reason for each part that failed."""
        failures = {}
        for kind, by_name in self.claims.items():
            for name in manifest.parts[kind]:
                claims = by_name[name]
                own = next(each for each in claims if each.manifest is manifest)
                try:
                    if kind not in ("prefix", "policy") and self.rank(own) == self.rank(claims[0]):
                        self.only(name, claims)
                    self.load(own)
                except Unavailable as error:
                    failures[name] = str(error)
        return failures

    def unknown(self, kind: str, name: str, choices: Iterable[str]) -> Unknown:
        hints = [did_you_mean(name, choices)]
        hints += (
            f"it may belong to {manifest.title}, which "
            + ("is disabled" if manifest.is_disabled else f"failed to load: {manifest.error}")
            for manifest in self.manifests
            if manifest.is_disabled or (manifest.error and not manifest.parts["type"])
        )
        hint = " ".join(filter(None, hints)) or "is its plugin installed?"
        return Unknown(f'unknown {kind} "{name}"', hint)


def _load(claim: Claim) -> Any:
    if (reason := claim.manifest.error) is None:
        try:
            target = load(claim.target)
            reason = _fault_of(claim.kind, target)
        except (Exception, SystemExit) as error:
            reason = explain(error)
    return failed_to_load(claim, claim.names[0], reason) if reason else target


def failed_to_load(claim: Claim, name: str, reason: str) -> Unavailable:
    kind = "type" if claim.kind == "prefix" and name != claim.names[0] else claim.kind
    return Unavailable(f'the {kind} "{name}" of {claim.manifest.title} failed to load: {reason}')


def _fault_of(kind: str, target: object) -> str:
    from stoker.plugin.sources import TypeSource

    if kind == "type":
        return "; ".join(declaration_errors(target))
    if kind == "prefix":
        is_source = isinstance(target, type) and issubclass(target, TypeSource)
        return "" if is_source else "it is not a subclass of TypeSource"
    return "" if callable(target) else "it is not a function"


class Registry:
    """The plugins and their index, which a catalog shares with its restricted views.

    It has a lock because templates are compiled on threads.
    """

    def __init__(self, installed: bool, prefer: Sequence[str], disable: Collection[str]) -> None:
        self.host = Manifest("host", "host")
        self.manifests = [self.host]
        self.disable = disable
        self.sink_names: dict[int, str] = {}
        """The names that the host has given to its sinks, by their `id`."""
        self._undiscovered, self._prefer = installed, prefer
        self._index: Index | None = None
        self._lock = threading.RLock()

    def index(self) -> Index:
        return self._index or self._make_index()

    def _make_index(self) -> Index:
        with self._lock:
            if self._undiscovered:
                self.manifests[:0] = installed_manifests(self.disable)
                self._undiscovered = False
            for verb, names in (("prefer", self._prefer), ("disable", self.disable)):
                for name in names:
                    if not any(manifest.is_named(name) for manifest in self.manifests):
                        hint = did_you_mean(name, (each.name for each in self.manifests))
                        message = f'there is no plugin "{name}" to {verb}'
                        raise Missing(f"{message} ({hint})" if hint else message)
            self._index = self._index or Index(self.manifests, self._prefer)
            return self._index

    def changed(self) -> None:
        with self._lock:
            self._index = None
