"""Which types are read together, and that a list which falls short changes no result."""

import anyio
import pytest

from stoker.converge.resource.readings import reads_many
from stoker.testing import Kit
from stoker_openstack import names
from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack import lists
from tests.openstack.fake import FakeCloud
from tests.openstack.fake.keystone import FakeKeystone
from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.service import HttpError
from tests.openstack.fake.zaqar import FakeZaqar
from tests.openstack.stacks import template

READ_ALONE = {
    "AWS::EC2::VPCGatewayAttachment": "a VPC has one, and its read is a search for routers",
    "AWS::S3::Bucket": "a list of containers has none of their headers",
    "OS::Blazar::Host": "the list has no filter and no limit, and Blazar reads each host for it",
    "OS::Blazar::Lease": "the list has no filter and no limit, and an admin's has every project's",
    "OS::Cinder::EncryptedVolumeType": "there is no list",
    "OS::Cinder::Quota": "there is no list",
    "OS::Neutron::Quota": "the list is of every project that has limits of its own, and no others",
    "OS::Nova::KeyPair": "the list lacks the user, the ID and the dates",
    "OS::Nova::Quota": "there is no list",
    "OS::Octavia::Quota": "the list has the stored limits, where a read fills in the defaults",
    "OS::Swift::Container": "a list of containers has none of their headers",
    "OS::Trove::Cluster": "the list describes its instances only in brief",
    "OS::Trove::Instance": "the list lacks what a read asks the guest, such as the space in use",
    "OS::Zun::Container": "the list has the stored state, where a read asks the container's host",
}


@pytest.fixture
def services():
    return [FakeKeystone, FakeMistral, FakeNeutron, FakeZaqar]


def numbered(text, count=3):
    return [text.replace("#", str(number)) for number in range(count)]


async def reads_of_a_check(stack, fake, word):
    """Return the drift that a check finds, and its requests whose paths have a word."""
    fake.requests.clear()
    return await stack.drift(), [each for each in fake.calls() if word in each]


def test_a_type_is_read_together_unless_it_has_a_reason():
    own = {name: lists.TYPES[name].cls for name, to in names.TYPES.items() if isinstance(to, str)}
    alone = {name for name, cls in own.items() if cls.implements("read") and not reads_many(cls)}
    assert alone == READ_ALONE.keys()


@pytest.mark.parametrize(("table", "case"), lists.CASES.values(), ids=lists.CASES)
async def test_a_list_agrees_with_a_read(table, case, monkeypatch):
    lists.list_even_one(monkeypatch)
    cloud = FakeCloud(*table.fake_services()).connect("admin" if case.admin else "demo")
    async with Kit(clients=[cloud]) as kit:
        await lists.check_list_agrees(case, kit, (await cloud.token()).project_id)


QUEUE = "queue#: {type: OS::Zaqar::Queue, properties: {name: queue#}}"


async def test_what_is_past_the_first_page_is_read_alone(stack, fake):
    await stack.apply(template(*numbered(QUEUE, 12)))
    drift, calls = await reads_of_a_check(stack, fake, "/queues")
    assert (drift, calls[0], len(calls)) == ({}, "GET /v2/queues", 3)


async def test_a_listed_namesake_is_not_taken_for_the_stacks_object(stack, fake):
    await stack.apply(template(*numbered(QUEUE)))
    fake[FakeZaqar].queues["queue1"] = {"stoker": "another"}
    assert (await stack.drift()).keys() == {"queue1"}


async def test_an_external_resource_does_not_vouch_for_a_namesake(stack, fake):
    outside = "outside: {type: OS::Zaqar::Queue, external_id: queue1, properties: {name: queue1}}"
    await stack.apply(template(*numbered(QUEUE)))
    await stack.apply(template(*numbered(QUEUE), outside))
    fake[FakeZaqar].queues["queue1"] = {"stoker": "another"}
    assert (await stack.drift()).keys() == {"queue1"}


