"""The contract: which lives a type is put through, and which rule each step stands for."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence

from stoker.converge.plan import Plan
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.runtime.status import explain
from stoker.errors import InvalidInput
from stoker.ledger.records import Row, new_id
from stoker.plugin import Action, Nested, Resource, ResourceError
from stoker.plugin.struct import schema_of
from stoker.plugin.values import same
from stoker.testing.blocking import watch_blocking
from stoker.testing.faults import Stage, check_faults
from stoker.testing.life import Life, Properties, Trial
from stoker.testing.probe import Trace
from stoker.testing.rules import Rule, Violation
from stoker.testing.samples import SUBJECT, Stored
from stoker.testing.world import Sighting, is_readable

Vanish = Callable[[str], object]


class Contract:
    def __init__(self, trial: Trial, cls: type[Resource], sample: Properties) -> None:
        self._trial, self._cls, self._sample = trial, cls, sample
        self._bench, self._world, self._unchecked = trial.bench, trial.world, trial.report.unchecked
        self._stages = [Stage("create", sample)]
        self._untried = set(schema_of(cls).updatable)

    async def check(
        self,
        then: Sequence[Properties],
        older: Sequence[Stored],
        vanish: Vanish | None,
        faults: int | None,
    ) -> None:
        trial, cls = self._trial, self._cls
        with self._unblocked():
            await self._life_cycle(then)
        untried = self._untried and f"no sample changes {', '.join(sorted(self._untried))}"
        if gaps := [each for each in (untried, trial.report.blind_spot()) if each]:
            self._unchecked[Rule.UPDATE] = "; ".join(gaps)
        if trial.holds(Rule.OLD_ROWS):
            await self._old_rows(older)
        need_reading = (Rule.VANISHED, Rule.GONE, Rule.IMPORT)
        if cls.traits.effect_free:
            reason = "it has no object of its own"
            self._unchecked |= dict.fromkeys((*need_reading, Rule.DELETE_TWICE), reason)
        elif not is_readable(cls):
            self._unchecked |= dict.fromkeys(need_reading, "it has no `read`")
        else:
            if trial.holds(Rule.VANISHED):
                await self._vanishing(vanish)
            if trial.holds(Rule.IMPORT):
                await self._import()
        if faults == 0:
            rules = (Rule.CREATE_ONCE, Rule.REPEATABLE, Rule.REQUESTS)
            self._unchecked |= dict.fromkeys(rules, "no faults were asked for")
            return
        self._bench.store.stops_at_commits = issubclass(cls, Nested)
        try:
            await check_faults(trial, [*self._stages, Stage("delete", None)], faults)
        finally:
            self._bench.store.stops_at_commits = False

    @contextlib.contextmanager
    def _unblocked(self) -> Iterator[None]:
        if not self._trial.holds(Rule.BLOCKING):
            yield
            return
        with watch_blocking(self._bench.probe) as found:
            yield
        if found:
            raise Violation(Rule.BLOCKING, *found[0])

    async def _create(self, life: Life) -> Trace:
        return await life.must(Rule.LIFE_CYCLE, "create", life.apply(self._sample))

    async def _life_cycle(self, then: Sequence[Properties]) -> None:
        async with self._trial.life() as life:
            created = await self._create(life)
            await life.expect_settled(Rule.SETTLED, "after the create")
            await self._names_give_way_to_ids(life)
            await self._finds_only_its_own(life)
            if self._cls.implements("handle_suspend") or self._cls.implements("handle_resume"):
                await life.must(Rule.LIFE_CYCLE, "suspend", lambda it: it.suspend(life.stack))
                await life.must(Rule.LIFE_CYCLE, "resume", lambda it: it.resume(life.stack))
                await life.expect_settled(Rule.SETTLED, "after the resume")
            current = self._sample
            for goal in then:
                await self._walk(life, current, goal, created)
                current = goal
            row = await life.subject()
            await life.must(Rule.LIFE_CYCLE, "delete", life.remove())
            await life.expect_gone("delete")
            if self._trial.holds(Rule.DELETE_TWICE) and not self._cls.traits.effect_free:
                try:
                    await self._world.destroy(Sighting(life.stack, row))
                except Exception as error:
                    where = f"a second delete: {self._cls.__name__}.handle_delete"
                    raise Violation(Rule.DELETE_TWICE, explain(error), where) from None

    # Updates

    async def _walk(self, life: Life, start: Properties, goal: Properties, created: Trace) -> None:
        """From one sample to the next, a property at a time, those that stay in place first."""
        updatable = schema_of(self._cls).updatable
        names = [name for name in {**start, **goal} if not same(start.get(name), goal.get(name))]
        names.sort(key=lambda name: name not in updatable)
        current, waiting = dict(start), []
        in_place: Stage | None = None
        replaced = False
        for name in names:
            current = {k: v for k, v in {**current, name: goal.get(name)}.items() if v is not None}
            waiting.append(name)
            if name != names[-1] and not await self._is_valid(life, current):
                continue  # it makes sense only along with a later one
            await self._expect_mutable(life, current, waiting)
            when, before = f"a change of {', '.join(waiting)}", await life.subject()
            try:
                await life.must(Rule.UPDATE, when, life.apply(current))
            finally:
                self._expect_names_resolved(created, current, when)
            await life.expect_settled(Rule.UPDATE, when)
            if (await life.subject()).token != before.token:
                replaced = True
                await life.expect_cleared(when)
            elif not self._cls.traits.effect_free:
                await self._expect_seen(life, before, when)
            if not replaced:
                in_place = Stage("update", current)
            self._untried.difference_update(waiting)
            waiting = []
        if in_place:
            self._stages.append(in_place)
        if replaced:
            self._stages.append(Stage("replacement", goal))

    async def _expect_mutable(self, life: Life, goal: Properties, names: Sequence[str]) -> None:
        known = schema_of(self._cls).properties
        fixed = [name for name in names if name in known and known[name].immutable]
        if fixed and not await self._is_valid(life, goal):
            raise ValueError(
                f"`then` changes {fixed[0]}, which is immutable, so the engine refuses the update; "
                "give it the same value in every sample"
            )

    async def _expect_seen(self, life: Life, before: Row, when: str) -> None:
        """What an empty plan cannot show: it is blind to what is unset, or not observed."""
        row = await life.subject()
        old, new = before.properties, row.properties
        changed = [name for name in new if not same(old.get(name), new[name])]
        seen = await self._observe(life, row)
        if all(name in seen for name in changed):
            return
        row.properties = old  # for which a cleared property is set, and so is observed
        seen_by_old = await self._observe(life, row)
        for name in changed:
            if name not in seen and name not in seen_by_old:
                self._trial.report.unobserved.add(name)
            elif new[name] is None and old.get(name) and same(seen_by_old.get(name), old[name]):
                what = (
                    f"{name} was cleared, but the object still has the old value (if that is the "
                    "service's default, give the sample another)"
                )
                raise Violation(Rule.UPDATE, what, f"{when}: {self._cls.__name__}.handle_update")

    async def _observe(self, life: Life, row: Row) -> Properties:
        async with self._bench.aside(life.stack) as site:
            try:
                return dict(await PluginCaller(site, row, Action.CHECK).query("observe"))
            except ResourceError:  # as for a link that its old properties no longer describe
                return {}

    async def _plan(self, life: Life, properties: Properties) -> Plan:
        template = life.template(properties)
        return await self._bench.drive(lambda engine: engine.plan(life.stack, template, save=False))

    async def _is_valid(self, life: Life, properties: Properties) -> bool:
        try:
            await self._plan(life, properties)
        except InvalidInput:
            return False
        return True

    def _expect_names_resolved(self, created: Trace, now: Properties, when: str) -> None:
        """Catches a name that a create looked up and did not send, but that an update sends."""
        if not self._trial.holds(Rule.NAMES):
            return
        writes = [index for index, (changes, _) in enumerate(created.requests) if changes]
        looked_up = " ".join(text for _, text in created.requests[: min(writes, default=0)])
        sent = " ".join(created.requests[index][1] for index in writes)
        updates = " ".join(text for changes, text in self._bench.probe.trace.requests if changes)
        for name, each in schema_of(self._cls).properties.items():
            first, value = self._sample.get(name), now.get(name)
            if each.shape.resolve or not (isinstance(first, str) and isinstance(value, str)):
                continue
            if f'"{first}"' in looked_up and first not in sent and f'"{value}"' in updates:
                what = f'the create looked {name} up, but the update sent "{value}" as written'
                raise Violation(Rule.NAMES, what, f"{when}: {self._cls.__name__}.handle_update")

    async def _names_give_way_to_ids(self, life: Life) -> None:
        stored, cls = (await life.subject()).properties, self._cls
        ids = {
            name: stored[name]
            for name, each in schema_of(cls).properties.items()
            if name in self._sample
            and not same(self._sample[name], stored[name])
            and any(layer.resolve and layer.kind == "string" for layer in each.shape.layers())
        }
        if not ids or not self._trial.holds(Rule.NAMES) or cls.traits.replace_always:
            return
        try:
            plan = await self._plan(life, {**self._sample, **ids})
            what = next((f"the plan would {step.op} {step.path}" for step in plan.steps), "")
        except Exception as error:
            what = explain(error)
        if what:
            raise Violation(Rule.NAMES, what, f"giving {', '.join(ids)} as the ID that was found")

    # The other lives

    async def _finds_only_its_own(self, life: Life) -> None:
        if not self._trial.holds(Rule.OWN_OBJECT) or not self._cls.implements("find_created"):
            return
        other = await life.subject()
        other.token, other.physical_name = new_id(), f"other-{new_id()[:8]}"
        other.physical_id, other.data = "", {}
        async with self._bench.aside(life.stack) as site:
            try:
                found = await PluginCaller(site, other, Action.CREATE).query("find_created")
                what = found and f"it gave {found}, which another create made"
            except Exception as error:
                what = f"it raised {explain(error)}, where None was due"
        if what:
            where = f"{self._cls.__name__}.find_created, with the same properties and a new token"
            raise Violation(Rule.OWN_OBJECT, what, where)

    async def _vanishing(self, vanish: Vanish | None) -> None:
        async def make_vanish() -> None:
            row = await life.subject()
            sighting = Sighting(life.stack, row)
            done = vanish(row.physical_id) if vanish else self._world.destroy(sighting)
            if inspect.isawaitable(done):
                await done

        when = "after the object vanished"
        async with self._trial.life() as life:
            await self._create(life)
            token = (await life.subject()).token
            await make_vanish()
            await life.must(
                Rule.VANISHED, when, lambda it: it.apply(life.stack, existing=True, refresh=True)
            )
            if (await life.subject()).token == token:
                raise self._bench.blame(Rule.VANISHED, "a refresh did not make it again", when)
            await life.expect_settled(Rule.VANISHED, when)
            if self._trial.holds(Rule.DELETE_TWICE):
                await make_vanish()
            await life.must(Rule.DELETE_TWICE, when, life.remove())
            await life.expect_gone(f"the delete {when}")

    async def _import(self) -> None:
        async with self._trial.life() as life:
            await self._create(life)
            imports = {SUBJECT: (await life.subject()).physical_id}
            await self._bench.drive(lambda engine: engine.forget(life.stack, SUBJECT))
            template = life.template(self._sample)
            with self._unblocked():
                await life.must(
                    Rule.IMPORT,
                    "import",
                    lambda engine: engine.apply(life.stack, template, imports=imports),
                )
            await life.expect_settled(Rule.IMPORT, "after the import")
            await life.must(Rule.IMPORT, "the delete after an import", life.remove())
            await life.expect_gone("the delete after an import", Rule.IMPORT)

    async def _old_rows(self, older: Sequence[Stored]) -> None:
        versions = range(1, self._cls.traits.schema_version)
        if missing := sorted({*versions} - {each.version for each in older}):
            raise Violation(Rule.OLD_ROWS, f"`older` has no row of schema version {missing[0]}")
        for stored in older:
            when = f"the delete of a row of schema version {stored.version}"
            async with self._trial.life() as life:
                await self._create(life)
                row = await life.subject()
                row.schema_version, row.properties = stored.version, stored.properties
                row.data = row.data if stored.data is None else stored.data
                await self._bench.rewrite(life.stack, row)
                await life.must(Rule.OLD_ROWS, when, life.remove())
                await life.expect_gone(when, Rule.OLD_ROWS)
