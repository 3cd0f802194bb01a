"""The verbs that only read."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection
from typing import TYPE_CHECKING

import anyio

from stoker.catalog.catalog import Catalog
from stoker.converge.control.dispatcher import Dispatcher
from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.converge.runtime.session import Clients, EngineConfig
from stoker.converge.walk.edits import row_at
from stoker.engine import showing
from stoker.engine.arguments import as_cursor, check_name, check_options
from stoker.engine.diff import compare
from stoker.engine.run import PAGE, Run, run_info
from stoker.engine.views import Output, ResourceInfo, RevisionDiff, RunInfo, StackInfo
from stoker.errors import Conflict, Missing
from stoker.ledger.records import ActionState, Event, Phase, Revision, Stack
from stoker.ledger.state import StackState
from stoker.plugin import Json, did_you_mean
from stoker.template import Limits

if TYPE_CHECKING:
    from stoker.engine.timeline.model import Timeline

_HINTS = 200
"""So many names are searched for one that is like a misspelt one."""


class Reading:
    """Wherever a verb takes a stack's name, its ID will do; that outlasts the stack's delete.

    A path, such as `web/0/server`, leads from the root stack through nested ones.
    """

    _config: EngineConfig

    @property
    def _dispatcher(self) -> Dispatcher:
        raise NotImplementedError

    @property
    def catalog(self) -> Catalog:
        """The types, constraints and functions that may be used here."""
        return self._config.catalog

    @property
    def limits(self) -> Limits:
        return self._config.limits

    @property
    def clients(self) -> Clients:
        return self._config.clients

    async def _look_up(self, name: str) -> Stack | None:
        check_name(name)
        return await self._dispatcher.store.find(self._config.namespace, name)

    async def _find(self, name: str) -> Stack:
        if stack := await self._look_up(name):
            return stack
        hint = did_you_mean(
            name[:255], await self._dispatcher.store.names(self._config.namespace, _HINTS)
        )
        raise Missing(f'there is no stack "{name}"' + (f"; {hint}" if hint else ""))

    async def _load(self, stack: Stack) -> StackState:
        return await self._dispatcher.load(stack.id) or StackState(stack)

    async def _load_state(self, name: str) -> StackState:
        return await self._load(await self._find(name))

    async def _is_interrupted(self, stack: Stack) -> bool:
        store = self._dispatcher.store
        if stack.action_state != ActionState.IN_PROGRESS and not stack.signals:
            return False
        # Twice, since a stack has no owner for a moment while it passes from one to another.
        for pause in (0, 3 * store.poll_interval):
            await anyio.sleep(pause)
            if self._dispatcher.is_attending(stack.id) or await store.is_owned(stack.id):
                return False
        now = await store.stack(stack.id)
        return now is not None and now.last_event == stack.last_event

    async def stacks(
        self, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[StackInfo]:
        """The root stacks, oldest first, without what they wait for or failed on."""
        check_options({"names": names})
        for name in names or ():
            check_name(name)
        stacks = await self._dispatcher.store.stacks(
            self._config.namespace, deleted=deleted, names=names
        )
        interrupted: set[str] = set()

        async def probe(stack: Stack) -> None:
            if await self._is_interrupted(stack):
                interrupted.add(stack.id)

        async with anyio.create_task_group() as tasks:
            for stack in stacks:
                if stack.action_state == ActionState.IN_PROGRESS or stack.signals:
                    tasks.start_soon(probe, stack)
        return [showing.root_info(stack, stack.id in interrupted) for stack in stacks]

    async def stack(self, name: str, path: str = "") -> StackInfo:
        """A root stack, or the nested stack at a path within it."""
        stack = await self._find(name)
        state = (
            await self._load(stack)
            if path or stack.action_state == ActionState.IN_PROGRESS
            else None
        )
        stack = state.stack if state else stack
        interrupted = await self._is_interrupted(stack)
        if state and path:
            info = showing.nested_info(state, row_at(state, path), interrupted)
        else:
            info = showing.root_info(stack, interrupted)
        if state and info.status.endswith(ActionState.IN_PROGRESS):
            return info._replace(waiting=showing.waits(state, info.id))
        if stack.action_state == ActionState.FAILED or stack.status == "ROLLBACK_COMPLETE":
            last = await self._dispatcher.store.request(stack.run)
            failures = run_info(last).failures if last else ()
            return info._replace(failures=tuple(f for f in failures if _is_under(f.path, path)))
        return info

    async def outputs(self, name: str, path: str = "") -> dict[str, Output]:
        """As the last run left them."""
        if path:
            return dict((await self.stack(name, path)).outputs)
        return showing.outputs_of((await self._find(name)).outputs)

    async def resources(
        self, name: str, path: str = "", *, depth: int | None = None, reveal: bool = False
    ) -> list[ResourceInfo]:
        """The resources of a stack, each before its own members, down `depth` nested stacks.

        `reveal` leaves secrets unmasked, and gives private data too.
        """
        check_options({"depth": depth})
        state = await self._load_state(name)
        holder = row_at(state, path) if path else None
        if holder and not holder.nested:
            return showing.resource_infos(state, state.at(path), reveal)
        rows = state.within(holder.physical_id if holder else state.stack.id, depth)
        return await off_loop(
            len(rows) > MANY_ROWS, lambda: showing.resource_infos(state, rows, reveal)
        )

    async def resource(self, name: str, path: str) -> ResourceInfo:
        state = await self._load_state(name)
        return showing.resource_info(state, row_at(state, path))

    async def metadata(self, name: str, path: str) -> Json:
        """A resource's metadata as its author wrote it, secret or not."""
        return dict(row_at(await self._load_state(name), path).metadata)

    async def events(
        self, name: str, path: str = "", *, after: int | None = None, follow: bool = False
    ) -> AsyncGenerator[Event, None]:
        """The events after a cursor, of a stack or of a resource and all within it.

        With `follow`, it goes on until the stack is at rest, or is found to be interrupted.
        """
        after = as_cursor(after)
        dispatcher, stack, seen = self._dispatcher, await self._find(name), False
        with dispatcher.watch.notifier(stack.id, "events", "mail") as notifier:
            while True:
                page = await dispatcher.store.events(stack.id, after, PAGE)
                for event in page:
                    after = event.cursor
                    if _is_under(event.resource, path):
                        seen = True
                        yield event
                if len(page) == PAGE:
                    continue
                if (
                    follow
                    and not dispatcher.closed
                    and (now := await dispatcher.store.stack(stack.id))
                ):
                    if now.last_event > after and page:
                        continue
                    if now.action_state == ActionState.IN_PROGRESS or now.signals:
                        with anyio.move_on_after(20 * dispatcher.store.poll_interval) as quiet:
                            await notifier.wait()
                        if not (quiet.cancelled_caught and await self._is_interrupted(now)):
                            continue
                    elif now.last_event > after and await dispatcher.store.events(
                        stack.id, after, 1
                    ):
                        continue
                break
        if path and not seen and not stack.deleted:
            row_at(await self._load(stack), path)  # a misspelt path is an error, not silence

    async def history(self, name: str) -> list[RunInfo]:
        """The requests that the ledger still has, oldest first."""
        stack = await self._find(name)
        return [run_info(each) for each in await self._dispatcher.store.requests(stack.id)]

    async def timeline(self, name: str, path: str = "", *, run: str | None = None) -> Timeline:
        """Where the time went in the last run, or in the one whose ID starts with `run`.

        A name that no stack has now means the last one that had it, whose delete is of interest.
        """
        from stoker.engine.timeline.model import Timeline

        store, namespace = self._dispatcher.store, self._config.namespace
        stack = await self._look_up(name)
        if stack is None:
            gone = await store.stacks(namespace, deleted=True, names=[name])
            stack = gone[-1] if gone else await self._find(name)
        history = [each for each in await self.history(stack.id) if each.phase != Phase.REFUSED]
        chosen = _choose(history, stack, run)
        await anext(self.events(stack.id, path), None)  # so that a misspelt path is an error
        events = [event async for event in self.events(stack.id) if event.run == chosen.id]
        goals = [each.revision for each in history[: history.index(chosen) + 1] if each.revision]
        # The ledger's edges are those of today's goal, and say nothing of a run towards another.
        resources = await self.resources(stack.id) if goals[-1:] == [stack.goal] else []
        live = chosen.phase == Phase.RUNNING and not await self._is_interrupted(stack)
        now = self._config.clock() if live else 0.0
        return await off_loop(
            len(events) + len(resources) > MANY_ROWS,
            lambda: Timeline(stack.name, chosen, events, resources, path=path, now=now),
        )

    async def run(self, run_id: str) -> Run:
        """A handle on a run that any engine on this ledger has started."""
        check_name(run_id, "a run's ID")
        request = await self._dispatcher.request(run_id)
        stack = await self._dispatcher.store.stack(request.stack_id)
        if stack is None or stack.namespace != self._config.namespace:
            raise Missing(f"there is no run {run_id}")
        return Run(self._dispatcher, request)

    async def diff(self, name: str, old: str | None = None, new: str | None = None) -> RevisionDiff:
        """Between revisions, named by the start of an ID; by default the last two goals."""
        stack = await self._find(name)
        new_id, after = await self._revision(stack, new or stack.goal)
        old_id, before = await self._revision(stack, old or await self._previous(stack, new_id))
        return await off_loop(True, lambda: compare(old_id, before, new_id, after, self._config))

    async def _previous(self, stack: Stack, revision_id: str, *, good: bool = False) -> str:
        """The latest other revision that came before one."""
        requests = await self._dispatcher.store.requests(stack.id)
        tried = [each for each in requests if each.revision and each.phase != Phase.REFUSED]
        while (
            any(each.revision == revision_id for each in tried)
            and tried[-1].revision != revision_id
        ):
            tried.pop()
        for each in reversed(tried):
            if each.revision != revision_id and (each.phase == Phase.SUCCEEDED or not good):
                return each.revision
        raise Conflict(f'the stack "{stack.name}" has no earlier {"good " * good}revision')

    async def _revision(self, stack: Stack, start: str) -> tuple[str, Revision]:
        store = self._dispatcher.store
        if not start:
            raise Conflict(f'the stack "{stack.name}" has no goal')
        check_name(start, "a revision")
        if revision := await store.revision(stack.id, start):
            return start, revision
        known = {each.revision for each in await store.requests(stack.id)} | {
            stack.goal,
            stack.good,
        }
        fitting = sorted(each for each in known if each.startswith(start))
        if len(fitting) > 1:
            raise Conflict(f'several revisions start with "{start}": {", ".join(fitting)}')
        if fitting and (revision := await store.revision(stack.id, fitting[0])):
            return fitting[0], revision
        raise Missing(f'the stack "{stack.name}" has no revision "{start}"; see its history')


def _choose(history: list[RunInfo], stack: Stack, start: str | None) -> RunInfo:
    if not (start := start or stack.run):
        raise Missing(f'the stack "{stack.name}" has had no run yet')
    fitting = [each for each in history if each.id.startswith(start)]
    if len(fitting) > 1:
        raise Conflict(f'several runs start with "{start}": {", ".join(e.id for e in fitting)}')
    if not fitting:
        raise Missing(f'the stack "{stack.name}" has no run "{start}"; see its history')
    return fitting[0]


def _is_under(path: str, holder: str) -> bool:
    return not holder or path == holder or path.startswith(f"{holder}/")
