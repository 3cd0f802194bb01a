"""Collects the steps and the faults of a plan, and lists its removals."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from stoker.converge.plan import Op, Step
from stoker.converge.planner.diff import MoveCandidate, masked_step, with_properties, with_texts
from stoker.converge.planner.take_downs import PlannedTakeDowns
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import IndexedSecrets, long_texts, redact, secrets_of
from stoker.converge.walk.decide import (
    Choice,
    Desired,
    Fate,
    decide_removal,
)
from stoker.converge.walk.desired import Node
from stoker.converge.walk.guard import has_nothing_to_lose, protection
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.progress import Progress
from stoker.converge.walk.row_fields import policy_of
from stoker.converge.walk.values import ResourceValue
from stoker.errors import Fault
from stoker.ledger.records import TEMPLATE, Row
from stoker.plugin import (
    Action,
    Json,
    Refused,
)
from stoker.secrecy import secret_parts
from stoker.template import Report


class Draft:
    """A plan as far as the planner has come."""

    def __init__(
        self,
        run: RunContext,
        action: str,
        lookup_cache: LookupCache,
        progress: Progress,
        take_downs: PlannedTakeDowns,
    ) -> None:
        self.run, self.state, self._progress, self.take_downs = run, run.state, progress, take_downs
        self._action, self.lookup_cache = action, lookup_cache
        self.report = Report()
        self.refusals: list[Fault] = []
        """The faults that refuse the request even if they rest on predicted attributes."""
        self.steps: list[Step] = []
        self.unchanged: dict[str, ResourceValue] = {}
        """By path, the values of the resources for which a run would have nothing to do."""
        self.deleted: list[MoveCandidate] = []
        self.step_of: dict[Row, int] = {}
        """For each row that a step is about, that step's position in `steps`."""
        self.leaving: dict[Row, Json] = {}
        """The rows that would be removed or replaced, each with any new deletion policy."""
        self._basis: list[tuple[str, str, Json]] = []
        self._secrets: list[Json] = []
        self._deferred_removals: list[Callable[[], None]] = []
        """The removals that wait for the end of the walk, because another row has the object."""

    def add(self, step: Step, row: Row | None, desired: Desired | None = None) -> None:
        """List a step. `row` has the object that is there now, if the stack has one."""
        if row and (row.has_no_object or not row.plugin):
            row = None
        identity, file = "", ""
        if desired:
            identity, file = desired.type.identity, desired.type.target.name
            wanted = row and row.properties, desired.values, desired.metadata
            # What only passes values on counts through the steps of those that use them.
            only_holds = step.nested and not (step.differences or step.open)
            if not (only_holds or desired.type.cls.traits.reads_stack):
                self._basis.append((step.path, row.token if row else "", wanted))
            if desired.secret:
                self._secrets.append(secret_parts(desired.values, desired.secret))
        elif row:
            identity = self.run.config.catalog.identity(row.plugin)
            file = row.stack_info.get("file", "")
            self._basis.append((step.path, row.token, None))
        resolved_type = file if identity == TEMPLATE else identity
        self.steps.append(with_properties(step, resolved_type, row, desired))

    def redact(self, message: str) -> str:
        """Mask every secret of the stack, in a message that may be about any of its rows."""
        hidden = self._progress.root.secrets if self._progress.root else None
        of_rows = self._row_secrets, self.run.live_secrets
        return redact(message, [hidden, self.run.status.stack_secrets(), of_rows])

    @cached_property
    def _row_secrets(self) -> IndexedSecrets:
        """They are indexed once, since an outage gives a warning for every resource."""
        secrets = []
        for row in self.state.rows.values():
            if as_stored := secrets_of(row):
                with contextlib.suppress(Refused):
                    class_of(self.run, row)  # a newer plugin may spell them in another way
                secrets += [as_stored, secrets_of(row)]
        return IndexedSecrets(secrets)

    def mask_copies(self, hidden: Sequence[Json]) -> None:
        """Mask the secrets that stand where nothing marks them as such.

        A row may hold a value that is hidden only from now on, and a group's properties hold what
        is written for its members.
        """
        if newly := [each for each in hidden if each not in self.state.stack.secrets]:
            redacted = partial(redact, secrets=IndexedSecrets(newly))
            self.steps[:] = (e._replace(before=with_texts(e.before, redacted)) for e in self.steps)
        if any(step.nested for step in self.steps):
            known = long_texts([self._secrets, *map(secrets_of, self.state.rows.values())])
            for position, step in enumerate(self.steps) if known else ():
                if step.nested:
                    self.steps[position] = masked_step(step, known)

    def basis(self, salt: str) -> str:
        """Return a hash of what the steps rest on, which masks may hide from a comparison."""
        import hashlib  # it loads OpenSSL, which most commands can do without

        in_order = sorted(self._basis, key=lambda each: each[:2])
        text = json.dumps([salt, in_order], sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def refuse(self, fault: Fault, certain: bool) -> None:
        if certain:
            self.refusals.append(fault)
        else:
            self.report.add(fault._replace(warning=True))

    def remove_others(self, node: Node, choice: Choice, step: Step) -> None:
        """Plan the removal of the rows under the node's name that the choice does not keep."""
        replaced = step.op in (Op.REPLACE, Op.RESTORE)
        for row in self.state.named(node.stack.address.stack_id, node.name):
            if row is choice.current and replaced:
                self.leaving.setdefault(row)
                self.lookup_cache.leaving_ids.add(row.physical_id)
                self.check_protection(row, "replaced", step.certain)
                if row.nested and not step.open and node.spec.deletion_policy != "Retain":
                    self.remove_members(row, step.certain)
            elif row is not choice.row and row is not choice.current:
                self.remove(
                    row, step.certain, policy_of(self.state, row, node.spec.deletion_policy)
                )
            elif not node.certain and row is choice.current:  # its condition may be false
                self.add(Step(node.path, row.type, Op.DELETE, False, nested=row.nested), row)

    def remove_members(self, entry: Row | None, certain: bool = False) -> None:
        if entry and entry.nested:
            for rows in self.state.members(entry.physical_id).values():
                for row in rows:
                    self.remove(row, certain, may_move=False)

    def remove(
        self, row: Row, certain: bool = True, policy: Json = None, *, may_move: bool = True
    ) -> None:
        """List the removal of a row that the goal does not want, and of its members."""
        if row.has_no_object:
            return
        self.leaving[row] = policy
        self.lookup_cache.leaving_ids.add(row.physical_id)
        if len(self.state.known_as(row.physical_id)) > 1:
            self._deferred_removals.append(
                partial(self._list_removal, row, certain, policy, may_move)
            )
        else:
            self._list_removal(row, certain, policy, may_move)

    def finish(self) -> None:
        """List the removals that depend on which other rows leave."""
        while self._deferred_removals:
            self._deferred_removals.pop()()

    def _list_removal(self, row: Row, certain: bool, policy: Json, may_move: bool) -> None:
        path, catalog = self.state.path(row), self.run.config.catalog
        if self._action == Action.ADOPT and certain:
            self.report.error(f"the adopted data has {path}, which the template does not")
        removal = decide_removal(self.state, row, catalog, self._action, policy, self.leaving)
        reason = "after a snapshot" if removal.fate is Fate.SNAPSHOT else removal.reason
        reason = reason or ("an earlier run left it" if row.retired else "")
        op = Op.DELETE if removal.destroys or not certain else Op.RETAIN
        nothing_lost, self.step_of[row] = has_nothing_to_lose(row), len(self.steps)
        step = Step(path, row.type, op, certain, reason, nested=row.nested)
        self.add(step._replace(nothing_lost=nothing_lost), row)
        self.check_protection(row, "deleted" if removal.destroys else "removed", certain)
        if may_move and not row.retired:
            self.deleted.append(MoveCandidate(path, self.steps[-1].resolved_type, row.properties))
        if row.nested and op is Op.DELETE:
            for rows in self.state.members(row.physical_id).values():
                for member in rows:
                    self.remove(member, certain, may_move=may_move)

    def check_protection(self, row: Row, verb: str, certain: bool) -> None:
        if reason := protection(self.state, row):
            would = "would" if certain else "may"
            self.refuse(Fault(f"{self.state.path(row)} {would} be {verb}, but {reason}"), certain)
