"""How the parts of a load balancer wait for it, in ways that only the fake can bring about."""

from stoker_openstack.apis.octavia import LOAD_BALANCERS
from tests.openstack.fake.octavia import FakeOctavia
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.octavia.test_stacks import BALANCER, member
from tests.openstack.stacks import template

MEMBERS = [member(f"member{n}", f"10.0.0.{n}") for n in range(2, 22)]


async def test_many_members_take_turns_and_meet_no_409(fake, stack):
    fake[FakeOctavia].delay = 3
    await stack.apply(template(NETWORK, BALANCER, *MEMBERS))
    await stack.delete()
    writes = [each for each in fake.calls() if "/members" in each and not each.startswith("GET")]
    assert len(writes) == 2 * len(MEMBERS)
    assert fake.leftovers() == []


async def test_another_writer_is_waited_out(fake, stack, session):
    await stack.apply(template(NETWORK, BALANCER))
    fake[FakeOctavia].delay = 40
    await LOAD_BALANCERS.update(session, stack.ids["balancer"], {"description": ""})
    fake[FakeOctavia].delay = 1
    await stack.apply(template(NETWORK, BALANCER, MEMBERS[0]))
    assert fake.calls().count(f"POST /v2/lbaas/pools/{stack.ids['pool']}/members") == 2


async def test_a_balancer_in_error_is_not_waited_for(fake, stack, clock):
    await stack.apply(template(NETWORK, BALANCER))
    balancer = fake[FakeOctavia].get("loadbalancers", stack.ids["balancer"])
    balancer["provisioning_status"], began = "ERROR", clock()
    assert "in state ERROR" in await stack.refusal(template(NETWORK, BALANCER, MEMBERS[0]))
    assert "in state ERROR" in await stack.refusal(template(NETWORK))
    assert clock() - began < 5
    balancer["provisioning_status"] = "ACTIVE"


async def test_a_part_that_ends_in_error_is_replaced(fake, stack):
    await stack.apply(template(NETWORK, BALANCER))
    document = template(NETWORK, BALANCER, MEMBERS[0])
    fake[FakeOctavia].outcome = "ERROR"
    assert "is in state ERROR" in await stack.failure(document)
    fake[FakeOctavia].outcome = "ACTIVE"
    await stack.apply(document)
    [kept] = fake[FakeOctavia].objects["members"].values()
    assert kept["provisioning_status"] == "ACTIVE"


async def test_a_delete_that_ends_in_error_is_sent_three_times_in_each_run(fake, stack):
    await stack.apply(template(NETWORK, BALANCER, MEMBERS[0]))
    fake[FakeOctavia].failures = 5
    assert "is in state ERROR" in await stack.failure(template(NETWORK, BALANCER))
    assert fake[FakeOctavia].failures == 2
    await stack.apply(template(NETWORK, BALANCER))
    assert not fake[FakeOctavia].objects["members"]


async def test_a_pool_whose_listener_is_gone_is_still_deleted(fake, stack):
    await stack.apply(template(NETWORK, BALANCER))
    fake[FakeOctavia].remove("listeners", stack.ids["listener"])
    await stack.delete()
    assert fake.leftovers() == []
