"""Zun: containers, with addresses but no ports."""

from tests.openstack.fake.background import later
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

_FIXED = (
    "image", "command", "environment", "labels", "workdir", "hostname", "image_driver",
    "image_pull_policy", "restart_policy", "interactive", "tty", "hints", "security_groups",
    "mounts", "nets",
)  # fmt: skip
CONTAINERS = Kind(
    "/containers",
    None,
    dict.fromkeys(_FIXED) | {"name": REQUIRED, "cpu": 1.0, "memory": 512},
    id_key="uuid",
    fixed=_FIXED,
    update_method="PATCH",
)


def _addresses(request):
    address = request.get("fixed_ip") or request.get("v4-fixed-ip") or "10.0.0.9"
    return {request["network"]: [{"addr": address, "port": "own", "preserve_on_delete": False}]}


class FakeZun(GenericFake):
    type = "container"
    prefix = "/v1"
    microversions = ("1.1", "1.40")
    kinds = (CONTAINERS,)
    outcome = "Running"
    """The state in which a create ends."""

    def error_body(self, error):
        return {"errors": [{"code": "container", "status": error.status, "detail": error.message}]}

    def check_write(self, kind, call, wanted, before):
        wanted["memory"] = str(wanted["memory"])
        if not before:
            if wanted["tty"] is not None and call.version < (1, 36):
                raise HttpError(400, "Invalid param tty because current request version is older.")
            held = {id: e for net in wanted["nets"] or () for id, e in _addresses(net).items()}
            wanted |= {"status": "Creating", "addresses": held}
            later(1, wanted.update, status=self.outcome if call.query.get("run") else "Created")

    @route("POST", "/containers/{}/network_{attach|detach}")
    def change_network(self, call, id, verb):
        held, network = self.lookup("/containers", id)["addresses"], call.query["network"]
        if (network in held) == (verb == "attach"):
            raise HttpError(400, f"Cannot {verb} the network {network}.")
        later(
            1,
            *(held.update, _addresses(call.query))
            if verb == "attach"
            else (held.pop, network, None),
        )

    @route("DELETE", "/containers/{}")
    def delete_container(self, call, id):
        status = self.lookup("/containers", id)["status"]
        if status == "Creating" or not call.query.get("stop"):
            raise HttpError(409, f"Cannot delete container {id} in {status} state")
        later(1, self.stored["/containers"].pop, id, None)
