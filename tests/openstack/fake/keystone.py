"""Keystone beyond the login: its objects, grants and memberships. Only `admin` may use these."""

import uuid

from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.service import HttpError, route

_OWNED = {"domain_id": "default", "description": ""}
_DEFAULTS = {
    "domains": {"description": "", "enabled": True},
    "projects": _OWNED | {"enabled": True, "tags": [], "is_domain": False},
    "users": {"domain_id": "default", "enabled": True, "password_expires_at": None},
    "groups": _OWNED,
    "roles": {"domain_id": None},
    "regions": {"description": "", "parent_region_id": None},
    "services": {"enabled": True},
    "endpoints": {"enabled": True, "region_id": None},
}
_LONGEST_NAME = {"domains": 64, "projects": 64, "groups": 64, "users": 255, "roles": 255}
"""These are the kinds whose names are unique."""
_REFERENCES = {
    "domain_id": "domains",
    "parent_id": "projects",
    "parent_region_id": "regions",
    "region_id": "regions",
    "service_id": "services",
}
_KINDS = "{" + "|".join(_DEFAULTS) + "}"
_GRANT = "/{projects|domains}/{}/{users|groups}/{}/{roles}/{}"
_MEMBERSHIP = "/{groups}/{}/{users}/{}"


class FakeKeystone(FakeIdentity):
    """It starts with the domain `Default`, `RegionOne`, and the roles `member` and `reader`."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.objects = {kind: {} for kind in _DEFAULTS}
        self.links = set()
        """Grants and memberships, each as the steps of its path."""
        self.passwords = {}
        self._add("domains", id="default", name="Default")
        self._add("regions", id="RegionOne")
        for name in self.user_ids:
            self._add("projects", id=self.project_ids[name], name=name)
            self._add("users", id=self.user_ids[name], name=name)
        for name in ("member", "reader"):
            self._add("roles", name=name)
        self._given = {id for objects in self.objects.values() for id in objects}

    def leftovers(self):
        return ["/".join(each) for each in sorted(self.links)] + [
            f"{kind[:-1]} {each.get('name', id)}"
            for kind, objects in self.objects.items()
            for id, each in objects.items()
            if id not in self._given
        ]

    def dispatch(self, call):
        path = call.request.url.path.removeprefix(self.prefix).strip("/")
        if path and not path.startswith("auth/") and not call.is_admin:
            raise HttpError(403, "You are not authorized to perform the requested action.")
        return super().dispatch(call)

    @route("GET", f"/{_KINDS}")
    def list(self, call, kind):
        filters = ({"domain_id": None} if kind == "roles" else {}) | dict(call.query)
        # Only a recent Keystone obeys a limit.
        if filters.pop("limit", None) and kind == "regions":
            raise HttpError(400, "Regions take no limit.")
        return _listing(
            kind,
            (
                each
                for each in self.objects[kind].values()
                if all(each.get(key) == value for key, value in filters.items())
            ),
        )

    @route("GET", f"/{_KINDS}/{{}}")
    def show(self, call, kind, id):
        return {kind[:-1]: self._get(kind, id)}

    @route("POST", f"/{_KINDS}")
    def create(self, call, kind):
        fields = call.body[kind[:-1]]
        if fields.get("id") in self.objects[kind]:
            raise HttpError(409, f"The ID {fields['id']} is taken.")
        return 201, {kind[:-1]: self._add(kind, **fields)}

    @route("PATCH", f"/{_KINDS}/{{}}")
    def update(self, call, kind, id):
        found, fields = self._get(kind, id), call.body[kind[:-1]]
        if not fields:
            raise HttpError(400, "An update must have a field.")
        if fields.get("domain_id", found.get("domain_id")) != found.get("domain_id"):
            raise HttpError(400, "The domain cannot change.")
        return {kind[:-1]: self._store(kind, found | fields)}

    @route("DELETE", f"/{_KINDS}/{{}}")
    def delete(self, call, kind, id):
        if self._get(kind, id).get("enabled") and kind == "domains":
            raise HttpError(403, "The domain is enabled.")
        if self._referring("projects", parent_id=id) and kind == "projects":
            raise HttpError(403, "The project is no leaf.")
        if self._referring("endpoints", region_id=id):
            raise HttpError(403, "The region has endpoints.")
        self._remove(kind, id)

    @route("PUT", _GRANT)
    @route("PUT", _MEMBERSHIP)
    def link(self, call, *steps):
        for kind, id in zip(steps[::2], steps[1::2], strict=True):
            self._get(kind, id)
        self.links.add(steps)

    @route("DELETE", _GRANT)
    @route("DELETE", _MEMBERSHIP)
    def unlink(self, call, *steps):
        if steps not in self.links:
            raise HttpError(404, "Could not find the grant or the membership.")
        self.links.remove(steps)

    @route("GET", "/users/{}/groups")
    def groups_of(self, call, user):
        self._get("users", user)
        joined = (each[1] for each in sorted(self.links) if each[2:] == ("users", user))
        return _listing("groups", (self.objects["groups"][id] for id in joined))

    @route("GET", "/role_assignments")
    def assignments(self, call):
        grants = (each for each in sorted(self.links) if "roles" in each)
        return _listing(
            "role_assignments",
            (
                {"scope": {scope[:-1]: {"id": place}}, kind[:-1]: {"id": who}, "role": {"id": role}}
                for scope, place, kind, who, _, role in grants
                if not call.query
                or call.query.get(f"{kind[:-1]}.id") == who
                or call.query.get(f"scope.{scope[:-1]}.id") == place
            ),
        )

    @route("POST", "/users/{}/password")
    def change_password(self, call, id):
        if call.body["user"]["original_password"] != self.passwords.get(id):
            raise HttpError(401, "The request you have made requires authentication.")
        self.passwords[id] = call.body["user"]["password"]

    def _get(self, kind, id):
        if id not in self.objects[kind]:
            raise HttpError(404, f"Could not find {kind[:-1]}: {id}.")
        return self.objects[kind][id]

    def _referring(self, kind, **reference):
        return [id for id, each in self.objects[kind].items() if reference.items() <= each.items()]

    def _add(self, kind, **fields):
        made = {"id": uuid.uuid4().hex} | _DEFAULTS[kind] | fields
        if kind == "projects":
            made.setdefault("parent_id", made["domain_id"])
            if not self._get("domains", made["domain_id"])["enabled"]:
                raise HttpError(400, "The domain is disabled.")
        return self._store(kind, made)

    def _store(self, kind, found):
        for key, other in _REFERENCES.items():
            if found.get(key) and (key, found[key]) != ("parent_id", found.get("domain_id")):
                self._get(other, found[key])
        if kind in _LONGEST_NAME:
            self._check_name(kind, found)
        if "password" in found:
            self.passwords[found["id"]] = found.pop("password")
        if not found.get("default_project_id"):
            found.pop("default_project_id", None)
        self.objects[kind][found["id"]] = found
        return found

    def _check_name(self, kind, found):
        if not 0 < len(found["name"]) <= _LONGEST_NAME[kind]:
            raise HttpError(400, "The name is empty or too long.")
        for other in self.objects[kind].values():
            same = all(other.get(key) == found.get(key) for key in ("name", "domain_id"))
            if same and other["id"] != found["id"]:
                raise HttpError(409, f"The name {found['name']} is taken.")

    def _remove(self, kind, id):
        del self.objects[kind][id]
        self.links = {each for each in self.links if id not in each}
        for inner in ("projects", "users", "groups"):
            for each in self._referring(inner, domain_id=id):
                self._remove(inner, each)
        for each in self._referring("endpoints", service_id=id):
            self._remove("endpoints", each)
        for each in self._referring("regions", parent_region_id=id):
            self._remove("regions", each)


def _listing(key, items):
    return {key: [*items], "links": {"next": None, "previous": None}}
