"""Reads a TOML file, and finds the line of any key in it."""

from __future__ import annotations

import bisect
import contextlib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from stoker.errors import Fault, InvalidInput, Location
from stoker.plugin.files import read_text
from stoker.plugin.values import Json, dig

_LARGEST = 256 * 1024
_LONGEST_VALUE = 50
"""After a value of more lines than this, the line that is found may be a later one."""


class TomlFile:
    """A parsed file. Making one raises `InvalidInput` if it cannot be read."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            text = read_text(Path(name), _LARGEST)
            self.data: dict[str, Json] = tomllib.loads(text)
        except OSError as error:
            raise self._refusal(f"it cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            what, _, where = str(error).partition(" (at ")
            line, column = [*map(int, re.findall(r"\d+", where))] or (text.count("\n") + 1, 1)
            raise self._refusal(f"it is not TOML: {what}", line, column) from None
        self._lines = text.split("\n")
        self._starts: dict[int, tuple[int, Json]] = {}

    def _refusal(self, message: str, line: int = 0, column: int = 0) -> InvalidInput:
        return InvalidInput([Fault(message, Location(self.name, line, column))])

    def line(self, keys: Sequence[str]) -> int:
        """Return the line that sets a key. The parser gives none, so the file is cut and tried."""
        ends = range(len(self._lines) + 1)
        end = bisect.bisect(ends, False, key=lambda n: dig(self._start(n)[1], keys) is not None)
        return self._start(end - 1)[0] + 1

    def _start(self, lines: int) -> tuple[int, Json]:
        """Return the most lines, up to a number, that end no value halfway, and their data."""
        if lines not in self._starts:
            self._starts[lines] = lines, {}
            for fewer in range(lines, max(lines - _LONGEST_VALUE, -1), -1):
                with contextlib.suppress(tomllib.TOMLDecodeError):
                    self._starts[lines] = fewer, tomllib.loads("\n".join(self._lines[:fewer]))
                    break
        return self._starts[lines]
