"""What a snapshot and a restore refuse, and what becomes of a restored resource afterwards."""

import json
from dataclasses import replace

import anyio
import pytest

from stoker import Conflict, InvalidInput, Missing, Plan, StackFailed
from stoker_openstack.apis.cinder import BACKUPS
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import SERVERS
from tests.openstack.fake.background import later
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.nova import FakeNova
from tests.openstack.snapshots.test_stacks import named, rebuilds
from tests.openstack.stacks import template


def volume(size=1, more=""):
    return template(f"data: {{type: OS::Cinder::Volume, properties: {{size: {size}, {more}}}}}")


async def take(stack, document, **options):
    await stack.apply(document, **options)
    run = await stack.engine.snapshot(stack.name)
    await run.wait()
    return run.stack_id


async def restore(stack, snapshot, **options):
    plan = await stack.engine.plan_restore(stack.name, snapshot, **options)
    await (await stack.engine.start(Plan.from_json(plan.to_json()))).outputs()
    return {each.path: each.physical_id for each in await stack.engine.resources(stack.name)}


async def test_a_rebuild_and_a_detach_are_never_sent_together(stack, fake, monkeypatch):
    snapshot, answer = await take(stack, named("a")), fake.handle_async_request
    in_flight, counts = [], []

    async def slowly(request):
        is_change = request.method != "GET" and "/servers/" in request.url.path
        if is_change:
            in_flight.append(request)
            counts.append(len(in_flight))
            await anyio.sleep(5)
            in_flight.remove(request)
        return await answer(request)

    monkeypatch.setattr(fake, "handle_async_request", slowly)
    await restore(stack, snapshot)
    assert len(counts) > 2 and max(counts) == 1


async def test_a_protected_volume_is_not_overwritten(stack, fake):
    snapshot = await take(stack, volume())
    await stack.engine.protect(stack.name, "data")
    with pytest.raises(InvalidInput, match="protected"):
        await restore(stack, snapshot)
    await stack.engine.protect(stack.name, "data", False)
    assert not fake[FakeCinder].restores
    await restore(stack, snapshot)
    assert len(fake[FakeCinder].restores) == 1


async def test_a_volume_that_has_grown_is_restored_only_by_a_replacement(stack):
    snapshot = await take(stack, volume(1))
    await stack.apply(volume(2))
    with pytest.raises(InvalidInput, match="--replace"):
        await restore(stack, snapshot)
    assert await restore(stack, snapshot, replace=["data"]) != stack.ids
    assert await stack.changes(volume(1)) == {}


async def test_a_volume_that_cannot_be_updated_is_replaced_each_time(stack):
    document = template(
        "v: {type: AWS::EC2::Volume, properties: {AvailabilityZone: nova, Size: 1}}"
    )
    snapshot = await take(stack, document)
    ids = [stack.ids["v"], *[(await restore(stack, snapshot))["v"] for _ in range(2)]]
    assert len({*ids}) == 3
    assert await stack.changes(document) == {}


async def test_a_later_replacement_starts_from_the_template_and_not_the_copy(stack, fake):
    await restore(stack, await take(stack, named("a")))
    await stack.apply(named("a"), replace=["server"])
    server = await stack.engine.resource(stack.name, "server")
    await stack.apply(template("other: {type: OS::Heat::None}"))
    await stack.apply(named("a"))
    fresh = await stack.engine.resource(stack.name, "server")
    assert server.properties["image"] == fresh.properties["image"]


async def test_a_snapshot_whose_copy_failed_is_not_restored(stack, fake):
    fake[FakeCinder].failing.add("backup")
    snapshot = await take(stack, volume())
    with pytest.raises(Conflict, match="no whole copy of data"):
        await restore(stack, snapshot)
    await (await stack.engine.delete(snapshot)).outputs()
    assert not fake[FakeCinder].objects["backups"]


async def test_an_image_that_gets_no_data_fails_its_snapshot(stack, fake):
    fake[FakeNova].failing.add("createImage")
    snapshot = await take(stack, named("a"))
    assert "could not make an image" in (await stack.engine.stack(snapshot)).reason


