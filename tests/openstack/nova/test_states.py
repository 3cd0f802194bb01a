"""Updates that depend on a server's state, a quota or an image, which only the fake can set."""

import pytest

from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import NETWORK, PORT, ref, server, volume
from tests.openstack.nova.test_server import ON_NETWORK, only
from tests.openstack.nova.test_stacks import ATTACHED
from tests.openstack.nova.test_updates import named
from tests.openstack.stacks import template


@pytest.fixture
def nova(fake):
    return fake[FakeNova]


@pytest.mark.parametrize(
    ("state", "change", "reason"),
    [
        ({"status": "ERROR"}, {"name": "new"}, "in state ERROR; get it running, or use --replace"),
        ({"status": "SUSPENDED"}, {"flavor": "m1.small"}, "cannot resize"),
        ({"status": "SHELVED_OFFLOADED"}, {"networks": ON_NETWORK}, "cannot change the ports"),
        ({"status": "SHUTOFF"}, {"admin_pass": "s3cret"}, "cannot change the password"),
        ({"locked": True}, {"metadata": {"a": "b"}}, "is locked"),
    ],
)
async def test_a_change_that_the_state_forbids_is_refused(stack, nova, state, change, reason):
    await stack.apply(template(NETWORK, server()))
    only(nova).set(**state)
    assert reason in await stack.refusal(template(NETWORK, server(**change)))
    only(nova).set(locked=False)


@pytest.mark.parametrize(
    "parts",
    [(NETWORK, PORT, server(networks=[{"port": ref("port")}])), (volume(), server(), ATTACHED)],
    ids=["port", "volume"],
)
async def test_a_server_in_error_is_deleted_to_free_what_it_holds(stack, nova, parts):
    await stack.apply(template(*parts))
    before, only(nova).status = stack.ids, "ERROR"
    await stack.apply(template(*parts), replace=["server"])
    assert {name for name in before if before[name] != stack.ids[name]} == {"server"}


async def test_a_server_in_error_leaves_with_its_attachment(stack, nova):
    await stack.apply(template(volume(), server(), ATTACHED))
    only(nova).status = "ERROR"
    await stack.apply(template(volume()))
    assert not nova.servers


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        ({"min_ram": 1024}, 'needs 1024 MiB of memory, and the flavor "m1.tiny" has 512'),
        ({"min_disk": 2}, "needs 2 GiB of disk"),
        ({"status": "deactivated"}, "is deactivated"),
    ],
)
@pytest.mark.parametrize("policy", ["REBUILD", "REPLACE"])
async def test_an_image_that_cannot_boot_is_refused(stack, fake, image, reason, policy):
    fake[FakeGlance].add_image("other", **image)
    await stack.apply(template(server()))
    assert reason in await stack.refusal(
        template(server(image="other", image_update_policy=policy))
    )


async def test_a_new_image_or_backup_is_destruction(stack, fake):
    fake[FakeGlance].add_image("other")
    await stack.apply(template(server(), volume()))
    backup = {
        "id": "b",
        "name": "nightly",
        "size": 1,
        "project": fake[FakeCinder].volumes[stack.ids["volume"]]["project"],
    }
    fake[FakeCinder].objects["backups"]["b"] = backup
    steps = await stack.steps(template(server(image="other"), volume(backup_id="nightly")))
    assert steps == {"server": "update, erase", "volume": "update, erase"}


@pytest.mark.parametrize("change", [{"image": "other"}, {"user_data": "new"}])
async def test_going_back_from_a_rebuild_that_never_began_erases_nothing(stack, fake, nova, change):
    fake[FakeGlance].add_image("other")
    await stack.apply(first := template(server(user_data_update_policy="REBUILD")))
    nova.failing = {"resize"}
    await stack.failure(
        template(server(user_data_update_policy="REBUILD", flavor="m1.small", **change))
    )
    assert await stack.steps(first) == {"server": "update"}
    await stack.apply(first)
    assert [name for name, _ in only(nova).actions] == ["resize"]


async def test_a_replacement_needs_room_in_the_quota(stack, fake, nova):
    nova.quota = fake[FakeCinder].quota = 1
    await stack.apply(document := template(server(), volume()))
    assert "quota of instances is 1" in await stack.refusal(document, replace=["server"])
    assert "quota of volumes is 1" in await stack.refusal(document, replace=["volume"])
    await stack.apply(template(named("renamed", server()), named("other", volume())))


async def test_a_server_that_is_deleted_first_needs_no_room(stack, nova):
    nova.quota, devices = 1, [{"volume_id": ref("volume")}]
    document = template(volume(image="tiny"), server(image=None, block_device_mapping_v2=devices))
    await stack.apply(document)
    await stack.apply(document, replace=["server"])


async def test_a_volume_that_loses_its_type_gets_the_default(stack, fake):
    await stack.apply(template(volume(volume_type="fast")))
    await stack.apply(template(volume()))
    assert fake[FakeCinder].volumes[stack.ids["volume"]]["volume_type"] == "__DEFAULT__"
