"""One stack that holds the type under test, with the checks that follow each of its steps."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

import anyio

from stoker import Plan
from stoker.engine.options import PlanOptions
from stoker.engine.validation import Document
from stoker.ledger.records import Row
from stoker.plugin import Action, Json, ResourceError
from stoker.plugin.values import same
from stoker.secrecy import secret_parts
from stoker.template import Source
from stoker.testing.harness import Harness, Start
from stoker.testing.interceptor import Trace
from stoker.testing.internals import error_text
from stoker.testing.rules import Report, Rule, Violation
from stoker.testing.samples import SUBJECT, template_of
from stoker.testing.secrets import Secrets
from stoker.testing.tracker import ObjectTracker

Properties = Mapping[str, Json]


@dataclass
class ContractSetup:
    """What all the scenarios of one `check_contract` share."""

    harness: Harness
    tracker: ObjectTracker
    secrets: Secrets
    report: Report
    definition: Mapping[str, Json]
    """The definition of the resource under test, apart from its properties."""
    beside: Mapping[str, Json]
    files: Mapping[str, Document]
    wait_seconds: float
    """How long to wait for a service to recover, or for a deleted object to disappear."""
    client_errors: Sequence[Exception]

    def applies(self, rule: Rule) -> bool:
        return rule not in self.report.exempt

    @contextlib.asynccontextmanager
    async def scenario(self) -> AsyncIterator[Scenario]:
        scenario = Scenario(self)
        outside = await self.tracker.inventory()
        try:
            if self.beside:
                await scenario.run_step(
                    Rule.LIFE_CYCLE, "creating what is beside it", scenario.apply(None)
                )
            scenario.baseline = await self.tracker.inventory()
            yield scenario
        finally:
            await scenario.tear_down()
            self.tracker.ignore(
                await self.tracker.inventory() - outside
            )  # already checked, or exempt
        if self.applies(Rule.SECRETS) and (leak := self.secrets.take_leak()):
            raise Violation(Rule.SECRETS, *leak)


class Scenario:
    def __init__(self, setup: ContractSetup) -> None:
        self.setup, self.harness, self.tracker = setup, setup.harness, setup.tracker
        self.stack = self.harness.new_stack()
        self.baseline: frozenset[Hashable] = frozenset()
        self._stack_id = ""
        self._ever_in_inventory: set[Hashable] = set()
        """All that the inventory has held at the end of a step."""

    # Steps

    def template(self, properties: Properties | None, more: Mapping[str, Json] = {}) -> Source:
        """Return a template with the subject, what is beside it, and any `more` resources."""
        subject = {SUBJECT: {**self.setup.definition, "properties": properties}}
        definitions = {**self.setup.beside, **more, **({} if properties is None else subject)}
        return Source.of(template_of(definitions), files=self.setup.files)

    def apply(self, properties: Properties | None) -> Start:
        """Return a step that gives the subject these properties. None removes the subject."""
        return lambda engine: engine.apply(self.stack, self.template(properties))

    async def plan(
        self,
        properties: Properties | None,
        more: Mapping[str, Json] = {},
        **options: Unpack[PlanOptions],
    ) -> Plan:
        template = self.template(properties, more)
        return await self.harness.with_engine(
            lambda engine: engine.plan(self.stack, template, save=False, **options)
        )

    def remove(self) -> Start:
        return self.apply(None) if self.setup.beside else lambda engine: engine.delete(self.stack)

    async def try_step(self, start: Start) -> None:
        """Run a step, and record its secrets and its visible text. Raises what the engine does."""
        secrets = self.setup.secrets
        try:
            await self.harness.run(start)
        except Exception as error:
            secrets.add_visible_text(
                str(error), f"an error of {self.harness.interceptor.trace.failed or 'a look-up'}"
            )
            raise
        finally:
            self._ever_in_inventory |= await self.tracker.inventory()
            state = await self.harness.internals.state(self.stack)
            self._stack_id = state.stack.id if state.stack.namespace else self._stack_id
            for row in state.rows.values():
                self._note_secrets(row, state.path(row))

    def _note_secrets(self, row: Row, path: str) -> None:
        secrets = self.setup.secrets
        for name, secrecy in row.secrecy.items():
            parts = secret_parts(row.properties.get(name), secrecy)
            secrets.add_secret(parts, f"the property {name}")
        if row.plugin and not row.nested:
            cls = self.harness.class_of(row)
            for name, each in cls.attributes.items():
                if each.secret:
                    secrets.add_secret(row.attributes.get(name), f"the attribute {name}")
            if not cls.traits.effect_free:  # whose ID the engine makes up
                secrets.add_visible_text(row.physical_id, f"the ID of {path}")

    async def run_step(self, rule: Rule, when: str, start: Start) -> Trace:
        """Run a step with no injected fault. If it fails, that is a violation of `rule`."""
        trace = self.harness.begin_step(self.stack)
        try:
            await self.try_step(start)
        except Exception as error:
            raise self.harness.violation_of(rule, error_text(error), when) from None
        return trace

    async def subject_row(self) -> Row:
        state = await self.harness.internals.state(self.stack)
        row = state.current(state.stack.id, SUBJECT)
        assert row
        return row

    # Checks

    async def expect_settled(self, rule: Rule, when: str) -> None:
        if not self.setup.applies(Rule.SETTLED):
            return
        trace = self.harness.interceptor.trace
        self.harness.begin_step(self.stack)
        try:
            left = await self.harness.remaining_changes(self.stack)
        except Exception as error:
            left = f"the next plan failed: {error_text(error)}"
        if left:
            if trace.injected or rule is not Rule.SETTLED:
                self.harness.interceptor.trace = trace  # report the step, and not this plan
            raise self.harness.violation_of(rule, left, when)

    async def expect_observed(self, rule: Rule, before: Row, when: str) -> None:
        """Check that an update reached the object, where an empty plan does not prove that.

        A plan ignores a property that is unset, and one that `observe` does not report.
        """
        row = await self.subject_row()
        old, new = before.properties, row.properties
        changed = [name for name in new if not same(old.get(name), new[name])]
        seen = await self.observe(row)
        if all(name in seen for name in changed):
            return
        row.properties = old  # with these, a cleared property is set, and so is observed
        seen_by_old = await self.observe(row)
        for name in changed:
            if name not in seen and name not in seen_by_old:
                self.setup.report.unobserved.add(name)
            elif new[name] is None and old.get(name) and same(seen_by_old.get(name), old[name]):
                what = (
                    f"{name} was cleared, but the object still has the old value (if that is the "
                    "service's default, give the sample another)"
                )
                raise Violation(rule, what, f"{when}: {self.setup.report.type}.handle_update")

    async def observe(self, row: Row) -> Properties:
        internals = self.harness.internals
        try:
            return dict(await internals.query(self.stack, row, Action.CHECK, "observe"))
        except ResourceError:  # as for a link that its old properties no longer describe
            return {}

    async def new_objects(self) -> int:
        """Return how many objects the inventory has gained."""
        return len(await self.tracker.inventory() - self.baseline)

    async def expect_gone(self, when: str, rule: Rule | None = None) -> None:
        """Check that the subject's delete removed all that it had made, and nothing else."""
        await self.expect_cleared(when, rule, new_objects=0)
        if self.setup.applies(Rule.LEFTOVERS) and (
            lost := self.baseline - await self.tracker.inventory()
        ):
            what = f"it deleted what it had not made: {_abbreviated(lost)}"
            raise self.harness.violation_of(rule or Rule.LEFTOVERS, what, when)

    async def expect_cleared(
        self, when: str, rule: Rule | None = None, new_objects: int | None = None
    ) -> None:
        """Check that nothing is left over. `new_objects` is how many objects should remain.

        An object that disappears after a wait breaks a different rule than one that stays.
        """
        setup, deadline = self.setup, anyio.current_time() + self.setup.wait_seconds
        if not setup.applies(Rule.LEFTOVERS):
            return
        at_first = extra = await self._describe_leftovers(new_objects, when)
        while extra and anyio.current_time() < deadline:
            await anyio.sleep(setup.wait_seconds / 30)
            extra = await self._describe_leftovers(new_objects, when)
        if extra:
            raise self.harness.violation_of(rule or Rule.LEFTOVERS, extra, when)
        if at_first and setup.applies(Rule.GONE):
            what = f"the delete was reported complete, but for a while {at_first}"
            raise self.harness.violation_of(rule or Rule.GONE, what, when)

    async def _describe_leftovers(self, new_objects: int | None, when: str) -> str:
        try:
            orphans = await self.tracker.orphans(self.stack)
        except Exception as error:
            what = f"reading an object that should be gone raised {error_text(error)}"
            raise Violation(Rule.VANISHED, what, f"{when}: {self.setup.report.type}.read") from None
        gained = await self.tracker.inventory() - self.baseline
        if new_objects is not None and len(gained) > new_objects:
            names = _abbreviated(gained)
            return f"the inventory has gained {names}, where {new_objects} should be new"
        if (
            orphans
            and new_objects == 0
            and all(each.row.physical_id in self._ever_in_inventory for each in orphans)
        ):
            # The inventory shows that it is gone, so it is `read` that is wrong.
            if self.setup.applies(Rule.VANISHED) and await self.tracker.orphans(self.stack):
                names = _abbreviated(orphans)
                what = f"{names} has left the inventory, but `read` raises no `NotFound`"
                raise Violation(Rule.VANISHED, what, f"{when}: {self.setup.report.type}.read")
            return ""
        return f"{_abbreviated(orphans)} still exists, though no stack has it" if orphans else ""

    async def tear_down(self) -> None:
        harness = self.harness
        harness.begin_step(self.stack)
        with contextlib.suppress(Exception):
            if await harness.rows(self.stack):
                await self.tracker.delete_orphans(self.stack)
                await self.try_step(lambda engine: engine.delete(self.stack))
        await self.tracker.delete_tracked(self.stack)
        for event in await harness.store.events(self._stack_id, 0, 100_000):
            self.setup.secrets.add_visible_text(
                event.reason, f"an event of {event.resource or 'the stack'}"
            )


def _abbreviated(items: Json) -> str:
    names = sorted(map(str, items))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
