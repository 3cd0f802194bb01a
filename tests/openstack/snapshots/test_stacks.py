"""A stack's snapshot and its restore, on the fakes and on the real services."""

from stoker_openstack.apis.cinder import BACKUPS, VOLUMES
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import SERVERS, Nova
from tests.openstack.stacks import template

STACK = """
server:
  type: OS::Nova::Server
  properties: {name: NAME, image: tiny, flavor: m1.tiny, networks: [{allocate_network: none}]}
data: {type: OS::Cinder::Volume, properties: {name: NAME, size: 1}}
attachment:
  type: OS::Cinder::VolumeAttachment
  properties: {instance_uuid: {get_resource: server}, volume_id: {get_resource: data}}
"""


def named(name):
    return template(STACK.replace("NAME", name))


async def rebuilds(session, server):
    log = await session.client(Nova).get(SERVERS.url(server, "os-instance-actions"))
    return sum(each["action"] == "rebuild" for each in log["instanceActions"])


async def test_a_restore_brings_back_the_revision_and_the_data_each_time(stack, session):
    engine = stack.engine
    await stack.apply(named("before"))
    ids, taking = stack.ids, await engine.snapshot(stack.name)
    await taking.outputs()
    copies = {each.type: each.physical_id for each in await engine.resources(taking.stack_id)}
    await stack.apply(named("after"))

    for times in (1, 2):
        plan = await engine.plan_restore(stack.name, taking.stack_id)
        assert {step.path for step in plan.steps if step.erases} == {"server", "data"}
        await (await engine.start(plan)).outputs()
        assert await rebuilds(session, ids["server"]) == times
    server, volume = (
        await SERVERS.show(session, ids["server"]),
        await VOLUMES.show(session, ids["data"]),
    )
    assert (server["name"], server["image"]["id"]) == ("before", copies["Stoker::Nova::Image"])
    assert (volume["name"], volume["status"]) == ("before", "in-use")

    # Neither the same template nor a later change erases the restored data.
    await (await engine.delete(taking.stack_id)).outputs()
    assert await stack.changes(named("before")) == {}
    await stack.apply(named("later"), no_destroy=True)
    assert stack.ids == ids
    assert not await BACKUPS.list(session) and not await IMAGES.list(session, visibility="private")


async def test_a_deleted_stack_comes_back_from_its_snapshot(stack, session):
    await stack.apply(named("a"))
    taking = await stack.engine.snapshot(stack.name)
    await taking.outputs()
    await stack.delete()
    await (await stack.engine.restore(stack.name, taking.stack_id)).outputs()
    [server], [image] = (
        await SERVERS.list(session),
        await IMAGES.list(session, visibility="private"),
    )
    assert server["image"]["id"] == image["id"]
    assert await stack.changes(named("a")) == {}
    await stack.delete()
    await (await stack.engine.delete(taking.stack_id)).outputs()
    assert not await VOLUMES.list(session) and not await BACKUPS.list(session)
