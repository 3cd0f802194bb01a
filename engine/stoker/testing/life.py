"""One stack that holds the type under test, with the checks that follow each of its steps."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Hashable, Mapping
from dataclasses import dataclass

import anyio

from stoker.converge.runtime.status import explain
from stoker.engine.validation import Document
from stoker.ledger.records import Row
from stoker.plugin import Json
from stoker.template import Source
from stoker.testing.bench import Bench, Start
from stoker.testing.probe import Trace
from stoker.testing.rules import Report, Rule, Violation
from stoker.testing.samples import SUBJECT, template_of
from stoker.testing.secrets import Secrets
from stoker.testing.world import World

Properties = Mapping[str, Json]


@dataclass
class Trial:
    """What the lives of one `check_contract` share."""

    bench: Bench
    world: World
    secrets: Secrets
    report: Report
    definition: Mapping[str, Json]
    """The subject's, apart from its properties."""
    beside: Mapping[str, Json]
    files: Mapping[str, Document]
    patience: float
    """Seconds to wait for a service to come round."""

    def holds(self, rule: Rule) -> bool:
        return rule not in self.report.exempt

    @contextlib.asynccontextmanager
    async def life(self) -> AsyncIterator[Life]:
        life = Life(self)
        outside = await self.world.listed()
        try:
            if self.beside:
                await life.must(Rule.LIFE_CYCLE, "creating what is beside it", life.apply(None))
            life.baseline = await self.world.listed()
            yield life
        finally:
            await life.clear_away()
            self.world.excuse(await self.world.listed() - outside)  # judged here, or exempt
        if self.holds(Rule.SECRETS) and (leak := self.secrets.take_leak()):
            raise Violation(Rule.SECRETS, *leak)


class Life:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.bench, self.world = trial, trial.bench, trial.world
        self.stack = self.bench.new_stack()
        self.baseline: frozenset[Hashable] = frozenset()
        self._stack_id = ""
        self._listed: set[Hashable] = set()
        """All that the inventory has held at the end of a step."""

    # Steps

    def template(self, properties: Properties | None) -> Source:
        subject = {SUBJECT: {**self.trial.definition, "properties": properties}}
        definitions = {**self.trial.beside, **({} if properties is None else subject)}
        return Source.of(template_of(definitions), files=self.trial.files)

    def apply(self, properties: Properties | None) -> Start:
        """None takes the subject away."""
        return lambda engine: engine.apply(self.stack, self.template(properties))

    def remove(self) -> Start:
        return self.apply(None) if self.trial.beside else lambda engine: engine.delete(self.stack)

    async def attempt(self, start: Start) -> None:
        """Raises what the engine does, having noted all that it could show to anyone."""
        secrets = self.trial.secrets
        try:
            await self.bench.run(start)
        except Exception as error:
            secrets.show(str(error), f"an error of {self.bench.probe.trace.failed or 'a look-up'}")
            raise
        finally:
            self._listed |= await self.world.listed()
            state = await self.bench.state(self.stack)
            self._stack_id = state.stack.id if state.stack.namespace else self._stack_id
            for row in state.rows.values():
                self._note_secrets(row, state.path(row))

    def _note_secrets(self, row: Row, path: str) -> None:
        secrets = self.trial.secrets
        for name in row.secret:
            secrets.learn(row.properties.get(name), f"the property {name}")
        if row.plugin and not row.nested:
            cls = self.bench.class_of(row)
            for name, each in cls.attributes.items():
                if each.secret:
                    secrets.learn(row.attributes.get(name), f"the attribute {name}")
            if not cls.traits.effect_free:  # whose ID the engine makes up
                secrets.show(row.physical_id, f"the ID of {path}")

    async def must(self, rule: Rule, when: str, start: Start) -> Trace:
        """A step with no fault in it, which has to succeed."""
        trace = self.bench.begin(self.stack)
        try:
            await self.attempt(start)
        except Exception as error:
            raise self.bench.blame(rule, explain(error), when) from None
        return trace

    async def subject(self) -> Row:
        state = await self.bench.state(self.stack)
        row = state.current(state.stack.id, SUBJECT)
        assert row
        return row

    # Checks

    async def expect_settled(self, rule: Rule, when: str) -> None:
        if not self.trial.holds(Rule.SETTLED):
            return
        trace = self.bench.probe.trace
        self.bench.begin(self.stack)
        try:
            left = await self.bench.unsettled(self.stack)
        except Exception as error:
            left = f"the next plan failed: {explain(error)}"
        if left:
            if trace.injected or rule is not Rule.SETTLED:
                self.bench.probe.trace = trace  # the step is to blame, not the reading
            raise self.bench.blame(rule, left, when)

    async def extent(self) -> int:
        """How many things the inventory has gained."""
        return len(await self.world.listed() - self.baseline)

    async def expect_gone(self, when: str, rule: Rule | None = None) -> None:
        """After the subject's delete."""
        await self.expect_cleared(when, rule, extent=0)
        if self.trial.holds(Rule.LEFTOVERS) and (lost := self.baseline - await self.world.listed()):
            what = f"it deleted what it had not made: {_few(lost)}"
            raise self.bench.blame(rule or Rule.LEFTOVERS, what, when)

    async def expect_cleared(
        self, when: str, rule: Rule | None = None, extent: int | None = None
    ) -> None:
        """`extent` is how much should be left. What only lingers is told from what stays."""
        trial, deadline = self.trial, anyio.current_time() + self.trial.patience
        if not trial.holds(Rule.LEFTOVERS):
            return
        at_first = extra = await self._surplus(extent, when)
        while extra and anyio.current_time() < deadline:
            await anyio.sleep(trial.patience / 30)
            extra = await self._surplus(extent, when)
        if extra:
            raise self.bench.blame(rule or Rule.LEFTOVERS, extra, when)
        if at_first and trial.holds(Rule.GONE):
            what = f"the delete was reported complete, but for a while {at_first}"
            raise self.bench.blame(rule or Rule.GONE, what, when)

    async def _surplus(self, extent: int | None, when: str) -> str:
        try:
            strays = await self.world.strays(self.stack)
        except Exception as error:
            what = f"reading an object that should be gone raised {explain(error)}"
            raise Violation(Rule.VANISHED, what, f"{when}: {self.trial.report.type}.read") from None
        gained = await self.world.listed() - self.baseline
        if extent is not None and len(gained) > extent:
            return f"the inventory has gained {_few(gained)}, where {extent} should be new"
        if strays and extent == 0 and all(each.row.physical_id in self._listed for each in strays):
            # The inventory shows that it is gone, so it is `read` that is wrong.
            if self.trial.holds(Rule.VANISHED) and await self.world.strays(self.stack):
                what = f"{_few(strays)} has left the inventory, but `read` raises no `NotFound`"
                raise Violation(Rule.VANISHED, what, f"{when}: {self.trial.report.type}.read")
            return ""
        return f"{_few(strays)} still exists, though no stack has it" if strays else ""

    async def clear_away(self) -> None:
        bench = self.bench
        bench.begin(self.stack)
        with contextlib.suppress(Exception):
            if await bench.rows(self.stack):
                await self.world.sweep_strays(self.stack)
                await self.attempt(lambda engine: engine.delete(self.stack))
        await self.world.sweep(self.stack)
        for event in await bench.store.events(self._stack_id, 0, 100_000):
            self.trial.secrets.show(event.reason, f"an event of {event.resource or 'the stack'}")


def _few(items: Json) -> str:
    names = sorted(map(str, items))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
