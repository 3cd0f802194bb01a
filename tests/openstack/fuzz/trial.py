"""Plays one case, and judges it by the law.

An update from A to B either leaves the cloud as a fresh create of B would, or is refused before
anything changes. It does not fail, and it destroys nothing that its plan did not list.
"""

import asyncio
import functools
import json
import re
import traceback
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from stoker import Catalog, Engine, MemoryStore, Rejected
from tests.openstack.fuzz import by_hand
from tests.openstack.fuzz.breaches import Update
from tests.openstack.fuzz.design import moves
from tests.openstack.fuzz.kinds import further_families
from tests.openstack.fuzz.kinds.base import OWNER
from tests.openstack.fuzz.projects import fake_projects, live_projects
from tests.openstack.fuzz.rendering import ROOT, render
from tests.openstack.fuzz.snapshot import STACK, Snapshot, differences, look

_TIMEOUT = 1200
_catalog = functools.cache(Catalog)


class Fault(Exception):
    """The law was broken. Faults of one kind have the same `kind`."""

    def __init__(self, kind, particulars):
        super().__init__(kind, particulars)
        self.kind, self.particulars = kind, particulars


class DoesNotCreate(Exception):
    """A or B does not create, so the law says nothing of the pair."""


@dataclass
class Outcome:
    changes: list
    """The kinds of change that were made. Drift that a service refused is not among them."""
    fault: Fault | None = None
    not_created: str = ""
    refusals: dict = field(default_factory=dict)
    """The kind of refusal, for the "update" or for the way "back"."""
    plans: list = field(default_factory=list)


async def play(case, live=False):
    outcome = Outcome([each for each in case["changes"] if each not in ("drift", "other tool")])
    opening = (live_projects if live else fake_projects)(2, further_families(case["a"], case["b"]))
    async with opening as projects, AsyncExitStack() as exits:
        stacks = [await _Stack.open(exits, each, outcome) for each in projects]
        try:
            await _judge(case, *stacks, outcome)
        except Fault as fault:
            outcome.fault = fault
        except DoesNotCreate as error:
            outcome.not_created = str(error)
        except Exception as error:  # in the engine, a fake or the fuzzer; a long run goes on
            outcome.fault = Fault(f"an exception: {_kind_of(repr(error))}", traceback.format_exc())
    return outcome


async def _judge(case, stack, other, outcome):
    a, b = case["a"], case["b"]
    created = await asyncio.gather(
        stack.create("A", a), other.create_and_leave("B", b), return_exceptions=True
    )
    for each in created:
        if isinstance(each, BaseException):
            raise each
    fresh_a, fresh_b = created

    def renames(old, new):
        return moves(old, new) if case["move"] else {}

    if case["ending"] == "rollback" and await stack.fail_and_roll_back(b, moves=renames(a, b)):
        await stack.require_like(fresh_a, "after a rollback")
    for act in case["drift"]:
        if await by_hand.carry_out(act, a, stack.snapshot, stack.project):
            outcome.changes.append("other tool" if "add" in act else "drift")
            before = stack.snapshot
            owners = {id: before.owners(thing) for id, thing in before.things.items()}
            (await stack.look()).former_owners = owners
    if await stack.update("update", b, moves=renames(a, b), refresh=case["refresh"]):
        await stack.require_like(fresh_b, "after the update")
        if case["ending"] == "back" and await stack.update("back", a, moves=renames(b, a)):
            await stack.require_like(fresh_a, "after going back")
    await stack.delete()


