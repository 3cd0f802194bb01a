"""Posts a request, and defines `Run`, through which a caller follows it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Literal, cast

from stoker.converge.control.owner import Submission
from stoker.converge.control.requests import Cancel, Check, Verb
from stoker.converge.plan import Plan
from stoker.converge.planner.cache import PlanCache
from stoker.converge.runtime import tracing
from stoker.engine.arguments import as_cursor, check_options
from stoker.engine.idempotency import Key
from stoker.engine.namespace import Namespace
from stoker.engine.showing import outputs_of
from stoker.engine.views import RunInfo
from stoker.errors import Conflict, Missing, Rejected, StackFailed, StoreError, Superseded
from stoker.ledger import stored
from stoker.ledger.records import Event, Phase, Request, RunPhase, Stack, new_id
from stoker.ledger.store import RECORDS_LOST
from stoker.plugin import Json

PAGE = 500
"""Events are read from the ledger this many at a time, so a slow reader costs no memory."""


class Run:
    """A handle on one request. The run continues whether or not anyone waits for it."""

    def __init__(self, space: Namespace, request: Request) -> None:
        self._space, self._dispatcher = space.with_key(None), space.dispatcher
        self._request = request
        self.id = request.id
        self.stack_id = request.stack_id
        self.plan: Plan | None = None
        """The plan that it was started from, if this handle started it."""

    def __repr__(self) -> str:
        return f"<Run {self.id} {self._request.verb}>"

    async def _until(self, reached: Callable[[Request], bool]) -> Request:
        with self._dispatcher.watch.notifier(self.stack_id, "requests") as notifier:
            while not reached(await self._reload()):
                self._dispatcher.check(self.id)
                await notifier.wait()
        return self._request

    async def _reload(self) -> Request:
        if self._request.open:
            store = self._dispatcher.store
            if (request := await store.request(self.id)) is None:
                stack = await store.stack(self.stack_id)
                if stack and stack.last_event > self._request.first_event:
                    raise Missing(f"there is no run {self.id} any more")
                raise StoreError(RECORDS_LOST)
            self._request = request
        return self._request

    async def _taken_up(self) -> Request:
        if self._request.phase != Phase.QUEUED:
            return self._request
        return await self._until(lambda each: each.phase != Phase.QUEUED)

    async def cancel(self, *, rollback: bool = True, idempotency_key: str | None = None) -> Run:
        """Stop this run, as `Engine.cancel` does. If it has ended, raise `Conflict`."""
        check_options({"rollback": rollback})

        async def send(space: Namespace) -> Run:
            stack = await space.find(self.stack_id)
            return await post(space, stack, Cancel(rollback=rollback, run=self.id))

        return await once(self._space, idempotency_key, ("cancel run", self.id, rollback), send)

    async def info(self) -> RunInfo:
        """Return the run's present phase and status."""
        return run_info(await self._reload())

    async def wait(self) -> RunInfo:
        """Wait for the run to end, in any way. If the engine closes first, raise `Interrupted`."""
        return run_info(await self._until(lambda each: not each.open))

    async def outputs(self) -> dict[str, Json]:
        """Wait for the run, and return the outputs or raise `StackFailed` or `Superseded`."""
        info = await self.wait()
        if info.phase == "superseded":
            raise Superseded(info.reason)
        if info.phase != "succeeded":
            raise StackFailed(info.status, info.failures)
        stack = await self._dispatcher.store.stack(self.stack_id)
        return (
            {name: each.value for name, each in outputs_of(stack.outputs).items()} if stack else {}
        )

    async def events(self, after: int | None = None) -> AsyncGenerator[Event, None]:
        """Yield the run's events, from the first or after a cursor, until the run ends."""
        dispatcher, after = self._dispatcher, as_cursor(after)
        with dispatcher.watch.notifier(self.stack_id, "requests", "events") as notifier:
            while True:
                request = await self._reload()
                if request.phase != Phase.QUEUED:
                    after = max(after, request.first_event)
                    page = await dispatcher.store.events(self.stack_id, after, PAGE)
                    # A page may reach past the run's end, so the request is read again.
                    was_open, request = request.open, await self._reload()
                    for event in page:
                        if not request.open and event.cursor > request.last_event:
                            return
                        after = event.cursor
                        yield event
                    if len(page) == PAGE or (was_open and not request.open):
                        continue
                    if not request.open:
                        return
                dispatcher.check(self.id)
                await notifier.wait()


def run_info(request: Request) -> RunInfo:
    options = stored.OPTIONS.load(request.options)
    return RunInfo(
        request.id,
        request.stack_id,
        request.verb,
        cast(RunPhase, str(request.phase)),
        request.status,
        request.reason,
        tuple(request.failures),
        request.revision,
        request.actor,
        request.created,
        request.ended,
        request.message,
        request.commit,
        options.get("path", ""),
        _answer(request),
        options.get("protected", options.get("unhealthy")) is False,
    )


def _answer(request: Request) -> Literal["ok", "drifted", "unknown", ""]:
    if request.verb != Check.name or request.open or request.phase == Phase.REFUSED:
        return ""
    if request.phase == Phase.SUCCEEDED:
        return "ok"
    return "unknown" if request.inconclusive or request.phase == Phase.SUPERSEDED else "drifted"


async def once(
    space: Namespace, key: str | None, asked: object, send: Callable[[Namespace], Awaitable[Run]]
) -> Run:
    """Send a request, unless its key has been used. `asked` is its verb and its arguments."""
    if key is None:
        return await send(space)
    space = space.with_key(used := Key.of(space.name, key, asked))
    if (earlier := (await used.find(space.store))[1]) is None:
        try:
            return await send(space)
        except Rejected:  # as when the first copy has made this one's plan stale
            if (earlier := (await used.find(space.store))[1]) is None:
                raise
    return await accepted(space, earlier)


async def post(
    space: Namespace,
    stack: Stack,
    verb: Verb,
    revision_id: str = "",
    cache: PlanCache | None = None,
    *,
    is_new: bool = False,
    commit: str = "",
) -> Run:
    """Put a request in the stack's inbox, and wait until its owner has taken it up."""
    config, dispatcher, key = space.config, space.dispatcher, space.key
    request = Request(
        id=(await key.find(space.store))[0] if key else new_id(),
        stack_id=stack.id,
        verb=verb.name,
        revision=revision_id,
        options=verb.options(),
        actor=config.actor,
        message=config.message,
        commit=commit or config.commit,
        created=config.clock(),
    )
    if key:
        request.fingerprint = key.fingerprint
    if not config.works and (span := tracing.current_span_id()):
        request.span = span
    space.on_request(request.id)
    if config.works:
        await dispatcher.readers.start_sinks(config)
    submission = Submission(config, cache, tracing.current_context())
    revision = cache.goal.revision if cache else None
    posted = await dispatcher.post(request, submission, revision, stack if is_new else None)
    return await accepted(space, posted)


async def accepted(space: Namespace, request: Request) -> Run:
    """Wait until a stack's owner has taken a request up, and raise any refusal."""
    dispatcher, run = space.dispatcher, Run(space, request)
    if space.key and request.fingerprint != space.key.fingerprint:
        raise Conflict("this idempotency key was used for another request")
    if space.key and request.open and not dispatcher.is_submitted(request.id):
        # Its first sender may have died.
        dispatcher.attend(request, Submission(space.config, is_resumed=True))
        await dispatcher.wake(request.stack_id)
    try:
        request = await run._taken_up()
    finally:
        if not space.config.works:
            dispatcher.dismiss(request)
    if request.phase == Phase.REFUSED:
        raise stored.load_refusal(request)
    return run
