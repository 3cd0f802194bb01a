"""What an interrupted or repeated action must not do to a server's data."""

import anyio
import httpx
import pytest

from stoker import StackFailed
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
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


def lose_next_action(fake, *, arrives):
    def handle(request):
        if not request.url.path.endswith("/action"):
            return type(fake).handle(fake, request)
        del fake.handle
        if arrives:
            fake.handle(request)
        raise httpx.ReadTimeout("no answer", request=request)

    fake.handle = handle


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.parametrize(
    ("key", "action"), [("image", "rebuild"), ("admin_pass", "changePassword")]
)
async def test_an_action_that_got_no_answer_is_taken_once(stack, fake, nova, key, action, arrives):
    await stack.apply(template(server()))
    [instance] = nova.servers.values()
    for count, value in enumerate(("second", "third"), 1):
        fake[FakeGlance].add_image(value)
        lose_next_action(fake, arrives=arrives)
        await stack.apply(template(server(**{key: value})))
        assert [name for name, _ in instance.actions] == [action] * count


async def test_an_action_that_failed_unheard_fails_the_update(stack, fake, nova):
    await stack.apply(template(server()))
    nova.failing = {"changePassword"}
    lose_next_action(fake, arrives=True)
    assert "changePassword of the server" in await stack.failure(
        template(server(admin_pass="s3cret"))
    )