async def test_a_workflow_of_another_project_or_a_namespace_is_not_the_stacks(stack, fake):
    flow = """
    flow#:
      type: OS::Mistral::Workflow
      properties: {type: direct, tasks: [{name: a, action: std.noop}]}
    """
    await stack.apply(template(*numbered(flow)))
    stored = fake[FakeMistral].stored["workflows"]
    for number, each in enumerate([*stored.values()]):
        other = {"project_id": "another"} if number else {"namespace": "another"}
        stored[f"other{number}"] = each | other | {"id": f"other{number}"}
    assert await reads_of_a_check(stack, fake, "/workflows") == ({}, ["GET /v2/workflows"])


async def test_the_routes_of_many_routers_take_one_list(stack, fake):
    site = """
    net#: {type: OS::Neutron::Net}
    subnet#:
      type: OS::Neutron::Subnet
      properties: {network: {get_resource: net#}, cidr: 10.#.0.0/24}
    router#: {type: OS::Neutron::Router}
    link#:
      type: OS::Neutron::RouterInterface
      properties: {router: {get_resource: router#}, subnet: {get_resource: subnet#}}
    route#:
      type: OS::Neutron::ExtraRoute
      properties: {router_id: {get_resource: router#}, destination: 10.9.0.0/24, nexthop: 10.#.0.9}
    """
    await stack.apply(template(*numbered(site)))
    lists_of_both = ["GET /v2.0/routers"] * 2
    assert await reads_of_a_check(stack, fake, "/routers") == ({}, lists_of_both)
    fake[FakeNeutron].get("routers", stack.ids["router1"])["routes"] = []
    drift, calls = await reads_of_a_check(stack, fake, "/routers")
    assert drift.keys() == {"route1"}
    assert calls == [*lists_of_both, f"GET /v2.0/routers/{stack.ids['router1']}"]


@pytest.mark.parametrize(("user", "project"), [("user#", "project0"), ("user0", "project#")])
async def test_assignments_of_one_project_or_one_user_take_one_list(
    admin_stack, fake, user, project
):
    granted = f"""
    user#: {{type: OS::Keystone::User}}
    project#: {{type: OS::Keystone::Project}}
    grant#:
      type: OS::Keystone::UserRoleAssignment
      properties:
        user: {{get_resource: {user}}}
        roles: [{{role: member, project: {{get_resource: {project}}}}}]
    """
    await admin_stack.apply(template(*numbered(granted)))
    found = await reads_of_a_check(admin_stack, fake, "assignments")
    assert found == ({}, ["GET /v3/role_assignments"])
    own = {admin_stack.ids[each.replace("#", "1")] for each in (user, project)}
    links = fake[FakeKeystone].links
    links.remove(next(each for each in links if own <= {*each}))
    assert (await admin_stack.drift()).keys() == {"grant1"}


def refuse_lists(fake, monkeypatch, status):
    def refuse(*words):
        raise HttpError(status, "This list is not allowed.", "Refused")

    monkeypatch.setattr(fake[FakeNeutron], "page", refuse)


@pytest.mark.parametrize("status", [400, 403, 404])
async def test_a_check_reads_alone_if_the_list_is_refused(stack, fake, monkeypatch, status):
    await stack.apply(template(*numbered("net#: {type: OS::Neutron::Net}")))
    del fake[FakeNeutron].objects["networks"][stack.ids["net1"]]
    with monkeypatch.context() as patch:
        refuse_lists(fake, patch, status)
        assert (await stack.drift()).keys() == {"net1"}


@pytest.mark.parametrize("status", [400, 403, 404])
async def test_a_poll_reads_alone_if_the_list_is_refused(fake, session, clock, monkeypatch, status):
    ids, found = [(await NETWORKS.create(session, {}))["id"] for _ in range(2)], []
    refuse_lists(fake, monkeypatch, status)

    async def watch(id):
        found.append((await NETWORKS.watch(session, id))["id"])

    for _ in range(2):
        async with anyio.create_task_group() as tasks:
            for id in ids:
                tasks.start_soon(watch, id)
    assert sorted(found) == sorted(ids * 2)
    assert fake.calls().count("GET /v2.0/networks") == 1
