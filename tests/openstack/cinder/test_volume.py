"""Volumes and attachments, where the fake must misbehave or do what the test cloud cannot."""

import pytest

from stoker import InvalidInput, StackFailed
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import part, ref, server, volume
from tests.openstack.nova.test_stacks import ATTACHED
from tests.openstack.stacks import Stack, template

SNAPSHOT = {"deletion_policy": "Snapshot"}


@pytest.fixture
def cinder(fake):
    return fake[FakeCinder]


async def backup_of(stack, cinder, **properties):
    other = Stack(stack.engine)
    await other.apply(template(volume(SNAPSHOT, **properties)))
    await other.delete()
    return [*cinder.objects["backups"]][-1]


async def test_a_smaller_size_is_refused(stack):
    await stack.apply(template(volume(size=2)))
    with pytest.raises(InvalidInput, match="cannot shrink, and this one has 2 GiB"):
        await stack.plan(template(volume(size=1)))


async def test_a_rollback_keeps_a_volume_that_has_grown(stack, cinder):
    await stack.apply(template(volume()))
    broken = part("broken", "OS::Heat::TestResource", {"depends_on": "volume"}, fail=True)
    with pytest.raises(StackFailed, match="cannot shrink"):
        await stack.apply(template(volume(size=2), broken), rollback=True)
    assert {id: each["size"] for id, each in cinder.volumes.items()} == {stack.ids["volume"]: 2}
    await stack.apply(template(volume(size=2)))


async def test_a_volume_that_someone_grew_is_never_replaced_for_it(stack, cinder):
    await stack.apply(template(volume()))
    cinder.volumes[stack.ids["volume"]]["size"] = 5
    run = await stack.engine.apply(stack.name, template(volume()), refresh=True)
    assert any(["grown to 5 GiB" in each.reason async for each in run.events()])
    assert "this one has 5 GiB" in await stack.refusal(template(volume(size=2)))
    await stack.apply(template(volume(size=5)))
    assert [each["size"] for each in cinder.volumes.values()] == [5]


@pytest.mark.parametrize("newest", ["3.71", "3.41"])
async def test_an_old_cinder_grows_it_while_it_is_detached(stack, fake, cinder, newest):
    cinder.microversions = ("3.0", newest)
    for size in (1, 2):
        await stack.apply(template(server(), volume(size=size), ATTACHED))
    [live] = cinder.volumes.values()
    assert (live["size"], live["status"]) == (2, "in-use")
    assert any(each.startswith("DELETE") for each in fake.calls()) == (newest == "3.41")


async def test_a_backup_outlives_it_and_is_restored(stack, cinder):
    first = await backup_of(stack, cinder, size=3, name="old", metadata={"was": "old"})
    second = await backup_of(stack, cinder, size=3)
    assert cinder.volumes == {}
    restored = {"size": None, "name": "new", "metadata": {"is": "new"}}
    for backup in (first, second):
        await stack.apply(template(server(), volume(**restored, backup_id=backup), ATTACHED))
        [live] = cinder.volumes.values()
        assert (live["size"], live["name"], live["metadata"]) == (3, "new", {"is": "new"})
    assert (cinder.restores, live["status"]) == ([(second, live["id"])], "in-use")


async def test_a_failed_backup_keeps_the_volume(stack, cinder):
    await stack.apply(template(volume(SNAPSHOT)))
    cinder.failing = {"backup"}
    with pytest.raises(StackFailed, match="the volume is kept, since its backup failed"):
        await stack.delete()
    assert [each["status"] for each in cinder.volumes.values()] == ["available"]
    cinder.failing = set()
    await stack.delete()
    assert [each["status"] for each in cinder.objects["backups"].values()] == ["available"]


async def test_a_new_type(stack, cinder):
    await stack.apply(template(volume()))
    cinder.failing = {"retype"}
    assert "could not retype" in await stack.failure(template(volume(volume_type="fast")))
    cinder.failing = set()
    await stack.apply(template(volume(volume_type="fast")))
    assert [each["volume_type"] for each in cinder.volumes.values()] == ["fast"]


async def test_a_volume_in_error_is_replaced(stack, cinder):
    cinder.failing = {"create"}
    assert "is in state error" in await stack.failure(template(volume()))
    cinder.failing = set()
    await stack.apply(template(volume()))
    assert [each["status"] for each in cinder.volumes.values()] == ["available"]


async def test_attributes_are_text_as_in_heat(stack):
    names = ("size", "bootable", "encrypted", "metadata", "metadata_values", "attachments_list")
    outputs = {name: ["volume", name] for name in names}
    got = await stack.apply(template(volume(metadata={"a": "b"}), outputs=outputs))
    assert [got[name] for name in names] == ["1", "false", "False", '{"a": "b"}', {"a": "b"}, []]


async def test_an_attachment_stands_for_its_volume_and_follows_a_new_server(stack, cinder):
    for data in ("first", "second"):
        document = template(server(user_data=data), volume(), ATTACHED)
        got = await stack.apply(document | {"outputs": {"id": {"value": ref("attachment")}}})
        [place] = cinder.volumes[got["id"]]["attachments"]
        assert place["server_id"] == stack.ids["server"]


async def test_an_attach_or_a_detach_that_nova_drops_fails(stack, fake):
    fake[FakeNova].failing = {"attach"}
    assert "could not attach" in await stack.failure(template(server(), volume(), ATTACHED))
    fake[FakeNova].failing = {"detach"}
    await stack.apply(template(server(), volume(), ATTACHED))
    assert "is it mounted?" in await stack.failure(template(server(), volume()))
    fake[FakeNova].failing = set()
    await stack.delete()
    assert fake.leftovers() == []
