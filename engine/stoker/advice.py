"""Spells the lists in messages, and the commands that they advise, ready to paste into a shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

_LISTED = 5
_PAIR = re.compile(r"((?:\\[\\=]|[^=])*+)=(.*)", re.DOTALL)


def command(verb: str, *arguments: str, flags: Sequence[str] = ()) -> str:
    """Return a stoker command between backquotes."""
    if any(each.startswith("-") for each in arguments):  # it would be taken for a flag
        return f"`stoker {words(verb, *flags, '--', *arguments)}`"
    return f"`stoker {words(verb, *arguments, *flags)}`"


def words(*given: str) -> str:
    """Return the words of a command line, each quoted if it needs that."""
    return " ".join(map(_quoted, given))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # A control character is never printed as it is, so the shell must make it from an escape.
    escaped = (
        each
        if each.isprintable() and each not in "\\'"
        else "".join(f"\\{byte:03o}" for byte in each.encode(errors="surrogatepass"))
        for each in word
    )
    return f"$'{''.join(escaped)}'"


def few(items: Sequence[str], between: str = ", ") -> str:
    """Join the first items of a list for a message, and say how many more there are."""
    more = len(items) - _LISTED
    return between.join(items[:_LISTED]) + (f" and {more} more" if more > 0 else "")


def pair(key: str, value: str) -> str:
    """Return the argument of a flag that takes `KEY=VALUE`. `split_pair` reads it."""
    return re.sub(r"[\\=]", r"\\\g<0>", key) + f"={value}"


def split_pair(argument: str) -> tuple[str, str] | None:
    """Return the key and the value of `KEY=VALUE`. In the key, a backslash escapes `=`."""
    found = _PAIR.fullmatch(argument)
    return (re.sub(r"\\([\\=])", r"\1", found[1]), found[2]) if found else None
