"""Octavia. A change holds its load balancer pending for the next few requests."""

import copy
import uuid

from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.service import FakeService, HttpError, route

# What a request may set, with its default.
FIELDS = {
    "loadbalancers": {
        "description": "", "vip_subnet_id": None, "vip_address": None, "provider": "amphora",
        "flavor_id": None, "availability_zone": None,
    },
    "listeners": {
        "description": "", "loadbalancer_id": None, "protocol": None, "protocol_port": None,
        "connection_limit": -1, "default_pool_id": None, "default_tls_container_ref": None,
        "sni_container_refs": [], "allowed_cidrs": None,
    },
    "pools": {
        "description": "", "loadbalancer_id": None, "listener_id": None, "protocol": None,
        "lb_algorithm": None, "session_persistence": None, "tls_enabled": False,
    },
    "members": {
        "address": None, "protocol_port": None, "weight": 1, "subnet_id": None,
        "monitor_address": None, "monitor_port": None,
    },
    "healthmonitors": {
        "pool_id": None, "type": None, "delay": None, "timeout": None, "max_retries": None,
        "http_method": "GET", "url_path": "/", "expected_codes": "200", "max_retries_down": 3,
    },
    "l7policies": {
        "description": "", "listener_id": None, "action": None, "redirect_pool_id": None,
        "redirect_url": None, "position": 1,
    },
    "rules": {"type": None, "compare_type": None, "key": None, "value": None, "invert": False},
}  # fmt: skip
_COMMON = {"name": "", "admin_state_up": True, "tags": []}
_PARENTS = {
    "listeners": ("loadbalancers", "loadbalancer_id"),
    "pools": ("loadbalancers", "loadbalancer_id"),
    "members": ("pools", "pool_id"),
    "healthmonitors": ("pools", "pool_id"),
    "l7policies": ("listeners", "listener_id"),
    "rules": ("l7policies", "l7policy_id"),
}
_UNIQUE = {
    "listeners": (("protocol_port",), "Another Listener on this Load Balancer is already using it"),
    "members": (("address", "protocol_port"), "Another member on this pool is already using it"),
    "healthmonitors": ((), "This pool already has a health monitor"),
}
TOP = "/lbaas/{loadbalancers|listeners|pools|healthmonitors|l7policies}"
NESTED = "/lbaas/(?:pools|l7policies)/{}/{members|rules}"


def _one(kind):
    return "l7policy" if kind == "l7policies" else kind[:-1]


def _ids(objects):
    return [{"id": each["id"]} for each in objects]


