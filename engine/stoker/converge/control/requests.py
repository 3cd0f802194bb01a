"""One class for each verb: its options, when it is refused, and what it commits.

A `RunVerb` starts a run, in place of any that is under way. The other verbs change the ledger at
once and leave the run alone, except that a `Signal` may be followed by a rescale.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import ClassVar

from stoker.advice import command
from stoker.converge.applier import breakpoints
from stoker.converge.plan import Edits
from stoker.converge.resource.context import with_saved
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.edits import mark_unhealthy, row_at
from stoker.converge.walk.guard import Allowance, lift_advice, protection
from stoker.converge.walk.row_fields import is_standing_in
from stoker.errors import Conflict, Missing, Rejected, StalePlan
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Request, Row, Stack, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json, Refused

VERBS: dict[str, type[Verb]] = {}
"""By the name that the ledger stores."""


@dataclass(kw_only=True, eq=False, repr=False)
class Verb:
    """What a request asks. The fields of a subclass are the request's options."""

    name: ClassVar[str]
    needs_rest: ClassVar[bool] = False
    """It is refused while a run is under way."""

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name, VERBS[name] = name, cls

    def check(self, state: StackState) -> None:
        """Raise `Rejected` if the stack does not take this request now."""
        if state.stack.deleted:
            raise Missing(f'the stack "{state.stack.name}" has been deleted')

    def commit(self, run: RunContext, request: Request) -> None:
        """Make the request's change to the stack's state."""
        raise NotImplementedError

    def options(self) -> dict[str, Json]:
        """Its fields as the ledger stores them."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        for name, (_, spelling) in _NESTED.items():
            if given.get(name) is not None:
                given[name] = spelling.dump(given[name]._asdict())
        return stored.OPTIONS.dump({name: each for name, each in given.items() if each is not None})


_NESTED: Mapping[str, tuple[type, stored.Spelling]] = {
    "edits": (Edits, stored.EDITS),
    "allowed": (Allowance, stored.ALLOWANCE),
}


def verb_of(request: Request) -> Verb:
    """Raises `Rejected` for a request that only a newer stoker could have posted."""
    given = stored.OPTIONS.load(request.options)
    try:
        for name, (kind, spelling) in _NESTED.items():
            if given.get(name) is not None:
                given[name] = kind(**spelling.load(given[name]))
        return VERBS[request.verb](**given)
    except (KeyError, TypeError):
        raise Rejected(f'this stoker does not know the request "{request.verb}"') from None


# The verbs that start a run


@dataclass(kw_only=True, eq=False, repr=False)
class RunVerb(Verb):
    timeout: float | None = None

    def check(self, state: StackState) -> None:
        if state.stack.deleted:
            raise Conflict(f'the stack "{state.stack.name}" has been deleted')

    def commit(self, run: RunContext, request: Request) -> None:
        """Nothing is done toward the goal before this is on disk."""
        stack = run.stack
        action = self.take_up(stack, request)
        stack.run, stack.cleared = request.id, ()
        stack.waiting = breakpoints.lasting(stack.waiting)
        run.status.mark_stack(action, ActionState.IN_PROGRESS)

    def take_up(self, stack: Stack, request: Request) -> str:
        """Change the stack's record, and give the action that its status is to show."""
        return self.name.upper()


@dataclass(kw_only=True, eq=False, repr=False)
class GoalVerb(RunVerb):
    """A verb that converges the stack to the request's revision."""

    edits: Edits = field(default_factory=Edits)
    allowed: Allowance | None = None
    """What it may destroy. With none, that is whatever the goal calls for."""
    cursor: int | None = None
    """Refuse unless this is the stack's last event."""
    if_revision: str | None = None
    """Refuse unless this is the stack's goal. Empty text stands for a new stack."""
    rollback: bool = False
    tags: Sequence[str] | None = None
    outputs: Mapping[str, Json] | None = None
    """The outputs of other stacks as its plan read them, which the run uses too."""

    def check(self, state: StackState) -> None:
        super().check(state)
        stack = state.stack
        if self.cursor not in (None, stack.last_event):
            raise StalePlan(
                f'the stack "{stack.name}" has changed since the plan was made; plan again'
            )
        if self.if_revision == "" and stack.run:
            raise StalePlan(f'there is a stack "{stack.name}" already')
        if self.if_revision not in (None, stack.goal):
            raise StalePlan(
                f'the goal of the stack "{stack.name}" is now {stack.goal or "empty"}, '
                f"not {self.if_revision or 'empty'}"
            )

    def take_up(self, stack: Stack, request: Request) -> str:
        if self.allowed and self.allowed.cursor is not None:
            is_at_rest = stack.action_state != ActionState.IN_PROGRESS
            if not is_at_rest or self.allowed.cursor != stack.last_event:
                request.options = replace(self, allowed=None).options()
        stack.goal, stack.reached, stack.suspended = request.revision, False, False
        return super().take_up(stack, request)


