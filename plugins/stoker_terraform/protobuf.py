"""Protocol Buffers by field number. No maintained package has stubs for both of the protocols."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

_VARINT: Final = 0
_SIZED: Final = 2
_FIXED_WIDTHS: Final = {1: 8, 5: 4}


def encode(fields: Mapping[int, bytes | str | int | None]) -> bytes:
    """Return a message with these fields. One that is None is left out."""
    parts = []
    for number, value in fields.items():
        if isinstance(value, int):
            parts += [_varint(number << 3 | _VARINT), _varint(value)]
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | _SIZED), _varint(len(data)), data]
    return b"".join(parts)


class Message:
    """The fields of one message. A field that is absent reads as empty, or as zero."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[Any]] = {}
        at = 0
        while at < len(data):
            tag, at = _read_varint(data, at)
            if (wire_type := tag & 7) in _FIXED_WIDTHS:
                at += _FIXED_WIDTHS[wire_type]
                continue
            number, start = _read_varint(data, at)
            at = start + number if wire_type == _SIZED else start
            value = data[start:at] if wire_type == _SIZED else number
            self._fields.setdefault(tag >> 3, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def data(self, number: int) -> bytes:
        return self._fields[number][-1] if number in self._fields else b""

    def text(self, number: int) -> str:
        return self.data(number).decode(errors="replace")

    def integer(self, number: int) -> int:
        return self._fields[number][-1] if number in self._fields else 0

    def message(self, number: int) -> Message:
        return Message(self.data(number))

    def messages(self, number: int) -> list[Message]:
        return [Message(each) for each in self._fields.get(number, ())]


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1
