"""Moves rows between two stacks of a namespace.

The stack that receives a resource makes the move. Its run holds the other stack's lease too, and
writes both stacks in one transaction, so the resource always has exactly one owner. A plan refuses
to change the resource until a goal has been reached, so a rollback can give it back as it came.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Mapping

import anyio

from stoker.converge.plan import Edits, is_elsewhere, split_path
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.stopping import RunStopped
from stoker.errors import Conflict, Missing
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Phase, Request, Row, Stack, new_id
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, Store
from stoker.plugin import Action, Refused

_WAIT_SECONDS = 300
"""A run waits this long for the other stack to come to rest."""


class OtherStack:
    """A stack at rest, which gives rows to a run's own stack or takes them back."""

    def __init__(self, state: StackState, lease: Lease | None, own: RunContext) -> None:
        self.state, self._lease = state, lease
        self.run = RunContext(state, own.config, run_id=new_id())
        """It records the changes to this stack, under a request of their own."""
        self._first_event = state.stack.last_event

    def give(self, row: Row, to: RunContext) -> Row:
        """Hand a row over, and return it as the receiver now has it, under a temporary name."""
        stack, path = self.state.stack, self.state.path(row)
        stack.moved_out = {**stack.moved_out, path: [to.stack.name, stack.good, stack.goal]}
        stack.reached = False
        self.state.put_stack()
        spelling = stored.ARRIVED_ROW
        to.stack.arrived = {**to.stack.arrived} | {
            each.token: spelling.dump(
                {name: getattr(each, name) for name in spelling.names.values()}
            )
            for each in _with_members(self.state, row)
        }
        return _hand_over(self.run, row, to)

    def check_takes_back(self, path: str) -> None:
        """Refuse to undo `give` if the stack has gone on, since it would then delete the object."""
        stack = self.state.stack
        if path not in stack.moved_out or stack.moved_out[path][2] != stack.goal:
            raise Conflict(
                f'{path} cannot go back to the stack "{stack.name}", which has been applied '
                "without it; apply this stack instead"
            )

    def take_back(self, row: Row, giver: RunContext, path: str) -> Row:
        """Undo `give`, for a rollback."""
        stack = self.state.stack
        stack.moved_out = {key: each for key, each in stack.moved_out.items() if key != path}
        is_complete = stack.action_state == ActionState.COMPLETE and stack.good == stack.goal
        is_whole = all(good != stack.good for _, good, _ in stack.moved_out.values())
        stack.reached = is_complete and is_whole
        for each in _with_members(giver.state, row):
            vars(each).update(stored.ARRIVED_ROW.load(giver.stack.arrived.get(each.token, {})))
        return _hand_over(giver, row, self.run)

    def restore_edges(self, row: Row) -> None:
        """Put a row that has come back between the shadow that it left and what that requires."""
        state = self.state
        for shadow in () if row.nested else state.rows.values():
            if shadow.hidden and (shadow.stack_id, shadow.name) == (row.stack_id, row.name):
                state.require(row, [*row.requires, *shadow.requires])
                state.require(shadow, [row.id])

    def commit_with(self, own: RunContext) -> None:
        """Add this stack's changes, and a line of its history, to the run's next commit."""
        stack, counters, config = self.state.stack, self.state.counters, own.config
        if self._lease and counters and not self.state.is_untouched:
            request = Request(
                id=self.run.id,
                stack_id=stack.id,
                verb="move",
                actor=config.actor,
                message=config.message,
                commit=config.commit,
                number=counters.requests + 1,
                phase=Phase.SUCCEEDED,
                status=stack.status,
                reason=f"it is part of the run {own.id} of {own.stack.name}",
                first_event=self._first_event,
                last_event=stack.last_event,
                created=own.now(),
                ended=own.now(),
            )
            self.state.put_request(request)
            own.state.put_other(self._lease, self.state)


def check_not_made_again(stack: Stack, path: str, revision: str) -> None:
    """Refuse a create at a path that has moved out, unless the template has been without it."""
    receiver, good, goal = stack.moved_out[path]
    if stack.good == good or revision in (good, goal):
        raise Refused(
            f'it has moved to the stack "{receiver}", and would be made again here; '
            "apply a template without it"
        )


def _with_members(state: StackState, row: Row) -> list[Row]:
    return [row, *state.within(row.physical_id)] if row.nested else [row]


