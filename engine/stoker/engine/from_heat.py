"""The bodies of the verbs that reach a running Heat. `stacks.py` documents them."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from stoker.catalog.catalog import Unavailable
from stoker.converge.runtime.session import open_session
from stoker.converge.runtime.status import explain
from stoker.engine.arguments import check_name
from stoker.engine.namespace import Namespace
from stoker.errors import Conflict, Rejected
from stoker.plugin import HeatStacks, Json, ResourceError


@contextlib.asynccontextmanager
async def _heat(space: Namespace, name: str) -> AsyncIterator[HeatStacks]:
    async with open_session(space.config, name) as session:
        try:
            yield session.client(HeatStacks)
        except (ResourceError, Unavailable) as error:
            raise Rejected(explain(error)) from None


async def export(space: Namespace, name: str) -> dict[str, Json]:
    check_name(name)
    async with _heat(space, name) as heat:
        return await heat.export(name)


async def let_go(space: Namespace, name: str) -> str:
    state = await space.state_of(name)
    stack, history = state.stack, await space.store.requests(state.stack.id)
    if not stack.good or any(each.open for each in history):
        raise Conflict(f'the stack "{stack.name}" is {stack.status}, so Heat must keep it for now')
    if not stack.heat_id:
        raise Conflict(f'the stack "{stack.name}" was not adopted from Heat')
    async with _heat(space, stack.name) as heat:
        return await heat.let_go(stack.heat_id, lambda each: bool(state.known_as(each)))