class Apply(GoalVerb, name="apply"):
    def check(self, state: StackState) -> None:
        check_updatable(state.stack)
        super().check(state)

    def take_up(self, stack: Stack, request: Request) -> str:
        is_create = stack.status == "CREATE_IN_PROGRESS" and stack.goal in ("", request.revision)
        action = Action.CREATE if is_create else Action.UPDATE
        if self.edits.adopt is not None:
            action = Action.ADOPT
        if action == Action.UPDATE and (stack.goal != request.revision or not stack.fallback):
            stack.fallback = stack.goal or stack.fallback
            if stack.arrived and not stack.good:  # a rollback now leads to a goal that has them
                stack.moved = {k: v for k, v in stack.moved.items() if k not in stack.arrived}
        if stack.action == Action.DELETE and not stack.fallback:
            stack.fallback = request.revision  # a rollback must not finish the delete
        stack.actor, stack.timeout, stack.rollback = request.actor, self.timeout, self.rollback
        stack.tags = stack.tags if self.tags is None else self.tags
        super().take_up(stack, request)
        return action


@dataclass(kw_only=True, eq=False, repr=False)
class Rollback(GoalVerb, name="rollback"):
    undoing: bool | None = None
    """True if it goes on with the rollback of a request that failed or was cancelled."""

    def check(self, state: StackState) -> None:
        check_updatable(state.stack)
        super().check(state)


class Delete(GoalVerb, name="delete"):
    def check(self, state: StackState) -> None:
        super().check(state)
        check_deletable(state)

    def take_up(self, stack: Stack, request: Request) -> str:
        # An update may yet follow, and needs a goal to compare with and to roll back to.
        stack.fallback = stack.goal or stack.fallback
        return super().take_up(stack, request)


@dataclass(kw_only=True, eq=False, repr=False)
class Cancel(GoalVerb, name="cancel"):
    """Stops the run. With `rollback`, the stack then converges to its last good goal."""

    run: str | None = None
    """Refuse unless this is the run that is under way."""

    def check(self, state: StackState) -> None:
        super().check(state)
        stack = state.stack
        if self.run not in (None, stack.run):
            raise Conflict(f'{self.run} is not the current run of the stack "{stack.name}"')
        if stack.action_state != ActionState.IN_PROGRESS:
            raise Conflict(f'the stack "{stack.name}" is {stack.status}; nothing is in progress')
        if self.rollback and (stack.reached or stack.action not in (Action.CREATE, Action.UPDATE)):
            raise Conflict(f"this {stack.action.lower()} can only be cancelled without rollback")

    def take_up(self, stack: Stack, request: Request) -> str:
        if not self.rollback:
            return stack.action
        stack.goal = stack.good or stack.fallback
        return Action.ROLLBACK


class MaintenanceVerb(RunVerb):
    """A verb that visits the objects that exist, and leaves the goal as it is."""

    interrupts: ClassVar[Sequence[Action]]
    """The actions in progress whose place it may take."""

    def check(self, state: StackState) -> None:
        super().check(state)
        stack = state.stack
        if stack.signals:
            raise Conflict(f'the stack "{stack.name}" is scaling; wait for that to end')
        if stack.action_state == ActionState.IN_PROGRESS and stack.action not in self.interrupts:
            raise Conflict(
                f'the stack "{stack.name}" is {stack.status}; wait, or cancel that first'
            )


class Suspend(MaintenanceVerb, name="suspend"):
    interrupts = (Action.SUSPEND,)

    def take_up(self, stack: Stack, request: Request) -> str:
        stack.suspended = True
        return Action.SUSPEND


class Resume(MaintenanceVerb, name="resume"):
    interrupts = (Action.RESUME, Action.SUSPEND)

    def check(self, state: StackState) -> None:
        super().check(state)
        if not (state.stack.suspended or state.stack.status == "RESUME_COMPLETE"):
            raise Conflict(f'the stack "{state.stack.name}" is not suspended')


