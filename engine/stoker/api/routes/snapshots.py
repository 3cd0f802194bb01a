"""The routes for a stack's snapshots."""

from __future__ import annotations

from starlette.responses import Response

from stoker import StackInfo
from stoker.api.addresses import STACK, addressed_root
from stoker.api.call import Call, Endpoint, timestamp
from stoker.api.errors import Refusal
from stoker.engine.snapshots import new_name
from stoker.plugin import Json


def _shown(snapshot: StackInfo, data: Json = None) -> Json:
    action, _, state = snapshot.status.partition("_")
    return {
        "id": snapshot.id,
        "name": snapshot.description or None,
        "action": action,
        "status": state,
        "status_reason": snapshot.reason,
        "data": data,
        "creation_time": timestamp(snapshot.created),
    }


async def _find(call: Call, doing: str) -> tuple[StackInfo, StackInfo]:
    """Return the stack and the snapshot that a URL names."""
    stack, id = await addressed_root(call, doing), call.request.path_params["snapshot"]
    for each in await call.tenant.snapshots(stack.root):
        if each.id == id:
            return stack.info, each
    raise Refusal(404, f'the stack "{stack.info.name}" has no snapshot {id}', "EntityNotFound")


async def _create(call: Call) -> Json:
    stack, body = await addressed_root(call, "a snapshot of"), await call.body(("name",))
    into, description = new_name(stack.info.name), body.get("name", str, "")
    with stack.conflict_if_in_progress():
        async with call.delegating(into):
            run = await call.tenant.snapshot(stack.root, into=into, description=description)
    return _shown((await call.tenant.stack(run.stack_id))._replace(description=description))


async def _list(call: Call) -> Json:
    stack = await addressed_root(call, "the snapshots of")
    return {"snapshots": [*map(_shown, await call.tenant.snapshots(stack.root))]}


async def _show(call: Call) -> Json:
    stack, snapshot = await _find(call, "a snapshot of")
    copies = {
        each.path: {"type": each.type, "resource_id": each.physical_id, "status": each.status}
        for each in await call.tenant.resources(snapshot.id)
    }
    return {"snapshot": _shown(snapshot, {"id": stack.id, "name": stack.name, "resources": copies})}


async def _delete(call: Call) -> Response:
    _, snapshot = await _find(call, "a snapshot of")
    async with call.delegating(snapshot.name):
        await call.tenant.delete(snapshot.id)
    return Response(status_code=204)


async def _restore(call: Call) -> Response:
    stack, snapshot = await _find(call, "restoring")
    async with call.delegating(stack.name):
        await call.tenant.restore(stack.name, snapshot.id, timeout=stack.timeout)
    return Response(status_code=202)


_SNAPSHOT = f"{STACK}/snapshots/{{snapshot}}"
ENDPOINTS = (
    Endpoint("POST", f"{STACK}/snapshots", _create),
    Endpoint("GET", f"{STACK}/snapshots", _list),
    Endpoint("GET", _SNAPSHOT, _show),
    Endpoint("DELETE", _SNAPSHOT, _delete),
    Endpoint("POST", f"{_SNAPSHOT}/restore", _restore),
)
