"""The version documents and the health check, which need no token."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stoker.api.call import link, root_url
from stoker.api.errors import json_response
from stoker.plugin import Json


def _v1(request: Request) -> Json:
    return {"id": "v1.0", "status": "CURRENT", "links": [link(f"{root_url(request)}/v1/")]}


async def _versions(request: Request) -> Response:
    return json_response({"versions": [_v1(request)]}, 300)


async def _health(request: Request) -> Response:
    return Response()


def routes(cfn: Callable[[Request], Awaitable[Response]]) -> tuple[Route, ...]:
    """Return the routes. `cfn` answers CloudFormation's API, which shares the version's path."""

    async def version(request: Request) -> Response:
        """Describe version 1. openstacksdk asks here when its endpoint is not from a catalog."""
        if "Action" in request.query_params:
            return await cfn(request)
        return json_response({"version": _v1(request)})

    return (
        *(Route(path, _versions) for path in ("/", "/versions")),
        *(Route(path, version) for path in ("/v1", "/v1/")),
        Route("/healthcheck", _health),
    )
