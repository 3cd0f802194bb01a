"""Asks the plugins that answer for a prefix for their types, and keeps what they make."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from stoker.catalog.discovery import Manifest, explain
from stoker.catalog.inspection import declaration_errors
from stoker.catalog.registry import Claim, Index, Unavailable, failed_to_load
from stoker.plugin.errors import Refused
from stoker.plugin.resource import Resource
from stoker.plugin.sources import TypeSource

T = TypeVar("T")


class OnDemandTypes:
    """The `TypeSource`s of one catalog, each made on first use with the operator's settings."""

    def __init__(self, settings: Mapping[str, Mapping[str, str]]) -> None:
        self._settings = settings
        self._sources: dict[tuple[Manifest, str], TypeSource] = {}
        self._types: dict[tuple[Manifest, str], type[Resource]] = {}
        self._locks: dict[Manifest, threading.Lock] = {}

    def find(self, index: Index, claim: Claim, name: str) -> type[Resource] | None:
        """Return a source's type. A miss is not kept, since templates choose the names."""
        key = claim.manifest, name

        def make(source: TypeSource) -> type[Resource] | None:
            if key not in self._types and (cls := source.find(name)) is not None:
                if errors := declaration_errors(cls):
                    raise failed_to_load(claim, name, "; ".join(errors))
                self._types[key] = cls
            return self._types.get(key)

        return self._types.get(key) or self._ask(index, claim, name, make)

    def names(self, index: Index, claim: Claim) -> list[str]:
        prefix = claim.names[0]
        listed = self._ask(index, claim, prefix, lambda source: list(source.names()))
        return [name for name in listed if name.startswith(prefix)]

    def _ask(self, index: Index, claim: Claim, name: str, ask: Callable[[TypeSource], T]) -> T:
        kind, key = index.load(claim), (claim.manifest, claim.names[0])
        with self._locks.setdefault(claim.manifest, threading.Lock()):
            try:
                if key not in self._sources:
                    self._sources[key] = kind(copy.deepcopy(self._settings))
                return ask(self._sources[key])
            except Unavailable:
                raise
            except Refused as error:
                raise Unavailable(str(error), getattr(error, "hint", "")) from None
            except (Exception, SystemExit) as error:
                raise failed_to_load(claim, name, explain(error)) from None
