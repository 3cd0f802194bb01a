"""Turns a provider's diagnostics into errors and warnings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from stoker.plugin import Invalid, ResourceError
from stoker_terraform.protobuf import Message

Path = tuple[str | int, ...]
_WARNING: Final = 2


class ProviderError(ResourceError):
    """A provider has reported errors. Nothing in them says whether they may pass."""

    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.path = path

    def as_refusal(self) -> Invalid:
        """Return the error for a call that changes nothing, which points into the template."""
        return Invalid(str(self), *self.path)


def raise_errors(
    diagnostics: Sequence[Message], warn: Callable[[str], object] | None = None
) -> None:
    errors = [each for each in diagnostics if each.integer(1) != _WARNING]
    for each in diagnostics if warn else ():
        if warn and each not in errors:
            warn(_text(each))
    if errors:
        message = "; ".join(dict.fromkeys(map(_text, errors)))
        raise ProviderError(message, decode_path(errors[0].message(4)))


def decode_path(path: Message) -> Path:
    steps = path.messages(1)
    return tuple(each.integer(3) if 3 in each else each.text(1) + each.text(2) for each in steps)


def _text(diagnostic: Message) -> str:
    parts = (" ".join(diagnostic.text(number).split()).rstrip(".") for number in (2, 3))
    return ": ".join(filter(None, parts))
