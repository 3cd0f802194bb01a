"""Knows how far a walk has come, so that one resource can wait for the visit of another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.stacks import StackContext
from stoker.ledger.records import Row
from stoker.plugin import Refused

_ANY_VISIT = "visit"


class DecideAgain(Exception):
    """Rows have changed since the decision for a resource, so its visit starts over."""


class Visit(NamedTuple):
    """The visit of one name in one stack."""

    stack: StackContext
    name: str

    @property
    def path(self) -> str:
        return self.stack.address.prefix + self.name

    @property
    def is_done(self) -> bool:
        return self.name in self.stack.resources


class Progress:
    """The visits of one walk that are under way, and those that wait for others."""

    def __init__(self, run: RunContext) -> None:
        self._state, self._stopper = run.state, run.stopper
        self._waiting: dict[Visit, Visit] = {}
        self.root: StackContext | None = None
        self.is_cut_short = False

    def cut_short(self) -> None:
        """Begin no further action in this walk, since a value that it has passed on is stale."""
        self.is_cut_short = True
        self._stopper.wake(_ANY_VISIT)

    def check(self) -> None:
        """End a visit, without a failure, if the walk has been cut short."""
        if self.is_cut_short:
            raise RunStopped

    def visit_of(self, row: Row) -> Visit | None:
        """Return the visit that decides a row's fate, or None if the goal has no place for it.

        For a row in a nested stack that is not open, that is the visit of the nested stack.
        """
        if (stack := self.root) is None:
            return None
        for entry in reversed(list(self._state.ancestors(row))):
            if (child := stack.children.get(entry.name)) is None:
                row = entry
                break
            if child.entry is not entry:
                return None
            stack = child
        is_replaced = row.name in stack.children and not row.nested
        return Visit(stack, row.name) if row.name in stack.specs and not is_replaced else None

    def awaits_visit(self, row: Row) -> bool:
        visit = self.visit_of(row)
        return visit is not None and not visit.is_done

    def is_unordered(self, visit: Visit, row: Row) -> bool:
        """Whether a row is in another member of a rolling update that a visit is a part of."""
        names = {each.stack_id: each.name for each in (row, *self._state.ancestors(row))}
        stack, name = visit
        while (entry := stack.entry) and (parent := stack.parent):
            other = names.get(stack.address.stack_id)
            if stack.is_rolling and other != name and other in stack.specs:
                return True
            stack, name = parent, entry.name
        return False

    def note(self, stack: StackContext, name: str) -> None:
        """Wake what waits for a visit that has ended, or has opened its nested stack."""
        if self._waiting:
            failed = name in stack.failed
            self._stopper.wake(_ANY_VISIT if failed else _key(Visit(stack, name)))

    async def wait(self, waiter: Visit, target: Visit) -> bool:
        """Wait until a visit ends or opens its nested stack. Return whether there was a wait.

        There is none if the target cannot go on before the waiter does. When visits wait for each
        other, the one with the first path goes on, so that a plan and its run agree.
        """
        has_waited = False
        with self._stopper.sleeper([_ANY_VISIT, _key(target)]) as sleeper:
            try:
                while not (target.is_done or target.name in target.stack.children):
                    self.check()
                    if waiter in self._before(target, waiter.path):
                        return has_waited
                    before = self._before(target, "")
                    if failed := [each.path for each in before if each.name in each.stack.failed]:
                        raise Refused(f"it must wait for {target.path}, but {min(failed)} failed")
                    self._waiting[waiter] = target
                    if waiter in before and not has_waited:  # an earlier waiter must go on
                        self._stopper.wake(_ANY_VISIT)
                    has_waited = True
                    await sleeper.sleep(None)
            finally:
                self._waiting.pop(waiter, None)
        return True

    def _before(self, target: Visit, first_waiter: str) -> set[Visit]:
        """Return a visit and all that must end before it. Waits count from the given path on."""
        found, todo = {target}, [target]
        for visit in todo:
            for each in self._awaited(visit, first_waiter):
                if each not in found and not each.is_done:
                    found.add(each)
                    todo.append(each)
        return found

    def _awaited(self, visit: Visit, first_waiter: str) -> Iterator[Visit]:
        stack, name = visit
        yield from (Visit(stack, each) for each in stack.requires(name))
        if name not in stack.batch:
            yield from (Visit(stack, each) for each in stack.batch)
        if child := stack.children.get(name):
            yield from (Visit(child, each) for each in child.specs)
        if visit in self._waiting and visit.path > first_waiter:
            yield self._waiting[visit]


def _key(visit: Visit) -> str:
    return f"visit:{visit.path}"
