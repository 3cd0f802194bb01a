"""The transport, and Keystone's login and catalog."""

import json
import uuid

import anyio
import httpx

from stoker_openstack import Cloud, Config
from tests.openstack.fake.service import Call, FakeService, HttpError, route

PASSWORD = "correct-horse"


class FakeIdentity(FakeService):
    """The users `demo` and `admin`, each in the project of its name."""

    type = "identity"
    prefix = "/v3"
    versioned_in_catalog = True

    def __init__(self, cloud):
        super().__init__(cloud)
        self.project_ids = {name: uuid.uuid4().hex for name in ("demo", "admin")}
        self.user_ids = {name: uuid.uuid4().hex for name in self.project_ids}
        self.application_credentials = {}
        """(user, secret) by ID."""
        self.tokens = {}
        """The user of each valid token. Clear it to expire them all."""
        self.logins = 0

    @route("POST", "/auth/tokens")
    def log_in(self, call):
        self.logins += 1
        auth = call.body["auth"]
        user = self._user(auth["identity"])
        project = auth.get("scope", {}).get("project", {"name": user})
        if user is None or (
            project.get("name") != user and project.get("id") != self.project_ids[user]
        ):
            raise HttpError(401, "The request you have made requires authentication.")
        token = uuid.uuid4().hex
        self.tokens[token] = user
        return self._describe(201, token)

    @route("GET", "/auth/tokens")
    def validate(self, call):
        return self._describe(200, call.request.headers["X-Subject-Token"])

    def _user(self, identity):
        proof = identity[identity["methods"][0]]
        if "secret" in proof:
            user, secret = self.application_credentials.get(proof.get("id"), (None, None))
            return user if secret == proof["secret"] else None
        if "user" not in proof:
            return self.tokens.get(proof["id"])
        name = proof["user"].get("name")
        return name if name in self.user_ids and proof["user"]["password"] == PASSWORD else None

    def _describe(self, status, token):
        user = self.tokens[token]
        about = {
            "issued_at": "2030-01-01T00:00:00.000000Z",
            "expires_at": "2030-01-01T01:00:00.000000Z",
            "user": {"id": self.user_ids[user], "name": user},
            "project": {"id": self.project_ids[user], "name": user},
            "catalog": self.cloud.catalog,
        }
        return httpx.Response(status, json={"token": about}, headers={"X-Subject-Token": token})


class FakeCloud(httpx.AsyncBaseTransport):
    """Holds the given services; `fake[FakeNeutron]` is one of them.

    `handle` also serves as a side effect for respx.
    """

    def __init__(self, *services):
        kinds = {kind.type: kind for kind in (FakeIdentity, *services)}
        self.services = {}
        for name, kind in kinds.items():
            self.services[name] = kind(self)
        self.catalog = [_entry(each) for each in self.services.values()]
        self.requests = []

    def __getitem__(self, kind):
        return self.services[kind.type]

    def config(self, user="demo", **options):
        auth = {"username": user, "password": PASSWORD, "project_name": user}
        defaults = {"auth_url": self[FakeIdentity].url, "auth": auth, "poll_interval": 0}
        return Config(**defaults | options)

    def connect(self, user="demo", **options):
        return Cloud(self.config(user, **options), transport=self)

    def leftovers(self):
        return [each for service in self.services.values() for each in service.leftovers()]

    def calls(self):
        """Each request so far, as `GET /v2.0/networks`."""
        return [f"{each.method} {each.url.path}" for each in self.requests]

    async def handle_async_request(self, request):
        await request.aread()
        await anyio.lowlevel.checkpoint()
        return self.handle(request)

    def handle(self, request):
        self.requests.append(request)
        service = self.services.get(request.url.host.removesuffix(".cloud.test"))
        if service is None:
            raise httpx.ConnectError("no such host", request=request)
        try:
            reply = service.dispatch(self._call(request, service))
        except HttpError as error:
            reply = (error.status, service.error_body(error))
        if not isinstance(reply, httpx.Response):
            status, body = reply if isinstance(reply, tuple) else (200 if reply else 204, reply)
            reply = httpx.Response(status, json=body)
        reply.headers["X-OpenStack-Request-ID"] = f"req-{uuid.uuid4()}"
        return reply

    def _call(self, request, service):
        identity = self[FakeIdentity]
        user = identity.tokens.get(request.headers.get("X-Auth-Token"))
        public = (request.method, request.url.path) in (("GET", "/"), ("POST", "/v3/auth/tokens"))
        if user is None and not (public or service.checks_tokens_itself):
            raise HttpError(401, "The request you have made requires authentication.")
        is_json = "json" in request.headers.get("Content-Type", "")
        asked = request.headers.get("OpenStack-API-Version", "").partition(" ")[2]
        return Call(
            request,
            json.loads(request.content) if is_json and request.content else request.content,
            user,
            identity.project_ids.get(user),
            tuple(map(int, asked.split("."))) if asked else (),
        )


def _entry(service):
    url = service.url + (service.prefix if service.versioned_in_catalog else "")
    endpoint = {"interface": "public", "region_id": "RegionOne", "url": url}
    return {"id": uuid.uuid4().hex, "type": service.type, "endpoints": [endpoint]}
