"""Magnum's kinds."""

import anyio

from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.magnum import CLUSTERS, TEMPLATES, Magnum
from tests.openstack.fake.magnum import FakeMagnum
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds.base import (
    KEYS,
    NAME,
    Family,
    Kind,
    Listing,
    Prop,
    draw_name,
    given,
    ref,
    required,
)


def _template_fits(design, key, template):
    subnet = "fixed_subnet" in template and properties_of(design, template["fixed_subnet"])
    has_room = "docker_storage_driver" in template or "docker_volume_size" in template
    return has_room and (not subnet or subnet["network"] == template.get("fixed_network"))


async def _resize(session, cluster):
    await CLUSTERS.update(session, cluster.id, {"node_count": 5})
    await anyio.sleep(2)  # for a moment the cluster reads as it did before


_FLAVOR = required(given("m1.tiny", "m1.small"))

KINDS = {
    "cluster_template": Kind(
        "OS::Magnum::ClusterTemplate",
        {
            "name": NAME,
            "coe": required(["kubernetes"]),
            "image": required(given("kube")),
            "flavor": _FLAVOR,
            "master_flavor": _FLAVOR,
            "external_network": required(given("public")),
            "keypair": Prop(ref("key_pair"), 0.3),
            "fixed_network": Prop(ref("network"), 0.4),
            "fixed_subnet": Prop(ref("subnet"), 0.3),
            "docker_storage_driver": Prop(["overlay"], 0.7, default="devicemapper"),
            "docker_volume_size": Prop([3, 5], 0.5),
            "labels": Prop(KEYS, 0.3),
            "master_lb_enabled": Prop([False], default=True),
        },
        alias="OS::Magnum::BayModel",
        brings={"cluster": 0.6},
        fits=_template_fits,
        vanishing=("cluster template",),
    ),
    "cluster": Kind(
        "OS::Magnum::Cluster",
        {
            "cluster_template": required(ref("cluster_template")),
            "name": Prop(draw_name, 0.5),
            "keypair": Prop(ref("key_pair"), 0.3),
            "node_count": Prop([2, 3], 0.5, default=1, by_hand=_resize, guards=True),
            "master_count": Prop([], 0, default=1),
            "create_timeout": Prop([0, 90], default=60),
        },
        vanishing=("cluster",),
    ),
}

LISTINGS = [
    Listing(
        TEMPLATES, repeats=("uuid",), only=lambda project, own: own["project_id"] == project.id
    ),
    Listing(
        CLUSTERS,
        # Only a create uses the time limit, and the state tells which action came last.
        repeats=("uuid", "create_timeout", "status_reason", "stack_id"),
        generated=("name", "status"),
        derived=("status",),
        busy=".*_IN_PROGRESS",
    ),
]
FAMILY = Family(Magnum, KINDS, LISTINGS, (FakeMagnum,), given={"kube": IMAGES})
