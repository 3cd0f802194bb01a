"""Regular expressions from templates, with limits on their size and on their time.

Matching is done by the `regex` package, because a match in `re` cannot be stopped.
"""

import re

import regex

MATCH_SECONDS = 0.1
"""The processor time that one match may take."""

_MAX_SIZE = 10_000
"""Compiling cannot be stopped, and its cost grows with the size after repeats are written out."""

_TOO_LARGE = f"is too large: with its repeats written out, it is past {_MAX_SIZE:,} characters"

_TOKEN = re.compile(
    r"""
      (?P<comment> \(\?\# (?: \\. | [^\\)] )*+ \) )
    | (?P<flags> \(\? (?P<on> \w* ) (?: - (?P<off> \w+ ) )? [:)] )
    | (?P<repeat> [*+?] | \{ (?! \} ) (?P<least> [0-9]* ) (?: , [0-9]* )? \} ) [?+]?
    | (?P<set> \[ \^? \]? (?: \\. | [^\\\]] )*+ \]? )
    | \\ [NpP] \{ [a-zA-Z^] [-\w =:]* \}
    | \\?.
    """,
    re.VERBOSE | re.DOTALL,
)

# What `re` has in the classes on which the two differ. Its `\w` has "²", and no combining mark.
_MEMBERS = {
    r"\w": r"_\p{L}\p{N}",
    r"\W": r"\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f"  # every connector except "_"
    r"\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}\p{M}\p{S}\p{Z}\p{C}",
    r"\s": r"\x1c-\x1f\s",
}
_WORD = "[" + _MEMBERS[r"\w"] + "]"
_ESCAPES = {
    r"\w": _WORD,
    r"\W": f"[^{_WORD[1:]}",
    r"\s": r"[\x1c-\x1f\s]",
    r"\S": r"[^\x1c-\x1f\s]",
    r"\b": f"(?(?<={_WORD})(?!{_WORD})|(?={_WORD}))",
    r"\B": f"(?(?<={_WORD})(?={_WORD})|(?!{_WORD}))",
}


class Pattern:
    """A compiled pattern. It means what it does to Python's `re`, which Heat uses."""

    def __init__(self, text: str) -> None:
        """Raises `ValueError` if the pattern is not valid, or is too large."""
        if len(text) > _MAX_SIZE:
            raise ValueError(_TOO_LARGE)
        translated = _translate(text)
        if len(translated) > 4 * _MAX_SIZE:  # a class that is spelt out is slow to compile too
            raise ValueError(_TOO_LARGE)
        try:
            self._compiled = regex.compile(translated, regex.V0, cache_pattern=False)
        except Exception as error:  # besides its own error, `regex` lets several of Python's out
            reason = getattr(error, "msg", error)  # without a position in the translated text
            raise ValueError(f"is not a regular expression: {reason}") from None

    def matches(self, text: str) -> bool:
        """Return whether the whole text matches. Raises `TimeoutError`."""
        try:
            match = self._compiled.fullmatch(text, timeout=MATCH_SECONDS, concurrent=False)
        except (MemoryError, RecursionError):
            raise TimeoutError from None
        return match is not None


def _translate(text: str) -> str:
    """Rewrite a pattern for `regex`, and raise `ValueError` if it would be too large to compile.

    `regex` gives a meaning to some text that `re` takes literally, such as `a{e}` and
    `[[:alpha:]]`. That text is escaped and comments are emptied, so that `regex` finds the same
    groups and repeats as are counted here.
    """
    pieces: list[str] = []
    open_groups: list[tuple[int, set[str]]] = []  # the size and the flags at each "("
    size = last_item = position = 0
    flags: set[str] = set()
    while token := _TOKEN.match(text, position):
        piece, position = token[0], token.end()
        if token["comment"] or ("x" in flags and piece in "# \t\n\r\v\f"):
            if piece == "#":
                position = f"{text}\n".index("\n", position)
            piece = "(?#)"
        elif token["repeat"]:
            # `regex` makes a copy for each required repetition, and one for the optional ones.
            copies = int(token["least"] or piece.startswith("+")) + 1
            size += last_item * (copies - 1)
            last_item *= copies
        elif token["flags"] or piece == "(":
            if (token["on"] or "").strip("aimsux"):  # some flags of `regex` are slow to compile
                raise ValueError(f"is not a regular expression: unknown flag in {piece}")
            if not piece.endswith(")"):
                open_groups.append((size, flags))
            on, off = set(token["on"] or ""), set(token["off"] or "")
            flags = (flags | on) - off - ({"a"} if "u" in on else set())
        elif piece == ")" and open_groups:
            start, flags = open_groups.pop()
            size += 1
            last_item = size - start
        else:
            last_item = max(len(piece) // 3, 1) if token["set"] else 1
            size += last_item
            if token["set"]:
                piece = _translate_set(piece, {} if "a" in flags else _MEMBERS)
            elif piece in ("{", "#") or piece.isspace():
                piece = f"\\{piece}"
            elif "a" not in flags:
                piece = _ESCAPES.get(piece, piece)
        if size > _MAX_SIZE:
            raise ValueError(_TOO_LARGE)
        pieces.append(piece)
    return "".join(pieces)


def _translate_set(text: str, classes: dict[str, str]) -> str:
    replacements = classes | {"[": r"\["}
    return "[" + re.sub(r"\\.|\[", lambda found: replacements.get(found[0], found[0]), text[1:])
