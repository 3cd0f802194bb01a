"""Images, judged by what Glance then holds. These run on the real service too."""

import uuid

import pytest

from stoker import InvalidInput, StackFailed
from stoker_openstack.apis.glance import IMAGES, MEMBERS
from tests.openstack.stacks import template

DISK = {"location": "https://images.test/a", "disk_format": "raw", "container_format": "bare"}


def image(**properties):
    definition = {"type": "OS::Glance::WebImage", "properties": DISK | properties}
    return template() | {"resources": {"image": definition}}


async def test_members_follow_the_template(stack, session):
    async def members():
        return {each["member_id"] for each in await MEMBERS.under(stack.ids["image"]).list(session)}

    await stack.apply(image(visibility="shared", members=["a", "b"]))
    await stack.apply(image(visibility="shared", members=["c", "b"]))
    assert await members() == {"b", "c"}
    await stack.apply(image())
    await stack.apply(image(visibility="shared"))
    assert await members() == set()


async def test_a_protected_image_stays_until_it_is_no_longer(stack, session):
    await stack.apply(image(protected=True))
    with pytest.raises(StackFailed, match="protected"):
        await stack.delete()
    await IMAGES.update(session, stack.ids["image"], {"protected": False})


async def test_drift_is_seen_and_mended(stack, session):
    document = image(os_distro="debian", extra_properties={"a": "1"})
    await stack.apply(document)
    for change in {"os_distro": None}, {"a": "2"}:
        await IMAGES.update(session, stack.ids["image"], change | {"theirs": "x"})
        assert await stack.changes(document) == {"image": "update"}
        await stack.apply(document, refresh=True)
    live = await IMAGES.show(session, stack.ids["image"])
    assert (live["os_distro"], live["a"], live["theirs"]) == ("debian", "1", "x")


async def test_a_replacement_under_the_same_id_is_refused(stack, session):
    id = str(uuid.uuid4())
    await stack.apply(image(id=id))
    assert stack.ids["image"] == id
    assert "has the ID" in await stack.refusal(image(id=id, min_ram=1))
    await stack.apply(image())  # the ID that it has is as good as any other
    assert (await IMAGES.show(session, id))["status"] == "active"


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        ({"container_format": "ami"}, "holds only such a disk"),
        ({"members": ["a"]}, "shared"),
        ({"kernel_id": "vmlinuz"}, "kernel_id"),
        ({"extra_properties": {"min_ram": 1}}, "a property of its own"),
    ],
)
async def test_bad_properties_are_refused(stack, properties, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        await stack.plan(image(**properties))
