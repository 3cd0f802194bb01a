"""Deletes what the goal has no use for, each row once no other row requires it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial

from anyio.abc import TaskGroup

from stoker.converge.applier import breakpoints
from stoker.converge.plan import Op
from stoker.converge.resource import actions
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.scheduler import WorkerPool
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.guard import Guard, keeps_object, other_owner
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Revision, Row, Stack
from stoker.ledger.store import DetachedStack
from stoker.plugin import Action, Json, Refused


class Cleanup:
    """A row is *condemned* once its name has been settled in this run, and not before.

    Being retired is not enough: this goal may yet restore a row that an earlier one retired.
    """

    def __init__(
        self,
        run: RunContext,
        tasks: TaskGroup,
        guard: Guard,
        *,
        postponed: bool,
    ) -> None:
        """`postponed`: delete nothing until `begin`, so that a rollback finds the originals."""
        self._run, self._state, self._guard = run, run.state, guard
        self._pool = WorkerPool(tasks, run)
        self._postponed: dict[Row, None] | None = {} if postponed else None
        self._scheduled: set[Row] = set()
        self._leaving: set[Row] = set()
        """The entries whose delete has been announced."""
        self._sentenced: list[Row] = []
        self.has_deleted = False
        self._state.on_unused = self._consider
        for row in self._state.rows.values():
            if row.hidden:
                self._consider(row)

    def retire(self, row: Row) -> None:
        if not row.retired:
            row.retired = True
            self._state.put(row)
        if row.hidden:
            self._consider(row)

    def retire_exit(self, entry: Row) -> None:
        if exit_row := self._state.rows.get(entry.exit):
            entry.exit = ""
            self._state.put(entry)
            self.retire(exit_row)

    def schedule_delete(self, row: Row) -> None:
        self.retire(row)
        if self._postponed is None:
            self._schedule(row)
        else:
            self._postponed[row] = None

    def begin(self) -> None:
        """The goal has been reached."""
        rows, self._postponed = self._postponed or {}, None
        for row in rows:
            self._schedule(row)

    async def after_batch(self, entry: Row) -> None:
        """Clean up after a batch of a rollout, whose point is not to have everything twice."""
        self.retire_exit(entry)
        if self._postponed:
            for row in [row for row in self._postponed if entry in self._state.ancestors(row)]:
                del self._postponed[row]
                self._schedule(row)
        await self._pool.idle()

    @property
    def has_rows_left(self) -> bool:
        """Whether any condemned row is still there."""
        return any(map(self._exists, self._sentenced))

    async def finish(self) -> None:
        await self._pool.idle()

    def _exists(self, row: Row) -> bool:
        return self._state.rows.get(row.id) is row

    def _schedule(self, row: Row) -> None:
        if row in self._scheduled or not self._exists(row):
            return
        self._sentenced.append(row)
        if row.nested and self._stays(row):
            self._pool.submit(partial(self._attempt, self._set_free, row))
            return
        self._scheduled.add(row)
        if row.nested:
            self.retire_exit(row)
            for rows in self._state.members(row.physical_id).values():
                for member in rows:
                    self._schedule(member)
        self._consider(row)

    def _stays(self, row: Row) -> bool:
        run = self._run
        stays = keeps_object(self._state, row, row.deletion_policy, run.stack.action)
        return stays or bool(other_owner(self._state, row, run.config.catalog))

    def _consider(self, row: Row) -> None:
        if self._state.is_used(row):
            return
        if row.hidden and row.retired:
            self._pool.submit(partial(self._drop_shadow, row))
        elif row in self._scheduled:
            self._scheduled.remove(row)
            self._pool.submit(partial(self._attempt, self._dispose, row))

    async def _drop_shadow(self, row: Row) -> None:
        if self._exists(row):
            self._state.drop(row)

    async def _attempt(self, work: Callable[[Row], Awaitable[None]], row: Row) -> None:
        run = self._run
        try:
            if row.holds:  # a release may be at it too
                async with run.config.locks.enter(row):
                    if self._exists(row):
                        await work(row)
            elif self._exists(row):
                await work(row)
        except RunStopped:
            pass
        except Exception as error:
            run.status.fail(row, Action.DELETE, error)
            for entry in self._state.ancestors(row):
                if entry in self._leaving and entry.action_state != ActionState.FAILED:
                    run.status.mark(
                        entry, Action.DELETE, ActionState.FAILED, f"{self._state.path(row)} failed"
                    )

    async def _dispose(self, row: Row) -> None:
        """Delete a row's object, if it has one of its own, and drop the row."""
        run = self._run
        if row.in_doubt:
            await actions.recover(run, row)
        if row.action != Action.INIT or not row.has_no_object:
            stays = self._stays(row)
            self._guard.check(row, Op.DELETE, destroys=not stays)
            await self._announce(row)
            reason = "it is retained" if stays else ""
            if row.nested or stays or row.has_no_object:
                pass
            elif twin := self._twin(row):
                reason = f"its object lives on as {self._state.path(twin)}"
            else:
                row.retired = True
                await actions.delete(run, row)
                self.has_deleted |= not class_of(run, row).traits.effect_free
            run.status.mark(row, Action.DELETE, ActionState.COMPLETE, reason)
            if "post-delete" in row.hooks:
                await breakpoints.hold(run, row, "post-delete")
        self._state.forget(row)

    async def _announce(self, row: Row) -> None:
        """Begin the delete of each nested stack that goes with this row, outermost first."""
        run = self._run
        if not (row.nested or row.hooks) and self._state.entry(row.stack_id) in self._leaving:
            return
        going: list[Row] = []
        for entry in self._state.ancestors(row):
            if entry not in self._scheduled:
                break
            going.insert(0, entry)
        for each in (*going, row):
            if each in self._leaving:
                continue
            if "pre-delete" in each.hooks and each.pending != Action.DELETE:
                await breakpoints.hold(run, each, "pre-delete")
            if each.nested and each not in self._leaving:
                self._leaving.add(each)
                each.begin(Action.DELETE)
                each.retired = True
                run.status.mark(each, Action.DELETE, ActionState.IN_PROGRESS)

    def _twin(self, row: Row) -> Row | None:
        """Another row for the same object. Only the last of them to go deletes it."""
        identity = self._run.config.catalog.identity
        for other in self._state.known_as(row.physical_id):
            if other is row:
                continue
            alike = (other.physical_id, other.scope) == (row.physical_id, row.scope)
            is_kin = identity(other.plugin) == identity(row.plugin)
            is_let_go = other.external and self._state.is_leaving(other)
            if alike and is_kin and not (other.vanished or is_let_go):
                return other
        return None

    async def release_conflicts(self, row: Row, keys: Iterable[str]) -> None:
        """Have each object that is on its way out let go of what this row is about to hold."""
        state = self._state
        holders = {each: None for key in keys for each in state.holding(key) if each is not row}
        if not all(map(state.is_leaving, holders)):
            await self._run.flush()  # meanwhile, the walk may get as far as retiring them
        for holder in holders:
            async with self._run.config.locks.enter(holder):
                if self._exists(holder) and holder.holds and state.is_leaving(holder):
                    await self._release(holder, row)

    async def _release(self, holder: Row, successor: Row) -> None:
        run = self._run
        try:
            if holder.in_doubt:
                await actions.recover(run, holder)
            if holder.has_no_object or holder.external:
                return
            self._guard.check(holder, Op.DELETE)
            if actions.can_release(run, holder):
                await actions.release(run, holder)
            elif self._stays(holder) and not holder.vanished:
                raise Refused("it is retained, but holds what its successor needs")
            else:
                await self._dispose(holder)
        except RunStopped:
            raise
        except Exception as error:
            run.status.fail(holder, Action.DELETE, error)
            raise Refused(
                f"the earlier {self._state.path(holder)} is in its way; remove what uses it first"
            ) from error

    async def _set_free(self, entry: Row) -> None:
        """Make a retained nested stack a root stack, with the same ID."""
        run, state, shown = self._run, self._state, entry.stack_info
        self._guard.check(entry, Op.DELETE, destroys=False)
        revision = await self._own_revision(entry)
        stacks = {entry.physical_id} | {
            r.physical_id for r in state.within(entry.physical_id) if r.nested
        }
        rows = [row for row in state.rows.values() if row.stack_id in stacks]
        own = {row.id for row in rows}
        goal = stored.revision_id(revision) if revision else ""
        settled = not entry.pending
        stack = Stack(
            id=entry.physical_id,
            namespace=run.stack.namespace,
            name=entry.physical_name,
            goal=goal,
            good=goal if settled else "",
            reached=settled and bool(goal),
            action=entry.action if settled else entry.pending,
            action_state=ActionState.COMPLETE if settled else ActionState.FAILED,
            reason=f"retained from {run.stack.name}",
            description=shown.get("description", ""),
            parameters=shown.get("parameters", {}),
            outputs=shown.get("outputs", {}),
            secrets=run.stack.secrets,
            suspended=run.stack.suspended,
            created=entry.created,
            updated=run.now(),
        )
        copies = [row.copy(requires=[each for each in row.requires if each in own]) for row in rows]
        state.put_detached(DetachedStack(stack, copies, revision))
        run.status.mark(
            entry, Action.DELETE, ActionState.COMPLETE, f"it is retained, as the stack {stack.name}"
        )
        self.retire_exit(entry)
        for row in (*rows, entry):
            self._scheduled.discard(row)
            state.forget(row)

    async def _own_revision(self, entry: Row) -> Revision | None:
        """What would describe a nested template by itself. A group has no such thing."""
        shown = entry.stack_info
        store = self._run.store
        assert store
        has_template = "given" in shown
        whole = (
            await store.revision(self._run.stack.id, shown["revision"]) if has_template else None
        )
        if whole is None:
            return None
        environment: Mapping[str, Json] = {**whole.environment, "parameters": {}}
        return Revision(shown["file"], whole.files, environment, shown["given"], whole.salt)