async def test_a_rebuild_waits_for_a_volume_that_is_being_detached(stack, fake):
    snapshot = await take(stack, named("a"))
    nova, real = fake[FakeNova], fake[FakeNova].dispatch

    def dispatch(call):
        if "rebuild" in (call.body or ()):
            nova.dispatch = real
            volume = fake[FakeCinder].volumes[stack.ids["data"]]
            later(5, volume.update, status=volume["status"])
            volume["status"] = "detaching"
        return real(call)

    nova.dispatch = dispatch
    plan = await stack.engine.plan_restore(stack.name, snapshot)
    only_server = plan.edits._replace(restore={"server": plan.edits.restore["server"]})
    await (await stack.engine.start(replace(plan, edits=only_server), exact=False)).outputs()
    assert nova.dispatch == real


async def test_only_a_snapshot_of_that_stack_is_restored(stack):
    snapshot = await take(stack, volume())
    with pytest.raises(Conflict, match='and not of "other"'):
        await stack.engine.plan_restore("other", snapshot)
    with pytest.raises(Missing, match="is not a snapshot"):
        await stack.engine.plan_restore(stack.name, stack.name)
    assert [each.id for each in await stack.engine.snapshots(stack.name)] == [snapshot]


async def test_data_that_a_snapshot_would_lack_is_refused(stack):
    device = "{image: tiny, volume_size: 1, boot_index: 0, delete_on_termination: true}"
    properties = f"flavor: m1.tiny, networks: [], block_device_mapping_v2: [{device}]"
    await stack.apply(template(f"web: {{type: OS::Nova::Server, properties: {{{properties}}}}}"))
    with pytest.raises(Conflict, match="cannot hold web: Nova made a volume for it"):
        await stack.engine.snapshot(stack.name)


async def test_a_snapshot_shows_no_hidden_parameter(stack):
    document = volume(more="description: {get_param: key}")
    document["parameters"] = {"key": {"type": "string", "hidden": True}}
    snapshot = await take(stack, document, parameters={"key": "open-sesame"})
    engine = stack.engine
    views = [await engine.definition(snapshot), await engine.stack(snapshot)]
    views += [await engine.plan_restore(stack.name, snapshot), await engine.history(snapshot)]
    views.append(await engine.plan(snapshot, volume()))
    assert "open-sesame" not in json.dumps(views, default=repr)


def server(more=""):
    properties = f"image: tiny, flavor: m1.tiny, networks: [], {more}"
    return template(f"web: {{type: OS::Nova::Server, properties: {{{properties}}}}}")


async def test_a_replacement_that_is_rolled_back_leaves_the_restored_disk(stack, session):
    await restore(stack, await take(stack, server()))
    await stack.undo(server("user_data: new"))
    assert await rebuilds(session, stack.ids["web"]) == 1


async def test_recover_does_not_erase_again_what_was_restored(stack, fake, session):
    snapshot = await take(stack, named("a"))
    fake[FakeNova].failing.add("rebuild")
    with pytest.raises(StackFailed):
        await restore(stack, snapshot)
    assert len(fake[FakeCinder].restores) == 1
    fake[FakeNova].failing.clear()
    await (await stack.engine.recover(stack.name)).outputs()
    assert len(fake[FakeCinder].restores) == 1
    image = (await SERVERS.show(session, stack.ids["server"]))["image"]["id"]
    assert image in [each.physical_id for each in await stack.engine.resources(snapshot)]


async def test_a_new_source_still_replaces_a_restored_volume(stack):
    await restore(stack, await take(stack, volume()))
    assert await stack.steps(volume(more="image: tiny")) == {"data": "replace"}


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize(("of", "kind"), [("server", IMAGES), ("data", BACKUPS)], ids=range(2))
async def test_a_copy_that_is_gone_is_refused_by_the_plan(stack, session, of, kind, is_deleted):
    snapshot = await take(stack, named("a"))
    if is_deleted:
        await stack.delete()
    [copy] = (each for each in await stack.engine.resources(snapshot) if each.path.endswith(of))
    await kind.delete(session, copy.physical_id)
    await anyio.sleep(30)
    with pytest.raises(InvalidInput, match=copy.physical_id):
        await stack.engine.plan_restore(stack.name, snapshot)


async def test_a_group_that_rolls_is_restored_each_time(stack, fake):
    document = template("""
    group:
      type: OS::Heat::ResourceGroup
      update_policy: {rolling_update: {max_batch_size: 1}}
      properties: {count: 2, resource_def: {type: OS::Cinder::Volume, properties: {size: 1}}}
    """)
    snapshot = await take(stack, document)
    for times in (1, 2):
        await restore(stack, snapshot)
        assert len(fake[FakeCinder].restores) == 2 * times
    assert await stack.changes(document) == {}
