"""Sets aside a request that keeps killing the process that resumes it.

An engine counts each attempt before it loads the stack, and clears the count when it lets go of
the stack in good order. So the attempts that it finds are those in which an engine died.
"""

from __future__ import annotations

from collections.abc import Callable

from stoker.advice import command
from stoker.converge.control.endings import abort
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.session import EngineConfig
from stoker.ledger.records import Request
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, Store, Writes
from stoker.plugin import Action

_IN_A_ROW = 3
"""A request is set aside after this many attempts in which no resource completed an action."""
_IN_ALL = 20
_EVENTS_READ = 1_000
_PROGRESS = {f"{action}_COMPLETE" for action in Action if action is not Action.CHECK}


async def is_exhausted(store: Store, request: Request, last_event: int, more: int = 0) -> bool:
    """Whether a request has had all its attempts, or will have after `more` that get nowhere."""
    attempts = [*request.attempts, *[last_event] * more]
    if not _IN_A_ROW <= len(attempts) < _IN_ALL:
        return len(attempts) >= _IN_ALL
    since = max(attempts[-_IN_A_ROW], last_event - _EVENTS_READ)
    events = await store.events(request.stack_id, since, _EVENTS_READ)
    return not any(each.kind == "status" and each.status in _PROGRESS for each in events)


async def count_attempt(
    store: Store, lease: Lease, config: EngineConfig, is_counted: Callable[[Request], bool]
) -> Writes | None:
    """Count an attempt at each chosen request, or set it aside. Return what that has written."""
    requests = list(filter(is_counted, await store.requests(lease.stack_id, only_open=True)))
    if not requests or (stack := await store.stack(lease.stack_id)) is None:
        return None
    state = StackState(stack)  # it has no rows, since loading them may be what kills
    for request in requests:
        if await is_exhausted(store, request, stack.last_event):
            abort(RunContext(state, config, run_id=request.id), request, _why(stack.name, request))
        else:
            request.attempts = [*request.attempts, stack.last_event]
            state.put_request(request)
    await store.commit(lease, writes := state.take_writes())
    return writes


def _why(stack: str, request: Request) -> str:
    return (
        f"this {request.verb} is set aside, because its engine died {len(request.attempts)} times "
        f"while going on with it. {command('resources', stack)} shows what was in progress. Mend "
        f"the cause and run {command('recover', stack)}, or apply or delete the stack"
    )
