"""Swift, with the middleware for temporary URLs and for versions."""

import hmac
import itertools
from email.utils import formatdate
from urllib.parse import unquote

import anyio
import httpx

from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.service import FakeService

KEY = "temp-url-key"


class FakeSwift(FakeService):
    """Every project shares the one account."""

    type = "object-store"
    prefix = "/v1/AUTH_test"
    versioned_in_catalog = True
    checks_tokens_itself = True
    page_size = 2

    def __init__(self, cloud):
        super().__init__(cloud)
        self.account = {}
        self.containers = {}
        """The headers of each, by name."""
        self.objects = {}
        """The headers and the content of each, by its container and then its name."""
        self.digests = ("sha256", "sha1")
        self.takes_container_keys = True
        self._writes = itertools.count()

    def leftovers(self):
        return [f"container {name}" for name in self.containers]

    def dispatch(self, call):
        request = call.request
        path = unquote(request.url.raw_path.decode().partition("?")[0])
        if path == "/info":
            return {"swift": {"max_meta_value_length": 256}}
        container, _, name = path.removeprefix(self.prefix)[1:].partition("/")
        token = request.headers.get("x-auth-token")
        if token not in self.cloud[FakeIdentity].tokens and not self._is_signed(
            call, path, container
        ):
            return httpx.Response(401, text="<html><h1>Unauthorized</h1></html>")
        given = {k: v for k, v in request.headers.items() if k.startswith("x-") and "_" not in k}
        if not container and request.method == "GET":
            return 200, [{"name": each} for each in sorted(self.containers)]
        if not container:
            return self._describe(self.account, given, "x-account-")
        if request.method == "PUT" and not name:
            status = 202 if container in self.containers else 201
            self.objects.setdefault(container, {})
            self._describe(self.containers.setdefault(container, {}), given, _OF_CONTAINER)
            return httpx.Response(status)
        if container not in self.containers:
            return _missing()
        if name:
            return self._object(request, container, name, given)
        return self._container(call, container, given)

    def _is_signed(self, call, path, container):
        keys = [self.account.get(f"x-account-meta-{KEY}")]
        if self.takes_container_keys:
            keys.append(self.containers.get(container, {}).get(f"x-container-meta-{KEY}"))
        methods = ("GET", "PUT") if call.request.method == "HEAD" else (call.request.method,)
        texts = [f"{each}\n{call.query.get('temp_url_expires')}\n{path}" for each in methods]
        return any(
            hmac.new(key.encode(), text.encode(), digest).hexdigest()
            == call.query.get("temp_url_sig")
            for key, text, digest in itertools.product(filter(None, keys), texts, self.digests)
        )

    def _describe(self, held, given, prefixes, **more):
        for name, value in given.items():
            if name.startswith(prefixes):
                held[name] = value
                if not value:
                    del held[name]
        return httpx.Response(204, headers=_encoded(held | more))

    def _container(self, call, container, given):
        objects = self.objects[container]
        if call.request.method == "DELETE":
            if objects:
                return httpx.Response(409, text="<html><h1>Conflict</h1></html>")
            del self.containers[container], self.objects[container]
            return None
        if call.request.method == "GET":
            prefix, marker = call.query.get("prefix", ""), call.query.get("marker", "")
            names = [each for each in sorted(objects) if each.startswith(prefix) and each > marker]
            return 200, [{"name": n} for n in names[: int(call.query.get("limit", self.page_size))]]
        counts = {
            "x-container-object-count": str(len(objects)),
            "x-container-bytes-used": str(sum(len(each[1]) for each in objects.values())),
        }
        return self._describe(self.containers[container], given, _OF_CONTAINER, **counts)

    def _object(self, request, container, name, given):
        objects, archive = self.objects[container], f"{len(name):03x}{name}/"
        has_versions = self.containers[container].get("x-versions-location") == container
        if request.method == "PUT":
            if name in objects and request.headers.get("if-none-match"):
                return httpx.Response(412)
            if name in objects and has_versions:
                objects[archive + objects[name][0]["x-timestamp"]] = objects[name]
            held = {key: each for key, each in given.items() if key.startswith("x-object-meta-")}
            held |= {"x-timestamp": f"{next(self._writes):016}", "last-modified": _date(1)}
            objects[name] = held, request.content
            return httpx.Response(201)
        if name not in objects:
            return _missing()
        if request.method == "DELETE":
            del objects[name]
            if earlier := [each for each in objects if has_versions and each.startswith(archive)]:
                objects[name] = objects.pop(max(earlier))
            return None
        held, content = objects[name]
        return httpx.Response(200, headers=held | {"date": _date(0)}, content=content)


_OF_CONTAINER = ("x-container-", "x-versions-location")


def _date(ahead):
    """Swift rounds the time of a write up, and that of a reply down."""
    return formatdate(int(anyio.current_time()) + ahead, usegmt=True)


def _encoded(headers):
    return {name: value.encode() for name, value in headers.items()}


def _missing():
    return httpx.Response(404, text="<html><h1>Not Found</h1></html>")
