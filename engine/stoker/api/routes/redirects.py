"""Redirects from a stack's name, ID or ARN to its address."""

from __future__ import annotations

import re
from functools import partial

from starlette.responses import Response

from stoker.api.addresses import look_up
from stoker.api.call import Call, Endpoint
from stoker.api.errors import not_found

_ANY = "GET POST PUT PATCH DELETE"
_PARTS = ("resources", "events", "template", "environment", "files", "outputs", "export")


async def _by_name(call: Call, part: str = "") -> Response:
    return await _redirect(call, call.params["name"], part)


async def _by_arn(call: Call) -> Response:
    pattern = rf"openstack:heat::{re.escape(call.who.project)}:stacks/[^/]+/([^/]+)"
    if not (arn := re.fullmatch(pattern, call.params["arn"])):
        raise not_found("that is not the ARN of a stack in this project", "EntityNotFound")
    return await _redirect(call, arn[1], "")


async def _redirect(call: Call, name_or_id: str, part: str) -> Response:
    info = (await look_up(call, name_or_id)).info
    location, query = call.url("stacks", info.name, info.id), call.request.query_params
    location += (part and f"/{part}") + (f"?{query}" if query else "")
    return Response(status_code=302, headers={"Location": location})


ENDPOINTS = (
    Endpoint(_ANY, "/stacks/arn:{arn:path}", _by_arn, None),
    Endpoint(_ANY, "/stacks/{name}", _by_name, None),
    Endpoint("POST", "/stacks/{name}/actions", partial(_by_name, part="actions"), None),
    *(
        Endpoint("GET", f"/stacks/{{name}}/{part}", partial(_by_name, part=part), None)
        for part in _PARTS
    ),
)
