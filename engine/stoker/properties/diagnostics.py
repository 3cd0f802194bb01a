"""The errors and warnings of the property pipeline.

They use the paths that the template's author wrote, and never show a secret.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from stoker.plugin.errors import Invalid, ResourceError
from stoker.plugin.schema import Path
from stoker.plugin.values import MASK, UNKNOWN, Json

_LONGEST_QUOTE: Final = 80
_SHORTEST_SECRET: Final = 4
"""A shorter secret is masked only as a whole word, or messages would become unreadable."""


class Problem(NamedTuple):
    """One error or warning about a resource's properties."""

    path: Path
    """The path to the value within the properties, as the author wrote it."""
    message: str
    hint: str = ""
    warning: bool = False


class Diagnostics:
    """Collects the problems of one pass through the pipeline.

    Its methods take paths as they are after translation, and map them back to what was written.
    """

    __slots__ = (
        "_moves",
        "moved_secrets",
        "online",
        "origins",
        "problems",
        "secret",
        "texts",
        "values",
        "written",
    )

    def __init__(
        self, written: Mapping[str, Json], secret: frozenset[str], online: bool = False
    ) -> None:
        self.written = self.values = written
        self.secret = secret
        self.moved_secrets: tuple[str, ...] = ()
        self.online = online
        """Whether look-ups will be made."""
        self.problems: list[Problem] = []
        self.texts: list[Path] = []
        self.origins: dict[str, str] = {}
        self._moves: dict[Path, tuple[Path, bool]] = {}

    def moved(self, old: Path, new: Path, *, reshaped: bool = False) -> None:
        """Record that a rule moved a value. Paths into a reshaped value map to the whole value."""
        old, was_reshaped = self._trace(old)
        self._moves[new] = (old, reshaped or was_reshaped)
        source, target = str(old[0]), str(new[0])
        if source != target and target not in self.written:
            self.origins[target] = source
        if source in self.secret or target in self.secret:
            self.secret |= {source, target}
            self.moved_secrets += (source, target) if source != target else ()

    def as_written(self, path: Path) -> Path:
        return self._trace(path)[0]

    def _trace(self, path: Path) -> tuple[Path, bool]:
        for length in range(len(path), 0, -1):
            if move := self._moves.get(path[:length]):
                old, reshaped = move
                return (old if reshaped else old + path[length:]), reshaped
        return path, False

    def warn(self, path: Path, message: str, hint: str = "") -> None:
        self.problems.append(Problem(self.as_written(path), message, hint, warning=True))

    def fail(self, path: Path, message: str, hint: str = "") -> Json:
        """Record an error, and return `UNKNOWN` to take the place of the bad value."""
        self.problems.append(Problem(self.as_written(path), message, hint))
        return UNKNOWN

    def reject(self, path: Path, value: Json, message: str, hint: str = "") -> Json:
        """Record an error as `fail` does, and quote the value unless it is secret."""
        if self.is_secret(path):
            return self.fail(path, message, hint)
        return self.fail(path, f"{message.rstrip('.')}; got {_quote(value)}", hint)

    def fail_with_error(self, path: Path, error: Exception, source: str) -> Json:
        """Record a plugin's exception as an error, with any secrets in its text masked."""
        message, hint = str(error), ""
        if isinstance(error, Invalid):
            path, hint = (*path, *error.path), error.hint
        elif not isinstance(error, ResourceError | ValueError):
            message = f"{source} failed with {type(error).__name__}: {error}"
        return self.fail(path, self._masked(message), self._masked(hint))

    def is_secret(self, path: Path) -> bool:
        return bool(path) and path[0] in self.secret

    def _masked(self, text: str) -> str:
        held = [each.get(name) for name in self.secret for each in (self.written, self.values)]
        patterns = [
            re.escape(each) if len(each) >= _SHORTEST_SECRET else rf"(?<!\w){re.escape(each)}(?!\w)"
            for each in sorted(set(_spellings(held)), key=len, reverse=True)
            if each and each in text
        ]
        return re.sub("|".join(patterns), MASK, text) if patterns else text


def _spellings(value: Json) -> Iterator[str]:
    """The ways in which a message might quote the parts of a value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _spellings(item)
    elif isinstance(value, str):
        yield from (value, repr(value)[1:-1], json.dumps(value)[1:-1])
    elif isinstance(value, int | float):
        yield str(value)


def _quote(value: Json) -> str:
    if isinstance(value, dict):
        return "a map"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, int) and abs(value) > 10**_LONGEST_QUOTE:
        return "a huge number"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
