"""Implements the `Context` that a plugin's handlers receive."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from anyio import Event

from stoker.converge.resource.plugins import instance_of
from stoker.converge.resource.scopes import can_mean, session_of
from stoker.converge.resource.signal_urls import url_of
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.secrets import secret_texts_of
from stoker.converge.runtime.session import LateAnswer
from stoker.converge.runtime.size import stored_size
from stoker.ledger.records import TEMPLATE, Row
from stoker.ledger.server import signal_url
from stoker.plugin import Action, Json, Peer, Refused

C = TypeVar("C")


class RowContext:
    """The `Context` of one action on one row."""

    def __init__(
        self, run: RunContext, row: Row, action: Action, changed: frozenset[str] = frozenset()
    ) -> None:
        self._run, self._row, self.action, self.changed = run, row, action, changed
        self.next_poll: float | None = None
        self.watched = {row.token: None}
        """The tokens of the rows whose signals wake this action: its own and its peers'."""
        self.handles_signal = self._is_detached = False

    def detach(self) -> None:
        """Go on with a copy of the row, for a call that has been abandoned."""
        self._row, self._is_detached = self._row.copy(), True

    def record_late(self, saved: Mapping[str, Json] = {}, physical_id: str = "") -> Event | None:
        """Send what an abandoned call has done to the stack's owner, whichever engine that is."""
        run, record = self._run, self._run.config.record_late
        answer = LateAnswer(run.stack.id, self._row.copy(), saved, physical_id)
        return record(answer) if record and run.id else None

    def client(self, kind: type[C]) -> C:
        return session_of(self._run, self._row.stack_id).client(kind)

    def settings(self, section: str) -> Mapping[str, str]:
        return session_of(self._run, self._row.stack_id).settings(section)

    @property
    def may_use_host_credentials(self) -> bool:
        return self._run.session.may_use_host_credentials

    def lock(self, key: Hashable) -> AbstractAsyncContextManager[object]:
        return self._run.session.lock(key)

    def limit(self, key: Hashable, calls: int) -> AbstractAsyncContextManager[object]:
        return self._run.session.limit(key, calls)

    def now(self) -> float:
        return self._run.now()

    @property
    def id(self) -> str:
        return self._row.physical_id

    @property
    def token(self) -> str:
        return self._row.token

    @property
    def name(self) -> str:
        return self._row.name

    @property
    def path(self) -> str:
        return self._run.state.path(self._row)

    @property
    def stack_name(self) -> str:
        return self._run.state.stack_name(self._row.stack_id)

    @property
    def stack_id(self) -> str:
        return self._row.stack_id

    @property
    def physical_name(self) -> str:
        return self._row.physical_name

    @property
    def metadata(self) -> Mapping[str, Json]:
        return copy.deepcopy(self._row.metadata)

    @property
    def restoring(self) -> bool:
        return self._row.restoring and self.action is Action.UPDATE

    @property
    def secret(self) -> frozenset[str]:
        return frozenset(self._row.secret)

    @property
    def started(self) -> float:
        return self._row.started

    @property
    def signal_url(self) -> str | None:
        return url_of(self._run, self._row)

    @property
    def attributes(self) -> Mapping[str, Json]:
        return copy.deepcopy(self._row.attributes)

    @property
    def created(self) -> float:
        return self._row.ready or self._row.created

    def index(self, *keys: str) -> None:
        if sorted(keys) != list(self._row.index_keys):
            self._row.index_keys = sorted(keys)
            self._run.state.put(self._row)

    async def indexed(self, key: str) -> list[Mapping[str, Json]]:
        run = self._run
        if run.store is None:
            return []
        await run.flush()  # the key may have been set in this run
        return [each.row.data for each in await run.store.keyed(key, run.stack.namespace)]

    async def server_url(self) -> str | None:
        url = await self._run.new_signal_url("-")
        return url and url.removesuffix(signal_url("", self._run.stack.id, "-"))

    @property
    def data(self) -> Mapping[str, Json]:
        return copy.deepcopy(self._row.data)

    async def save(self, **values: Json) -> None:
        run, row = self._run, self._row
        growth = run.stored_values.growth({key: row.data.get(key) for key in values}, values)
        signalled = self._signalled_after(growth) if self.handles_signal else row.signalled
        if self.action is not Action.DELETE:  # no limit may keep a stack from being deleted
            run.make_room(growth)
        saved = storable(values, "ctx.save")
        if signalled != row.signalled:
            row.signalled = signalled
        self._row.data = with_saved(self._row.data, saved)
        if not self._is_detached:
            self._run.state.put(self._row)
            await self._run.flush()
        elif recorded := self.record_late(saved):
            await recorded.wait()

    def _signalled_after(self, growth: int) -> int:
        """Return how much of the row's data signals will have added, or refuse the signal."""
        row, limits = self._row, self._run.config.limits
        signalled = min(row.signalled, stored_size(row.data, row.signalled)) + growth
        if growth > 0 and signalled > limits.signal_size:
            raise Refused(f"its signals would go {limits.past('signal_size')} bytes")
        return max(signalled, 0)

    def peer(self, reference: str) -> Peer | None:
        row = peer_row(self._run, self._row.stack_id, reference)
        if row is None:
            return None
        self.watched[row.token] = None
        if new := set(secret_texts_of(row)).difference(self._row.borrowed):
            if self.action is not Action.DELETE:
                self._run.make_room(sum(map(len, new)))
            self._row.borrowed = [*self._row.borrowed, *sorted(new)]
            self._run.state.put(self._row)
        return as_peer(self._run, row)

    def progress(self, message: str) -> None:
        run, row = self._run, self._row
        if (
            message := run.status.redact(str(message), row)
        ) != row.progress and not self._is_detached:
            row.progress = message
            run.state.put(row)
            run.status.note(row, message)

    def warn(self, message: str) -> None:
        if not self._is_detached:
            self._run.warned.add(self._row)
            self._run.status.note(self._row, str(message), "warning")

    def poll_in(self, seconds: float) -> None:
        self.next_poll = max(float(seconds), 0.001)


def with_saved(data: Mapping[str, Json], saved: Mapping[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in {**data, **saved}.items() if value is not None}


def peer_row(run: RunContext, stack_id: str, reference: str) -> Row | None:
    """Find a plugin's row, preferring one with the asking stack's clients, and a current one."""
    rows = [row for row in run.state.known_as(reference) if row.plugin not in ("", TEMPLATE)]
    near = [row for row in rows if can_mean(run, stack_id, reference, row)]
    return min(near or rows, key=lambda row: row.retired, default=None)


def find_peer(run: RunContext, stack_id: str, reference: str) -> Peer | None:
    row = peer_row(run, stack_id, reference)
    return as_peer(run, row) if row else None


def as_peer(run: RunContext, row: Row) -> Peer:
    resource, (data, attributes) = instance_of(run, row), copy.deepcopy((row.data, row.attributes))
    return Peer(row.physical_id, resource, data, attributes, run.state.is_leaving(row), row.token)