def _hand_over(giver: RunContext, row: Row, receiver: RunContext) -> Row:
    state = giver.state
    nested_ids = {each.physical_id for each in _with_members(state, row) if each.nested}
    rows = [row, *(each for each in state.rows.values() if each.stack_id in nested_ids)]
    # The rows get new IDs, since the shadows that they leave keep the old ones.
    ids = {each.id: new_id() for each in rows}
    copies = [
        each.copy(
            id=ids[each.id],
            requires=[ids[edge] for edge in each.requires if edge in ids],
            exit=ids.get(each.exit, ""),
        )
        for each in rows
    ]
    top = copies[0]
    top.stack_id, top.name = receiver.stack.id, top.id
    top.protected |= state.stack.protected or any(each.protected for each in state.ancestors(row))
    giver.status.note(row, f"moved to the stack {receiver.stack.name}")
    if exit_row := state.rows.get(row.exit):
        exit_row.retired = True
        state.put(exit_row)
    for each in reversed(rows):
        state.forget(each)
    for each in copies:
        receiver.state.add(each)
    _copy_defaults(giver.stack, receiver.stack, {each.plugin for each in rows})
    return top


def _copy_defaults(giver: Stack, receiver: Stack, plugins: set[str]) -> None:
    """Let the objects keep the defaults that they were made with."""
    for plugin in plugins & giver.defaults.keys():
        known = dict(receiver.defaults.get(plugin, {}))
        for path, values in giver.defaults[plugin].items():
            own = known.get(path, ())
            known[path] = [*own, *(each for each in values if each not in own)]
        receiver.defaults = {**receiver.defaults, plugin: known}


@contextlib.asynccontextmanager
async def other_stacks(run: RunContext, edits: Edits) -> AsyncIterator[Mapping[str, OtherStack]]:
    """Give, by name, the other stacks that some edits reach. A run owns them until it leaves."""
    paths = [*edits.moves, *(run.stack.moved.values() if edits.undo else ())]
    names = sorted({split_path(each)[0] for each in paths if is_elsewhere(each)})
    if not (names and run.store):
        yield {}
        return
    async with contextlib.AsyncExitStack() as leases:
        others = {name: await _open(run, run.store, name, leases) for name in names}
        try:
            yield others
        except Exception:
            await run.flush()  # a later edit has failed, and a move may be waiting for its commit
            raise
        await run.flush()


async def _open(
    run: RunContext, store: Store, name: str, leases: contextlib.AsyncExitStack
) -> OtherStack:
    stack = await store.find(run.stack.namespace, name) if name.isprintable() else None
    if stack is None or stack.deleted:
        raise Missing(f'there is no stack "{name}" to move a resource from, or back to')
    if stack.id == run.stack.id:
        raise Conflict(f"a path in this same stack is written without /{name}/")
    run.has_read_other_stack = True
    deadline = anyio.current_time() + _WAIT_SECONDS * bool(run.id)
    while True:
        if other := await (
            _claim(run, store, stack, leases) if run.id else _read(run, store, stack)
        ):
            return other
        if anyio.current_time() >= deadline:
            raise Conflict(f'the stack "{name}" is being worked on; wait for that, or recover it')
        await anyio.sleep(store.poll_interval)
        if run.stopper.is_stopping:
            raise RunStopped


async def _read(run: RunContext, store: Store, stack: Stack) -> OtherStack | None:
    is_changing = stack.action_state == ActionState.IN_PROGRESS and stack.action != Action.CHECK
    loaded = None if is_changing else await store.load(stack.id)
    return OtherStack(StackState(*loaded), None, run) if loaded else None


async def _claim(
    run: RunContext, store: Store, stack: Stack, leases: contextlib.AsyncExitStack
) -> OtherStack | None:
    async def release(lease: Lease) -> None:
        with anyio.CancelScope(shield=True):
            await store.release(lease)

    if await store.requests(stack.id, only_open=True):
        return None
    async with contextlib.AsyncExitStack() as held:
        if lease := await store.claim(stack.id):
            held.push_async_callback(release, lease)
            if (loaded := await store.load(stack.id)) and loaded.counters:
                leases.push_async_exit(held.pop_all())
                return OtherStack(StackState(*loaded), lease, run)
    return None
