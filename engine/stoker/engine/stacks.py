"""Every verb of an engine or a tenant, with its signature and what it does."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack

from stoker.catalog.catalog import Catalog
from stoker.converge.control import requests
from stoker.converge.control.dispatcher import Dispatcher
from stoker.converge.plan import Plan
from stoker.converge.runtime.context import storable
from stoker.converge.runtime.session import Clients, EngineConfig
from stoker.converge.runtime.size import stored_size
from stoker.converge.walk.edits import row_at
from stoker.engine import (
    definitions,
    from_heat,
    planning,
    queries,
    recovery,
    showing,
    snapshots,
    submit,
    transfer,
)
from stoker.engine.namespace import Namespace
from stoker.engine.options import ApplyOptions, PlanOptions, Refactors, StartOptions
from stoker.engine.run import Run, once
from stoker.engine.validation import Document
from stoker.engine.views import Definition, Output, ResourceInfo, RevisionDiff, RunInfo, StackInfo
from stoker.errors import Rejected
from stoker.ledger.records import Event
from stoker.plugin import Json, ResourceError
from stoker.template import Limits, Source

if TYPE_CHECKING:
    from stoker.engine.timeline.model import Timeline


class Stacks:
    """The stacks of one namespace. This is the one base of `Engine` and `Tenant`.

    Wherever a verb takes a stack's name, its ID will do, and the ID still works after a delete.
    A path, such as `web/0/server`, leads from the root stack through nested ones.
    """

    _config: EngineConfig
    _on_request: Callable[[str], object] = staticmethod(lambda request_id: None)
    """For the command: is given the ID of each request, before this engine posts or attends it."""

    @property
    def _dispatcher(self) -> Dispatcher:
        raise NotImplementedError

    @property
    def _space(self) -> Namespace:
        return Namespace(self._dispatcher, self._config, self._on_request)

    @property
    def catalog(self) -> Catalog:
        """The types, constraints and functions that may be used here."""
        return self._config.catalog

    @property
    def limits(self) -> Limits:
        return self._config.limits

    @property
    def clients(self) -> Clients:
        return self._config.clients

    # Planning

    async def plan(
        self,
        name: str,
        template: Source | Document | None = None,
        *,
        save: bool = True,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """What it would take to create or update a stack. Raises `Rejected` or a subclass.

        `save` keeps the plan and its revision in the ledger for a week, for `saved_plan`. A copy
        of the plan, such as one that has been through JSON, can be started only if it was saved.
        The plan itself holds no secret.
        """
        return await planning.plan(self._space, name, template, options, save)

    async def plan_rollback(
        self,
        name: str,
        to: str | None = None,
        *,
        moves: Mapping[str, str] | None = None,
        save: bool = True,
    ) -> Plan:
        """What it would take to go back to a revision, by default the last good one before this.

        `moves` gives the resources that have been renamed since their earlier paths.
        """
        return await planning.plan_rollback(self._space, name, to, save, moves)

    async def plan_delete(
        self, name: str, *, refactors: Refactors | None = None, save: bool = True
    ) -> Plan:
        """What a delete would remove. It needs no template, and asks no service.

        It is refused if `refactors` have yet to retain a resource, or to give it to another stack.
        """
        return await planning.plan_delete(self._space, name, save, refactors)

    async def plan_restore(
        self,
        name: str,
        snapshot: str,
        *,
        moves: Mapping[str, str] | None = None,
        replace: Sequence[str] = (),
        save: bool = True,
    ) -> Plan:
        """What it would take to go back to a snapshot's revision and data, even after a delete."""
        return await snapshots.plan_restore(self._space, name, snapshot, moves, replace, save)

    async def saved_plan(self, plan_id: str) -> Plan:
        """The plan that was saved with this `Plan.id`, by any engine on this ledger."""
        return await planning.saved_plan(self._space, plan_id)

    # Starting a run. Each returns once the owner has taken the request up, or raises its refusal.
    # One that is sent again with its `idempotency_key` gives the same run, and does nothing more.

    async def start(
        self,
        plan: Plan,
        *,
        exact: bool = True,
        idempotency_key: str | None = None,
        **options: Unpack[StartOptions],
    ) -> Run:
        """Carry a plan out.

        `exact` refuses if the plan would now come out otherwise, and any destruction not listed.
        Without it, the stack converges to the plan's goal from wherever it now is.
        """
        send = partial(submit.start, plan=plan, exact=exact, options=options)
        return await once(self._space, idempotency_key, ("start", plan, exact, options), send)

    async def apply(
        self,
        name: str,
        template: Source | Document | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[ApplyOptions],
    ) -> Run:
        """Create or update a stack: `plan`, and then `start` from wherever the stack is by then."""
        send = partial(submit.apply, name=name, template=template, options=options)
        return await once(self._space, idempotency_key, ("apply", name, template, options), send)

    async def delete(
        self, name: str, *, timeout: float | None = None, idempotency_key: str | None = None
    ) -> Run:
        """Delete a stack and every object that it made."""
        verb = requests.Delete(timeout=timeout)
        send = partial(submit.delete, name=name, verb=verb)
        return await once(self._space, idempotency_key, (verb.name, name, vars(verb)), send)

    async def rollback(
        self,
        name: str,
        to: str | None = None,
        *,
        timeout: float | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Converge to an earlier revision. See `plan_rollback`."""

        async def send(space: Namespace) -> Run:
            plan = await planning.plan_rollback(space, name, to)
            return await submit.start(space, plan, False, {"timeout": timeout})

        return await once(self._space, idempotency_key, ("rollback", name, to, timeout), send)

    async def snapshot(
        self,
        name: str,
        *,
        into: str | None = None,
        description: str = "",
        idempotency_key: str | None = None,
    ) -> Run:
        """Copy a stack's revision and data into a new stack, the snapshot, whose run this is."""
        send = partial(snapshots.take, name=name, into=into, description=description)
        return await once(self._space, idempotency_key, ("snapshot", name, into, description), send)

    async def restore(
        self,
        name: str,
        snapshot: str,
        *,
        timeout: float | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Converge to a snapshot, which erases the data written since. See `plan_restore`."""

        async def send(space: Namespace) -> Run:
            plan = await snapshots.plan_restore(space, name, snapshot, None, (), False)
            return await submit.start(space, plan, False, {"timeout": timeout})

        return await once(self._space, idempotency_key, ("restore", name, snapshot, timeout), send)

    async def suspend(
        self, name: str, *, timeout: float | None = None, idempotency_key: str | None = None
    ) -> Run:
        """Pause the stack's objects. It takes no update until it is resumed."""
        return await self._post(name, requests.Suspend(timeout=timeout), idempotency_key)

    async def resume(
        self, name: str, *, timeout: float | None = None, idempotency_key: str | None = None
    ) -> Run:
        """Let a suspended stack's objects run again."""
        return await self._post(name, requests.Resume(timeout=timeout), idempotency_key)

    async def check(
        self, name: str, *, timeout: float | None = None, idempotency_key: str | None = None
    ) -> Run:
        """Read the world. The run's `answer` says whether it has drifted, and `resources` how."""
        return await self._post(name, requests.Check(timeout=timeout), idempotency_key)

    async def cancel(
        self, name: str, *, rollback: bool = True, idempotency_key: str | None = None
    ) -> Run:
        """Stop the run that is under way, and go back to the last good revision or stay."""
        return await self._post(name, requests.Cancel(rollback=rollback), idempotency_key)

    async def recover(
        self,
        name: str,
        *,
        found: Mapping[str, str] | None = None,
        absent: Sequence[str] = (),
        agree: Callable[[Plan], bool] | None = None,
    ) -> Run:
        """Resume an interrupted run, or try a failed one again with the same options.

        `found` (path to ID) and `absent` first say what became of creates that are in doubt. If
        the retry would destroy what the failed run was not to, `agree` is given its plan. Unless
        that returns true, the retry is refused with `Conflict`.
        """
        return await recovery.recover(self._space, name, found or {}, absent or (), agree)

    async def attend(self, name: str) -> Run | None:
        """Run what is unfinished on a stack, as soon as no other engine does. Safe to repeat.

        A run that a person stopped is left for `recover`.
        """
        return await submit.attend(self._space, name)

    async def signal(
        self,
        name: str,
        path: str,
        data: Json = None,
        *,
        key: str = "",
        idempotency_key: str | None = None,
    ) -> Run:
        """Hand data to a resource. The run ends when any scaling that it causes has ended.

        With the `key` of a signal URL, it reaches that very object, and never its successor.
        """
        if stored_size(data, self.limits.signal_size) > self.limits.signal_size:
            raise Rejected(f"the signal is {self.limits.past('signal_size')} bytes")
        try:
            data = storable(data, "the signal")
        except ResourceError as error:
            raise Rejected(str(error)) from None
        return await self._post(
            name, requests.Signal(path=path, data=data, key=key), idempotency_key
        )

    async def _post(self, name: str, verb: requests.Verb, key: str | None) -> Run:
        send = partial(submit.post_verb, name=name, verb=verb)
        return await once(self._space, key, (verb.name, name, vars(verb)), send)

    # Changing the ledger alone

    async def clear_hook(self, name: str, path: str, hook: str | None = None) -> None:
        """Let a resource past the hook at which it waits."""
        await submit.post_verb(self._space, name, requests.ClearHook(path=path, hook=hook))

    async def mark_unhealthy(
        self, name: str, path: str, unhealthy: bool = True, reason: str = ""
    ) -> None:
        """Have the next apply replace a resource, or take that back."""
        mark = requests.Mark(path=path, unhealthy=unhealthy, reason=reason)
        await submit.post_verb(self._space, name, mark)

    async def protect(self, name: str, path: str = "", protected: bool = True) -> None:
        """Keep a resource and all within it, or a whole stack, from being deleted or replaced."""
        await submit.post_verb(self._space, name, requests.Protect(path=path, protected=protected))

    async def forget(
        self, name: str, path: str = "", *, physical_id: str | None = None
    ) -> tuple[ResourceInfo, ...]:
        """Drop a resource, or a whole stack, from the ledger. No object is touched."""
        verb = requests.Forget(path=path, physical_id=physical_id)
        return await submit.forget(self._space, name, verb)

    # Handing a stack over

    async def export(self, name: str) -> dict[str, Json]:
        """All that `adopt` needs, in the format of Heat's export. It holds the stack's secrets."""
        return await transfer.export(self._space, name)

    async def abandon(
        self, name: str, *, save: Callable[[dict[str, Json]], object] | None = None
    ) -> dict[str, Json]:
        """Export a stack, and drop it from the ledger. No object is touched, at any depth.

        `save` gets the data first, in a thread. If it raises, the stack stays.
        """
        return await transfer.abandon(self._space, name, save)

    async def adopt(
        self,
        name: str,
        data: Json,
        *,
        environments: Source | Sequence[Document] = (),
        files: Mapping[str, Document] | None = None,
        parameters: Mapping[str, Json] | None = None,
        timeout: float | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Take over a stack that Heat, or another stoker, exported. No object is touched.

        The environments, which a loader may have read into a `Source`, lie over the data's own.
        """
        asked = name, data, environments, files, parameters, timeout
        return await once(
            self._space, idempotency_key, ("adopt", asked), lambda it: transfer.adopt(it, *asked)
        )

    async def export_from_heat(self, name: str) -> dict[str, Json]:
        """What `adopt` needs of a stack in the cloud's Heat, read with its owner's rights alone.

        Where a hidden parameter's value cannot be found, `adopt` asks for it.
        """
        return await from_heat.export(self._space, name)

    async def let_go_in_heat(self, name: str) -> str:
        """Make Heat give up a stack that was adopted from it. No object is touched.

        The result says what is left to do in Heat, and is usually empty. It is safe to repeat.
        """
        return await from_heat.let_go(self._space, name)

    # Reading

    async def stacks(
        self, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[StackInfo]:
        """The root stacks, oldest first, without what they wait for or failed on."""
        return await queries.stacks(self._space, deleted, names)

    async def snapshots(self, name: str) -> list[StackInfo]:
        """A stack's snapshots, oldest first. Each is a root stack, and `delete` removes it."""
        return await snapshots.listed(self._space, name)

    async def stack(self, name: str, path: str = "", *, waiting: bool = True) -> StackInfo:
        """A root stack, or the nested stack at a path within it.

        Only the list of what it is `waiting` for takes a read of all its resources.
        """
        return await queries.stack(self._space, name, path, waiting)

    async def outputs(self, name: str, path: str = "") -> dict[str, Output]:
        """A stack's outputs as the last run left them, secrets included."""
        return await queries.outputs(self._space, name, path)

    async def resources(
        self, name: str, path: str = "", *, depth: int | None = None, reveal: bool = False
    ) -> list[ResourceInfo]:
        """The resources of a stack, each before its own members, down `depth` nested stacks.

        `reveal` leaves secrets unmasked, and gives private data too.
        """
        return await queries.resources(self._space, name, path, depth, reveal)

    async def resource(self, name: str, path: str) -> ResourceInfo:
        """The resource at a path."""
        state = await self._space.state_of(name)
        return showing.resource_info(state, row_at(state, path))

    async def metadata(self, name: str, path: str) -> Json:
        """A resource's metadata as its author wrote it, secret or not."""
        return await queries.metadata(self._space, name, path)

    def events(
        self, name: str, path: str = "", *, after: int | None = None, follow: bool = False
    ) -> AsyncGenerator[Event, None]:
        """The events after a cursor, of a stack or of a resource and all within it.

        With `follow`, it goes on until the stack is at rest, or is found to be interrupted. A
        deleted stack is still found by its name.
        """
        return queries.events(self._space, name, path, after, follow)

    async def history(self, name: str) -> list[RunInfo]:
        """Who asked for what, oldest first. A deleted stack is still found by its name."""
        return await queries.history(self._space, name)

    async def timeline(self, name: str, path: str = "", *, run: str | None = None) -> Timeline:
        """Where the time went in the last run, or in the one whose ID starts with `run`.

        A name that no stack has now means the last stack that had it.
        """
        return await queries.timeline(self._space, name, path, run)

    async def run(self, run_id: str) -> Run:
        """A handle on a run that any engine on this ledger has started."""
        return await queries.run(self._space, run_id)

    async def diff(self, name: str, old: str | None = None, new: str | None = None) -> RevisionDiff:
        """What differs between two revisions, by default the last two. An ID's start will do."""
        return await queries.diff(self._space, name, old, new)

    async def locate(self, stack_id: str) -> tuple[str, str]:
        """For a root or a nested stack: its root stack's ID, and its path within that."""
        return await definitions.locate(self._space, stack_id)

    async def definition(self, name: str, path: str = "") -> Definition:
        """What a root or nested stack was made from. Hidden parameters' values are masked."""
        return await definitions.definition(self._space, name, path)
