"""What an interrupted or repeated action must not do to the data of a server or a volume."""

import anyio
import httpx
import pytest

from stoker import StackFailed
from tests.openstack.fake.background import later
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import NETWORK, ref, server, volume
from tests.openstack.stacks import template

PLUGGED = server(networks=[{"subnet": ref("subnet")}])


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


@pytest.mark.parametrize("kind", [server, volume])
async def test_a_delete_that_is_tried_again_takes_a_new_snapshot(stack, fake, kind):
    def handle(request):
        if request.method == "DELETE":
            return httpx.Response(403, json={"forbidden": {"message": "It is locked."}})
        return type(fake).handle(fake, request)

    copies = fake[FakeGlance].images if kind is server else fake[FakeCinder].objects["backups"]
    stock = len(copies)
    await stack.apply(template(kind({"deletion_policy": "Snapshot"})))
    fake.handle = handle
    with pytest.raises(StackFailed, match="locked"):
        await stack.delete()
    assert (made := len(copies) - stock)
    del fake.handle
    await stack.delete()
    done = "active" if kind is server else "available"
    assert [each["status"] for each in copies.values()][stock:] == [done] * (made + 1)


async def test_a_snapshot_that_got_no_answer_is_taken_once(stack, fake):
    await stack.apply(template(server({"deletion_policy": "Snapshot"})))
    stock = len(fake[FakeGlance].images)
    lose_next_action(fake, arrives=True)
    await stack.delete()
    assert len(fake[FakeGlance].images) == stock + 1


async def test_a_backup_waits_for_one_that_is_under_way(stack, fake):
    await stack.apply(template(volume({"deletion_policy": "Snapshot"})))
    cinder = fake[FakeCinder]
    (live := cinder.volumes[stack.ids["volume"]])["status"] = "backing-up"
    run = await stack.engine.delete(stack.name)
    await anyio.sleep(30)
    assert not cinder.objects["backups"]
    live["status"] = "available"
    await run.outputs()
    assert len(cinder.objects["backups"]) == 1


@pytest.mark.parametrize("first", [PLUGGED, server()], ids=["create", "update"])
async def test_a_port_that_neutron_makes_late_is_used(stack, fake, first):
    def handle(request):
        if (request.method, request.url.path) != ("POST", "/v2.0/ports"):
            return type(fake).handle(fake, request)
        del fake.handle
        later(45, fake.handle, request)
        return httpx.Response(504)

    fake.handle = handle
    await stack.apply(template(NETWORK, first))
    await stack.apply(template(NETWORK, PLUGGED))
    await anyio.sleep(60)
    assert len([each for each in fake.leftovers() if each.startswith("port")]) == 1
