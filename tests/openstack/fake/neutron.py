"""Neutron's HTTP side. What its objects do is in `neutron_objects`."""

import copy

from tests.openstack.fake.neutron_objects import FIELDS, READ_ONLY, Objects, bad_request
from tests.openstack.fake.service import FakeService, HttpError, route

KINDS = "{" + "|".join(FIELDS) + "}"


def _one(kind):
    return kind.replace("-", "_")[:-1]


class FakeNeutron(Objects, FakeService):
    """It starts with the external networks `public` and `backup`, and the agents `a` and `b`."""

    type = "network"
    prefix = "/v2.0"
    extensions = ("router", "security-group", "extraroute-atomic")

    def __init__(self, cloud):
        FakeService.__init__(self, cloud)
        Objects.__init__(self)
        self.quotas = {}
        """The most objects of a kind, such as `routers`, that a project may have."""
        self.hosts = {}
        """The agents of each network and router."""
        for name, cidr in ("public", "203.0.113.0/24"), ("backup", "198.51.100.0/24"):
            network = self.add("networks", "operator", name=name, **{"router:external": True})
            self.add(
                "subnets", "operator", name=f"{name}-subnet", network_id=network["id"], cidr=cidr
            )

    def leftovers(self):
        given = {each["id"] for each in self.where("security-groups", name="default")}
        return [
            f"{_one(kind)} {each['id']}"
            for kind, objects in self.objects.items()
            for each in objects.values()
            if each["project_id"] != "operator"
            if each.get("security_group_id", each["id"]) not in given
        ]

    def error_body(self, error):
        return {"NeutronError": {"type": error.kind, "message": error.message, "detail": ""}}

    def _sees(self, call, found):
        network = self.objects["networks"].get(found.get("network_id") if "cidr" in found else None)
        is_open = any((network or found).get(key) for key in ("shared", "router:external"))
        return call.is_admin or found["project_id"] == call.project or is_open

    def _visible(self, call, kind, id):
        found = self.get(kind, id)
        if not self._sees(call, found):
            raise self.missing(kind, id)
        return found

    @route("GET", "/extensions")
    def list_extensions(self, call):
        return {"extensions": [{"alias": each} for each in self.extensions]}

    @route("GET", f"/{KINDS}")
    def list(self, call, kind):
        if kind == "security-groups":
            self.default_group(call.project)
        items = [
            self.view(kind, each) for each in self.objects[kind].values() if self._sees(call, each)
        ]
        for key in set(call.query) - {"limit", "marker", "fields"}:
            if key not in {
                *FIELDS[kind],
                "id",
                "description",
                "project_id",
                "tenant_id",
                "router_id",
            }:
                raise HttpError(
                    400, f"['{key}'] is invalid attribute for filtering", "HTTPBadRequest"
                )
            wanted = call.query.get_list(key)
            items = [each for each in items if any(text in wanted for text in _texts(each[key]))]
        return self.page(call, f"{_one(kind)}s", items)

    @route("GET", f"/{KINDS}/{{}}")
    def show(self, call, kind, id):
        return {_one(kind): self.view(kind, self._visible(call, kind, id))}

    @route("POST", f"/{KINDS}")
    def create(self, call, kind):
        [(key, given)] = call.body.items()
        made = []
        try:
            for fields in given if isinstance(given, list) else [given]:
                _check(call, kind, fields)
                if kind in self.quotas and self._count(call, kind) >= self.quotas[kind]:
                    raise HttpError(409, f"Quota exceeded for resources: {kind}.", "OverQuota")
                made.append(self.add(kind, fields.pop("tenant_id", call.project), **fields))
        except HttpError:
            for each in made:
                self.remove(kind, each["id"])
            raise
        views = [self.view(kind, each) for each in made]
        return 201, {key: views if isinstance(given, list) else views[0]}

    @route("PUT", f"/{KINDS}/{{}}")
    def update(self, call, kind, id):
        found, fields = self._visible(call, kind, id), call.body[_one(kind)]
        _check(call, kind, fields)
        for key in fields.keys() & READ_ONLY:
            raise bad_request(f"Cannot update read-only attribute {key}")
        if "mac_address" in fields and not call.is_admin:
            raise HttpError(
                403, "update_port:mac_address is disallowed by policy", "PolicyNotAuthorized"
            )
        return {_one(kind): self.view(kind, self.change(kind, found["id"], **fields))}

    @route("DELETE", f"/{KINDS}/{{}}")
    def delete(self, call, kind, id):
        found = self._visible(call, kind, id)
        owner = found.get("device_owner", "")
        if owner.startswith("network:"):
            raise HttpError(409, f"Port {id} has device owner {owner}.", "ServicePortInUse")
        if owner.startswith("compute:") and not call.is_admin:
            raise HttpError(403, "delete_port is disallowed by policy", "PolicyNotAuthorized")
        self.remove(kind, id)

    def _count(self, call, kind):
        return len(self.where(kind, project_id=call.project))

    @route("GET", "/quotas/{}/details")
    def quota(self, call, project):
        return {
            "quota": {
                _one(kind): {"limit": self.quotas.get(kind, -1), "used": self._count(call, kind)}
                for kind in FIELDS
            }
        }

    @route("PUT", f"/{KINDS}/{{}}/tags")
    def set_tags(self, call, kind, id):
        self._visible(call, kind, id)["tags"] = call.body["tags"][::-1]
        return call.body

    @route("PUT", "/routers/{}/{add|remove}_router_interface")
    def interface(self, call, id, verb):
        router = self._visible(call, "routers", id)
        port = (self.plug if verb == "add" else self.unplug)(router, **call.body)
        return {"id": id, "port_id": port["id"], "subnet_id": port["fixed_ips"][0]["subnet_id"]}

    @route("PUT", "/routers/{}/{add|remove}_extraroutes")
    def routes(self, call, id, verb):
        router, given = self._visible(call, "routers", id), call.body["router"]["routes"]
        for each in given if verb == "add" else ():
            if not self.reaches(router, each["nexthop"]):
                raise HttpError(400, "the nexthop is not connected with router", "InvalidRoutes")
        others = [each for each in router["routes"] if each not in given]
        router["routes"] = others + (given if verb == "add" else [])
        return {"router": copy.deepcopy(router)}

    @route("GET", "/{networks|routers}/{}/{dhcp|l3}-agents")
    def agents(self, call, kind, id, _):
        self._visible(call, kind, id)
        return {"agents": [{"id": each} for each in self.hosts.get(id, ())]}

    @route("POST", "/agents/{a|b}/{dhcp-networks|l3-routers}")
    def schedule(self, call, agent, _):
        [id] = call.body.values()
        self.hosts.setdefault(id, set()).add(agent)
        return 201, None

    @route("DELETE", "/agents/{a|b}/{dhcp-networks|l3-routers}/{}")
    def unschedule(self, call, agent, _, id):
        self.hosts[id].remove(agent)


def _texts(value):
    """The forms in which a filter matches a field."""
    if isinstance(value, list):
        pairs = (each.items() if isinstance(each, dict) else () for each in value)
        return [*map(str, value), *(f"{key}={text}" for each in pairs for key, text in each)]
    return [str(value)]


def _check(call, kind, fields):
    for key in fields.keys() - {*FIELDS[kind], "description", "tenant_id"}:
        raise bad_request(f"Unrecognized attribute(s) '{key}'")
    for key, value in fields.items():
        if value is None and isinstance(FIELDS[kind].get(key, ""), str | int):
            raise bad_request(f"Invalid input for {key}. Reason: 'None' is not valid.")
        if key.startswith("provider:") and not call.is_admin:
            raise HttpError(403, f"{key} is disallowed by policy", "PolicyNotAuthorized")
    if len(fields.get("description", "")) > 255:
        raise bad_request("Invalid input for description. It exceeds maximum length of 255.")
