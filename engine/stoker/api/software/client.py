"""Lets a project's templates use, by ID, the configs that it made through the API."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Iterable

from stoker import Caller, Clients, Engine
from stoker.ledger.software import SoftwareKind, SoftwareRecord
from stoker.plugin import SoftwareConfigs

_ID = re.compile(r"[0-9a-f-]{36}")
_FIELDS = ("group", "config", "options", "inputs", "outputs")


class _ProjectConfigs(SoftwareConfigs):
    def __init__(self, engine: Engine, project: str) -> None:
        self._engine, self._project = engine, project

    async def get(self, config_id: str) -> SoftwareRecord | None:
        if not _ID.fullmatch(config_id):  # the text may be a whole script instead of an ID
            return None
        record = await self._engine.software.get(self._project, SoftwareKind.CONFIG, config_id)
        return record and {name: record[name] for name in _FIELDS}


def with_configs(clients: Clients, engine: Engine, project: str) -> Clients:
    """Add a client for the project's software configs to the host's clients."""
    configs = _ProjectConfigs(engine, project)
    if not callable(clients):
        return (*clients, configs)

    @contextlib.asynccontextmanager
    async def open_clients(caller: Caller) -> AsyncIterator[Iterable[object]]:
        async with clients(caller) as opened:
            yield (*opened, configs)

    return open_clients
