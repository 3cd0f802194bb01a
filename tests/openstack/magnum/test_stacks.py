"""Whole templates, judged by what Magnum then holds. These run on the real service too."""

from stoker_openstack.apis.magnum import CLUSTERS, TEMPLATES
from tests.openstack.stacks import template

SETTINGS = {
    "coe": "kubernetes",
    "image": "kube",
    "flavor": "m1.small",
    "master_flavor": "m1.small",
    "external_network": "public",
    "network_driver": "calico",
    "docker_storage_driver": "overlay",
    "labels": {"a": "b"},
}


def settings(type="ClusterTemplate", **more):
    return f"template: {{type: OS::Magnum::{type}, properties: {SETTINGS | more}}}"


def cluster(**more):
    given = {"cluster_template": {"get_resource": "template"}, **more}
    return template(
        settings(),
        f"cluster: {{type: OS::Magnum::Cluster, properties: {given}}}",
        outputs={"nodes": ["cluster", "node_count"]},
    )


async def test_a_cluster_grows_in_place(stack, session):
    assert await stack.apply(cluster()) == {"nodes": 1}
    ids = stack.ids
    assert await stack.apply(cluster(node_count=2)) == {"nodes": 2}
    live = await CLUSTERS.show(session, ids["cluster"])
    assert (live["status"], live["labels"]["a"]) == ("UPDATE_COMPLETE", "b")
    assert await stack.steps(cluster()) == {"cluster": "update, erase"}
    assert "master_count" in await stack.refusal(cluster(node_count=2, master_count=3))
    await stack.delete()
    assert await CLUSTERS.list(session) == []
    assert ids["template"] not in [each["uuid"] for each in await TEMPLATES.list(session)]


async def test_a_bay_model_becomes_a_template_unchanged(stack):
    mapped = template(settings(docker_storage_driver="devicemapper"))
    assert "needs a docker_volume_size" in await stack.refusal(mapped)
    await stack.apply(template(settings("BayModel")))
    assert await stack.steps(template(settings())) == {}