class Check(MaintenanceVerb, name="check"):
    interrupts = (Action.CHECK,)

    def take_up(self, stack: Stack, request: Request) -> str:
        if stack.action_state != ActionState.IN_PROGRESS:
            status = stack.action, stack.action_state, stack.reason
            stack.before_check = [*status, stack.run, stack.updated]
        return Action.CHECK


def being_deleted(stack: Stack) -> Conflict:
    """Return the refusal of an update while an engine is running the stack's delete."""
    stop = command("cancel", stack.name, flags=["--no-rollback"])
    return Conflict(f'the stack "{stack.name}" is being deleted; wait, or stop that with {stop}')


def check_updatable(stack: Stack) -> None:
    if stack.deleted:
        raise Conflict(f'the stack "{stack.name}" has been deleted')
    # After a resume that failed, an update is the way to mend what would not resume.
    if stack.suspended and stack.status != "RESUME_FAILED":
        raise Conflict(f'the stack "{stack.name}" is suspended; resume it first')


def check_deletable(state: StackState) -> None:
    name = state.stack.name
    if state.stack.protected:
        raise Conflict(f'the stack "{name}" is protected; {lift_advice(name)}')
    for row in state.rows.values():
        if row.protected and (reason := protection(state, row)):
            raise Conflict(f"{state.path(row)} would be deleted, but {reason}")


# The verbs that start no run


@dataclass(kw_only=True, eq=False, repr=False)
class Signal(Verb, name="signal"):
    path: str
    data: Json = None
    key: str = ""
    """The key of the URL that it was sent to, which tells an object from its successor."""


@dataclass(kw_only=True, eq=False, repr=False)
class ClearHook(Verb, name="clear_hook"):
    path: str
    hook: str | None = None

    def commit(self, run: RunContext, request: Request) -> None:
        breakpoints.clear(run, self.path, self.hook)


@dataclass(kw_only=True, eq=False, repr=False)
class Mark(Verb, name="mark"):
    """Has the next apply replace a resource, or takes that back."""

    path: str
    unhealthy: bool = False
    reason: str = ""

    def commit(self, run: RunContext, request: Request) -> None:
        row = row_at(run.state, self.path)
        if row.action_state == ActionState.IN_PROGRESS:
            raise Conflict(f"{self.path} is {row.status}; mark it when that has ended")
        if self.unhealthy:
            mark_unhealthy(run, self.path, self.reason or "it is marked unhealthy")
        elif row.unhealthy:
            row.unhealthy = False
            run.status.mark(row, Action.CHECK, ActionState.COMPLETE, self.reason)


@dataclass(kw_only=True, eq=False, repr=False)
class Protect(Verb, name="protect"):
    path: str
    """It is empty for the whole stack."""
    protected: bool = False

    def commit(self, run: RunContext, request: Request) -> None:
        words = "it is protected" if self.protected else "its protection is lifted"
        if not self.path:
            run.stack.protected = self.protected
            run.state.put_stack()
            run.status.note_stack(words)
            return
        row = row_at(run.state, self.path)
        for each in run.state.at(self.path):
            if not (self.protected and each.retired) or is_standing_in(run.state, each):
                each.protected = self.protected
                run.state.put(each)
        run.status.note(row, words)


@dataclass(kw_only=True, eq=False, repr=False)
class Settle(Verb, name="settle"):
    """A person's answer to whether creates that are in doubt made anything."""

    needs_rest = True
    found: Mapping[str, str]
    absent: Sequence[str]

    def check(self, state: StackState) -> None:
        super().check(state)
        for path in (*self.found, *self.absent):
            row_at(state, path)
            if not any(row.in_doubt for row in _all_at(state, path)):
                raise Conflict(f"{path} is not in doubt")

    def commit(self, run: RunContext, request: Request) -> None:
        paths = (*self.found, *self.absent)
        rows = {p: next(row for row in _all_at(run.state, p) if row.in_doubt) for p in paths}
        try:
            to_import = {p for p in self.found if class_of(run, rows[p]).traits.keeps_state}
        except Refused as error:  # its plugin is missing
            raise Conflict(str(error)) from None
        for path, row in rows.items():
            if path in to_import:
                row.settle(found=False)
                row.sending_create()  # it is in doubt until the object has been imported
            else:
                row.settle(found=path in self.found)
            run.state.amend(row, physical_id=self.found.get(path, ""))
            words = "its object was found" if row.physical_id else "its create made nothing"
            run.status.note(row, words)


