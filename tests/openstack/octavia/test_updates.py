"""An update gives what a fresh create would, or its plan is refused. These run on Octavia too.

`Stack.change` also rolls each update back, and expects no drift after either.
"""

from stoker_openstack.apis.octavia import L7_POLICIES, LISTENERS, LOAD_BALANCERS, MEMBERS
from tests.openstack.neutron.test_stacks import NETWORK, subnet_with
from tests.openstack.nova.support import part, ref
from tests.openstack.octavia.test_stacks import BALANCER, member
from tests.openstack.stacks import template


def balancer(**more):
    return part("balancer", "OS::Octavia::LoadBalancer", vip_subnet=ref("subnet"), **more)


def listener(name, port, **more):
    given = {"loadbalancer": ref("balancer"), "protocol": "HTTP", "protocol_port": port}
    return part(name, "OS::Octavia::Listener", **given | more)


def pool(name, **more):
    return part(name, "OS::Octavia::Pool", protocol="HTTP", lb_algorithm="ROUND_ROBIN", **more)


def policy(name, position):
    return part(
        name,
        "OS::Octavia::L7Policy",
        listener=ref("listener"),
        name=name,
        action="REJECT",
        position=position,
    )


async def default_pool(session, stack, name="listener"):
    return (await LISTENERS.show(session, stack.ids[name]))["default_pool_id"]


async def settle(session, stack):
    while (await LOAD_BALANCERS.watch(session, stack.ids["balancer"]))[
        "provisioning_status"
    ] != "ACTIVE":
        pass


async def test_a_balancer_hands_its_address_on(stack, session):
    document = template(
        NETWORK, BALANCER, balancer(vip_address="10.0.0.5"), member("one", "10.0.0.7")
    )
    await stack.apply(document)
    assert await stack.change(document, replace=["balancer"]) == {
        "balancer",
        "listener",
        "pool",
        "one",
    }
    assert (await LOAD_BALANCERS.show(session, stack.ids["balancer"]))["vip_address"] == "10.0.0.5"


async def test_a_subnet_grows_under_a_balancer(stack):
    await stack.apply(template(NETWORK, balancer()))
    assert await stack.change(template(NETWORK, balancer(), subnet_with("cidr: 10.0.0.0/23"))) == {
        "subnet",
        "balancer",
    }


async def test_writing_what_a_balancer_has_changes_nothing(stack, session):
    await stack.apply(plain := template(NETWORK, BALANCER))
    live = await LOAD_BALANCERS.show(session, stack.ids["balancer"])
    written = template(
        *(NETWORK, BALANCER, balancer(vip_address=live["vip_address"], provider="amphora")),
        pool("pool", listener=ref("listener"), loadbalancer=ref("balancer")),
    )
    for each in written, plain:
        assert await stack.steps(each) == {}
        await stack.apply(each)


async def test_listeners_trade_ports_and_pools_trade_listeners(stack, session):
    def document(ports, listeners):
        return template(
            *(NETWORK, balancer(), listener("listener", ports[0]), listener("other", ports[1])),
            *(
                pool(name, listener=ref(each))
                for name, each in zip(("pool", "spare"), listeners, strict=True)
            ),
            member("one", "10.0.0.7"),
        )

    await stack.apply(document((80, 81), ("listener", "other")))
    assert await stack.change(document((80, 81), ("other", "listener"))) == set()
    assert await stack.change(document((81, 80), ("other", "listener"))) == {"listener", "other"}
    assert await default_pool(session, stack, "other") == stack.ids["pool"]


async def test_a_default_pool_passes_between_the_two_ways_of_naming_it(stack, session):
    await stack.apply(by_pool := template(NETWORK, BALANCER))
    by_listener = template(
        *(NETWORK, balancer(), listener("listener", 80, default_pool=ref("spare"))),
        pool("spare", loadbalancer=ref("balancer")),
    )
    for document, name in (by_listener, "spare"), (by_pool, "pool"):
        await stack.change(document)
        assert await default_pool(session, stack) == stack.ids[name]


async def test_a_pool_is_not_deleted_with_someone_elses_member(stack, session):
    await stack.apply(document := template(NETWORK, BALANCER))
    theirs = await MEMBERS.under(stack.ids["pool"]).create(
        session, {"address": "10.0.0.9", "protocol_port": 80}
    )
    await settle(session, stack)
    assert f"the member {theirs['id']}" in await stack.refusal(document, replace=["pool"])


async def test_policies_stand_in_their_positions(stack, session):
    def document(**positions):
        policies = (policy(name, position) for name, position in positions.items())
        return template(NETWORK, balancer(), listener("listener", 80), *policies)

    async def order():
        listed = await L7_POLICIES.list(session, listener_id=stack.ids["listener"])
        return "".join(each["name"] for each in sorted(listed, key=lambda each: each["position"]))

    await stack.apply(document(c=3, b=2, d=4, a=1))
    assert await order() == "abcd"
    await stack.apply(last := document(c=1, b=None, d=2, a=4))
    assert await order() == "cdba"

    await L7_POLICIES.update(session, stack.ids["a"], {"position": 1})
    await settle(session, stack)
    assert "position" in (await stack.drift())["a"]
    await stack.apply(last, refresh=True)
    assert await order() == "cdba"
    await stack.apply(document(b=None, d=2, e=None))
    assert (await order())[1] == "d"
