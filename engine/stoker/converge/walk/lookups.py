"""Resolves names to IDs and checks custom constraints. A run makes each look-up only once."""

from __future__ import annotations

import contextlib
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from stoker.catalog.catalog import Unavailable
from stoker.converge.resource.scopes import session_of
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.retry import retry
from stoker.converge.runtime.session import RunSession
from stoker.converge.runtime.status import explain
from stoker.ledger.records import Row
from stoker.plugin import (
    UNKNOWN,
    Ambiguous,
    Json,
    NotFound,
    NotYetKnown,
    Refused,
    Resolve,
    Resource,
)
from stoker.plugin.struct import build


class LookupCache:
    """The results of one run's look-ups. A miss is not kept, as the run may create the object."""

    def __init__(self, run: RunContext, online: bool) -> None:
        self.run, self.online = run, online
        self.skipped: dict[str, None] = {}
        """The kinds of look-up that were left out because the walk is offline."""
        self.leaving_ids: set[str] = set()
        """In a plan, these are the IDs of the objects listed so far as removed or replaced."""
        self._results: dict[tuple[object, RunSession, str], Json] = {}
        self.awaits_visit: Callable[[Row], bool] = lambda row: False
        """The walk sets this. It says whether a row's resource may yet be changed."""
        self._new_names: set[str] = set()

    def note_update(self, row: Row, cls: type[Resource], values: Mapping[str, Json]) -> None:
        """Note the new name, if any, by which later resources may refer to an updated object."""
        if not cls.implements("provides"):
            return
        with contextlib.suppress(NotYetKnown):
            new = {*build(cls, values).provides()} - {*build(cls, row.properties).provides()}
            for name, text in values.items() if new else ():
                if isinstance(text, str) and text != row.properties.get(name):
                    self._new_names.add(text)
                    self._results.clear()

    def is_new_name(self, value: Json) -> bool:
        """Whether a look-up's value is a name that an update of this walk gives to an object."""
        name = value[0] if isinstance(value, list) and value else value  # with `within`
        return isinstance(name, str) and name in self._new_names

    async def fetch(
        self, session: RunSession, find: Callable[..., Awaitable[Json]], value: Json, text: str
    ) -> Json:
        """Return a look-up's result. The service is asked again if that object is leaving."""
        key = find, session, text
        if self.is_leaving(self._results.get(key)):
            del self._results[key]
        if key not in self._results:
            errors = [""]
            # The time limit covers the wait for the lock, or each waiter would have its own turn.
            with self.run.question_deadline(lambda: errors[-1]):
                async with self.run.config.locks.enter((self, key)):
                    if key not in self._results:
                        found = await self._find(partial(find, session, value), errors.append)
                        self._results[key] = storable(found, "a look-up")
        return self._results[key]

    async def _find(
        self,
        find: Callable[[], Awaitable[Json]],
        note: Callable[[str], object],
        again: bool = False,
    ) -> Json:
        run = self.run

        async def call() -> Json:
            async with run.slots:
                return await run.config.calls.run("a look-up", find)

        try:
            return await retry(run.stopper, call, lambda error: note(explain(error)))
        except Ambiguous as error:
            # During a replacement, the old object and the new one share their name.
            staying = [each for each in error.matches if not self.is_leaving(each)]
            # So do an object that has just been given a name, and one that is yet to lose it.
            rows = [self.run.state.known_as(each) for each in staying]
            if len(staying) > 1 and all(rows):
                pairs = zip(staying, rows, strict=True)
                staying = [each for each, own in pairs if not any(map(self.awaits_visit, own))]
                # The latter may have lost it while this answer was on its way.
                if len(staying) > 1 and not again:
                    return await self._find(find, note, again=True)
            if len(staying) != 1:
                raise
            return staying[0]

    def is_leaving(self, result: Json) -> bool:
        """Whether a result is the ID of one of the stack's objects that is to be removed."""
        state = self.run.state
        rows = state.known_as(str(result))
        # Another resource may give the same ID as its reference, as a volume's attachment does.
        rows = [row for row in rows if row.physical_id == result] or rows
        if not rows:
            return str(result) in self.run.deleted_ids
        return all(state.is_leaving(row) for row in rows)


class ResourceLookups:
    """The `Lookups` of one resource, which prefers the results that its rows remember.

    With `allow_missing`, a name that is not found gives `UNKNOWN`, because an earlier step of the
    plan may create it.
    """

    __slots__ = (
        "_afresh",
        "_allow_missing",
        "_remembered",
        "_stack_id",
        "deferred",
        "lookup_cache",
        "recalled",
        "results",
    )

    def __init__(
        self,
        lookup_cache: LookupCache,
        stack_id: str,
        remembered: Mapping[str, Json],
        allow_missing: bool,
    ) -> None:
        self.lookup_cache, self._stack_id = lookup_cache, stack_id
        self._remembered, self._allow_missing = remembered, allow_missing
        self.results: dict[str, Json] = {}
        self.recalled = self._afresh = False
        self.deferred: list[tuple[Json, str]] = []
        """The names that were not found but were allowed, each with its error message."""

    def afresh(self) -> ResourceLookups:
        """Return look-ups for a new object, which reuse only the results that are `lasting`."""
        again = ResourceLookups(
            self.lookup_cache, self._stack_id, self._remembered, self._allow_missing
        )
        again._afresh = True
        return again

    async def resolve(self, key: str, rule: Resolve, value: Json) -> Json:
        return await self._look_up(key, rule.find, value, rule.lasting)

    async def check(self, constraint: str, value: Json, *, has_passed: bool = False) -> None:
        """Check a constraint. No service is asked again about a value that `has_passed`."""
        try:
            check = self.lookup_cache.run.config.catalog.constraint(constraint)
        except Unavailable as error:
            raise Refused(f"{error} ({error.hint})" if error.hint else str(error)) from None
        if not inspect.iscoroutinefunction(check):
            check(value)
        elif not has_passed:
            await self._look_up(constraint, check, value)

    async def _look_up(
        self, key: str, find: Callable[..., Awaitable[Json]], value: Json, lasting: bool = False
    ) -> Json:
        if not self.lookup_cache.online:
            if not lasting:  # a lasting result needs no service, so no check was skipped
                self.lookup_cache.skipped[key] = None
            return UNKNOWN
        text = json.dumps(value, sort_keys=True)
        stored_key = f"{key}={text}"
        if stored_key in self._remembered and (
            lasting
            or not (self._afresh or self.lookup_cache.is_leaving(self._remembered[stored_key]))
        ):
            self.recalled, result = True, self._remembered[stored_key]
        elif not (self.lookup_cache.run.id or lasting) and self.lookup_cache.is_new_name(value):
            return UNKNOWN  # a plan has not made that update
        else:
            try:
                session = session_of(self.lookup_cache.run, self._stack_id)
                result = await self.lookup_cache.fetch(session, find, value, text)
            except NotFound as error:
                if not self._allow_missing:
                    raise
                self.deferred.append((value, str(error)))
                return UNKNOWN
        if str(result) in self.lookup_cache.leaving_ids and not lasting:
            return UNKNOWN
        self.results[stored_key] = result
        return result