def _kind_of(text):
    """A message without what differs from case to case."""
    for pattern, word in (
        (r" ?\(?(request )?req-[\w-]+\)?", ""),
        (r"\S+:\d+:\d+: (resources\.\w+[.:] ?(properties\.)?)?| \(in \S+\)", ""),
        (r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", "ID"),
        (r"(-|\b)own[0-9a-f]{8}", ""),
        (r"\bfa:16:[0-9a-f:]+|\b\d+(\.\d+){3}(/\d+)?", "ADDRESS"),
        (r"\b(?!ipv\d|l7\w+[a-z]\b|m1\b)[a-z_7]+\d+(-[abc])?(/[\w/]+|-\d)?\b", "NAME"),
        (r"\b(?!40\d|50\d)\d+\b", "N"),
    ):
        text = re.sub(pattern, word, text)
    return text.partition("\n")[0][:200]


def _raise_first(stage, found):
    if found := list(found):
        lines = [f"{summary}: {particulars}" for summary, particulars in found]
        raise Fault(f"{stage}: {min(summary for summary, _ in found)}", "\n".join(lines))


class _Stack:
    """The one stack of a project."""

    def __init__(self, project, engine, outcome):
        self.project, self._engine, self._outcome = project, engine, outcome
        self.design = self.snapshot = None

    @classmethod
    async def open(cls, exits, project, outcome):
        engine = Engine(
            MemoryStore(), catalog=_catalog(), clients=[project.cloud], clock=project.clock
        )
        return cls(project, await exits.enter_async_context(engine), outcome)

    async def look(self):
        resources = await self._engine.resources(STACK)
        ids = {each.path: each.physical_id for each in resources if not each.retired}
        self.snapshot = Snapshot(self.project, await look(self.project), self.design, ids)
        return self.snapshot

    async def _plan(self, design, fails=False, **options):
        text = json.dumps(render(design, self.project.given))
        files = json.loads(text.replace(OWNER, self.project.word))
        root = files.pop(ROOT)
        if fails:
            last = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}
            root["resources"]["last"] = last | {"depends_on": list(root["resources"])}
        return await self._engine.plan(STACK, root, files=files, save=False, **options)

    async def _run(self, plan, **options):
        return await (await self._engine.start(plan, timeout=_TIMEOUT, **options)).wait()

    async def _failure(self, ended, but=None):
        """The kind and the particulars of a run's failure."""
        failures = [each for each in ended.failures if each.path != but]
        types = {each.path: each.type for each in await self._engine.resources(STACK)}
        kinds = [
            f"{each.action} of {types.get(each.path, 'a resource')}: {_kind_of(each.reason)}"
            for each in failures
        ]
        return min(kinds, default=_kind_of(ended.reason)), "\n".join(map(str, failures))

    async def create(self, name, design):
        self.design = design
        try:
            ended = await self._run(await self._plan(design))
        except Rejected as error:
            raise DoesNotCreate(f"{name} is refused: {_kind_of(str(error))}") from None
        if ended.status != "CREATE_COMPLETE":
            raise DoesNotCreate(f"{name} fails: {(await self._failure(ended))[0]}")
        return await self.look()

    async def create_and_leave(self, name, design):
        snapshot = await self.create(name, design)
        if self.project.is_live:  # a fake cloud is simply dropped
            await self.delete()
        return snapshot

    async def _change(self, stage, design, planning, starting):
        """Plan and run. Return the plan and how the run ended, or None if it is refused."""
        self.project.recorder.writes.clear()
        try:
            plan = await self._plan(design, **planning)
            _raise_first("a plan wrote", ((each.split()[0], each) for each in self._writes()))
            self._outcome.plans.append((stage, plan))
            return plan, await self._run(plan, **starting)
        except Rejected as error:
            self._outcome.refusals[stage] = _kind_of(str(error))
            _raise_first(
                "a refused update wrote", ((each.split()[0], each) for each in self._writes())
            )
            return None

    def _writes(self):
        return list(self.project.recorder.writes)

    async def update(self, stage, design, **options):
        """Bring the stack to a design, and hold the run to its plan. False if it is refused."""
        old, before = self.design, self.snapshot
        if not (done := await self._change(stage, design, options, {})):
            return False
        plan, ended = done
        if ended.status != "UPDATE_COMPLETE":
            kind, particulars = await self._failure(ended)
            raise Fault(f"an update failed: {kind}", f"{stage}: {particulars}")
        self.design = design
        update = Update(plan, (old, design), (before, await self.look()), self._writes())
        _raise_first("not in the plan", update.unlisted())
        _raise_first("what another tool added", update.foreign_lost())
        if not {"drift"} & {*self._outcome.changes}:
            _raise_first("destroyed with no change of meaning", update.needless())
        return True

    async def fail_and_roll_back(self, design, **options):
        """Run an update whose last resource fails. False if it is refused."""
        done = await self._change("rollback", design, options | {"fails": True}, {"rollback": True})
        if not done:
            return False
        (plan, ended), before = done, self.snapshot
        is_back = ended.status == "ROLLBACK_COMPLETE"
        if not is_back or {each.path for each in ended.failures} != {"last"}:
            kind, particulars = await self._failure(ended, but="last")
            raise Fault(f"{'an update' if is_back else 'a rollback'} failed: {kind}", particulars)
        update = Update(plan, (self.design, design), (before, await self.look()), self._writes())
        _raise_first("not in the plan that was rolled back", update.lost())
        return True

    async def require_like(self, fresh, stage):
        """The project is like a fresh create, nothing is left to do, and a check finds no drift."""
        await self._require_empty_plan(stage, refresh=False)
        if foreign := by_hand.foreign_things(self.snapshot):
            for thing in foreign:
                await by_hand.remove_foreign(thing, self.project.session)
            await self.look()
        _raise_first(f"unlike a fresh create {stage}", differences(self.snapshot, fresh))
        ended = await (await self._engine.check(STACK, timeout=_TIMEOUT)).wait()
        if ended.status != "CHECK_COMPLETE":
            kind, particulars = await self._failure(ended)
            raise Fault(f"a check failed {stage}: {kind}", particulars)
        await self._require_empty_plan(stage, refresh=True)

    async def _require_empty_plan(self, stage, refresh):
        summary = f"a second plan{' with refresh' * refresh} {stage}"
        try:
            plan = await self._plan(self.design, refresh=refresh)
        except Rejected as error:
            raise Fault(f"{summary} is refused: {_kind_of(str(error))}", str(error)) from None
        steps = [each for each in plan.steps if not each.nested] or plan.steps
        _raise_first(summary, ((f"{each.op} {each.type}", str(each)) for each in steps))

    async def delete(self):
        ended = await (await self._engine.delete(STACK, timeout=_TIMEOUT)).wait()
        if ended.status != "DELETE_COMPLETE":
            kind, particulars = await self._failure(ended)
            raise Fault(f"a delete failed: {kind}", particulars)
        left = [each for each in await look(self.project) if not each.is_default]
        _raise_first("left after a delete", ((f"a {each.noun}", each.id) for each in left))
