"""Magnum: cluster templates, and clusters, which it records and changes only after it answers."""

import uuid

from tests.openstack.fake.background import later
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind, from_patch
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.service import HttpError, route

_SETTINGS = (
    "name", "coe", "image_id", "flavor_id", "master_flavor_id", "keypair_id", "server_type",
    "external_network_id", "fixed_network", "fixed_subnet", "dns_nameserver", "network_driver",
    "volume_driver", "docker_volume_size", "docker_storage_driver", "http_proxy", "https_proxy",
    "no_proxy", "tls_disabled", "registry_enabled", "master_lb_enabled", "floating_ip_enabled",
    "public",
)  # fmt: skip
TEMPLATES = Kind(
    "/clustertemplates",
    None,
    dict.fromkeys(_SETTINGS) | {"labels": {}},
    id_key="uuid",
    update_method="PATCH",
)
CLUSTERS = Kind(
    "/clusters",
    None,
    {"name": "omicron-3", "cluster_template_id": REQUIRED, "labels": {}}
    | dict.fromkeys(("keypair", "node_count", "master_count", "discovery_url", "create_timeout")),
    id_key="uuid",
    refers={"cluster_template_id": "/clustertemplates"},
    computed={"updated_at": None},
    states=("CREATE_IN_PROGRESS", "CREATE_COMPLETE"),
)


class FakeMagnum(GenericFake):
    type = "container-infra"
    prefix = "/v1"
    microversions = ("1.1", "1.14")
    kinds = (TEMPLATES, CLUSTERS)
    other_workers = 0
    """How many workers each cluster has in further node groups."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self._unrecorded = set()
        cloud[FakeGlance].add_image("kube")

    def error_body(self, error):
        return {"errors": [{"code": "client", "status": error.status, "detail": error.message}]}

    def check_write(self, kind, call, wanted, before):
        if (
            before
            and self.users_of(wanted["uuid"])
            and call.body not in ({"public": True}, {"name": wanted["name"]})
        ):
            raise HttpError(400, "It is referenced by one or multiple clusters.")
        if kind is CLUSTERS:
            self._unrecorded.add(wanted["uuid"])
            later(0.5, self._unrecorded.remove, wanted["uuid"])

    def lookup(self, path, id):
        return super().lookup(path, "" if id in self._unrecorded else id)

    def present(self, kind, found):
        more = {"node_count": found["node_count"] + self.other_workers} if kind is CLUSTERS else {}
        return found | more

    def update_one(self, kind, call, id):
        return super().update_one(kind, from_patch(call), id)

    @route("GET", "/clusters/{}/nodegroups")
    def node_groups(self, call, id):
        count = self.lookup("/clusters", id)["node_count"]
        return {"nodegroups": [{"role": "worker", "is_default": True, "node_count": count}]}

    @route("PATCH", "/clusters/{}")
    def resize(self, call, id):
        cluster, changes = self.lookup("/clusters", id), from_patch(call).body
        if changes.keys() != {"node_count"}:
            raise HttpError(400, "cannot change cluster property(ies)")
        later(0.5, cluster.update, changes)
        later(1, cluster.update, status="UPDATE_IN_PROGRESS", updated_at=str(uuid.uuid4()))
        later(3, cluster.update, status="UPDATE_COMPLETE")
        return 202, {"uuid": id}

    @route("DELETE", "/clusters/{}")
    def delete_cluster(self, call, id):
        later(0.5, self.lookup("/clusters", id).update, status="DELETE_IN_PROGRESS")
        later(1, self.stored["/clusters"].pop, id, None)
