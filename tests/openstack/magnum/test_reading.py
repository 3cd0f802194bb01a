"""Clusters that are read together."""

from tests.openstack.fake.magnum import FakeMagnum
from tests.openstack.magnum.test_stacks import cluster


async def test_only_a_failed_cluster_is_read_alone_for_its_faults(stack, fake):
    document = cluster()
    document["resources"]["failed"] = document["resources"]["cluster"]
    await stack.apply(document)
    id = stack.ids["failed"]
    fake[FakeMagnum].stored["/clusters"][id] |= {"status": "UPDATE_FAILED", "status_reason": "no"}
    fake.requests.clear()
    assert (await stack.drift()).keys() == {"failed"}
    reads = [each for each in fake.calls() if "/clusters/" in each and "nodegroups" not in each]
    assert reads == ["GET /v1/clusters/detail", f"GET /v1/clusters/{id}"]
