"""Reads each object once for a check or a refresh, and many at once where their type can."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from stoker.converge.resource.context import as_peer
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.scopes import session_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.retry import retry
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.stopping import RunStopped
from stoker.ledger.records import Row
from stoker.plugin import Context, Json, Refused, Resource, Session

_log = logging.getLogger("stoker")


class Reading:
    """What `read` gives for one object, kept so that drift and attributes share one request."""

    def __init__(self, *found: Json) -> None:
        self.found = [*found]

    def lend_to(self, resource: Resource) -> None:
        """Have one instance's `read` answer from here. Its other methods then need no change."""
        real = resource.read

        async def read(ctx: Context) -> Json:
            if not self.found:
                self.found.append(await real(ctx))
            return copy.deepcopy(self.found[0])

        vars(resource)["read"] = read


async def read_together(run: RunContext, rows: Iterable[Row]) -> dict[Row, Reading]:
    """Return the readings that `read_many` gives. An object that it leaves out is read alone."""
    alike: defaultdict[tuple[type[Resource], Session], list[Row]] = defaultdict(list)
    for row in rows:
        with contextlib.suppress(Refused):  # its own visit says that its plugin is missing
            if reads_many(cls := class_of(run, row)):
                alike[cls, session_of(run, row.stack_id)].append(row)
    readings: dict[Row, Reading] = {}

    distinct = ((cls, _without_shared_ids(own)) for (cls, _), own in alike.items())
    batches = [(cls, own) for cls, own in distinct if len(own) > 1]

    async def read(number: int) -> bool:
        cls, own = batches[number]
        try:
            found = await _read_many(run, cls, own)
        except RunStopped:
            return False
        except Exception as error:
            _log.info("%s.read_many failed with %s", cls.__name__, type(error).__name__)
            return True
        for row in own:
            if row.physical_id in found:
                readings[row] = Reading(found[row.physical_id])
        return True

    await run_graph(dict.fromkeys(range(len(batches)), ()), read, run)
    return readings


def _without_shared_ids(rows: list[Row]) -> list[Row]:
    """Leave out the rows that share an ID, since an answer by ID may hold for only one of them."""
    counts = Counter(row.physical_id for row in rows)
    return [row for row in rows if counts[row.physical_id] == 1]


def reads_many(cls: type[Resource]) -> bool:
    """Whether a type has a `read_many` that was written for its `read`, and not for a parent's."""
    nearest = next(each for each in cls.__mro__ if {"read", "read_many"} & vars(each).keys())
    return "read_many" in vars(nearest) and nearest is not Resource


async def _read_many(run: RunContext, cls: type[Resource], rows: list[Row]) -> Mapping[str, Json]:
    peers = [as_peer(run, row) for row in rows]
    read = partial(cls.read_many, session_of(run, rows[0].stack_id), peers)

    async def call() -> Mapping[str, Json]:
        async with run.slots:
            return await run.config.calls.run("read_many", read)

    with run.deadline():
        return dict(await retry(run.stopper, call, lambda error: None))
