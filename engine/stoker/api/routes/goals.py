"""The routes that change a stack. Each answers once its goal is in the ledger."""

from __future__ import annotations

import contextlib
import json
from collections.abc import AsyncIterator
from functools import partial

import anyio
from starlette.responses import Response

from stoker import Missing, Rejected, Run
from stoker.api import goal
from stoker.api.addresses import STACK, addressed_root
from stoker.api.call import Call, Endpoint, link
from stoker.api.errors import Refusal, json_response, unsupported
from stoker.api.inputs import Fields
from stoker.engine.transfer import read_export
from stoker.plugin import Json

_ACTIONS = ("suspend", "resume", "check", "cancel_update", "cancel_without_rollback")
_REST_OF_ADOPT = 1024
"""The bytes that are allowed for the other fields of a request to adopt."""


async def _create(call: Call) -> Response:
    body = await call.body((*goal.CREATE, "adopt_stack_data", "timeout"))
    if "timeout" in body:  # as `openstack stack adopt` spells it
        body.values.setdefault("timeout_mins", body.count("timeout"))
    name = body.text("stack_name")
    async with _refuse_if_name_taken(call, name), call.delegating(name):
        if "adopt_stack_data" in body:
            run = await _adopt(call, name, body)
        else:
            options = goal.start_options(body)
            plan = await call.tenant.plan(
                name, goal.source(body), save=False, **goal.plan_options(body)
            )
            options["if_revision"] = ""
            run = await call.tenant.start(plan, exact=False, **options)
    url = call.url("stacks", name, run.stack_id)
    return json_response(
        {"stack": {"id": run.stack_id, "links": [link(url)]}}, 201, {"Location": url}
    )


@contextlib.asynccontextmanager
async def _refuse_if_name_taken(call: Call, name: str) -> AsyncIterator[None]:
    """Report a name that is taken as Heat does. The engine itself decides who gets the name."""
    try:
        yield
    except Rejected:
        with contextlib.suppress(Missing):
            _, path = await call.tenant.locate(name)
            if not path:
                raise name_taken(name) from None
        raise


def name_taken(name: str) -> Refusal:
    return Refusal(409, f'there is already a stack "{name}"', "StackExists")


async def _adopt(call: Call, name: str, body: Fields) -> Run:
    source, options = goal.source(body, needs_template=False), goal.start_options(body)
    if source.template:
        raise unsupported("a template beside adopt_stack_data", "the data holds its own")
    if options["rollback"]:
        raise unsupported("rollback of an adopt", "leave disable_rollback true")
    data = body.get("adopt_stack_data", (str, dict))
    if isinstance(data, str):
        data = await read_export("adopt_stack_data", data, call.tenant.limits)
    if "tags" in body and isinstance(data, dict):
        data = data | {"tags": options["tags"]}
    if missing := [each for each in source.environments if each not in source.files]:
        raise Refusal(400, f'the environment file "{missing[0]}" is not in files')
    return await call.tenant.adopt(
        name,
        data,
        environments=[source.files[each] for each in source.environments],
        files={k: text for k, text in source.files.items() if k not in source.environments},
        parameters=body.get("parameters", dict, {}),
        timeout=options["timeout"],
    )


async def _update(call: Call) -> Response:
    stack, patch = await addressed_root(call, "updating"), call.request.method == "PATCH"
    body = await call.body(goal.UPDATE)
    async with call.delegating(stack.info.name):
        await call.tenant.apply(
            stack.root,
            goal.source(body, needs_template=not patch),
            **goal.plan_options(body, patch=patch),
            **goal.start_options(body, stack.info, patch),
        )
    return Response(status_code=202)


async def _delete(call: Call) -> Response:
    stack = await addressed_root(call, "deleting")
    async with call.delegating(stack.info.name):
        await call.tenant.delete(stack.root, timeout=stack.info.timeout)
    return Response(status_code=204)


async def _run_action(call: Call) -> None:
    stack, tenant = await addressed_root(call, "an action on"), call.tenant
    asked = await call.json()
    if not isinstance(asked, dict) or len(asked) != 1:
        raise Refusal(400, f"the body must name one action: {', '.join(_ACTIONS)}")
    (action,) = asked
    verbs = {"suspend": tenant.suspend, "resume": tenant.resume, "check": tenant.check}
    if action in verbs:
        with stack.conflict_if_in_progress():
            async with call.delegating(stack.info.name):
                await verbs[action](stack.root, timeout=stack.info.timeout)
    elif action == "cancel_update" and stack.info.status != "UPDATE_IN_PROGRESS":
        # The engine would roll a create back, and so delete all that it has made.
        raise unsupported(f"cancel_update of a stack that is {stack.info.status}")
    elif action in _ACTIONS:
        await tenant.cancel(stack.root, rollback=action == "cancel_update")
    else:
        raise unsupported(f'the action "{action}"', f"the actions are {', '.join(_ACTIONS)}")


def _check_adoptable(call: Call, data: Json) -> None:
    """Refuse an export that could not come back. Heat's client indents it and sends it as text."""
    if len(json.dumps(json.dumps(data, indent=2))) + _REST_OF_ADOPT > call.max_body:
        raise Refusal(
            413,
            f"to adopt this stack again would take a body past the limit of {call.max_body:,} "
            "bytes; raise --max-body, or use `stoker export` or `stoker abandon`",
            "RequestLimitExceeded",
        )


async def _export(call: Call) -> Json:
    stack = await addressed_root(call, "exporting")
    with stack.conflict_if_in_progress():
        data = await call.tenant.export(stack.root)
    await anyio.to_thread.run_sync(_check_adoptable, call, data)
    return data


async def _abandon(call: Call) -> Json:
    stack = await addressed_root(call, "abandoning")
    with stack.conflict_if_in_progress():
        data = await call.tenant.abandon(stack.root, save=partial(_check_adoptable, call))
    if call.trusts:
        await call.trusts.forget(call.who.project, stack.info.name)
    return data


ENDPOINTS = (
    Endpoint("POST", "/stacks", _create),
    Endpoint("PUT PATCH", STACK, _update),
    Endpoint("DELETE", STACK, _delete),
    Endpoint("POST", f"{STACK}/actions", _run_action),
    Endpoint("GET", f"{STACK}/export", _export, for_readers=False),
    Endpoint("DELETE", f"{STACK}/abandon", _abandon),
)
