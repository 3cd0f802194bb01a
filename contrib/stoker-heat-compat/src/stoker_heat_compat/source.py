"""`HeatTypes`, which answers for every type name that no other plugin has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Final

from stoker.plugin import Resource, TypeSource

PREFIX: Final = "Heat::"
"""Before a name, it asks for Heat's class even where stoker has a type of its own."""


class HeatTypes(TypeSource):
    """Heat's own types, and those of the folders and entry points that the operator has set up."""

    def find(self, name: str) -> type[Resource] | None:
        from stoker_heat_compat.schema import stoker_type

        classes = self._classes()
        heat_name = name if name in classes else name.removeprefix(PREFIX)
        return stoker_type(heat_name, classes[heat_name]) if heat_name in classes else None

    def names(self) -> Iterable[str]:
        return [each for name in self._classes() for each in (name, PREFIX + name)]

    def _classes(self) -> Mapping[str, Any]:
        from stoker_heat_compat.loading import load

        return load(self.settings.get("heat_compat", {}))
