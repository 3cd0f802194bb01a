"""Random histories of requests, cloud faults and crashes, and what must hold after each."""

import contextlib
import json
import random
from types import SimpleNamespace
from unittest import mock

import anyio

from stoker import Catalog, Engine, MemoryStore, Op, Rejected, StokerError
from stoker.converge.planner.cache import PlanCache
from stoker.plugin import Action
from stoker.testing.clock import VirtualClock
from tests.simulation import goals
from tests.simulation.cloud import RELEASE, Cloud, ReclaimingThing, RigidThing, Thing, WatchfulThing

STACK = "sim"
KINDS = Thing, ReclaimingThing, Thing, ReclaimingThing, RigidThing, WatchfulThing
"""With the first two, a key stays with its name. With the others, keys move between resources."""
CATALOGS = [Catalog() for _ in KINDS]
for catalog, kind in zip(CATALOGS, KINDS, strict=True):
    catalog.add_type("Sim::Thing", kind)
    catalog.add_type("Sim::OldThing", kind)

VERBS = {"apply": 12, "delete": 2, "cancel": 2, "signal": 3, "mark": 1, "drift": 1, "move": 1}
VERBS |= {"suspend": 0.5, "resume": 0.5, "recover": 1}


def random_history(seed, kind=None):
    """Plain data, so that it can be shrunk, printed and replayed."""
    rng = random.Random(seed)
    goal, steps = goals.random_goal(rng), []
    earlier = [goal]
    for verb in ["apply", *rng.choices(list(VERBS), VERBS.values(), k=rng.randint(1, 4))]:
        step = {"do": verb, "engine": int(rng.random() < 0.25), "pick": rng.randrange(99)}
        if verb == "apply":
            if steps:
                goal = rng.choice(earlier) if rng.random() < 0.25 else goals.mutated(rng, goal)
                earlier.append(goal)
            step |= {
                "goal": goal,
                "respelt": rng.random() < 0.2,
                "refresh": rng.random() < 0.1,
            }
        step["rollback"] = rng.random() < 0.3
        step["faulty"] = rng.random() < (0.4 if steps else 0.15)
        step["then"] = rng.choice(["wait"] * (3 if steps else 8) + ["go on", "crash", "close"])
        step["after"] = rng.randint(0, 12)
        steps.append(step)
    last = rng.choice((goal, rng.choice(earlier), goals.mutated(rng, goal), None))
    kind = (0, 4, 5, 1, 5, 4, 2, 5, 3)[seed % 9] if kind is None else kind
    if kind > 1:
        keys = goals.Keys(rng, roles=KINDS[kind] is WatchfulThing)
        steps = [s | {"goal": keys.assign(s["goal"])} if "goal" in s else s for s in steps]
        last = last and keys.assign(last)
    return {"seed": seed, "kind": kind, "steps": steps, "last": last}


class CrashingStore:
    """One process's view of the store. It dies on the spot after a given number of writes."""

    def __init__(self, store):
        self._store, self.writes_left, self.crash_scope = store, None, anyio.CancelScope()

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def commit(self, lease, writes):
        await self._store.commit(lease, writes)
        if self.writes_left == 0:
            self.crash_scope.cancel()
            await anyio.sleep_forever()
        self.writes_left = self.writes_left and self.writes_left - 1


class Process:
    """An engine that can be killed or closed."""

    async def run(self, simulation, *, task_status):
        self.store, self.stop, self.ended = (
            CrashingStore(simulation.open_store()),
            anyio.Event(),
            anyio.Event(),
        )
        settings = {"resource_timeout": 60, "drain_timeout": 1, "resume": False, "concurrency": 3}
        catalog = CATALOGS[simulation.history["kind"]]
        self.engine = Engine(
            self.store,
            catalog=catalog,
            clients=[simulation.cloud],
            clock=simulation.clock,
            **settings,
        )
        with self.store.crash_scope:
            async with self.engine:
                task_status.started(self)
                await self.stop.wait()
        self.ended.set()


