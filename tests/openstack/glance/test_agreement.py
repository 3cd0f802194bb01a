"""What the types assume of Glance. The fake and the real service both pass these."""

import uuid

import pytest

from stoker.plugin import Ambiguous, NotFound
from stoker_openstack.apis.glance import IMAGES, MEMBERS, Glance
from stoker_openstack.client import Rejected
from tests.openstack.neutron.test_agreement import making


@pytest.fixture
async def make(session):
    async with making(session) as make:
        yield make


async def test_any_name_can_be_looked_up(session, make):
    name = f"in:{uuid.uuid4()},tiny"
    image = await make(IMAGES, name=name)
    assert await IMAGES.find(session, name) == image["id"]
    await make(IMAGES, name=name)
    with pytest.raises(Ambiguous):
        await IMAGES.find(session, name)
    with pytest.raises(NotFound):
        await IMAGES.find(session, "ubuntu:24.04")


async def test_an_id_serves_only_once(session, make):
    id = str(uuid.uuid4())
    await make(IMAGES, id=id)
    await IMAGES.delete(session, id)
    with pytest.raises(NotFound):
        await IMAGES.show(session, id)
    with pytest.raises(Rejected, match="409"):
        await make(IMAGES, id=id)


async def test_a_patch_sets_and_removes(session, make):
    id = (await make(IMAGES, a="1", b="1"))["id"]
    image = await IMAGES.update(session, id, {"a": "2", "b": None, "c/~d": "3", "min_ram": 4})
    assert [image.get(key) for key in ("a", "b", "c/~d", "min_ram")] == ["2", None, "3", 4]
    for body, status in ({"b": None}, "409"), ({"owner": None}, "403"), ({"a": 5}, "400"):
        with pytest.raises(Rejected, match=status):
            await IMAGES.update(session, id, body)


async def test_only_a_shared_image_has_members(session, make):
    id = (await make(IMAGES))["id"]
    members = MEMBERS.under(id)
    await members.create(session, {"member": "a"})
    with pytest.raises(Rejected, match="409"):
        await members.create(session, {"member": "a"})
    await IMAGES.update(session, id, {"visibility": "private"})
    with pytest.raises(Rejected, match="403"):
        await members.delete(session, "a")


async def test_an_image_with_no_data_cannot_be_deactivated(session, make):
    image = await make(IMAGES)
    assert image["status"] == "queued"
    with pytest.raises(Rejected, match="403"):
        await session.client(Glance).post(IMAGES.url(image["id"], "actions", "deactivate"), None)
