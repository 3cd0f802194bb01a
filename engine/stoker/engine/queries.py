"""The bodies of the verbs that only read. `stacks.py` documents them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection
from typing import TYPE_CHECKING

import anyio

from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.converge.walk.edits import row_at
from stoker.engine import showing
from stoker.engine.arguments import as_cursor, check_name, check_options
from stoker.engine.diff import compare
from stoker.engine.namespace import Namespace
from stoker.engine.run import PAGE, Run, run_info
from stoker.engine.views import Output, ResourceInfo, RevisionDiff, RunInfo, StackInfo
from stoker.errors import Conflict, Missing
from stoker.ledger.records import ActionState, Event, Stack
from stoker.plugin import Json

if TYPE_CHECKING:
    from stoker.engine.timeline.model import Timeline


def _is_busy(stack: Stack) -> bool:
    return stack.action_state == ActionState.IN_PROGRESS or bool(stack.signals)


async def is_interrupted(space: Namespace, stack: Stack) -> bool:
    """Whether a stack shows work in progress that no engine is doing."""
    if not _is_busy(stack):
        return False
    # It is asked twice, since a stack has no owner for a moment while it passes between two.
    for pause in (0, 3 * space.store.poll_interval):
        await anyio.sleep(pause)
        if space.dispatcher.is_attending(stack.id) or await space.store.is_owned(stack.id):
            return False
    now = await space.store.stack(stack.id)
    return now is not None and now.last_event == stack.last_event


async def stacks(space: Namespace, deleted: bool, names: Collection[str] | None) -> list[StackInfo]:
    check_options({"names": names})
    for name in names or ():
        check_name(name)
    found = await space.store.stacks(space.name, deleted=deleted, names=names)
    interrupted: dict[str, bool] = {}

    async def examine(stack: Stack) -> None:
        interrupted[stack.id] = await is_interrupted(space, stack)

    async with anyio.create_task_group() as tasks:
        for each in filter(_is_busy, found):
            tasks.start_soon(examine, each)
    return [showing.root_info(each, interrupted.get(each.id, False)) for each in found]


async def stack(space: Namespace, name: str, path: str, waiting: bool = True) -> StackInfo:
    root = await space.find(name)
    state = await space.load_path(root, path) if path else None
    record = row_at(state, path) if state else root
    if waiting := waiting and record.action_state == ActionState.IN_PROGRESS:
        state = await space.load(root)
    root = state.stack if state else root
    interrupted = await is_interrupted(space, root)
    if state and path:
        info = showing.nested_info(state, row_at(state, path), interrupted)
    else:
        info = showing.root_info(root, interrupted)
    if info.status.endswith(ActionState.IN_PROGRESS):
        return info._replace(waiting=showing.waits(state, info.id)) if state and waiting else info
    if root.action_state == ActionState.FAILED or root.status == "ROLLBACK_COMPLETE":
        last = await space.store.request(root.run)
        failures = last.failures if last else ()
        return info._replace(failures=tuple(f for f in failures if _is_under(f.path, path)))
    return info


async def outputs(space: Namespace, name: str, path: str) -> dict[str, Output]:
    if path:
        return dict((await stack(space, name, path, waiting=False)).outputs)
    return showing.outputs_of((await space.find(name)).outputs)


async def resources(
    space: Namespace, name: str, path: str = "", depth: int | None = None, reveal: bool = False
) -> list[ResourceInfo]:
    check_options({"depth": depth})
    state = await space.state_of(name)
    holder = row_at(state, path) if path else None
    if holder and not holder.nested:
        return showing.resource_infos(state, state.at(path), reveal)
    rows = state.within(holder.physical_id if holder else state.stack.id, depth)
    return await off_loop(
        len(rows) > MANY_ROWS, lambda: showing.resource_infos(state, rows, reveal)
    )


async def metadata(space: Namespace, name: str, path: str) -> Json:
    return dict(row_at(await space.load_path(await space.find(name), path), path).metadata)


async def events(
    space: Namespace, name: str, path: str = "", after: int | None = None, follow: bool = False
) -> AsyncGenerator[Event, None]:
    after, store = as_cursor(after), space.store
    root, seen = await space.find_last(name), False
    with space.dispatcher.watch.notifier(root.id, "events", "requests") as notifier:
        while True:
            page = await store.events(root.id, after, PAGE)
            for event in page:
                after = event.cursor
                if _is_under(event.resource, path):
                    seen = True
                    yield event
            if len(page) == PAGE:
                continue
            if follow and not space.dispatcher.closed and (now := await store.stack(root.id)):
                if now.last_event > after and page:
                    continue
                if _is_busy(now):
                    with anyio.move_on_after(20 * store.poll_interval) as quiet:
                        await notifier.wait()
                    if not (quiet.cancelled_caught and await is_interrupted(space, now)):
                        continue
                elif now.last_event > after and await store.events(root.id, after, 1):
                    continue
            break
    if path and not seen and not root.deleted:
        row_at(await space.load_path(root, path), path)  # a misspelt path is an error


async def history(space: Namespace, name: str) -> list[RunInfo]:
    root = await space.find_last(name)
    return [run_info(each) for each in await space.store.requests(root.id)]


async def timeline(space: Namespace, name: str, path: str, run_id: str | None) -> Timeline:
    from stoker.engine.timeline.model import Timeline

    root = await space.find_last(name)
    runs = [each for each in await history(space, root.id) if each.phase != "refused"]
    chosen = _choose(runs, root, run_id)
    await anext(events(space, root.id, path), None)  # so that a misspelt path is an error
    own = [event async for event in events(space, root.id) if event.run == chosen.id]
    goals = [each.revision for each in runs[: runs.index(chosen) + 1] if each.revision]
    # The ledger's edges are those of today's goal, and say nothing of a run towards another.
    found = await resources(space, root.id) if goals[-1:] == [root.goal] else []
    is_live = chosen.phase == "running" and not await is_interrupted(space, root)
    now = space.config.clock() if is_live else 0.0
    return await off_loop(
        len(own) + len(found) > MANY_ROWS,
        lambda: Timeline(root.name, chosen, own, found, path=path, now=now),
    )


async def run(space: Namespace, run_id: str) -> Run:
    check_name(run_id, "a run's ID")
    request = await space.dispatcher.request(run_id)
    root = await space.store.stack(request.stack_id)
    if root is None or root.namespace != space.name:
        raise Missing(f"there is no run {run_id}")
    return Run(space, request)


async def diff(space: Namespace, name: str, old: str | None, new: str | None) -> RevisionDiff:
    root = await space.find(name)
    new_id, after = await space.revision(root, new or root.goal)
    old_id, before = await space.revision(root, old or await space.previous(root, new_id))
    return await off_loop(True, lambda: compare(old_id, before, new_id, after, space.config))


def _choose(runs: list[RunInfo], root: Stack, start: str | None) -> RunInfo:
    if not (start := start or root.run):
        raise Missing(f'the stack "{root.name}" has had no run yet')
    fitting = [each for each in runs if each.id.startswith(start)]
    if len(fitting) > 1:
        raise Conflict(f'several runs start with "{start}": {", ".join(e.id for e in fitting)}')
    if not fitting:
        raise Missing(f'the stack "{root.name}" has no run "{start}"; see its history')
    return fitting[0]


def _is_under(path: str, holder: str) -> bool:
    return not holder or path == holder or path.startswith(f"{holder}/")
