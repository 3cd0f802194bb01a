"""An object whose ID is a name, which someone deletes and makes again. The new one is theirs."""

import json
from functools import partial

import pytest

from stoker_openstack.apis.keystone import REGIONS
from stoker_openstack.apis.mistral import CRON_TRIGGERS, WORKFLOWS, Mistral
from stoker_openstack.apis.nova import FLAVORS, KEY_PAIRS
from stoker_openstack.apis.octavia import ZONE_PROFILES, ZONES
from stoker_openstack.apis.zaqar import QUEUES, Zaqar
from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.fake.octavia_admin import FakeOctaviaAdmin
from tests.openstack.fake.swift import FakeSwift
from tests.openstack.fake.zaqar import FakeZaqar
from tests.openstack.nova.support import SERVICES, part
from tests.openstack.stacks import template

TASKS = [{"name": "work", "action": "std.noop"}]
PATTERN = "0 3 1 1 *"


@pytest.fixture
def services():
    return [*SERVICES, FakeZaqar, FakeMistral, FakeSwift, FakeOctaviaAdmin]


async def make_queue(session, owner):
    await session.client(Zaqar).request("PUT", QUEUES.url("jobs"), {"stoker": owner})


async def make_workflow(session, owner, name="jobs"):
    spec = {"type": "direct", "tasks": {"work": {"action": "std.noop"}}}
    text = json.dumps({"version": "2.0", name: spec})
    await session.client(Mistral).send_text("POST", WORKFLOWS.path, text)


async def make_trigger(session, owner):
    fields = {"workflow_name": "echo", "workflow_input": "{}", "workflow_params": "{}"}
    await CRON_TRIGGERS.create(session, {"name": "jobs", "pattern": PATTERN, **fields})


async def make_region(session, owner):
    await REGIONS.create(session, {"id": "jobs", "stoker_token": owner})


async def make_flavor(session, owner):
    await FLAVORS.create(session, {"id": "jobs", "name": owner, "ram": 8, "vcpus": 1, "disk": 0})


async def make_zone(session, owner):
    settings = {"name": owner, "provider_name": "amphora", "availability_zone_data": "{}"}
    profile = await ZONE_PROFILES.create(session, settings)
    await ZONES.create(session, {"name": "jobs", "availability_zone_profile_id": profile["id"]})


def of(type, /, **properties):
    return partial(part, "it", f"OS::{type}", **properties)


TRIGGER = of("Mistral::CronTrigger", name="jobs", pattern=PATTERN, workflow={"name": "echo"})
WORKFLOW = of("Mistral::Workflow", name="jobs", type="direct", tasks=TASKS)
FLAVOR = of("Nova::Flavor", flavorid="jobs", ram=8, vcpus=1)
CASES = {
    "queue": (QUEUES, make_queue, of("Zaqar::Queue", name="jobs"), {"metadata": {"a": 1}}),
    "workflow": (WORKFLOWS, make_workflow, WORKFLOW, {"description": "new"}),
    "trigger": (CRON_TRIGGERS, make_trigger, TRIGGER, {"pattern": "0 4 1 1 *"}),
    "region": (REGIONS, make_region, of("Keystone::Region", id="jobs"), {"description": "new"}),
    "flavor": (FLAVORS, make_flavor, FLAVOR, {"extra_specs": {"a": "b"}}),
}


@pytest.fixture(params=CASES)
async def case(request, admin_session):
    await make_workflow(admin_session, "", "echo")
    return CASES[request.param]


@pytest.mark.parametrize("is_imported", [False, True], ids=["made", "imported"])
async def test_a_namesake_is_left_alone(admin_stack, admin_session, case, is_imported):
    (kind, make, written, change), stack, session = case, admin_stack, admin_session
    if is_imported:
        await make(session, "first")
    await stack.apply(template(written()), imports={"it": "jobs"} if is_imported else {})
    await kind.delete(session, "jobs")
    await make(session, "second")
    theirs = await kind.show(session, "jobs")
    assert "already" in await stack.refusal(template(written(**change)))
    assert "already" in await stack.refusal(template(written()), replace=["it"])
    await stack.delete()
    assert await kind.show(session, "jobs") == theirs


async def test_an_object_with_no_token_is_changed_and_deleted_once_imported(stack, session, fake):
    fake[FakeZaqar].queues["jobs"] = {}
    await make_workflow(session, "")

    def document(**metadata):
        queue = part("queue", "OS::Zaqar::Queue", name="jobs", metadata=metadata)
        return template(queue, WORKFLOW(tags=[*metadata]))

    await stack.apply(document(), imports={"it": "jobs", "queue": "jobs"})
    await stack.apply(document(a=1))
    assert fake[FakeZaqar].queues == {"jobs": {"a": 1}}
    await stack.delete()
    assert fake[FakeZaqar].leftovers() == fake[FakeMistral].leftovers() == []


async def test_a_workflow_that_was_edited_is_still_the_stacks(stack, fake):
    await stack.apply(template(WORKFLOW()))
    [live] = fake[FakeMistral].stored["workflows"].values()
    live["definition"] = live["definition"].partition("\n")[2].replace("noop", "fail")
    assert await stack.changes(template(WORKFLOW())) == {"it": "update"}


async def test_a_zone_is_known_by_its_profile(admin_stack, admin_session):
    await make_zone(admin_session, "first")
    zone = of("Octavia::AvailabilityZone", name="jobs", availability_zone_profile="first")
    await admin_stack.apply(template(zone()), imports={"it": "jobs"})
    await ZONES.delete(admin_session, "jobs")
    await make_zone(admin_session, "second")
    await admin_stack.delete()
    assert len(await ZONES.list(admin_session)) == 1


async def test_an_imported_key_pair_is_known_by_its_key(stack, session):
    document = template(part("it", "OS::Nova::KeyPair", name="jobs"))
    await KEY_PAIRS.create(session, {"name": "jobs", "public_key": "ssh-rsa AAAA"})
    await stack.apply(document, imports={"it": "jobs"})
    await KEY_PAIRS.delete(session, "jobs")
    await KEY_PAIRS.create(session, {"name": "jobs", "public_key": "ssh-rsa BBBB"})
    await stack.delete()
    assert (await KEY_PAIRS.show(session, "jobs"))["public_key"] == "ssh-rsa BBBB"


async def test_an_imported_container_is_not_one_that_another_stack_made(stack, fake):
    swift, theirs = fake[FakeSwift], {"x-container-meta-stoker": "theirs"}
    swift.containers["jobs"], swift.objects["jobs"] = {}, {}
    document = template(part("it", "OS::Swift::Container", name="jobs"))
    await stack.apply(document, imports={"it": "jobs"})
    swift.containers["jobs"] = theirs
    await stack.delete()
    assert swift.containers == {"jobs": theirs}
