"""Whole templates, judged by what Designate then holds. These run on the real service too."""

import uuid

from stoker_openstack.apis.designate import RECORD_SETS, ZONES
from tests.openstack.stacks import template


def dns(domain, ttl=300, records="[192.0.2.10]", kind="A", name=None, hints="null"):
    return template(
        f"""
        zone:
          type: OS::Designate::Zone
          properties: {{name: {domain}, email: owner@example.test, ttl: {ttl}, attributes: {hints}}}
        www:
          type: OS::Designate::RecordSet
          properties:
            zone: {{get_resource: zone}}
            name: {name or f"www.{domain}"}
            type: {kind}
            records: {records}
        """,
        outputs={"serial": ["zone", "serial"], "records": ["www", "show", "records"]},
    )


def new_domain():
    """A zone's name is unique across projects."""
    return f"z{uuid.uuid4().hex}.test."


async def test_a_zone_and_its_records_change_in_place(stack, session):
    domain = new_domain()
    assert isinstance((await stack.apply(dns(domain)))["serial"], int)
    ids = stack.ids
    outputs = await stack.apply(dns(domain, 600, "[192.0.2.12, 192.0.2.11]"))
    assert (stack.ids, sorted(outputs["records"])) == (ids, ["192.0.2.11", "192.0.2.12"])
    assert (await ZONES.show(session, ids["zone"]))["ttl"] == 600
    await stack.delete()
    assert await ZONES.list(session) == []


async def test_an_address_makes_way_for_an_alias(stack, session):
    domain = new_domain()
    await stack.apply(dns(domain))
    assert await stack.steps(dns(domain, name="www")) == {}
    await stack.apply(dns(domain, records="[other.test.]", kind="CNAME"))
    held = await RECORD_SETS.under(stack.ids["zone"]).named(session, f"www.{domain}")
    assert [each["type"] for each in held] == ["CNAME"]


async def test_a_zone_is_not_replaced_under_someone_elses_records(stack, session):
    domain = new_domain()
    await stack.apply(dns(domain))
    sets = RECORD_SETS.under(stack.ids["zone"])
    theirs = await sets.create(session, {"name": f"a.{domain}", "type": "TXT", "records": ["x"]})
    assert f'TXT record set "a.{domain}"' in await stack.refusal(dns(domain, hints="{a: b}"))
    assert "has TXT records" in await stack.refusal(dns(domain, kind="TXT", name="a"))
    assert "is not within the zone" in await stack.refusal(dns(domain, name="www.other.test."))
    await sets.delete(session, theirs["id"])
    await stack.apply(dns(domain, hints="{a: b}"))
    assert await RECORD_SETS.under(stack.ids["zone"]).named(session, f"www.{domain}")
