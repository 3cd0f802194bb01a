"""The verbs that ask something of a stack."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict, Unpack

from stoker.converge.control.owner import Submission
from stoker.converge.control.requests import GOALS
from stoker.converge.control.signals import to_forget
from stoker.converge.plan import Plan, Step
from stoker.converge.planner.cache import PlanCache
from stoker.converge.runtime.context import storable
from stoker.converge.runtime.tracing import current_context
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.guard import Guard
from stoker.engine import showing
from stoker.engine.arguments import as_cursor, check_name, check_options
from stoker.engine.planning import Planning, PlanOptions
from stoker.engine.run import Run
from stoker.engine.validation import Document
from stoker.engine.views import ResourceInfo
from stoker.errors import Conflict, Missing, Rejected, StalePlan, StokerError
from stoker.ledger.records import ActionState, Phase, Request, Revision, Stack, new_id
from stoker.plugin import Action, Json, ResourceError
from stoker.template import Report, Source

_LISTED = 5
_VERBS = {
    "CREATE": "apply",
    "ADOPT": "apply",
    "UPDATE": "apply",
    "ROLLBACK": "rollback",
    "DELETE": "delete",
}


class StartOptions(TypedDict, total=False):
    rollback: bool
    """On failure, go back to the last good revision. Nothing is deleted until the goal is met."""
    timeout: float | None
    """Seconds after which the run stops and fails."""
    no_destroy: bool
    """Refuse to delete or replace anything."""
    only_listed: bool
    """Destroy nothing that the plan did not list, even where the stack has changed since."""
    tags: Sequence[str] | None
    """The stack's tags from now on."""
    if_revision: str | None
    """Refuse, with `StalePlan`, unless this is the stack's goal; empty for a new stack."""


class ApplyOptions(PlanOptions, StartOptions, total=False):
    pass


