"""The download itself, which only the fake can be made to do."""

from tests.openstack.fake.glance import FakeGlance
from tests.openstack.glance.test_image import DISK, image


async def test_the_location_is_fetched_once(stack, fake):
    await stack.apply(image())
    assert fake[FakeGlance].downloads == [DISK["location"]]


async def test_a_dead_link_fails_at_once_and_leaves_no_protected_husk(stack, fake):
    fake[FakeGlance].dead_links.add(DISK["location"])
    assert "could not import" in await stack.failure(image(protected=True))
    await stack.delete()
    assert fake.leftovers() == []


async def test_a_cloud_that_does_not_download_is_foretold(stack, fake):
    fake[FakeGlance].import_methods.remove("web-download")
    assert "web-download" in await stack.refusal(image())


async def test_an_admin_hands_an_image_over_and_takes_it_back(admin_stack, admin_cloud, fake):
    await admin_stack.apply(image())
    await admin_stack.apply(image(owner="theirs", visibility="public"))
    images, id = fake[FakeGlance].images, admin_stack.ids["image"]
    assert images[id]["owner"] == "theirs"
    await admin_stack.apply(image(visibility="public"))
    assert images[id]["owner"] == (await admin_cloud.token()).project_id
