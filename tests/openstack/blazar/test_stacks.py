"""Whole templates, judged by what Blazar then holds."""

from stoker_openstack.apis.blazar import HOSTS, LEASES
from tests.openstack.stacks import template


def lease(start="2090-01-01 00:00", end="2090-01-02 00:00", before_end="default"):
    return template(
        f"""
        lease:
          type: OS::Blazar::Lease
          properties:
            name: {{get_param: "OS::stack_name"}}
            start_date: {start}
            end_date: {end}
            reservations:
              - {{resource_type: "physical:host", min: 1, max: 1, before_end: {before_end}}}
        host: {{type: OS::Blazar::Host, properties: {{name: standalone}}}}
        """,
        outputs={"status": ["lease", "status"]},
    )


async def test_a_lease_of_the_only_host_is_extended_and_replaced(admin_stack, admin_session):
    stack, session = admin_stack, admin_session
    assert await stack.apply(lease()) == {"status": "PENDING"}
    ids = stack.ids
    await stack.apply(lease(end="2090-01-03 00:00"))
    assert (await LEASES.show(session, ids["lease"]))["end_date"].startswith("2090-01-03")
    assert "has passed" in await stack.refusal(lease("1970-01-01 00:00", before_end="snapshot"))
    await stack.apply(lease(before_end="snapshot"))
    assert (
        [each["id"] for each in await LEASES.list(session)]
        == [stack.ids["lease"]]
        != [ids["lease"]]
    )
    await stack.delete()
    assert (await LEASES.list(session), await HOSTS.list(session)) == ([], [])