class Acting(Planning):
    """Each returns once the stack's owner has taken the request up, and raises its refusal."""

    _on_request: Callable[[str], object] = staticmethod(lambda request_id: None)
    """For the command: is given the ID of each request, before this engine posts or attends it."""

    async def start(
        self, plan: Plan, *, exact: bool = True, **options: Unpack[StartOptions]
    ) -> Run:
        """Carry a plan out.

        `exact` refuses a stack that has changed since, and any destruction that was not listed.
        Without it the plan's goal is converged to, from wherever the stack now is.
        """
        if not isinstance(plan, Plan):
            raise TypeError("start takes a Plan; Plan.from_json reads a saved one")
        check_options(options, StartOptions)
        check_name(plan.revision, "a revision")
        if plan.namespace != self._config.namespace or plan.action not in _VERBS:
            raise Rejected("the plan was not made here")
        stored = {key: value for key, value in options.items() if value is not None}
        stored["edits"] = plan.edits._asdict()
        if stored.pop("only_listed", False) or exact:
            stored["allowed"] = Guard.allowing(plan)
        if exact:
            await self._check_unmoved(plan)
            stored["cursor"] = plan.cursor
        if plan._goal is None:  # it may have come through JSON, and name any stack at all
            if plan.stack_id:
                await self._find(plan.stack_id)
            else:
                self._new_state(plan.stack)
        if stored.pop("no_destroy", False):
            if certain := [step for step in plan.destroys if step.certain]:
                raise Conflict(f"--no-destroy forbids this plan, which would {_listed(certain)}")
            stored["allowed"] = Guard.allowing(None)
        return await self._start(plan, stored, exact)

    async def _start(self, plan: Plan, stored: Mapping[str, Json], exact: bool) -> Run:
        goal = await self._goal_of(plan, exact)
        stack = Stack(
            id=plan.stack_id or new_id(),
            namespace=plan.namespace,
            name=plan.stack,
            action=Action.CREATE,
            action_state=ActionState.IN_PROGRESS,
            created=self._config.clock(),
            updated=self._config.clock(),
        )
        new = None if plan.stack_id else stack
        if new and stored.get("if_revision"):
            # Not left to the owner, whose refusal would leave the new stack's record behind.
            if (made_since := await self._look_up(plan.stack)) is None:
                raise StalePlan(f'there is no stack "{plan.stack}" to have that revision')
            stack, new = made_since, None
        request = self._request(stack, _VERBS[plan.action], stored, plan.revision)
        steady = plan._steady if goal is plan._goal else None
        run = await self._post(request, goal, new, steady)
        run.plan = plan
        return run

    async def apply(
        self, name: str, template: Source | Document | None = None, **options: Unpack[ApplyOptions]
    ) -> Run:
        """Create or update a stack: `plan`, then `start`, from wherever the stack is by then."""
        starting = {k: v for k, v in options.items() if k in StartOptions.__annotations__}
        planning = {k: v for k, v in options.items() if k not in starting}
        while True:
            plan = await self.plan(name, template, save=False, **planning)  # type: ignore[arg-type]
            if not options.get("existing") or options.get("if_revision") is not None:
                return await self.start(plan, exact=False, **starting)  # type: ignore[arg-type]
            # What it keeps must be what the stack has, or another's change would be undone.
            with contextlib.suppress(StalePlan):
                starting["if_revision"] = plan.base_revision or None
                return await self.start(plan, exact=False, **starting)  # type: ignore[arg-type]

    async def delete(self, name: str, *, timeout: float | None = None) -> Run:
        return await self._ask(name, "delete", timeout=timeout)

    async def rollback(
        self, name: str, to: str | None = None, *, timeout: float | None = None
    ) -> Run:
        """Converge to an earlier revision. See `plan_rollback`."""
        plan = await self.plan_rollback(name, to, save=False)
        return await self.start(plan, exact=False, timeout=timeout)

    async def suspend(self, name: str, *, timeout: float | None = None) -> Run:
        return await self._ask(name, "suspend", timeout=timeout)

    async def resume(self, name: str, *, timeout: float | None = None) -> Run:
        return await self._ask(name, "resume", timeout=timeout)

    async def check(self, name: str, *, timeout: float | None = None) -> Run:
        """Read the world. The run fails on drift, which `resources` then shows by property."""
        return await self._ask(name, "check", timeout=timeout)

    async def cancel(self, name: str, *, rollback: bool = True) -> Run:
        """Stop the run that is under way, and go back to the last good revision or stay."""
        return await self._ask(name, "cancel", rollback=rollback)

    async def recover(
        self, name: str, *, found: Mapping[str, str] | None = None, absent: Sequence[str] = ()
    ) -> Run:
        """Resume an interrupted run, or try a failed one again.

        `found` (path to ID) and `absent` first say what became of creates that are in doubt.
        """
        check_options({"found": found or {}, "absent": absent or ()})
        stack = await self._find(name)
        if found or absent:
            await self._ask(stack.id, "settle", found=dict(found or {}), absent=list(absent))
        if run := await self._take_over(stack, stopped_too=True):
            return run
        stack = await self._find(stack.id)
        if stack.action_state == ActionState.FAILED and stack.action in (
            Action.DELETE,
            Action.SUSPEND,
            Action.RESUME,
        ):
            return await self._ask(stack.id, stack.action.lower())
        if stack.goal and (stack.action_state == ActionState.FAILED or not stack.reached):
            return await self._retry(stack)
        if stack.status == "ROLLBACK_FAILED":  # of a create: there is no revision to go back to
            return await self._ask(stack.id, "rollback")
        raise Conflict(f'the stack "{stack.name}" is {stack.status}; there is nothing to recover')

    async def _retry(self, stack: Stack) -> Run:
        """The goal again, on the terms on which it was last asked for."""
        requests = await self._dispatcher.store.requests(stack.id)
        asked = [each for each in requests if each.revision and each.phase != Phase.REFUSED]
        last = asked[-1].options if asked and asked[-1].revision == stack.goal else {}
        imports = last.get("edits", {}).get("imports", {})
        plan = await self.plan(stack.id, existing=True, imports=imports, save=False)
        kept = {key: last[key] for key in ("allowed", "rollback", "timeout") if key in last}
        return await self._start(plan, kept | {"edits": plan.edits._asdict()}, exact=False)

    async def attend(self, name: str) -> Run | None:
        """Run what is unfinished on a stack, as soon as no other engine does. Safe to repeat.

        A run that a person stopped is left for `recover`.
        """
        return await self._take_over(await self._find(name))

    async def signal(self, name: str, path: str, data: Json = None) -> Run:
        """Hand data to a resource. The run ends when any scaling that it causes has."""
        try:
            data = storable(data, "the signal")
        except ResourceError as error:
            raise Rejected(str(error)) from None
        return await self._ask(name, "signal", path=path, data=data)

    async def clear_hook(self, name: str, path: str, hook: str | None = None) -> None:
        await self._ask(name, "clear_hook", path=path, hook=hook)

    async def mark_unhealthy(
        self, name: str, path: str, unhealthy: bool = True, reason: str = ""
    ) -> None:
        """Have the next apply replace a resource, or take that back."""
        await self._ask(name, "mark", path=path, unhealthy=unhealthy, reason=reason)

    async def protect(self, name: str, path: str = "", protected: bool = True) -> None:
        """Keep a resource and all within it, or a whole stack, from being deleted or replaced."""
        await self._ask(name, "protect", path=path, protected=protected)

    async def forget(
        self, name: str, path: str = "", *, physical_id: str | None = None
    ) -> tuple[ResourceInfo, ...]:
        """Drop a resource, or a whole stack, from the ledger. No object is touched."""
        state = await self._load_state(name)
        forgotten = tuple(showing.resource_infos(state, to_forget(state, path, physical_id)))
        await self._ask(state.stack.id, "forget", path=path, physical_id=physical_id)
        return forgotten

    # Posting

    def _request(
        self, stack: Stack, verb: str, options: Mapping[str, Json], revision: str = ""
    ) -> Request:
        config = self._config
        return Request(
            id=new_id(),
            stack_id=stack.id,
            verb=verb,
            revision=revision,
            options=options,
            actor=config.actor,
            created=config.clock(),
        )

    async def _ask(self, name: str, verb: str, /, **options: Json) -> Run:
        check_options(options)
        return await self._post(self._request(await self._find(name), verb, options))

    async def _post(
        self,
        request: Request,
        goal: Goal | None = None,
        new: Stack | None = None,
        steady: PlanCache | None = None,
    ) -> Run:
        revision = goal.revision if goal else None
        self._on_request(request.id)
        posted = await self._dispatcher.post(
            request, Submission(self._config, goal, current_context(), steady), revision, new
        )
        run = Run(self._dispatcher, posted)
        if self._config.works:
            self._feed_sinks(posted)
            return await run._accepted()
        try:
            return await run._accepted()
        finally:
            self._dispatcher.dismiss(posted)

    async def _take_over(self, stack: Stack, *, stopped_too: bool = False) -> Run | None:
        """Attend whatever is open on a stack. Gives the run that will have the last word."""
        unfinished = await self._dispatcher.store.requests(stack.id, only_open=True)
        if not stopped_too:
            unfinished = [each for each in unfinished if not each.stopped]
        elif stopped := [each.id for each in unfinished if each.stopped]:
            await self._dispatcher.store.set_stopped(stopped, False)
        for request in unfinished if self._config.works else ():
            self._on_request(request.id)
            if not self._dispatcher.is_submitted(request.id):
                self._feed_sinks(request, stack.last_event)
            self._dispatcher.attend(request, Submission(self._config._replace(actor=request.actor)))
        if unfinished:
            await self._dispatcher.wake(stack.id)
        goals = [each for each in unfinished if each.verb in GOALS]
        return Run(self._dispatcher, (goals or unfinished)[-1]) if unfinished else None

    def _feed_sinks(self, request: Request, after: int | None = None) -> None:
        """Each sink reads from the ledger at its own pace, so that none can hold a run up."""

        async def feed(sink: Json) -> None:
            try:
                async for event in Run(self._dispatcher, request).events(after):
                    if event.run == request.id:
                        await sink(event)
            except StokerError:
                pass  # the run's own waiters are told
            except Exception:
                logging.getLogger("stoker").exception("an event sink failed, and was dropped")

        for sink in self._config.catalog.sinks():
            self._dispatcher.spawn(lambda sink=sink: feed(sink))  # type: ignore[misc]

    # Saved plans

    async def _check_unmoved(self, plan: Plan) -> None:
        stack = await self._look_up(plan.stack)
        if (stack.id if stack else "") != plan.stack_id:
            fate = "made" if stack else "deleted"
            raise StalePlan(f'the stack "{plan.stack}" has been {fate} since the plan; plan again')
        if stack and stack.last_event != plan.cursor:
            events = await self._dispatcher.store.events(stack.id, as_cursor(plan.cursor), 1_000)
            last = {
                each.resource or "the stack": each.reason if each.kind != "status" else each.status
                for each in events
            }
            moved = [f"{path}: {what}" for path, what in last.items()]
            raise StalePlan(
                f'the stack "{plan.stack}" has changed since the plan ({_few(moved)}); plan again'
            )

    async def _goal_of(self, plan: Plan, exact: bool) -> Goal | None:
        if plan.action == Action.DELETE:
            return None
        if isinstance(plan._goal, Goal) and plan._goal.config is self._config:
            return plan._goal
        store = self._dispatcher.store
        revision: Revision | None = (
            plan._goal.revision
            if isinstance(plan._goal, Goal)
            else await store.draft(plan.namespace, plan.revision)
        )
        if revision is None:
            raise Missing("the plan has expired, or was made on another ledger; plan again")
        # The world, the plugins or the limits may have changed, though the ledger has not.
        stack = Stack(id=plan.stack_id or new_id(), namespace=plan.namespace, name=plan.stack)
        goal, state = Goal(revision, self._config), await self._load(stack)
        again = await self._plan(
            state, goal, Report(), plan.edits, Action(plan.action), None, False
        )
        if exact and (moved := {*map(_gist, again.steps)} ^ {*map(_gist, plan.steps)}):
            paths = sorted({path for path, *_ in moved})
            raise StalePlan(f"the same goal now needs other steps at {_few(paths)}; plan again")
        return goal


def _gist(step: Step) -> tuple[str, str, str]:
    return step.path, step.op, repr(step.differences)


def _listed(steps: Sequence[Step]) -> str:
    return _few([f"{step.op} {step.path}" for step in steps])


def _few(items: Sequence[str]) -> str:
    more = len(items) - _LISTED
    return ", ".join(items[:_LISTED]) + (f" and {more} more" if more > 0 else "")
