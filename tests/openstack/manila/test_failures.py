"""What Manila accepts and then fails to do, and what an older one cannot."""

import pytest

from stoker_openstack.manila import access
from tests.openstack.fake.manila import FakeManila
from tests.openstack.manila.test_stacks import share
from tests.openstack.stacks import template


@pytest.mark.parametrize(
    ("action", "change", "said"),
    [
        ("extend", {"size": 2}, "could not extend"),
        ("allow_access", {"client": "10.8.0.0/24"}, "could not give access to 10.8.0.0/24"),
    ],
)
async def test_a_failed_step_is_reported_and_tried_again(
    stack, fake, session, action, change, said
):
    await stack.apply(template(share()))
    ids, fake[FakeManila].failing = stack.ids, [action]
    assert said in await stack.failure(template(share(**change)))
    assert "ip:10.90.0.0/24" in await access.present(session, ids["share"])
    fake[FakeManila].failing = []
    await stack.apply(template(share(**change)))
    assert stack.ids == ids


async def test_an_older_manila_gets_a_new_rule_for_a_new_level(stack, fake, session):
    fake[FakeManila].microversions = ("2.0", "2.60")
    await stack.apply(template(share()))
    await stack.apply(template(share().replace("ip,", "ip, access_level: ro,")))
    [rule] = (await access.present(session, stack.ids["share"])).values()
    assert rule["access_level"] == "ro"
