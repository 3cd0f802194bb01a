"""What an interrupted or repeated action must not do to a server's data."""

import anyio
import pytest

from stoker import StackFailed
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import server
from tests.openstack.stacks import template


@pytest.fixture
def nova(fake):
    return fake[FakeNova]


@pytest.mark.parametrize("status", ["ACTIVE", "ERROR"])
async def test_a_server_that_ran_after_its_create_failed_keeps_its_volumes(
    stack, fake, nova, status
):
    nova.build_time, cinder = 100, fake[FakeCinder]
    root = {"image": "tiny", "volume_size": 1}
    with pytest.raises(StackFailed):
        await stack.apply(template(server(image=None, block_device_mapping_v2=[root])), timeout=30)
    await anyio.sleep(100)
    [instance] = nova.servers.values()
    data = cinder.add_volume(instance.project, 1)["id"]
    instance.volumes[data], instance.status = ("/dev/vdb", False), status
    await stack.delete()
    assert not nova.servers and data in cinder.volumes and len(cinder.volumes) == 2
