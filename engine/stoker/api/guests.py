"""What servers and alarms send with no user's token: signals, and polls for deployments.

Each request is matched to its resource through the ledger's index, so its cost does not depend on
the size of the stack. Besides stoker's own URLs, this answers those that Heat gave to the resources
of an adopted stack, with the credentials that Heat gave them.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Protocol
from xml.sax.saxutils import escape

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stoker import Engine, Tenant
from stoker.api import aws_signatures
from stoker.api.access import Authenticator
from stoker.api.errors import Refusal, json_response, not_found, unsupported
from stoker.api.inputs import check_length, check_names, check_path, read_json
from stoker.api.keystone import Keystone
from stoker.api.software.from_stacks import configs_to_run
from stoker.engine.views import IndexedResource
from stoker.ledger.server import signal_url
from stoker.plugin import Json

_MAX_SIGNAL = 1024 * 1024
_SENDS = ("POST", "PUT")


class Host(Protocol):
    """What these routes need of the `Api`."""

    url: str | None

    def unattended(self, namespace: str) -> Tenant: ...


class GuestRoutes:
    def __init__(self, engine: Engine, host: Host, auth: Authenticator, max_body: int) -> None:
        self._engine, self._host, self._auth = engine, host, auth
        self._limit = min(max_body, _MAX_SIGNAL)

    def routes(self) -> tuple[Route, ...]:
        return (
            Route(signal_url("", "{stack}", "{key}"), self._own_url, methods=["GET", *_SENDS]),
            # Heat's CloudFormation API may have been under any path.
            *(
                Route(f"/{{root:path}}v1/{kind}/arn:{{arn:path}}", self._signed_url, methods=_SENDS)
                for kind in ("signal", "waitcondition")
            ),
            Route("/{root}/v1/", self.cfn_poll),
        )

    async def _own_url(self, request: Request) -> Response:
        """The key in the URL is the only authentication."""
        check_length(request, self._limit)
        check_path(request)
        check_names(request.query_params, ("round",), "query parameter")
        found = await self._engine.addressed(*(request.path_params[k] for k in ("stack", "key")))
        if request.method in _SENDS:
            if request.query_params.get("round") not in (
                None,
                str(found.resource.data.get("round")),
            ):
                return json_response(None)  # it repeats the report of an earlier round
            return await self._signal(request, found)
        if "agent" not in found.resource.data and found.resource.physical_id:
            raise Refusal(405, "this URL takes signals only", headers={"Allow": "POST, PUT"})
        return json_response(await self._document(found), headers={"Cache-Control": "no-store"})

    async def _signal(self, request: Request, found: IndexedResource) -> Response:
        """Any content type is accepted, because `curl -d` sends that of a form."""
        if not found.takes_signals:
            raise not_found("no resource has that signal URL")
        data = await read_json(request, self._limit)
        if isinstance(data, dict) and "unset_hook" in data:
            raise unsupported("unset_hook through a signal URL", "send it with a token")
        tenant = self._host.unattended(found.namespace)
        await tenant.signal(found.root_id, found.resource.path, data, key=found.signal_key)
        return json_response(None)

    async def _document(self, server: IndexedResource) -> Json:
        """Return what a server's agent polls for. One that Heat set up is told its new URL."""
        configs = await configs_to_run(self._engine, server.namespace, server.resource.physical_id)
        document = {**server.metadata, "deployments": configs}
        agent = server.resource.data.get("agent", {})
        if agent.keys() & {"cfn", "heat"} and self._host.url:
            url = signal_url(self._host.url, server.root_id, server.signal_key)
            settings = {"collectors": ["request", "local"], "request": {"metadata_url": url}}
            document["os-collect-config"] = settings
        return document

    # The URLs that Heat handed out

    async def _holder(
        self, kind: str, credential: str, fits: Callable[[IndexedResource], bool] = bool
    ) -> IndexedResource | None:
        found = await self._engine.indexed(f"heat-{kind}:{credential}") if credential else []
        return next(filter(fits, found), None)

    async def _signed_url(self, request: Request) -> Response:
        check_length(request, self._limit)
        if found := await self._holder("signature", request.query_params.get("Signature", "")):
            return await self._signal(request, found)
        raise Refusal(403, "no adopted resource has that signed URL", "Forbidden")

    async def cfn_poll(self, request: Request) -> Response:
        """Answer cfn-hup or the `cfn` collector, which sign with an AccessKey or Heat's keys."""
        query, key = request.query_params, aws_signatures.access_key(request)
        if query.get("Action") != "DescribeStackResource":
            raise unsupported("that action of CloudFormation's API")

        def is_signed(secret: Json) -> bool:
            return bool(secret) and aws_signatures.is_signed(request, str(secret))

        def is_signer(server: IndexedResource) -> bool:
            settings = server.resource.data.get("agent", {}).get("cfn", {})
            return is_signed(settings.get("secret_access_key"))

        keys = await self._engine.indexed(f"access-key:{key}") if key else []
        if found := next((k for k in keys if is_signed(k.resource.data.get("secret_key"))), None):
            names = query.get("StackName", ""), query.get("LogicalResourceId", "")
            document = await self._metadata_for(found, *names)
        elif found := await self._holder("access-key", key, is_signer):
            document = await self._document(found)
        else:
            raise Refusal(403, "no access key or adopted server has signed that", "Forbidden")
        tags = "StackResourceDetail", "DescribeStackResourceResult", "DescribeStackResourceResponse"
        answer, text = (
            {"Metadata": document},
            f"<Metadata>{escape(json.dumps(document))}</Metadata>",
        )
        for tag in tags:
            answer, text = {tag: answer}, f"<{tag}>{text}</{tag}>"
        if query.get("ContentType") == "JSON":
            return json_response(answer)
        return Response(text, media_type="application/xml")

    async def _metadata_for(self, key: IndexedResource, stack: str, name: str) -> Json:
        """Return the metadata of a resource in an access key's own template, if its user may."""
        tenant, within = self._host.unattended(key.namespace), key.resource.path.rpartition("/")[0]
        info = await tenant.stack(key.root_id, within, waiting=False)
        listed = await tenant.resources(key.root_id, within, depth=0, reveal=True)
        members = {each.name: each for each in listed if not each.retired}

        def find(plugin: str, reference: str) -> Json:
            alike = (each for each in listed if each.plugin == plugin and not each.retired)
            return next((e.properties for e in alike if reference in (e.name, e.physical_id)), None)

        user = find("AWS::IAM::User", key.resource.properties["UserName"])
        policies = [
            find("OS::Heat::AccessPolicy", each)
            for each in (user["Policies"] if user else ())
            if isinstance(each, str)
        ]
        is_allowed = user and all(each and name in each["AllowedResources"] for each in policies)
        is_own_stack = stack == info.name or stack.rpartition("/")[2] == info.id
        if not (is_allowed and is_own_stack and name in members):
            raise Refusal(403, "the access key may not read that resource", "Forbidden")
        return await tenant.metadata(key.root_id, members[name].path)

    async def as_heats_user(self, request: Request) -> Response | None:
        """Answer a resource's own signal or poll, if it brings a login that Heat made for it."""

        def is_named(found: IndexedResource) -> bool:
            named = request.path_params["id"], request.path_params["resource"]
            return (found.resource.stack_id, found.resource.name) == named

        found = await self._holder("token", request.headers.get("x-auth-token", ""), is_named)
        if found is None and isinstance(self._auth, Keystone):
            about = (await self._auth.token_info(request))["token"]
            # Heat names the project of a stack's users after the project that owns the stack.
            owner = about.get("project", {}).get("name", "").partition("-")[0]
            found = await self._holder(
                "user", about["user"]["id"], lambda each: is_named(each) and each.namespace == owner
            )
        if found is None:
            return None
        if request.method == "POST":
            return await self._signal(request, found)
        if "agent" not in found.resource.data:
            return None
        return json_response({"metadata": await self._document(found)})