@dataclass(kw_only=True, eq=False, repr=False)
class RecordLate(Verb, name="late_answer"):
    """Records what an abandoned call has saved, or else that it has ended. See `LateAnswer`."""

    row: Mapping[str, Json]
    data: Mapping[str, Json]
    physical_id: str

    def commit(self, run: RunContext, request: Request) -> None:
        state, then = run.state, stored.load(Row, self.row)
        rows = (each for each in state.rows.values() if each.token == then.token)
        if row := next(rows, None):
            row.data = with_saved(row.data, self.data)
            state.put(row)
        if self.physical_id and row and row.in_doubt:
            row.handler_returned()
            state.amend(row, physical_id=self.physical_id)
            run.status.note(row, "its create has answered late")
        elif self.physical_id and not state.known_as(self.physical_id):
            self._add_leftover(run, then)
        elif row and not (self.data or row.pending):
            row.stale = True
            message = "an earlier call has ended late, so the next apply reads it again"
            run.status.note(row, message, "warning")

    def _add_leftover(self, run: RunContext, row: Row) -> None:
        """Add a row for an object whose create was taken to have made nothing."""
        state = run.state
        row.handler_returned()
        row.fail()
        row.id, row.physical_id, row.retired, row.run = new_id(), self.physical_id, True, ""
        row.requires = [each for each in row.requires if each in state.rows]
        if not state.entry(row.stack_id):
            row.stack_id = run.stack.id
        reason = "its create has answered late; the next apply or delete removes this object"
        run.status.mark(state.add(row), Action.CREATE, ActionState.FAILED, reason)


@dataclass(kw_only=True, eq=False, repr=False)
class Forget(Verb, name="forget"):
    """Drops a resource, or with no path the whole stack, and deletes no object."""

    needs_rest = True
    path: str
    physical_id: str | None = None
    cursor: int | None = None
    """For an abandon: the stack's last event when it was exported."""

    def check(self, state: StackState) -> None:
        super().check(state)
        if self.cursor not in (None, state.stack.last_event):
            name = state.stack.name
            raise Conflict(f'the stack "{name}" changed while it was being exported; try again')

    def rows(self, state: StackState) -> list[Row]:
        """The rows that it drops, with each nested stack before its members."""
        path = self.path
        if not path:
            return state.within(state.stack.id)
        rows = _all_at(state, path) or [row_at(state, path)]
        if self.physical_id is not None:
            rows = [row for row in rows if row.physical_id == self.physical_id]
        elif len(rows) > 1:
            rows = [row for row in rows if row.in_doubt or row.status == "DELETE_FAILED"] or rows
        if len(rows) != 1:
            ids = ", ".join(row.physical_id or "(none)" for row in _all_at(state, path))
            raise Conflict(f"choose one of the objects at {path} with --id: {ids}")
        return [*rows, *(state.within(rows[0].physical_id) if rows[0].nested else ())]

    def commit(self, run: RunContext, request: Request) -> None:
        state, stack = run.state, run.stack
        for row in reversed(self.rows(state)):
            run.status.note(row, "it is forgotten, and its object is left as it is")
            if exit_row := state.rows.get(row.exit):
                exit_row.retired = True
                state.put(exit_row)
            state.forget(row)
        stack.reached = False
        state.put_stack()
        if not self.path:
            for row in list(state.rows.values()):
                state.drop(row)
            stack.deleted, stack.secrets, stack.parameters, stack.outputs = True, (), {}, {}
            reason = "it is forgotten; nothing was deleted"
            run.status.mark_stack(Action.DELETE, ActionState.COMPLETE, reason)


class Abandon(Forget, name="abandon"):
    """Drops a whole stack that has just been exported."""


class Export(Verb, name="export"):
    """Changes nothing, and records that a stack's secrets have been given out."""

    def commit(self, run: RunContext, request: Request) -> None:
        pass


def _all_at(state: StackState, path: str) -> list[Row]:
    """The rows at a path. Unlike `StackState.at`, it looks in replaced nested stacks too."""
    name = path.rpartition("/")[2]
    rows = state.within(state.stack.id)
    return [row for row in rows if row.name == name and state.path(row) == path]
