"""Which plugin each name belongs to, and the import of what it stands for."""

import threading
from collections.abc import Collection, Iterator
from typing import Any, Final, NamedTuple

from stoker.catalog.discovery import Offer, explain, installed_offers, load, same_target
from stoker.catalog.inspection import mistakes_in
from stoker.plugin.values import did_you_mean

_FUNCTIONS: Final = ("constraint", "function", "client", "sink")


class Unavailable(Exception):
    """Something that a plugin should give cannot be used. The message says why."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class Unknown(Unavailable):
    """No plugin claims the name."""


class Claim(NamedTuple):
    offer: Offer
    target: Any
    names: tuple[str, ...]
    """Of a type: its identity, then its aliases."""
    deprecated: str | None = None


def _type_claims(offer: Offer) -> Iterator[tuple[str, Claim]]:
    from stoker.plugin.hooks import Deprecated

    old = {name: each for name, each in offer.types.items() if isinstance(each, Deprecated)}
    targets = {name: each for name, each in offer.types.items() if name not in old}
    targets |= {name: each.target for name, each in old.items()}
    by_target: dict[object, list[str]] = {}
    for name, target in targets.items():
        by_target.setdefault(target if isinstance(target, str) else id(target), []).append(name)
    for name, names in ((name, group) for group in by_target.values() for name in group):
        instead = f'use "{names[0]}"' if name != names[0] else "it has no successor"
        advice = (old[name].advice or instead) if name in old else None
        yield name, Claim(offer, targets[name], tuple(names), advice)


class Index:
    """The claims of a fixed set of offers, and what has been imported for them."""

    def __init__(self, offers: list[Offer]) -> None:
        self.offers = offers
        self.claims: dict[str, dict[str, list[Claim]]] = {
            kind: {} for kind in ("type", *_FUNCTIONS)
        }
        self._loaded: dict[tuple[str, str], Any] = {}
        for offer in offers:
            for name, claim in _type_claims(offer):
                self._add("type", name, claim)
            for kind in _FUNCTIONS:
                for name, target in getattr(offer, f"{kind}s").items():
                    self._add(kind, name, Claim(offer, target, (name,)))

    def _add(self, kind: str, name: str, claim: Claim) -> None:
        rivals = self.claims[kind].setdefault(name, [])
        if rivals and claim.offer.error:
            return
        if rivals and rivals[0].offer.error:
            rivals.clear()  # a broken plugin takes nothing from a sound one
        if not any(same_target(each.target, claim.target) for each in rivals):
            rivals.append(claim)

    def get(self, kind: str, name: str) -> Any:
        """The imported and checked target of a name that is claimed."""
        if (kind, name) not in self._loaded:
            self._loaded[kind, name] = self._load(kind, name)
        loaded = self._loaded[kind, name]
        if isinstance(loaded, Unavailable):
            raise Unavailable(str(loaded), loaded.hint)
        return loaded

    def _load(self, kind: str, name: str) -> Any:
        claim, *rivals = self.claims[kind][name]
        subject = f'the {kind} "{name}"'
        if rivals:
            owners = " and ".join(_title(each.offer) for each in (claim, *rivals))
            return Unavailable(f"{subject} is claimed by {owners}", "keep only one of them")
        reason = claim.offer.error
        if reason is None:
            try:
                target = load(claim.target)
                reason = "; ".join(mistakes_in(target)) if kind == "type" else _uncallable(target)
            except (Exception, SystemExit) as error:
                reason = explain(error)
        if reason:
            return Unavailable(f"{subject} of {_title(claim.offer)} failed to load: {reason}")
        return target

    def failures(self, offer: Offer) -> dict[str, str]:
        """Imports all that a plugin offers, and says why each part that failed did."""
        failures = {}
        for kind in self.claims:
            for name in getattr(offer, f"{kind}s"):
                try:
                    self.get(kind, name)
                except Unavailable as error:
                    failures[name] = str(error)
        return failures

    def unknown(self, kind: str, name: str, choices: Collection[str]) -> Unknown:
        hints = [did_you_mean(name, choices)]
        hints += (
            f"it may belong to {_title(offer)}, which failed to load: {offer.error}"
            for offer in self.offers
            if offer.error and not offer.types
        )
        hint = " ".join(filter(None, hints)) or "is its plugin installed?"
        return Unknown(f'unknown {kind} "{name}"', hint)


def _title(offer: Offer) -> str:
    same = offer.name == offer.distribution
    return offer.name if same else f"{offer.distribution} ({offer.name})"


def _uncallable(target: object) -> str:
    return "" if callable(target) else "it is not a function"


class Registry:
    """What a catalog shares with its restricted views. Templates are compiled on threads."""

    def __init__(self, installed: bool) -> None:
        self.host = Offer("host", "host")
        self.offers = [self.host]
        self._undiscovered = installed
        self._index: Index | None = None
        self._lock = threading.RLock()

    def index(self) -> Index:
        return self._index or self._make_index()

    def _make_index(self) -> Index:
        with self._lock:
            if self._undiscovered:
                self.offers[:0] = installed_offers()
                self._undiscovered = False
            self._index = self._index or Index(self.offers)
            return self._index

    def changed(self) -> None:
        with self._lock:
            self._index = None
