"""One running provider: starts it, calls it by gRPC, and stops it."""

from __future__ import annotations

import asyncio
import contextlib
import re
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, Final, Self

from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from stoker.plugin import OutcomeUnknown, ResourceError
from stoker_terraform.binaries import Binary

_START_SECONDS: Final = 120
_STOP_SECONDS: Final = 2
_VARIABLES: Final = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5,6",
    # Nobody reads the logs, which take much of a small provider's time.
    **{
        f"TF_LOG_SDK{each}": "off"
        for each in ("", "_PROTO", "_FRAMEWORK", "_HELPER_SCHEMA", "_MUX")
    },
}
_WATCHED: Final = """
exec 3<&0
(read line <&3; kill -9 $$; rm -rf "$1"; kill -9 0) 2>/dev/null &
exec "$0" </dev/null 3<&-
"""
"""Runs a provider, and kills it when its input closes, as that does however its parent dies."""
_HANDSHAKE: Final = re.compile(rb"1\|([56])\|unix\|([^|]+)\|grpc\b")
_PANIC: Final = re.compile(rb"^(panic|fatal error): .{0,300}", re.MULTILINE)
_NAMES_IN_5: Final = {
    "GetProviderSchema": "GetSchema",
    "ValidateProviderConfig": "PrepareProviderConfig",
    "ValidateResourceConfig": "ValidateResourceTypeConfig",
    "ValidateDataResourceConfig": "ValidateDataSourceConfig",
    "ConfigureProvider": "Configure",
}
_FAILURES: Final = (GRPCError, StreamTerminatedError, ProtocolError, OSError)


class _Bytes(CodecBase):
    """Passes messages through as they are."""

    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class _Pipes(asyncio.SubprocessProtocol):
    """Drains a provider's output, and keeps only its first line and the reason for a crash."""

    def __init__(self) -> None:
        self.first_line = self.panic = b""
        self.has_spoken, self.has_exited, self.is_closed = (asyncio.Event() for _ in range(3))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1 and not self.has_spoken.is_set():
            self.first_line += data
            if b"\n" in data:
                self.has_spoken.set()
        elif not self.panic and (found := _PANIC.search(data)):
            self.panic = found[0]

    def process_exited(self) -> None:
        self.has_spoken.set()
        self.has_exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_closed.set()


class Process:
    """A provider's process, with a folder of its own for its socket, its home and its scratch."""

    def __init__(self, name: str, transport: asyncio.SubprocessTransport, pipes: _Pipes) -> None:
        self._name, self._transport, self._pipes = name, transport, pipes
        self._channel: Channel | None = None
        self._draining: asyncio.Task[None] | None = None
        self._is_stopped = False
        self.protocol = 0

    @classmethod
    async def start(cls, binary: Binary, variables: Mapping[str, str], folder: str | None) -> Self:
        private = tempfile.mkdtemp(prefix="stoker-")
        own = {"TMPDIR": private, "PLUGIN_UNIX_SOCKET_DIR": private}
        try:
            transport, pipes = await asyncio.get_running_loop().subprocess_exec(
                _Pipes,
                *("/bin/sh", "-c", _WATCHED, str(binary.path), private),
                env={"HOME": private, **variables, **_VARIABLES, **own},
                cwd=folder,
                start_new_session=True,
            )
        except BaseException:
            shutil.rmtree(private, ignore_errors=True)
            raise
        process = cls(f"the provider {binary.name} {binary.version}", transport, pipes)
        try:
            await process._connect(binary)
        except BaseException:
            await process.stop()
            raise
        return process

    async def _connect(self, binary: Binary) -> None:
        await _wait(self._pipes.has_spoken, _START_SECONDS)
        if not (said := _HANDSHAKE.match(self._pipes.first_line)):
            code = self._transport.get_returncode()
            why = f"it exited with {code}" if code else "it did not offer protocol 5 or 6"
            raise ResourceError(f"{binary.path} did not start as a provider: {why}")
        self.protocol = int(said[1])
        self._channel = Channel(path=said[2].decode(), codec=_Bytes())
        self._draining = asyncio.create_task(self._drain(self._channel))

    @staticmethod
    async def _drain(channel: Channel) -> None:
        """Discard what the provider prints. If nobody took it, the provider would block."""
        output = UnaryStreamMethod(channel, "/plugin.GRPCStdio/StreamStdio", bytes, bytes)
        with contextlib.suppress(*_FAILURES):
            async with output.open() as stream:
                await stream.send_message(b"", end=True)
                async for _ in stream:
                    pass

    @property
    def is_alive(self) -> bool:
        return not (self._is_stopped or self._pipes.has_exited.is_set())

    async def call(self, method: str, request: bytes) -> bytes:
        """Call a method by its name in protocol 6. With no answer, raise `OutcomeUnknown`."""
        assert self._channel
        name = _NAMES_IN_5.get(method, method) if self.protocol == 5 else method
        path = f"/tfplugin{self.protocol}.Provider/{name}"
        try:
            return await UnaryUnaryMethod(self._channel, path, bytes, bytes)(request)
        except GRPCError as error:
            raise OutcomeUnknown(f"{self._name} failed in {name}: {error.message}") from None
        except _FAILURES:
            await self.stop()
            reason = self._pipes.panic.decode(errors="replace")
            raise OutcomeUnknown(f"{self._name} died{reason and f' ({reason})'}") from None

    async def stop(self) -> None:
        self._is_stopped = True
        if self._draining:
            self._draining.cancel()
        if self._channel:
            self._channel.close()
        if standard_input := self._transport.get_pipe_transport(0):
            standard_input.close()
        try:
            await _wait(self._pipes.is_closed, _STOP_SECONDS)
        finally:
            self._transport.close()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
