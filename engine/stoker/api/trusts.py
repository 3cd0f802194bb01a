"""Keeps a trust for each stack, so that work on it can go on with no user present."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable

import anyio

from stoker import Caller, Clients, Engine, StackInfo, StokerError
from stoker.api.access import Identity
from stoker.api.keystone import connection_settings
from stoker.plugin import Client, Json, ResourceError, Trustee

_log = logging.getLogger("stoker.api")

_RELEASE_SECONDS = 10


class Trusts:
    """The trusts of one server. A stack has that of the last user who changed it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def _caller(self, who: Identity) -> dict[str, Json]:
        connection = connection_settings(self._engine.settings("openstack"))
        return {"connection": connection, "token": who.token, "token_info": who.token_info}

    async def _get(self, project: str, stack: str) -> Json:
        """A record has a `trust`, its `user`, and the `stack_id` once the request is accepted."""
        return await self._engine.server_records.get(project, f"trust/{stack}") or {}

    async def _put(self, project: str, stack: str, record: Json) -> None:
        await self._engine.server_records.put(project, f"trust/{stack}", record or None)

    @contextlib.asynccontextmanager
    async def delegating(self, who: Identity, stack: str) -> AsyncIterator[None]:
        """Store a user's trust before a request is posted, and take that back if it is refused."""
        before, user = await self._get(who.project, stack), who.token_info["token"]["user"]["id"]
        earlier = before.get("trust")
        try:
            async with self._engine.client(Trustee) as trustee:
                trust = await trustee.accept(self._caller(who), earlier)
        except (ResourceError, StokerError) as error:
            _log.warning("work on %s needs a user's token, as there is no trust: %s", stack, error)
            # What one user has written must never run with the rights of another.
            trust = earlier if before.get("user") == user else None
        record = {"trust": trust, "user": user} if trust else {}
        await self._put(who.project, stack, record)
        try:
            yield
        except Exception:
            if await self._get(who.project, stack) == record:
                await self._put(who.project, stack, before)
            await self._release(None if trust is earlier else trust)
            raise
        last = await self._last(who.project, stack)
        if trust and last and await self._get(who.project, stack) == record:
            await self._put(who.project, stack, record | {"stack_id": last.id})
        await self._release(None if trust is earlier else earlier)

    async def forget(self, project: str, stack: str) -> None:
        if record := await self._get(project, stack):
            await self._put(project, stack, None)
            await self._release(record["trust"])

    async def _release(self, trust: Json) -> None:
        if not trust:
            return
        with anyio.move_on_after(_RELEASE_SECONDS):
            try:
                async with self._engine.client(Trustee) as trustee:
                    await trustee.release(self._caller(Identity("")), trust)
            except (ResourceError, StokerError) as error:
                _log.warning("a trust that is no longer needed was not deleted: %s", error)

    def with_trust(self, clients: Clients, who: Identity) -> Clients:
        """Add a client that acts by the stack's trust, after any that the host gives."""

        @contextlib.asynccontextmanager
        async def open_clients(caller: Caller) -> AsyncIterator[Iterable[object]]:
            async with contextlib.AsyncExitStack() as exits:
                given = clients
                if callable(given):
                    given = await exits.enter_async_context(given(caller))
                record = await self._get(caller.namespace, caller.stack)
                last = await self._last(caller.namespace, caller.stack) if record else None
                # Another stack may have taken the name without the API.
                is_own = record.get("stack_id") in (None, last and last.id)
                trust = record.get("trust") if is_own else None
                was_live = trust and last and last.status != "DELETE_COMPLETE"
                if client := trust and await self._client(who, trust):
                    exits.push_async_callback(client.aclose)
                yield (*given, client) if client else given
                if was_live and await self._is_deleted(caller):
                    await self.forget(caller.namespace, caller.stack)

        return open_clients

    async def _client(self, who: Identity, trust: Json) -> Client | None:
        with contextlib.suppress(ResourceError, StokerError):  # this server has no login
            async with self._engine.client(Trustee) as trustee:
                return await trustee.client(self._caller(who), trust)
        return None

    async def _is_deleted(self, caller: Caller) -> bool:
        """A run's end is committed a moment after the run gives its clients back."""
        for _ in range(20):
            last = await self._last(caller.namespace, caller.stack)
            if not last or last.status != "DELETE_IN_PROGRESS":
                break
            await anyio.sleep(0.05)
        return bool(last and last.status == "DELETE_COMPLETE")

    async def _last(self, project: str, stack: str) -> StackInfo | None:
        """Return the last stack to have a name."""
        found = await self._engine.tenant(project).stacks(deleted=True, names=[stack])
        return found[-1] if found else None