class FakeOctavia(FakeService):
    type = "load-balancer"
    prefix = "/v2"
    delay = 1
    """For how many further requests a change is pending."""
    outcome = "ACTIVE"
    """The state in which a change ends."""
    failures = 0
    """How many of the next changes end in ERROR, whatever `outcome` is."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.objects = {kind: {} for kind in FIELDS}
        self._pending = {}

    def leftovers(self):
        return [f"{_one(kind)} {id}" for kind, objects in self.objects.items() for id in objects]

    def error_body(self, error):
        if error.kind == "HTTPNotFound":
            return {"code": 404, "title": "Not Found", "description": ""}
        if error.kind == "NoParent":
            return {"code": 404, "title": "Bad Request", "description": error.message}
        return {"faultcode": "Client", "faultstring": error.message, "debuginfo": None}

    def dispatch(self, call):
        for balancer, (left, kind, found) in list(self._pending.items()):
            self._pending[balancer] = (left - 1, kind, found)
            if not left:
                del self._pending[balancer]
                deleting = found["provisioning_status"] == "PENDING_DELETE"
                self.objects["loadbalancers"][balancer]["provisioning_status"] = "ACTIVE"
                found["provisioning_status"] = "ERROR" if self.failures else self.outcome
                self.failures = max(self.failures - 1, 0)
                if deleting and found["provisioning_status"] == "ACTIVE":
                    self.remove(kind, found["id"])
        return super().dispatch(call)

    def get(self, kind, id, error_kind=""):
        if id not in self.objects[kind]:
            raise HttpError(404, f"{_one(kind).title()} {id} not found.", error_kind)
        return self.objects[kind][id]

    def where(self, kind, **fields):
        return [each for each in self.objects[kind].values() if fields.items() <= each.items()]

    def remove(self, kind, id):
        for child, (parent, key) in _PARENTS.items():
            for each in self.where(child, **{key: id}) if parent == kind else ():
                self.remove(child, each["id"])
        for listener in self.where("listeners", default_pool_id=id):
            listener["default_pool_id"] = None
        gone = self.objects[kind].pop(id)
        if port := gone.get("vip_port_id"):
            self.cloud[FakeNeutron].remove("ports", port)
        if kind == "l7policies":
            self._renumber(gone["listener_id"])

    def _renumber(self, listener, moved=None, position=None):
        """A position beyond the end is the last one."""
        policies = [
            each for each in self.where("l7policies", listener_id=listener) if each is not moved
        ]
        policies.sort(key=lambda each: each["position"])
        if moved:
            policies.insert((position or len(policies) + 1) - 1, moved)
        for number, each in enumerate(policies, 1):
            each["position"] = number

    def _balancer(self, kind, found):
        while kind in _PARENTS:
            kind, key = _PARENTS[kind]
            found = self.get(kind, found[key])
        return found

    def _require_stable(self, kind, found):
        balancer = self._balancer(kind, found)
        status = balancer["provisioning_status"]
        if balancer is found and status.startswith("PENDING"):
            raise HttpError(409, f"Invalid state {status} of loadbalancer resource {found['id']}")
        if balancer is not found and status != "ACTIVE":
            raise HttpError(
                409, f"Load Balancer {balancer['id']} is immutable and cannot be updated."
            )

    def _begin(self, kind, found, action):
        balancer = self._balancer(kind, found)
        balancer["provisioning_status"] = "PENDING_UPDATE"
        found["provisioning_status"] = f"PENDING_{action}"
        self._pending[balancer["id"]] = (self.delay, kind, found)

    def view(self, kind, found):
        shown, id = copy.deepcopy(found), found["id"]
        if "loadbalancer_id" in shown:
            shown["loadbalancers"] = [{"id": shown.pop("loadbalancer_id")}]
        if kind == "loadbalancers":
            shown |= {
                each: _ids(self.where(each, loadbalancer_id=id)) for each in ("listeners", "pools")
            }
        if kind == "listeners":
            shown["l7policies"] = _ids(self.where("l7policies", listener_id=id))
        if kind == "pools":
            del shown["listener_id"]
            shown["listeners"] = _ids(self.where("listeners", default_pool_id=id))
            shown["members"] = _ids(self.where("members", pool_id=id))
            for monitor in self.where("healthmonitors", pool_id=id):
                shown["healthmonitor_id"] = monitor["id"]
        if kind == "healthmonitors":
            shown["pools"] = [{"id": shown.pop("pool_id")}]
        if kind == "l7policies":
            shown["rules"] = _ids(self.where("rules", l7policy_id=id))
        return shown

    def _in(self, kind, parent):
        """The field that ties a member or a rule to the parent in its path."""
        if parent is None:
            return {}
        return {_PARENTS[kind][1]: self.get(_PARENTS[kind][0], parent, "NoParent")["id"]}

    @route("GET", TOP)
    def list(self, call, kind, parent=None):
        items = self.where(kind, project_id=call.project, **self._in(kind, parent))
        for key in set(call.query) - {"limit", "marker"}:
            field = "loadbalancer_id" if key == "load_balancer_id" else key
            if field not in {*FIELDS[kind], *_COMMON, "id"}:
                raise HttpError(400, "One or more of the filter arguments are invalid.")
            text = call.query[key]
            items = [
                each
                for each in items
                if text in map(str, each[field] if key == "tags" else [each[field]])
            ]
        return self.page(call, kind, [self.view(kind, each) for each in items])

    @route("GET", TOP + "/{}")
    def show(self, call, kind, id):
        return {_one(kind): self.view(kind, self.get(kind, id))}

    @route("POST", TOP)
    def create(self, call, kind, parent=None):
        given = _given(call, kind)
        made = copy.deepcopy(_COMMON | FIELDS[kind]) | given | self._in(kind, parent)
        made |= {"id": str(uuid.uuid4()), "project_id": call.project, "provisioning_status": ""}
        listener = self.get("listeners", made["listener_id"]) if made.get("listener_id") else None
        if kind == "pools" and listener:
            made["loadbalancer_id"] = listener["loadbalancer_id"]
        self._require_stable(kind, made)
        if kind in _UNIQUE:
            keys, message = _UNIQUE[kind]
            if self.where(kind, **{key: made[key] for key in (*keys, _PARENTS[kind][1])}):
                raise HttpError(409, message)
        if kind == "pools" and listener:
            if listener["default_pool_id"]:
                raise HttpError(409, "This listener already has a default pool")
            listener["default_pool_id"] = made["id"]
        if kind == "loadbalancers":
            self._give_address(made)
        self.objects[kind][made["id"]] = made
        if kind == "l7policies":
            self._renumber(made["listener_id"], made, given.get("position"))
        self._begin(kind, made, "CREATE")
        return 201, {_one(kind): self.view(kind, made)}

    def _give_address(self, balancer):
        neutron = self.cloud[FakeNeutron]
        subnet = neutron.get("subnets", balancer["vip_subnet_id"])
        wanted = {"subnet_id": subnet["id"], "ip_address": balancer["vip_address"]}
        port = neutron.add(
            "ports",
            balancer["project_id"],
            network_id=subnet["network_id"],
            fixed_ips=[wanted],
            name=f"octavia-lb-{balancer['id']}",
            device_id=f"lb-{balancer['id']}",
            device_owner="Octavia",
        )
        balancer.update(vip_port_id=port["id"], vip_address=port["fixed_ips"][0]["ip_address"])

    @route("PUT", TOP + "/{}")
    def update(self, call, kind, id):
        found, given = self.get(kind, id), _given(call, kind)
        self._require_stable(kind, found)
        if "action" in given:
            found.update(redirect_pool_id=None, redirect_url=None)
        defaults = _COMMON | FIELDS[kind]
        found.update({key: defaults[key] if each is None else each for key, each in given.items()})
        if kind == "listeners":
            found["allowed_cidrs"] = found["allowed_cidrs"] or None
        if kind == "rules" and found["type"] not in ("HEADER", "COOKIE"):
            found["key"] = None
        if "position" in given:
            self._renumber(found["listener_id"], found, given["position"])
        self._begin(kind, found, "UPDATE")
        return {_one(kind): self.view(kind, found)}

    @route("DELETE", TOP + "/{}")
    def delete(self, call, kind, id):
        found = self.get(kind, id)
        has_children = any(self.where(each, loadbalancer_id=id) for each in ("listeners", "pools"))
        if has_children and call.query.get("cascade") != "true":
            raise HttpError(400, f"Cannot delete Load Balancer {id} - it has children")
        self._require_stable(kind, found)
        if self.where("l7policies", redirect_pool_id=id):
            raise HttpError(409, f"Pool {id} is in use by L7 policy")
        self._begin(kind, found, "DELETE")

    @route("GET", NESTED)
    @route("POST", NESTED)
    def all_nested(self, call, parent, kind):
        return (self.list if call.request.method == "GET" else self.create)(call, kind, parent)

    @route("GET", NESTED + "/{}")
    @route("PUT", NESTED + "/{}")
    @route("DELETE", NESTED + "/{}")
    def one_nested(self, call, parent, kind, id):
        self._in(kind, parent)
        serve = {"GET": self.show, "PUT": self.update, "DELETE": self.delete}[call.request.method]
        return serve(call, kind, id)

    @route("GET", "/lbaas/providers")
    def providers(self, call):
        return {"providers": [{"name": "amphora"}, {"name": "octavia"}]}


def _given(call, kind):
    given = call.body[_one(kind)]
    for key in given.keys() - {*FIELDS[kind], *_COMMON, "project_id"}:
        raise HttpError(400, f"Unknown attribute for argument {_one(kind)}: {key}")
    return given
