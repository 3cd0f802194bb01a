"""Objects of different kinds whose IDs are the same name. None is in another's way."""

import pytest

from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.fake.swift import FakeSwift
from tests.openstack.fake.zaqar import FakeZaqar
from tests.openstack.mistral.test_stacks import flow
from tests.openstack.stacks import template
from tests.openstack.swift.test_stacks import container

BOX = container("name: jobs, PurgeOnDelete: true")
QUEUE = "queue: {type: OS::Zaqar::Queue, properties: {name: jobs}}"
TRIGGER = """
trigger:
  type: OS::Mistral::CronTrigger
  properties: {name: jobs, pattern: 0 3 1 1 *, workflow: {name: echo}}
"""


@pytest.fixture
def services():
    return [FakeSwift, FakeZaqar, FakeMistral]


@pytest.mark.parametrize(("first", "added"), [(BOX, QUEUE), (QUEUE, BOX)], ids=["queue", "box"])
async def test_a_container_and_a_queue_can_have_one_name(stack, first, added):
    await stack.apply(template(first))
    assert [*(await stack.steps(template(first, added))).values()] == ["create"]


async def test_a_replaced_workflow_takes_down_only_its_trigger(stack):
    document = template(flow(), TRIGGER, BOX)
    await stack.apply(template(BOX))
    await stack.apply(document)
    assert (await stack.steps(document, replace=["flow"])).keys() == {"flow", "trigger"}
    await stack.apply(document, replace=["flow"])


async def test_an_object_does_not_stand_for_the_resource_that_it_is_named_after(stack, fake):
    await stack.apply(template(container("name: logs"), QUEUE))
    fake[FakeSwift].objects["logs"]["jobs"] = ({}, b"")
    refusal = await stack.refusal(template(container("name: logs"), QUEUE), replace=["box"])
    assert "holds objects" in refusal
    fake[FakeSwift].objects["logs"].clear()
