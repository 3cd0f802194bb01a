"""Finds the name that a word is almost certainly a typo of.

The match is much stricter than that of a "did you mean" hint, because it causes input to be
refused.
"""

from collections.abc import Iterable

_SHORTEST, _LONGEST = 5, 100


class TypoMatcher:
    """Matches a word that differs from a name in case or punctuation, or by one letter.

    The letter may be added, dropped, or swapped with the next. A digit, a last letter and a
    replaced letter tell names apart: `net1` and `net2`, `disk` and `disks`, `in_a` and `in_b`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._whole = {letters: name for name in names if (letters := _letters(name))}
        self._shortened = {
            each: name for letters, name in self._whole.items() for each in _shortened(letters)
        }

    def intended_name(self, word: str) -> str | None:
        letters = _letters(word)
        swapped = (
            letters[:at] + letters[at + 1] + letters[at] + letters[at + 2 :]
            for at in _editable_positions(letters)
            if letters[at + 1].isalpha()
        )
        for each in (letters, *_shortened(letters), *swapped):
            if each in self._whole:
                return self._whole[each]
        return self._shortened.get(letters)


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()


def _editable_positions(letters: str) -> list[int]:
    if not _SHORTEST <= len(letters) <= _LONGEST:
        return []
    return [at for at, letter in enumerate(letters[:-1]) if letter.isalpha()]


def _shortened(letters: str) -> list[str]:
    return [letters[:at] + letters[at + 1 :] for at in _editable_positions(letters)]