class Simulation:
    def __init__(self, history, open_store, clock, tasks):
        self.history, self.clock, self._tasks = history, clock, tasks
        self.open_store = open_store
        self.cloud = Cloud(random.Random(history["seed"]), clock)
        self.processes, self.has_guests = {}, KINDS[history["kind"]] is WatchfulThing
        self.goal, self.at_rest, self.drifted = {}, True, False

    async def process(self, number):
        if number not in self.processes or self.processes[number].ended.is_set():
            self.processes[number] = await self._tasks.start(Process().run, self)
        return self.processes[number]

    async def play(self):
        for step in self.history["steps"]:
            await self.take(step)
        await self.finish()
        for process in self.processes.values():
            process.stop.set()

    async def take(self, step):
        process, cloud = await self.process(step["engine"]), self.cloud
        cloud.faulty, cloud.calls = step["faulty"], []
        process.store.writes_left = step["after"] if step["then"] == "crash" else None
        with contextlib.suppress(StokerError):
            run = await self.send(process.engine, step)
            if run and step["then"] in ("wait", "crash"):
                info = await run.wait()
                if run.plan and self.at_rest and not info.status.startswith("ROLLBACK"):
                    check_listed(run.plan, cloud.calls, self.has_guests)
                self.at_rest = step["do"] != "signal" or self.at_rest
            elif run:
                self.at_rest = False
                await anyio.sleep(step["after"] / 20)
        if step["then"] == "close":
            process.stop.set()
        if step["then"] == "close" or process.store.crash_scope.cancel_called:
            self.at_rest = False
            await process.ended.wait()
        process.store.writes_left = None
        assert not cloud.violations, cloud.violations

    async def send(self, engine, step):
        verb = step["do"]
        if verb == "apply":
            self.goal, request = step["goal"], goals.request(step["goal"], step["respelt"])
            return await engine.apply(
                STACK, **request, rollback=step["rollback"], refresh=step["refresh"]
            )
        if verb == "cancel":
            return await engine.cancel(STACK, rollback=step["rollback"])
        if verb == "drift":
            self.drifted = True
            return self.cloud.drift()
        if verb not in ("signal", "mark", "move"):
            return await getattr(engine, verb)(STACK)
        resources = await engine.resources(STACK)
        paths = [each.path for each in resources if (verb == "signal") == ("-" in each.path)]
        path = paths[step["pick"] % len(paths)] if paths else "nothing"
        if verb == "move":
            return await self._move(engine, path, step)
        return await (engine.signal if verb == "signal" else engine.mark_unhealthy)(STACK, path)

    async def _move(self, engine, old, step):
        """Move a resource to a new place, where the goal has a plain one."""
        plain = {"kind": "thing", "uses": [], "pinned": [], "keyed": False}
        plain |= {"size": 0, "shape": 0, "note": "", "zone": "north"}
        holder = {"kind": "nested", "uses": list(self.goal)[:1], "pinned": [], "rolling": None}
        inside = step["pick"] % 2
        self.goal = self.goal | {"m": holder | {"members": {"n": plain}} if inside else plain}
        moves = {old: "m/n" if inside else "m"}
        request = goals.request(self.goal)
        return await engine.apply(STACK, **request, moves=moves, rollback=step["rollback"])

    async def finish(self):
        """With no more faults, one converge must reach the goal and one delete must empty it."""
        engine, cloud, goal = (await self.process(0)).engine, self.cloud, self.history["last"]
        cloud.faulty = False
        if not self.at_rest and (self.drifted or self.history["seed"] % 2):
            await anyio.sleep(500)
            runs = [run for s in await engine.stacks() for run in await engine.history(s.id)]
            self.at_rest = all(run.phase not in ("queued", "running") for run in runs)
        if goal is not None:
            await self.converge(engine, goal)
            if self.drifted:  # a refresh does not look at an object whose create is unfinished
                await self.converge(engine, goal)
            await self.check_world(engine, goal)
            for respelt in (False, True):
                plan = await engine.plan(STACK, **goals.request(goal, respelt), save=False)
                steps = [step for step in plan.steps if not (respelt and step.nested)]
                assert not steps and not plan.outputs, f"the plan is not empty: {plan}"
        if await engine.stacks():
            await (await engine.delete(STACK)).outputs()
        assert not cloud.objects, f"leaked: {cloud.objects}"
        assert not cloud.violations, cloud.violations
        assert not await engine.stacks()

    async def converge(self, engine, goal):
        for _ in range(3):
            try:
                self.cloud.calls = []
                plan = await engine.plan(
                    STACK, **goals.request(goal), refresh=self.drifted, save=False
                )
                run = await engine.start(plan, exact=self.at_rest)
            except Rejected as refusal:
                # The two states that take no update each have one way out.
                remedies = {"suspended": engine.resume, "being deleted": engine.delete}
                verb = next((v for word, v in remedies.items() if word in str(refusal)), None)
                assert verb, refusal
                with contextlib.suppress(Rejected):
                    await (await verb(STACK)).wait()
                continue
            info = await run.wait()
            if self.at_rest:
                check_listed(plan, self.cloud.calls, self.has_guests)
                assert info.phase == "succeeded" or self.drifted, info
            if info.phase == "succeeded":
                if self.at_rest:
                    await check_done(run, plan)
                return
            # An earlier fault, or an unfinished object that vanished, may fail one more run.
            self.at_rest = True
        raise AssertionError(f"the stack is stuck: {await engine.stack(STACK)}")

    async def check_world(self, engine, goal):
        resources = await engine.resources(STACK)
        assert not [each for each in resources if each.retired or "COMPLETE" not in each.status]
        paths = {each.physical_id: each.path for each in resources if each.type.endswith("Thing")}

        def fleet(path):
            return [each.name for each in resources if each.path == f"{path}/{each.name}"]

        found = {}
        for name, each in self.cloud.objects.items():
            assert name in paths, f"leaked: {name} {each}"
            used = {key: [paths.get(one) for one in each.fields[key]] for key in ("uses", "pinned")}
            found[paths[name]] = each.fields | used
        assert found == goals.expected_objects(goal, fleet)[0]


