"""Keeps a provider's schemas in a file, with one entry for each type.

To give its schemas, the aws provider takes seconds. Each entry is decoded only when it is used.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import io
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final, Literal

from stoker.plugin import read_bytes
from stoker_terraform.binaries import Binary
from stoker_terraform.diagnostics import raise_errors
from stoker_terraform.protobuf import Message
from stoker_terraform.schema import Schema, decode_schema
from stoker_terraform.settings import usual_variables

Kind = Literal["resource", "data"]
_FIELDS: Final = {"resource": 2, "data": 3}
_LARGEST: Final = 256 * 2**20


class Provider:
    """A provider that is installed, and its schemas. Making one may block."""

    def __init__(self, binary: Binary, cache: Path) -> None:
        self.binary, file = binary, cache / f"{binary.fingerprint()}.schemas"
        try:
            self._entries = zipfile.ZipFile(io.BytesIO(read_bytes(file, _LARGEST)))
        except (OSError, zipfile.BadZipFile):
            # This thread may be running an event loop already.
            with ThreadPoolExecutor(1) as thread:
                content = thread.submit(asyncio.run, _ask_for_schemas(binary)).result()
            self._entries = zipfile.ZipFile(io.BytesIO(content))
            _store(content, file)
        self._protocol = int(self._entries.read("protocol"))
        capabilities = Message(self._entries.read("capabilities"))
        self.plans_deletes = bool(capabilities.integer(1))
        self.needs_schema_call = not capabilities.integer(2)
        """Whether each new process must be asked for its schemas before it works."""

    @functools.cached_property
    def configuration(self) -> Schema:
        return decode_schema(self.binary.name, self._entries.read("provider"), self._protocol)

    def names(self, kind: Kind) -> list[str]:
        entries = (each.partition("/") for each in self._entries.namelist())
        return [name for folder, _, name in entries if folder == kind]

    def schema(self, kind: Kind, name: str) -> Schema | None:
        try:
            return decode_schema(name, self._entries.read(f"{kind}/{name}"), self._protocol)
        except KeyError:
            return None


async def _ask_for_schemas(binary: Binary) -> bytes:
    from stoker_terraform.process import Process  # a warm cache spares the import of gRPC

    process = await Process.start(binary, usual_variables(), None)
    try:
        reply = Message(await process.call("GetProviderSchema", b""))
    finally:
        await process.stop()
    raise_errors(reply.messages(4))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as entries:
        entries.writestr("protocol", str(process.protocol))
        entries.writestr("provider", reply.data(1))
        entries.writestr("capabilities", reply.data(6))
        for kind, number in _FIELDS.items():
            for each in reply.messages(number):
                entries.writestr(f"{kind}/{each.text(1)}", each.data(2))
    return content.getvalue()


def _store(content: bytes, file: Path) -> None:
    """A cache that cannot be written costs only time."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            (whole := Path(scratch, "schemas")).write_bytes(content)
            whole.replace(file)
