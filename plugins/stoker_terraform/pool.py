"""Keeps a namespace's providers running from one run to the next, one for each configuration."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Final, Self

from stoker.plugin import Json, LastingClient, OutcomeUnknown, ResourceError, Session
from stoker_terraform.diagnostics import ProviderError
from stoker_terraform.protocol import APPLY, Api
from stoker_terraform.schema_cache import Provider
from stoker_terraform.settings import chosen_variables, usual_variables
from stoker_terraform.values import from_template

if TYPE_CHECKING:
    from stoker_terraform.process import Process

IDLE_SECONDS: Final = 600
_RETRY_SECONDS: Final = 2
"""A start that has failed is not repeated at once for each of the resources that waited for it."""


@dataclass(frozen=True, repr=False)
class Setup:
    """All that a provider's process is started with."""

    provider: Provider
    config: Json
    """With None it is not configured, and can only check other configurations."""
    usual: Mapping[str, str]
    chosen: Mapping[str, str]
    """The variables that the operator passes on, which may decide the account that it reaches."""
    folder: str

    @classmethod
    def of(cls, session: Session, provider: Provider, properties: Json) -> Self:
        config = from_template(provider.configuration.type, properties)
        variables = usual_variables(session), chosen_variables(session)
        return cls(provider, config, *variables, str(Path.cwd()))

    @cached_property
    def key(self) -> str:
        parts = [str(self.provider.binary.path), self.config, self.usual, self.chosen, self.folder]
        return json.dumps(parts, sort_keys=True)

    def account(self, salt: str) -> str:
        """Return a hash that changes with the chosen variables, which may be secret."""
        text = json.dumps([salt, self.chosen])
        return hashlib.sha256(text.encode()).hexdigest()[:32] if self.chosen else ""

    def within(self, folder: str) -> Self:
        return replace(self, folder=folder)


@dataclass
class _Slot:
    """The place of the process for one `Setup`."""

    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    process: Process | None = None
    failure: tuple[float, ProviderError] | None = None
    passed: set[bytes] = field(default_factory=set)
    """A hash of each check that has lately passed. A run would repeat those of its plan."""
    calls: int = 0
    last_used: float = 0.0


class Pool(LastingClient):
    """The running providers of one namespace. One that has died or been idle is started again."""

    def __init__(self) -> None:
        self._slots: dict[str, _Slot] = {}
        self._sweeping: asyncio.Task[None] | None = None

    def api(self, setup: Setup, warn: Callable[[str], object] | None = None) -> Api:
        return Api(partial(self._answer, setup), warn)

    async def connect(self, setup: Setup) -> None:
        """Have a provider check a new configuration, and take it. Checking can take seconds."""
        await self._process(self._slot(setup), setup, check=True)

    async def aclose(self) -> None:
        if self._sweeping:
            self._sweeping.cancel()
        slots, self._slots = self._slots.values(), {}
        await asyncio.gather(*(each.process.stop() for each in slots if each.process))

    async def _answer(self, setup: Setup, method: str, request: bytes) -> bytes:
        # A check that found fault is not kept, since it may have looked for a file.
        if not method.startswith("Validate"):
            return await self._send(setup, method, request)
        passed, key = self._slot(setup).passed, hashlib.sha256(method.encode() + request).digest()
        if key in passed:
            return b""
        if not (complaints := await self._send(setup, method, request)):
            passed.add(key)
        return complaints

    async def _send(self, setup: Setup, method: str, request: bytes) -> bytes:
        try:
            return await self._send_once(setup, method, request)
        except OutcomeUnknown:
            if method == APPLY:
                raise
        try:  # the process may have died before this call, and not of it
            return await self._send_once(setup, method, request)
        except OutcomeUnknown as error:
            raise ProviderError(str(error)) from None

    async def _send_once(self, setup: Setup, method: str, request: bytes) -> bytes:
        slot = self._slot(setup)
        slot.calls += 1
        try:
            return await (await self._process(slot, setup)).call(method, request)
        finally:
            slot.calls, slot.last_used = slot.calls - 1, time.monotonic()

    def _slot(self, setup: Setup) -> _Slot:
        self._sweeping = self._sweeping or asyncio.create_task(self._stop_idle())
        if setup.key not in self._slots:
            self._slots[setup.key] = _Slot(last_used=time.monotonic())
        return self._slots[setup.key]

    async def _process(self, slot: _Slot, setup: Setup, *, check: bool = False) -> Process:
        async with slot.starting:
            if slot.process and not slot.process.is_alive:
                dead, slot.process = slot.process, None
                await dead.stop()
            if slot.failure and time.monotonic() < slot.failure[0]:
                raise slot.failure[1].with_traceback(None)
            try:
                slot.process = slot.process or await _start(setup, check)
            except (ResourceError, OSError) as error:
                path = error.path if check and isinstance(error, ProviderError) else ()
                failure = ProviderError(str(error), path)
                slot.failure = time.monotonic() + _RETRY_SECONDS, failure
                raise failure from None
            return slot.process

    async def _stop_idle(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            for key, slot in [*self._slots.items()]:
                slot.passed.clear()
                is_idle = not (slot.calls or slot.starting.locked())
                if is_idle and time.monotonic() - slot.last_used > IDLE_SECONDS:
                    del self._slots[key]
                    if slot.process:
                        await slot.process.stop()


async def _start(setup: Setup, check: bool) -> Process:
    from stoker_terraform.process import Process  # a run that calls no provider spares the import

    provider = setup.provider
    process = await Process.start(provider.binary, {**setup.usual, **setup.chosen}, setup.folder)
    try:
        if provider.needs_schema_call:
            await process.call("GetProviderSchema", b"")
        if setup.config is not None:
            if check:
                await Api(process.call).check_configuration(provider.configuration, setup.config)
            await Api(process.call).configure(provider.configuration, setup.config)
    except BaseException:
        await process.stop()
        raise
    return process
