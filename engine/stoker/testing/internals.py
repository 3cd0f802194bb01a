"""All that the kit needs from the engine's internals. No other module here imports `converge`.

The kit uses this to see and change what exists without the engine's knowledge: it calls a handler
on a row with no engine running, and it reads and rewrites rows.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from stoker import Catalog, Clients, Limits
from stoker.converge.resource import actions, preflight, readings
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.context import as_peer, find_peer
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.fairness import TimeSlicer
from stoker.converge.runtime.isolation import PluginCalls
from stoker.converge.runtime.locks import KeyedSemaphore
from stoker.converge.runtime.session import EngineConfig, open_session
from stoker.converge.runtime.status import explain
from stoker.converge.walk.conflicts import without
from stoker.converge.walk.row_index import keys_of
from stoker.ledger.records import Row, Stack, new_id
from stoker.ledger.state import StackState
from stoker.ledger.store import Writes
from stoker.plugin import Action, Nested, Peer, Proposal, Refused, Resource
from stoker.testing.interceptor import InterceptedStore, Interceptor


class Internals:
    """Direct access to the rows of one ledger, and to the handlers of their plugins."""

    def __init__(
        self,
        store: InterceptedStore,
        interceptor: Interceptor,
        *,
        catalog: Catalog,
        clients: Clients,
        settings: Mapping[str, Mapping[str, str]],
        clock: Callable[[], float],
        resource_timeout: float,
    ) -> None:
        self._store, self._interceptor = store, interceptor
        self._config = EngineConfig(
            catalog,
            Limits(),
            clock,
            KeyedSemaphore(),
            TimeSlicer(),
            PluginCalls(),
            clients=clients,
            settings=settings,
            resource_timeout=resource_timeout,
        )

    async def state(self, stack: str) -> StackState:
        """Read a stack and its rows. One that does not exist has no rows and no namespace."""
        found = await self._store.find(self._config.namespace, stack)
        if loaded := found and await self._store.load(found.id):
            return StackState(*loaded)
        return StackState(Stack(id=new_id(), namespace="", name=stack))

    async def forget_defaults(self, stack: str) -> None:
        """Make a stack like one that has not yet met the present release of its plugins."""
        record = (await self.state(stack)).stack
        await self._commit(record, Writes(record.last_event, record.copy(defaults={})))

    async def rewrite(self, stack: str, row: Row) -> None:
        """Store a changed row, while no engine is running."""
        record = (await self.state(stack)).stack
        await self._commit(record, Writes(record.last_event, rows=[row.copy()]))

    async def _commit(self, record: Stack, writes: Writes) -> None:
        lease = await self._store.claim(record.id)
        assert lease
        try:
            await self._store.commit(lease, writes)
        finally:
            await self._store.release(lease)

    async def query(
        self, stack: str, row: Row, action: Action, method: str, *, former_peers: bool = False
    ) -> Any:
        """Call a method of the row's plugin that only reads, with the usual retries and limit.

        With `former_peers`, `ctx.peer` also finds the resources that have since been deleted.
        """
        async with self._run_context(stack) as run:
            if former_peers:
                self._add_former_rows(run.state, row)
            caller = PluginCaller(run, row, action)
            with caller.deadline():
                return await caller.query(method)

    def _add_former_rows(self, state: StackState, beside: Row) -> None:
        for rows in self._store.rows_seen.values():
            for row in rows.values():
                if row.stack_id == beside.stack_id and row.id not in state.rows:
                    state.add(row.copy(requires=[]))

    async def call_once(self, stack: str, row: Row, action: Action, method: str) -> Any:
        """Call a method that only reads, with no retry, and let it meet the step's fault."""
        async with self._run_context(stack) as run:
            token = self._interceptor.active.set(True)
            try:
                return await PluginCaller(run, row, action).call(method)
            finally:
                self._interceptor.active.reset(token)

    async def read_many(self, stack: str, rows: Sequence[Row]) -> Mapping[str, Any]:
        async with self._run_context(stack) as run:
            peers = [as_peer(run, row) for row in rows]
            return await class_of(run, rows[0]).read_many(run.session, peers)

    async def delete(self, stack: str, row: Row) -> None:
        """Delete the row's object with its own handlers, and leave the ledger as it is."""
        row = row.copy(deletion_policy="Delete")
        if row.in_doubt:
            row.create_had_no_effect()
        if row.pending:
            row.complete()
        async with self._run_context(stack) as run:
            await actions.delete(run, row)

    async def let_go(self, stack: str, row_id: str, other: Peer) -> bool:
        """Update a row to what `without` gives, as a take-down does. Return whether it would."""
        async with self._run_context(stack) as run:
            row = run.state.rows[row_id]
            values = without(run, row, row.properties, other)
            if values is None or not (changed := preflight.changed_names(row, values)):
                return False
            cls, peer = class_of(run, row), partial(find_peer, run, row.stack_id)
            proposal = Proposal(Action.UPDATE, values, as_peer(run, row), changed, peer=peer)
            try:
                verdict = preflight.NO_VERDICT
                if takes_proposal(cls):
                    verdict = await preflight.ask(run, row.stack_id, cls, proposal)
            except Refused:
                return False
            if verdict.replace or verdict.forcing or verdict.erases:
                return False
            await actions.update(run, row, values, changed, "")
            row.holds = keys_of(cls, values)
        await self.rewrite(stack, row)
        return True

    @contextlib.asynccontextmanager
    async def _run_context(self, stack: str) -> AsyncIterator[RunContext]:
        """Open a context whose changes never reach the ledger, and whose calls meet no fault."""
        state = await self.state(stack)
        token = self._interceptor.in_direct_call.set(True)
        try:
            async with open_session(self._config, stack) as session:
                yield RunContext(state, self._config, session)
        finally:
            self._config.calls.drop_abandoned()
            self._interceptor.in_direct_call.reset(token)


def takes_proposal(cls: type[Resource]) -> bool:
    """Whether a type has the full form of `preflight`."""
    return preflight.takes_proposal(cls)


def reads_many(cls: type[Resource]) -> bool:
    """Whether the engine would use the `read_many` of the type that the kit's subclass watches."""
    return not issubclass(cls, Nested) and readings.reads_many(cls.__bases__[0])


def error_text(error: Exception) -> str:
    """Word an error as the engine does in an event."""
    return explain(error)
