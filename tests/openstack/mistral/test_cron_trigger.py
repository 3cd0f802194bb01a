"""A trigger that Mistral deletes after its last run. These need the fake's clock."""

import time

import anyio

from tests.openstack.fake.mistral import FakeMistral
from tests.openstack.mistral.test_stacks import flow
from tests.openstack.stacks import template


def once(seconds):
    at = time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
    properties = f"first_time: '{at}', workflow: {{name: echo}}"
    return template(
        flow(), f"once: {{type: OS::Mistral::CronTrigger, properties: {{{properties}}}}}"
    )


async def test_it_has_vanished_only_if_it_was_not_yet_due(stack, fake, clock):
    assert "over a minute away" in await stack.refusal(once(clock()))
    await stack.apply(document := once(clock() + 3600))
    fake[FakeMistral].stored["cron_triggers"].clear()
    assert await stack.changes(document) == {"once": "replace"}
    await anyio.sleep(7200)
    assert await stack.changes(document) == {}
