"""Checks the contract: the scenarios that a type goes through, and the rule behind each step."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence

from stoker.errors import InvalidInput
from stoker.ledger.records import new_id
from stoker.plugin import Action, Nested, Resource
from stoker.plugin.struct import schema_of
from stoker.plugin.values import same
from stoker.testing.blocking import watch_blocking
from stoker.testing.clients import ClientFaults
from stoker.testing.faults import ScenarioStep, check_faults
from stoker.testing.interceptor import Trace
from stoker.testing.internals import error_text
from stoker.testing.making_way import check_making_way
from stoker.testing.preflight import PreflightChecks
from stoker.testing.reading import ReadingChecks
from stoker.testing.rules import Rule, Violation
from stoker.testing.samples import SUBJECT, Stored
from stoker.testing.scenario import ContractSetup, Properties, Scenario
from stoker.testing.tracker import TrackedObject, is_readable

Vanish = Callable[[str], object]


class Contract:
    def __init__(self, setup: ContractSetup, cls: type[Resource], sample: Properties) -> None:
        self._setup, self._cls, self._sample = setup, cls, sample
        self._harness, self._tracker, self._unchecked = (
            setup.harness,
            setup.tracker,
            setup.report.unchecked,
        )
        self._preflight, self._reading = PreflightChecks(setup, cls), ReadingChecks(setup, cls)
        self._steps = [ScenarioStep("create", sample)]
        self._untried = set(schema_of(cls).updatable)

    async def check(
        self,
        then: Sequence[Properties],
        older: Sequence[Stored],
        released: Stored | None,
        vanish: Vanish | None,
        fail: Vanish | None,
        faults: int | None,
    ) -> None:
        setup, cls, interceptor = self._setup, self._cls, self._harness.interceptor
        interceptor.uses_httpx = interceptor.uses_service = False
        await self._preflight.check_changes_nothing(self._sample, then)
        with self._forbid_blocking():
            await self._check_life_cycle(then)
        untried = self._untried and f"no sample changes {', '.join(sorted(self._untried))}"
        if gaps := [each for each in (untried, setup.report.unobserved_warning()) if each]:
            self._unchecked[Rule.UPDATE] = "; ".join(gaps)
        if setup.applies(Rule.OLD_ROWS):
            await self._check_old_rows(older)
        need_reading = (Rule.VANISHED, Rule.GONE, Rule.IMPORT)
        if cls.traits.effect_free:
            reason = "it has no object of its own"
            self._unchecked |= dict.fromkeys((*need_reading, Rule.DELETE_TWICE), reason)
        elif not is_readable(cls):
            self._unchecked |= dict.fromkeys(need_reading, "it has no `read`")
        else:
            if setup.applies(Rule.VANISHED):
                await self._check_vanished(vanish)
            if setup.applies(Rule.IMPORT):
                await self._check_import()
        if released and setup.applies(Rule.RELEASED):
            await self._check_released_row(released)
        await self._reading.check(self._sample, then, fail)
        if interceptor.uses_service and not (interceptor.uses_httpx or setup.client_errors):
            reason = "no `client_errors` were given, so the client's own errors were not tried"
            self._unchecked |= dict.fromkeys((Rule.REQUESTS, Rule.OUTAGE), reason)
        # A client that uses httpx meets its faults there, in the forms that it knows.
        clients = ClientFaults(interceptor, setup.client_errors)
        with contextlib.nullcontext() if interceptor.uses_httpx else clients.installed():
            await check_making_way(setup, cls, self._sample, faults)
            await self._check_faults(faults)
            if interceptor.uses_service and any(map(setup.applies, (Rule.OUTAGE, Rule.SCOPE))):
                async with setup.scenario() as scenario:
                    await self._create(scenario)
                    if faults != 0:
                        await self._reading.check_outages(scenario)
                    await self._reading.check_scope(scenario)

    async def _check_faults(self, faults: int | None) -> None:
        if faults == 0:
            rules = (Rule.CREATE_ONCE, Rule.REPEATABLE, Rule.REQUESTS, Rule.OUTAGE)
            self._unchecked |= dict.fromkeys(rules, "no faults were asked for")
            return
        self._harness.store.stops_at_commits = issubclass(self._cls, Nested)
        try:
            await check_faults(self._setup, [*self._steps, ScenarioStep("delete", None)], faults)
        finally:
            self._harness.store.stops_at_commits = False

    @contextlib.contextmanager
    def _forbid_blocking(self) -> Iterator[None]:
        if not self._setup.applies(Rule.BLOCKING):
            yield
            return
        with watch_blocking(self._harness.interceptor) as found:
            yield
        if found:
            raise Violation(Rule.BLOCKING, *found[0])

    async def _create(self, scenario: Scenario) -> Trace:
        return await scenario.run_step(Rule.LIFE_CYCLE, "create", scenario.apply(self._sample))

    async def _check_life_cycle(self, then: Sequence[Properties]) -> None:
        async with self._setup.scenario() as scenario:
            await self._preflight.check_unknown(scenario, self._sample, self._sample, "the create")
            created = await self._create(scenario)
            await self._reading.after_step(scenario, created, "create")
            attributes = (await scenario.subject_row()).attributes
            self._preflight.expect_attributes(created, Action.CREATE, attributes, "create")
            await scenario.expect_settled(Rule.SETTLED, "after the create")
            await self._expect_ids_equal_names(scenario)
            await self._expect_finds_only_own_object(scenario)
            if self._cls.implements("handle_suspend") or self._cls.implements("handle_resume"):
                await scenario.run_step(
                    Rule.LIFE_CYCLE, "suspend", lambda it: it.suspend(scenario.stack)
                )
                await scenario.run_step(
                    Rule.LIFE_CYCLE, "resume", lambda it: it.resume(scenario.stack)
                )
                await scenario.expect_settled(Rule.SETTLED, "after the resume")
            current = self._sample
            for goal in then:
                await self._update_stepwise(scenario, current, goal, created)
                current = goal
            row = await scenario.subject_row()
            await scenario.run_step(Rule.LIFE_CYCLE, "delete", scenario.remove())
            await scenario.expect_gone("delete")
            if self._setup.applies(Rule.DELETE_TWICE) and not self._cls.traits.effect_free:
                try:
                    await self._tracker.destroy(TrackedObject(scenario.stack, row))
                except Exception as error:
                    where = f"a second delete: {self._cls.__name__}.handle_delete"
                    raise Violation(Rule.DELETE_TWICE, error_text(error), where) from None

    # Updates

    async def _update_stepwise(
        self, scenario: Scenario, start: Properties, goal: Properties, created: Trace
    ) -> None:
        """Update from one sample to the next, one property at a time, in-place changes first."""
        updatable = schema_of(self._cls).updatable
        names = [name for name in {**start, **goal} if not same(start.get(name), goal.get(name))]
        names.sort(key=lambda name: name not in updatable)
        current, waiting = dict(start), []
        in_place: ScenarioStep | None = None
        replaced = False
        for name in names:
            current = {k: v for k, v in {**current, name: goal.get(name)}.items() if v is not None}
            waiting.append(name)
            if name != names[-1] and not await self._is_valid(scenario, current):
                continue  # this change is valid only together with a later one
            await self._expect_mutable(scenario, current, waiting)
            when, before = f"a change of {', '.join(waiting)}", await scenario.subject_row()
            await self._preflight.check_unknown(scenario, current, waiting, when)
            try:
                trace = await scenario.run_step(Rule.UPDATE, when, scenario.apply(current))
            finally:
                self._preflight.expect_agreement(self._harness.interceptor.trace, when)
                self._expect_names_resolved(created, current, when)
            await self._reading.after_step(scenario, trace, when)
            await scenario.expect_settled(Rule.UPDATE, when)
            after = await scenario.subject_row()
            action = Action.UPDATE if after.token == before.token else Action.CREATE
            self._preflight.expect_attributes(trace, action, after.attributes, when)
            if action is Action.CREATE:
                replaced = True
                await scenario.expect_cleared(when)
            elif not self._cls.traits.effect_free:
                await scenario.expect_observed(Rule.UPDATE, before, when)
            if not replaced:
                in_place = ScenarioStep("update", current)
            self._untried.difference_update(waiting)
            waiting = []
        if in_place:
            self._steps.append(in_place)
        if replaced:
            self._steps.append(ScenarioStep("replacement", goal))

    async def _expect_mutable(
        self, scenario: Scenario, goal: Properties, names: Sequence[str]
    ) -> None:
        known = schema_of(self._cls).properties
        fixed = [name for name in names if name in known and known[name].immutable]
        if fixed and not await self._is_valid(scenario, goal):
            raise ValueError(
                f"`then` changes {fixed[0]}, which is immutable, so the engine refuses the update; "
                "give it the same value in every sample"
            )

    async def _is_valid(self, scenario: Scenario, properties: Properties) -> bool:
        try:
            await scenario.plan(properties)
        except InvalidInput:
            return False
        return True

    def _expect_names_resolved(self, created: Trace, now: Properties, when: str) -> None:
        """Catch a name that the create resolved to an ID, but that an update sends as written."""
        if not self._setup.applies(Rule.NAMES):
            return
        writes = [index for index, (changes, _) in enumerate(created.requests) if changes]
        looked_up = " ".join(text for _, text in created.requests[: min(writes, default=0)])
        sent = " ".join(created.requests[index][1] for index in writes)
        updates = " ".join(
            text for changes, text in self._harness.interceptor.trace.requests if changes
        )
        for name, each in schema_of(self._cls).properties.items():
            first, value = self._sample.get(name), now.get(name)
            if each.shape.resolve or not (isinstance(first, str) and isinstance(value, str)):
                continue
            if f'"{first}"' in looked_up and first not in sent and f'"{value}"' in updates:
                what = f'the create looked {name} up, but the update sent "{value}" as written'
                raise Violation(Rule.NAMES, what, f"{when}: {self._cls.__name__}.handle_update")

    async def _expect_ids_equal_names(self, scenario: Scenario) -> None:
        stored, cls = (await scenario.subject_row()).properties, self._cls
        ids = {
            name: stored[name]
            for name, each in schema_of(cls).properties.items()
            if name in self._sample
            and not same(self._sample[name], stored[name])
            and any(layer.resolve and layer.kind == "string" for layer in each.shape.layers())
        }
        if not ids or not self._setup.applies(Rule.NAMES) or cls.traits.replace_always:
            return
        try:
            plan = await scenario.plan({**self._sample, **ids})
            what = next((f"the plan would {step.op} {step.path}" for step in plan.steps), "")
        except Exception as error:
            what = error_text(error)
        if what:
            raise Violation(Rule.NAMES, what, f"giving {', '.join(ids)} as the ID that was found")

    # The other scenarios

    async def _expect_finds_only_own_object(self, scenario: Scenario) -> None:
        if not self._setup.applies(Rule.OWN_OBJECT) or not self._cls.implements("find_created"):
            return
        other = await scenario.subject_row()
        other.token, other.physical_name = new_id(), f"other-{new_id()[:8]}"
        other.physical_id, other.data = "", {}
        internals = self._harness.internals
        try:
            found = await internals.query(scenario.stack, other, Action.CREATE, "find_created")
            what = found and f"it gave {found}, which another create made"
        except Exception as error:
            what = f"it raised {error_text(error)}, where None was due"
        if what:
            where = f"{self._cls.__name__}.find_created, with the same properties and a new token"
            raise Violation(Rule.OWN_OBJECT, what, where)

    async def _check_vanished(self, vanish: Vanish | None) -> None:
        async def make_vanish() -> None:
            row = await scenario.subject_row()
            tracked = TrackedObject(scenario.stack, row)
            done = vanish(row.physical_id) if vanish else self._tracker.destroy(tracked)
            if inspect.isawaitable(done):
                await done

        when = "after the object vanished"
        async with self._setup.scenario() as scenario:
            await self._create(scenario)
            token = (await scenario.subject_row()).token
            await make_vanish()
            await scenario.run_step(
                Rule.VANISHED,
                when,
                lambda it: it.apply(scenario.stack, existing=True, refresh=True),
            )
            if (await scenario.subject_row()).token == token:
                raise self._harness.violation_of(
                    Rule.VANISHED, "a refresh did not make it again", when
                )
            await scenario.expect_settled(Rule.VANISHED, when)
            if self._setup.applies(Rule.DELETE_TWICE):
                await make_vanish()
            await scenario.run_step(Rule.DELETE_TWICE, when, scenario.remove())
            await scenario.expect_gone(f"the delete {when}")

    async def _check_import(self) -> None:
        async with self._setup.scenario() as scenario:
            await self._create(scenario)
            row = await scenario.subject_row()
            imports = {SUBJECT: row.reference if self._cls.traits.keeps_state else row.physical_id}
            await self._harness.with_engine(lambda engine: engine.forget(scenario.stack, SUBJECT))
            template = scenario.template(self._sample)
            with self._forbid_blocking():
                await scenario.run_step(
                    Rule.IMPORT,
                    "import",
                    lambda engine: engine.apply(scenario.stack, template, imports=imports),
                )
            await scenario.expect_settled(Rule.IMPORT, "after the import")
            await scenario.run_step(Rule.IMPORT, "the delete after an import", scenario.remove())
            await scenario.expect_gone("the delete after an import", Rule.IMPORT)

    async def _store_as(self, scenario: Scenario, stored: Stored) -> None:
        row = await scenario.subject_row()
        row.schema_version, row.properties = stored.version, stored.properties
        row.data = row.data if stored.data is None else stored.data
        await self._harness.internals.rewrite(scenario.stack, row)

    async def _check_released_row(self, stored: Stored) -> None:
        written = self._sample if stored.written is None else stored.written
        when = "with the last release's row"
        async with self._setup.scenario() as scenario:
            await scenario.run_step(Rule.RELEASED, f"create {when}", scenario.apply(written))
            await self._store_as(scenario, stored)
            await self._harness.internals.forget_defaults(scenario.stack)
            try:
                steps = (await scenario.plan(written)).steps
                what = next((f"the plan would {each.op} it: {each.reason}" for each in steps), "")
            except Exception as error:
                what = error_text(error)
            if what:
                raise Violation(Rule.RELEASED, what, f"the plan {when}")
            await scenario.run_step(Rule.RELEASED, f"the delete {when}", scenario.remove())
            await scenario.expect_gone(f"the delete {when}", Rule.RELEASED)

    async def _check_old_rows(self, older: Sequence[Stored]) -> None:
        versions = range(1, self._cls.traits.schema_version)
        if missing := sorted({*versions} - {each.version for each in older}):
            raise Violation(Rule.OLD_ROWS, f"`older` has no row of schema version {missing[0]}")
        for stored in older:
            when = f"the delete of a row of schema version {stored.version}"
            async with self._setup.scenario() as scenario:
                await self._create(scenario)
                await self._store_as(scenario, stored)
                await scenario.run_step(Rule.OLD_ROWS, when, scenario.remove())
                await scenario.expect_gone(when, Rule.OLD_ROWS)
