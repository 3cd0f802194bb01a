"""stoker inside a FastAPI service: plan in one request, approve in another, and watch."""

import gc
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

from stoker import Conflict, Engine, Missing, Plan, Rejected, SQLiteStore, Tenant, plain


def tenant(name: str) -> Tenant:
    """A team has none of this service's credentials. Give it its own as `clients` or `settings`."""
    return engine.tenant(name, allow=["OS::Heat::*"])


engine = Engine(SQLiteStore("stacks.db"), resume=tenant)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    gc.set_threshold(2_000, 10, 50)  # a full collection stops the loop, so make them rare
    async with engine:
        yield


app = FastAPI(lifespan=lifespan)


def caller(team: str) -> Tenant:
    """A real service would check here that the caller belongs to the team."""
    return tenant(team)


Team = Annotated[Tenant, Depends(caller)]


@app.post("/{team}/stacks/{name}/plan")
async def plan(stacks: Team, name: str, template: Annotated[dict[str, Any], Body()]) -> Any:
    return (await stacks.plan(name, template)).to_json()


@app.post("/{team}/runs")
async def start(stacks: Team, approved: Annotated[dict[str, Any], Body()]) -> Any:
    return {"run": (await stacks.start(Plan.from_json(approved))).id}


@app.get("/{team}/runs/{run_id}/events")
async def events(stacks: Team, run_id: str, after: int | None = None) -> StreamingResponse:
    run = await stacks.run(run_id)
    lines = (json.dumps(plain(event)) + "\n" async for event in run.events(after))
    return StreamingResponse(lines, media_type="application/x-ndjson")


@app.exception_handler(Rejected)
async def refused(request: Request, error: Rejected) -> JSONResponse:
    status = 404 if isinstance(error, Missing) else 409 if isinstance(error, Conflict) else 400
    return JSONResponse({"error": str(error)}, status)
