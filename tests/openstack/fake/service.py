"""What each fake service extends: routes, errors, paging and the version document."""

import inspect
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

import httpx


class HttpError(Exception):
    def __init__(self, status, message, kind=""):
        self.status, self.message, self.kind = status, message, kind


class Call(NamedTuple):
    """One request, as a route sees it."""

    request: httpx.Request
    body: Any
    user: str
    project: str
    """The ID of the caller's project."""
    version: tuple[int, ...]
    """The microversion that was asked for, or ()."""

    @property
    def query(self):
        return self.request.url.params

    @property
    def is_admin(self):
        return self.user == "admin"


def compile_path(pattern):
    return re.compile(re.sub(r"\{(.*?)\}", lambda step: f"({step[1] or '[^/]+'})", pattern))


def route(method, pattern):
    """Serve a path below the version. `{}` matches one step, and `{a|b}` one of those.

    The method is given the call and those steps. It returns a body, `(status, body)`, None for
    204, or a response.
    """
    regex = compile_path(pattern)

    def register(function):
        function.routes = [*getattr(function, "routes", ()), (method, regex)]
        return function

    return register


class FakeService:
    type: str
    """In the catalog. It is served at `https://TYPE.cloud.test`."""
    prefix: str
    """The path of its version, such as `/v2.0`."""
    versioned_in_catalog = False
    checks_tokens_itself = False
    microversions = None
    """The oldest and the newest, such as `("2.1", "2.104")`."""
    page_size = 1000

    def __init__(self, cloud):
        self.cloud = cloud
        self.url = f"https://{self.type}.cloud.test"
        self._routes = [
            (method, regex, getattr(self, name))
            for name, function in inspect.getmembers(type(self), inspect.isfunction)
            for method, regex in getattr(function, "routes", ())
        ]
        self._routes.sort(key=lambda each: each[1].pattern.count("[^/]"))

    def leftovers(self):
        """What tests have made and not deleted, each as a short text."""
        return []

    def error_body(self, error):
        return {"error": {"code": error.status, "message": error.message}}

    def version_document(self, path):
        version = {
            "id": self.prefix[1:],
            "status": "CURRENT",
            "links": [{"rel": "self", "href": f"{self.url}{self.prefix}/"}],
        }
        if self.microversions:
            version["min_version"], version["version"] = self.microversions
        return {"version": version} if path else {"versions": [version]}

    def page(self, call, key, items, id_key="id"):
        """One page of a list, with a link to the next."""
        if marker := call.query.get("marker"):
            items = items[[each[id_key] for each in items].index(marker) + 1 :]
        limit = min(int(call.query.get("limit", self.page_size)), self.page_size)
        reply = {key: items[:limit]}
        if len(items) > limit:
            place = {"marker": items[limit - 1][id_key], "limit": limit}
            link = call.request.url.copy_merge_params(place)
            reply[f"{key}_links"] = [{"rel": "next", "href": str(link)}]
        return reply

    def dispatch(self, call):
        path = call.request.url.raw_path.decode().partition("?")[0].rstrip("/")
        if path in ("", self.prefix):
            return self.version_document(path)
        if call.version and self.microversions:
            newest = tuple(map(int, self.microversions[1].split(".")))
            if call.version > newest:
                raise HttpError(406, "This version is not supported by the API.")
        for method, regex, serve in self._routes if path.startswith(f"{self.prefix}/") else ():
            match = regex.fullmatch(path.removeprefix(self.prefix))
            if match and method == call.request.method:
                return serve(call, *map(unquote, match.groups()))
        raise HttpError(404, "The resource could not be found.", "HTTPNotFound")