def check_listed(plan, calls, has_guests):
    """Check that the plan listed every call that was made, as certain or as possible."""
    covers = {
        Action.CREATE: {Op.CREATE, Op.REPLACE},
        Action.UPDATE: {Op.UPDATE, Op.RESTORE},
        Action.DELETE: {Op.DELETE, Op.REPLACE, Op.RESTORE},
        RELEASE: set(),
    }
    for action, path in calls:
        assert any(
            (step.path == path and step.op in covers[action])
            # A guest that is new, or is going anyway, may have landed on a host that is to go.
            or (step.path == path and action is Action.UPDATE and has_guests)
            or (step.path == path and action in (RELEASE, Action.UPDATE) and is_released(step))
            or (
                step.path == path
                and not step.certain
                and step.op is not Op.UPDATE
                and (action is not Action.DELETE)
            )
            or (
                step.open
                and path.startswith(f"{step.path}/")
                and (action is not Action.DELETE or "spare" in step.reason)
            )
            for step in plan.steps
        ), f"{action} of {path} was not in the plan: {plan.steps}"


def is_released(step):
    is_unsure = step.nothing_lost or (step.destroys and not step.certain)
    return step.released_for or step.deleted_for or is_unsure


async def check_done(run, plan):
    """Check that every step which the plan called certain was carried out."""
    done = {(each.resource, each.status) async for each in run.events()}
    ends = {Op.CREATE: "CREATE", Op.REPLACE: "CREATE", Op.UPDATE: "UPDATE", Op.DELETE: "DELETE"}
    for step in plan.steps:
        if step.certain and step.op in ends:
            assert (step.path, f"{ends[step.op]}_COMPLETE") in done, f"never happened: {step}"


async def play(history, open_store=None):
    """`open_store` gives each engine its way to one ledger; by default, one in memory."""
    memory = MemoryStore()
    seeded = SimpleNamespace(urandom=random.Random(history["seed"]).randbytes)
    # A run must do the same without its plan's cache, so half of the seeds go without it.
    keep_walk = PlanCache.keep_walk if history["seed"] % 4 < 2 else lambda *_: None
    with (
        mock.patch("stoker.ledger.records.os", seeded),
        mock.patch.object(PlanCache, "keep_walk", keep_walk),
        VirtualClock() as clock,
    ):
        try:
            async with anyio.create_task_group() as tasks:
                with anyio.fail_after(20_000):
                    await Simulation(history, open_store or (lambda: memory), clock, tasks).play()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None


async def fails(history):
    try:
        await play(history)
    except Exception:
        return True
    return False


async def shrunk(history):
    """The simplest history, of those that small steps lead to, that still fails."""
    for simpler in _simpler(history):
        if await fails(simpler):
            return await shrunk(simpler)
    return history


def _simpler(history):
    steps = history["steps"]

    def with_step(index, *new):
        return history | {"steps": [*steps[:index], *new, *steps[index + 1 :]]}

    def without(goal, name):
        return goal and {key: value for key, value in goal.items() if key != name}

    for index in range(len(steps)):
        yield with_step(index)
    for name in sorted({name for step in steps for name in step.get("goal", ())}):
        reduced = [s | {"goal": without(s["goal"], name)} if "goal" in s else s for s in steps]
        yield history | {"steps": reduced, "last": without(history["last"], name)}
    plain = {"faulty": False, "rollback": False, "then": "wait", "engine": 0}
    for index, step in enumerate(steps):
        for key, value in (plain | {"respelt": False, "refresh": False}).items():
            if step.get(key, value) != value:
                yield with_step(index, step | {key: value})
        for goal in goals.smaller(step.get("goal", {})):
            yield with_step(index, step | {"goal": goal})
    for goal in goals.smaller(history["last"] or {}):
        yield history | {"last": goal}


async def check_seed(seed, kind=None):
    history = random_history(seed, kind)
    try:
        await play(history)
    except Exception as error:
        replay = json.dumps(await shrunk(history))
        error.add_note(f"Seed {seed}, shrunk:\npython -m tests.simulation --replay '{replay}'")
        raise
