"""Finds the stacks and revisions of one namespace, for the verbs of one caller."""

from __future__ import annotations

import re
from collections.abc import Callable

from stoker.converge.control.dispatcher import Dispatcher
from stoker.converge.runtime.session import EngineConfig
from stoker.engine.arguments import check_name
from stoker.engine.idempotency import Key
from stoker.errors import Conflict, Fault, InvalidInput, Missing
from stoker.ledger.records import Phase, Revision, Stack, new_id
from stoker.ledger.state import StackState
from stoker.plugin import did_you_mean

_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,254}")
_HINTS = 200
"""So many names are searched for one that is like a misspelt one."""


class Namespace:
    """The first argument of every verb's body: an open engine, and the caller's terms on it."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        config: EngineConfig,
        on_request: Callable[[str], object],
        key: Key | None = None,
    ) -> None:
        self.dispatcher, self.config, self.on_request = dispatcher, config, on_request
        self.store, self.name, self.key = dispatcher.store, config.namespace, key

    def with_key(self, key: Key | None) -> Namespace:
        return Namespace(self.dispatcher, self.config, self.on_request, key)

    async def look_up(self, name: str) -> Stack | None:
        check_name(name)
        return await self.store.find(self.name, name)

    async def find(self, name: str) -> Stack:
        """Raises `Missing`, with a hint."""
        if stack := await self.look_up(name):
            return stack
        hint = did_you_mean(name[:255], await self.store.names(self.name, _HINTS))
        raise Missing(f'there is no stack "{name}"' + (f"; {hint}" if hint else ""))

    async def find_last(self, name: str) -> Stack:
        """As `find`, but a name that no stack has now means the last stack that had it."""
        if stack := await self.look_up(name):
            return stack
        gone = await self.store.stacks(self.name, deleted=True, names=[name])
        return gone[-1] if gone else await self.find(name)

    async def load(self, stack: Stack) -> StackState:
        return await self.dispatcher.load(stack.id) or StackState(stack)

    async def load_path(self, stack: Stack, path: str) -> StackState:
        """Load only what leads to a path. If nothing is there, load all, which a hint needs."""
        loaded = await self.store.load_path(stack.id, path)
        if loaded and (state := StackState(*loaded)).at(path):
            return state
        return await self.load(stack)

    async def state_of(self, name: str) -> StackState:
        return await self.load(await self.find(name))

    def new_state(self, name: str) -> StackState:
        """The state of a stack that does not exist yet. Raises `InvalidInput` for a bad name."""
        if not _STACK_NAME.fullmatch(name):
            hint = "start with a letter; then use letters, digits, and _ . -"
            raise InvalidInput([Fault(f"{name!r} cannot be a stack's name", hint=hint)])
        return StackState(Stack(id=new_id(), namespace=self.name, name=name))

    async def last_revision(self, stack: Stack) -> Revision | None:
        """The goal or, where a rollback or a delete has emptied that, the last one asked for."""
        revision_id = stack.goal
        if not revision_id:
            history = await self.store.requests(stack.id)
            asked = [e.revision for e in history if e.revision and e.phase != Phase.REFUSED]
            revision_id = asked[-1] if asked else stack.fallback
        return await self.store.revision(stack.id, revision_id) if revision_id else None

    async def previous(self, stack: Stack, revision_id: str, *, good: bool = False) -> str:
        """The ID of the latest other revision that came before one."""
        requests = await self.store.requests(stack.id)
        tried = [each for each in requests if each.revision and each.phase != Phase.REFUSED]
        if any(each.revision == revision_id for each in tried):
            while tried[-1].revision != revision_id:
                tried.pop()
        for each in reversed(tried):
            if each.revision != revision_id and (each.phase == Phase.SUCCEEDED or not good):
                return each.revision
        raise Conflict(f'the stack "{stack.name}" has no earlier {"good " * good}revision')

    async def revision(self, stack: Stack, start: str) -> tuple[str, Revision]:
        """The one revision whose ID starts with the text, and its whole ID."""
        if not start:
            raise Conflict(f'the stack "{stack.name}" has no goal')
        check_name(start, "a revision")
        if revision := await self.store.revision(stack.id, start):
            return start, revision
        known = {each.revision for each in await self.store.requests(stack.id)}
        fitting = sorted(
            each for each in {*known, stack.goal, stack.good} if each.startswith(start)
        )
        if len(fitting) > 1:
            raise Conflict(f'several revisions start with "{start}": {", ".join(fitting)}')
        if fitting and (revision := await self.store.revision(stack.id, fitting[0])):
            return fitting[0], revision
        raise Missing(f'the stack "{stack.name}" has no revision "{start}"; see its history')
