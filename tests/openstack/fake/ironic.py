"""Ironic: the ports of the node `metal`."""

import json

from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind, from_patch
from tests.openstack.fake.service import HttpError, route

PORTS = Kind(
    "/ports",
    None,
    dict.fromkeys(("uuid", "node_uuid", "address"), REQUIRED)
    | {"portgroup_uuid": None, "physical_network": None, "pxe_enabled": True, "is_smartnic": False}
    | {"extra": {}, "local_link_connection": {}},
    id_key="uuid",
    unique=("address",),
    computed={"internal_info": {}},
    update_method="PATCH",
    admin=True,
)


class FakeIronic(GenericFake):
    type = "baremetal"
    prefix = "/v1"
    microversions = ("1.1", "1.115")
    kinds = (PORTS,)

    def __init__(self, cloud):
        super().__init__(cloud)
        id = "1e52491b-323b-4d0c-854f-59cd98eb4dca"
        self.node = {"uuid": id, "name": "metal", "provision_state": "enroll", "maintenance": False}

    def error_body(self, error):
        return {"error_message": json.dumps({"faultcode": "Client", "faultstring": error.message})}

    def update_one(self, kind, call, id):
        return super().update_one(kind, from_patch(call), id)

    @route("GET", "/nodes/{}")
    def show_node(self, call, id):
        if id not in self.node.values():
            raise HttpError(404, f"Node {id} could not be found.")
        return self.node
