"""Actions that visit what exists and need no template: suspend, resume and check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence

from stoker.converge.resource import actions
from stoker.converge.resource.calls import Errand
from stoker.converge.runtime.context import Site
from stoker.converge.runtime.scheduler import Halt, run_graph
from stoker.errors import Failure
from stoker.ledger.records import ActionState, Row
from stoker.plugin import Action, NotFound, ResourceError, Unhealthy


async def suspend(site: Site) -> None:
    """Against the order of creation: a resource pauses before what it uses does."""

    async def visit(row: Row) -> None:
        if row.status != "SUSPEND_COMPLETE":
            row.suspended = True
            await actions.perform(site, row, Action.SUSPEND, "handle_suspend")

    users: dict[str, list[str]] = {row_id: [] for row_id in site.state.rows}
    for row in site.state.rows.values():
        for each in row.requires:
            users.get(each, []).append(row.id)
    await _Tour(site, Action.SUSPEND, visit).go(users)


async def resume(site: Site) -> None:
    graph = {row.id: row.requires for row in site.state.rows.values()}
    await _Tour(site, Action.RESUME, lambda row: resume_row(site, row)).go(graph)


async def resume_row(site: Site, row: Row) -> None:
    if row.suspended:
        await actions.perform(site, row, Action.RESUME, "handle_resume")
        row.suspended = False


async def check(site: Site) -> None:
    async def visit(row: Row) -> None:
        if row.unhealthy:
            raise ResourceError(row.reason or "it is marked unhealthy")
        site.mark(row, Action.CHECK, ActionState.IN_PROGRESS)
        if not await _survey(site, row):
            raise ResourceError("it has vanished")
        if row.drift:
            raise ResourceError(f"it has drifted: {', '.join(sorted(row.drift))}")
        site.mark(row, Action.CHECK, ActionState.COMPLETE)

    await _Tour(site, Action.CHECK, visit).go(dict.fromkeys(site.state.rows, ()))


async def refresh(site: Site) -> None:
    """Make the rows say what is in the world, so that converging repairs it."""

    async def visit(row: Row) -> bool:
        try:
            if not await _survey(site, row):
                row.vanished = True
                site.note(row, "it has vanished", "warning")
            elif row.drift:
                row.properties, row.called = {**row.properties, **row.observed}, False
                site.note(row, f"it has drifted: {', '.join(sorted(row.drift))}", "warning")
            else:
                await Errand(site, row, Action.UPDATE).store_attributes()
                if row.status == "CHECK_FAILED" and not row.unhealthy:
                    site.mark(row, Action.CHECK, ActionState.COMPLETE)
        except Halt:
            return False
        except Unhealthy as error:
            site.note(row, str(error), "warning")
        except Exception as error:
            site.fail(row, Action.CHECK, error)
        return True

    # Retired rows too, since the goal may restore one.
    whole = filter(_is_whole, site.state.within(site.stack.id))
    rows = (row for row in whole if not row.nested and not row.external)
    await run_graph(dict.fromkeys(rows, ()), visit, site.pace)


async def _survey(site: Site, row: Row) -> bool:
    """Record how an object differs from its row. Returns whether it is there at all."""
    errand = Errand(site, row, Action.CHECK)
    await site.check_scope(row)
    site.state.put(row)
    try:
        with errand.deadline():
            observed = await errand.observe()
    except NotFound:
        return False
    row.vanished = False
    row.observed = {} if row.external or row.lent else observed
    row.drift = {name: row.properties.get(name) for name in row.observed}
    site.state.put(row)
    return True


def _is_whole(row: Row) -> bool:
    return bool(row.physical_id) and (row.nested or row.pending in ("", Action.UPDATE))


def _standing(site: Site, action: Action) -> list[Row]:
    """The stack's present objects. Only a check looks at external ones."""
    return [
        row
        for row in site.state.within(site.stack.id)
        if _is_whole(row)
        and not site.state.is_leaving(row)
        and (action is Action.CHECK or not row.external)
    ]


def _incomplete(site: Site, action: Action) -> list[Row]:
    """What the last goal left unfinished. A check can still judge a half-updated object."""

    def is_complete(row: Row) -> bool:
        is_settled = not row.pending or row.nested or action is Action.CHECK
        return _is_whole(row) and is_settled and not (row.released or row.lent)

    rows = site.state.within(site.stack.id)
    return [row for row in rows if not (is_complete(row) or site.state.is_leaving(row))]


class _Tour:
    """Shows each nested stack as in progress from its first member's turn to its last one's."""

    def __init__(self, site: Site, action: Action, visit: Callable[[Row], Awaitable[None]]) -> None:
        self._site, self._action, self._visit = site, action, visit
        self._rows = set(_standing(site, action))
        self._left = Counter(row.stack_id for row in self._rows)
        self._begun: set[Row] = set()

    async def go(self, graph: Mapping[str, Sequence[str]]) -> None:
        site = self._site
        await run_graph(graph, self._stop_at, site.pace)
        # Or the stack's new status would hide the failure that left them so.
        for row in _incomplete(site, self._action):
            reason = "it is not complete; apply again"
            site.failures.append(Failure(site.state.path(row), str(self._action), reason))
            self._fail_holders(row)

    def _fail_holders(self, row: Row) -> None:
        site = self._site
        for entry in site.state.ancestors(row):
            if entry.action_state != ActionState.FAILED:
                site.mark(entry, self._action, ActionState.FAILED, f"{site.state.path(row)} failed")

    async def _stop_at(self, row_id: str) -> bool:
        site, row = self._site, self._site.state.rows.get(row_id)
        if row is None or row not in self._rows or (row.nested and row.physical_id in self._left):
            return True
        entries = list(site.state.ancestors(row))
        for entry in reversed(entries):
            if entry not in self._begun:
                self._begun.add(entry)
                site.mark(entry, self._action, ActionState.IN_PROGRESS)
        try:
            if row.nested:
                site.mark(row, self._action, ActionState.COMPLETE)
            else:
                await self._visit(row)
        except Halt:
            return False
        except Exception as error:
            site.fail(row, self._action, error)
            self._fail_holders(row)
            return False
        for entry in entries:
            self._left[entry.physical_id] -= 1
            if self._left[entry.physical_id]:
                break
            site.mark(entry, self._action, ActionState.COMPLETE)
        return True
