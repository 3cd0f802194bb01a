"""Objects that are made at once are polled with one list, whose size Zaqar limits."""

from stoker_openstack.apis.zaqar import QUEUES
from tests.openstack.stacks import template


async def test_several_queues_are_made_at_once(stack, session):
    await stack.apply(template(*(f"{name}: {{type: OS::Zaqar::Queue}}" for name in "abc")))
    assert len(await QUEUES.list(session)) == 3
