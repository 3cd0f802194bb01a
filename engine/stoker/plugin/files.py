"""Reads a file within a limit, and turns its bytes into text.

Every failure is an `OSError`, whose `strerror` says why and quotes nothing from the file.
"""

from __future__ import annotations

import errno
import io
from pathlib import Path
from typing import BinaryIO

_CHUNK = 2**20
_LARGEST_CERTIFICATES = 16 * 2**20


def read_text(file: Path | BinaryIO, most: int, past: str = "") -> str:
    """Return the text of a UTF-8 file, with no byte-order mark and with LF for each line's end.

    A file of more than `most` bytes is refused. `past` words that limit, for the message.
    """
    return decode(read_bytes(file, most, past))


def read_bytes(file: Path | BinaryIO, most: int, past: str = "") -> bytes:
    """Return the content of a file or a stream, within a limit as for `read_text`."""
    if isinstance(file, Path):
        check_size(file.stat().st_size, most, past)
        with file.open("rb") as stream:
            return read_bytes(stream, most, past)
    # A pipe or a device has no size, and one read of `most` bytes would reserve them all.
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        check_size(content.tell(), most, past)
    return content.getvalue()


def check_size(size: int, most: int, past: str = "") -> None:
    if size > most:
        raise OSError(errno.EFBIG, f"it is {past or f'larger than {most:,}'} bytes")


def check_certificate_size(*names: str | None) -> None:
    """Refuse a huge file before OpenSSL, which opens it by name and has no limit, reads it."""
    for name in filter(None, names):
        check_size(Path(name).expanduser().stat().st_size, _LARGEST_CERTIFICATES)


def decode(content: bytes, *, exact: bool = False) -> str:
    """Return UTF-8 as text. With `exact`, a byte-order mark and the lines' ends stay."""
    encoding, newline = ("utf-8", "") if exact else ("utf-8-sig", None)
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline=newline).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OSError(errno.EILSEQ, f"line {line} is not UTF-8; save the file as UTF-8") from None
