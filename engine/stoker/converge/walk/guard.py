"""Refuses changes that a protection, a restriction or the run's plan does not allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from stoker.advice import command
from stoker.converge.plan import Op, Plan
from stoker.converge.walk.decide import Choice
from stoker.ledger.records import Row
from stoker.ledger.state import StackState
from stoker.plugin import Action, Refused
from stoker.template import Registry

Harm = Literal["replace", "delete", "erase", "release"]
"""The ways in which a run destroys an object, loses its data or takes it out of service."""


def has_nothing_to_lose(row: Row) -> bool:
    """Whether a row's object is absent, has vanished, or was never finished."""
    return row.has_no_object or row.vanished or (row.pending == Action.CREATE and not row.nested)


def protection(state: StackState, row: Row) -> str:
    """Say what protects a row and how to lift that, or return empty text if nothing does."""
    if has_nothing_to_lose(row):
        return ""
    stack = state.stack
    source: Row | None = row
    while source and not source.protected:
        source = state.entry(source.stack_id)
    if source is None and not stack.protected:
        return ""
    which = "the stack" if source is None else "it" if source is row else state.path(source)
    return f"{which} is protected; {lift_advice(stack.name, state.path(source) if source else '')}"


def lift_advice(stack: str, path: str = "") -> str:
    return f"lift that with {command('protect', *filter(None, (stack, path)), flags=['--lift'])}"


def restriction(registry: Registry, names: Sequence[str], op: Op) -> str:
    """Say why the environment forbids a change, or return empty text if it does not.

    `names` lead from the registry's stack to the resource.
    """
    if op in (Op.UPDATE, Op.REPLACE) and op in registry.restricted(*names):
        return f"it would be {op}d, which the environment's restricted_actions forbid"
    return ""


class Allowance(NamedTuple):
    """The paths at which a run may do each kind of harm."""

    replace: Sequence[str]
    delete: Sequence[str]
    why: str
    """The end of the message that refuses any other harm."""
    erase: Sequence[str] = ()
    release: Sequence[str] = ()
    cursor: int | None = None
    """If it is set, the allowance holds only for a stack whose last event is still this one."""

    @classmethod
    def of(cls, plan: Plan) -> Allowance:
        deletes = [step.path for step in plan.steps if step.op is Op.DELETE]
        replaces = [step.path for step in plan.steps if step.op in (Op.REPLACE, Op.RESTORE)]
        # An uncertain delete is the most that can happen at its path, so it allows a replace too.
        replaces += [step.path for step in plan.steps if step.op is Op.DELETE and not step.certain]
        going = deletes + replaces
        erases = [step.path for step in plan.steps if step.erases]
        # An update may put an object on one that is to go, as a port gets an address in any subnet.
        releases = [s.path for s in plan.steps if s.released_for or (going and s.op is Op.UPDATE)]
        why = "the plan did not list that; plan again"
        return cls(replaces, going, why, erases, releases)

    def union(self, other: Allowance) -> Allowance:
        """Return an allowance that also has the paths of another."""
        both = {harm: sorted(paths | other.paths()[harm]) for harm, paths in self.paths().items()}
        return Allowance(why=self.why, cursor=self.cursor, **both)

    def paths(self) -> dict[str, set[str]]:
        """Return the paths by `Harm`. To allow one harm is to allow any lesser one."""
        return {
            "replace": {*self.replace},
            "delete": {*self.delete},
            "erase": {*self.erase, *self.replace},
            "release": {*self.release, *self.delete},
        }


NO_DESTRUCTION = Allowance((), (), "--no-destroy forbids that")


class Guard:
    """Holds a run to the ledger's protections, and to the harm that its plan listed."""

    def __init__(
        self, state: StackState, run_id: str, allowed: Allowance | None, *, undoing: bool = False
    ) -> None:
        """A run that is `undoing` its failure may also remove what the last good goal lacks."""
        self._state, self._run, self._allowed, self._undoing = state, run_id, allowed, undoing
        self._paths = allowed and allowed.paths()

    def check_choice(self, choice: Choice) -> None:
        """Raise `Refused` if the object that a choice would replace or erase must stay as it is."""
        op = choice.decision.op
        if choice.current and op is not Op.IMPORT and (op is Op.REPLACE or choice.restores):
            self.check(choice.current, "replace", destroys=not (self._undoing and choice.restores))
        if choice.row and choice.erases:
            self.check(choice.row, "erase")

    def check(self, row: Row, harm: Harm, *, destroys: bool = True) -> None:
        """Raise `Refused` if the row must stay. A run may always destroy what it made itself."""
        state = self._state
        if has_nothing_to_lose(row) or (row.run == self._run and state.has(row)):
            return
        for each in (
            [row, *state.within(row.physical_id)] if row.nested and harm == "replace" else [row]
        ):
            if reason := protection(state, each):
                what = "it" if each is row else state.path(each)
                raise Refused(f"{what} would be {harm}d, but {reason}")
        if self._undoing and (harm == "release" or state.is_leaving(row)):
            return
        if not (destroys and self._allowed and self._paths) or state.path(row) in self._paths[harm]:
            return
        # As in Heat, a rollback replaces what has failed, unless the caller has asked for the hold.
        is_spoilt = self._undoing and row.failed
        # A signal changes the goal.
        if self._allowed.cursor is None or not (is_spoilt or state.stack.signals):
            raise Refused(f"it would be {harm}d, but {self._allowed.why}")
