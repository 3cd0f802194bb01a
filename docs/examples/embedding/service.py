"""stoker inside a FastAPI service, of which several workers share one ledger.

STATE_URL=postgresql://... LOGINS_URL=https://... uvicorn --factory service:from_env --workers 2
"""

import asyncio
import gc
import json
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Annotated, Any
from urllib.parse import quote

import httpx
from fastapi import Body, Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse

import stoker
from stoker import Caller, Clients, Conflict, Engine, Missing, Rejected, Run, Tenant, plain
from stoker.plugin import Busy
from stoker_openstack import Cloud, Config

WATCH_SECONDS = 5
"""A stream of events ends after this long, since a server's shutdown waits for every response."""


def from_env() -> FastAPI:
    gc.set_threshold(2_000, 10, 50)  # a full collection stops the loop, so make them rare
    return create_app(stoker.PostgresStore(os.environ["STATE_URL"]), openstack_login)


@asynccontextmanager
async def openstack_login(caller: Caller) -> AsyncIterator[list[object]]:
    """Give each plan and each run its team's own login. stoker stores no credential."""
    try:
        async with httpx.AsyncClient(base_url=os.environ["LOGINS_URL"]) as vault:
            login = (await vault.get(quote(caller.namespace, safe=""))).raise_for_status().json()
    except httpx.HTTPError:
        raise Busy("the team's login cannot be read now") from None
    async with Cloud(Config.load(login, {})) as cloud:
        yield [cloud]


def create_app(store: Any, clients: Clients, catalog: stoker.Catalog | None = None) -> FastAPI:
    engine = Engine(store, clients=clients, catalog=catalog, resume=lambda it: engine.tenant(it))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with engine:
            yield

    app = FastAPI(lifespan=lifespan)

    def caller(team: str, x_user: Annotated[str, Header()]) -> Tenant:
        """A real service would authenticate the user here, and check that they are in the team."""
        return engine.tenant(team, actor=x_user)

    Team, Key = Annotated[Tenant, Depends(caller)], Annotated[str, Header()]

    @app.post("/{team}/stacks/{name}/plans")
    async def plan(stacks: Team, name: str, template: Annotated[dict[str, Any], Body()]) -> Any:
        return (await stacks.plan(name, template)).to_json()

    @app.get("/{team}/plans/{plan_id}", response_class=PlainTextResponse)
    async def review(stacks: Team, plan_id: str) -> str:
        return stoker.plan_markdown(await stacks.saved_plan(plan_id))

    @app.post("/{team}/plans/{plan_id}/approval")
    async def approve(stacks: Team, plan_id: str, idempotency_key: Key) -> Any:
        approved = await stacks.saved_plan(plan_id)
        return {"run": (await stacks.start(approved, idempotency_key=idempotency_key)).id}

    @app.delete("/{team}/stacks/{name}")
    async def delete(stacks: Team, name: str, idempotency_key: Key) -> Any:
        return {"run": (await stacks.delete(name, idempotency_key=idempotency_key)).id}

    @app.get("/{team}/runs/{run_id}")
    async def show(stacks: Team, run_id: str) -> Any:
        return plain(await (await stacks.run(run_id)).info())

    @app.post("/{team}/runs/{run_id}/cancellation")
    async def cancel(stacks: Team, run_id: str, rollback: bool = True) -> Any:
        run, key = await stacks.run(run_id), f"cancel {run_id} {rollback}"
        return {"run": (await run.cancel(rollback=rollback, idempotency_key=key)).id}

    @app.get("/{team}/runs/{run_id}/events")
    async def events(stacks: Team, run_id: str, after: int | None = None) -> StreamingResponse:
        lines = watch(await stacks.run(run_id), after)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @app.exception_handler(Rejected)
    async def refused(request: Request, error: Rejected) -> JSONResponse:
        status = 404 if isinstance(error, Missing) else 409 if isinstance(error, Conflict) else 400
        return JSONResponse({"error": str(error)}, status)

    @app.exception_handler(Busy)
    @app.exception_handler(stoker.StokerError)
    async def unavailable(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"error": "try again, with the same key"}, 503)

    return app


async def watch(run: Run, after: int | None) -> AsyncIterator[str]:
    """Yield a run's events for a while. The client then asks again, with its last cursor."""
    until = asyncio.get_running_loop().time() + WATCH_SECONDS
    async with aclosing(run.events(after)) as events:
        with suppress(TimeoutError, StopAsyncIteration):
            while True:
                async with asyncio.timeout_at(until):
                    event = await anext(events)
                yield json.dumps(plain(event)) + "\n"
