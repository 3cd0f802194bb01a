"""The file that a value came from, which errors point into."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from stoker.errors import Location
from stoker.plugin.values import Json
from stoker.template.data import (
    suggest,
)
from stoker.template.paths import Path, path_text

if TYPE_CHECKING:
    from stoker.template.positions import Positions


class Origin:
    """A file that data came from. It converts a path in that data to a line and a column."""

    __slots__ = (
        "_misspelt",
        "_positions",
        "_text",
        "has_suspect_keys",
        "is_json",
        "lossy_values",
        "name",
    )

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.is_json = False
        self.has_suspect_keys = False
        """Whether some key may be a duplicate or a lossy scalar."""
        self.lossy_values: set[str] = set()
        """The `repr` of the value of each lossy scalar in the file."""
        self._text = text
        self._misspelt: set[str] = set()
        self._positions: Positions | None = None

    @property
    def positions(self) -> Positions:
        if self._positions is None:
            from stoker.template.positions import Positions

            self._positions = Positions(self._text, is_json=self.is_json)
        return self._positions

    def locate(self, path: Path) -> Location:
        """The deepest part of a path that is written."""
        (line, column, _), found = self.positions.find(path)
        return Location(self.name, line, column, path_text(found))

    def locate_call(self, path: Path) -> Location:
        """Where a function's name is. The path stops short of it, since the message names it."""
        return self.locate(path)._replace(path=path_text(path[:-1]))

    def suggest(self, word: Json, choices: Iterable[str]) -> str:
        """A "did you mean", for the first fifty words only, since each costs a search."""
        if isinstance(word, str) and len(self._misspelt) < 50:
            self._misspelt.add(word)
        return suggest(word, choices) if isinstance(word, str) and word in self._misspelt else ""
