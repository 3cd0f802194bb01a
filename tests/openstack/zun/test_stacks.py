"""Whole templates, judged by what Zun then holds. These run on the real service too."""

from stoker_openstack.apis.zun import CONTAINERS
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template


def container(memory=128, networks="{network: {get_resource: net}}"):
    return f"""
    container:
      type: OS::Zun::Container
      properties: {{image: nginx, memory: {memory}, networks: [{networks}]}}
    """


async def test_a_containers_memory_changes_in_place(stack, session):
    await stack.apply(template(NETWORK, container()))
    id = stack.ids["container"]
    await stack.apply(template(NETWORK, container(256)))
    live = await CONTAINERS.show(session, id)
    assert (live["status"], live["memory"]) == ("Running", "256")
    await stack.delete()
    assert await CONTAINERS.list(session) == []
