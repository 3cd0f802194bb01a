import asyncio
import pkgutil
import re

import pytest

import stoker_core
import stoker_local
from stoker import validate
from stoker.catalog.inspection import declaration_errors
from stoker.plugin import UNKNOWN, Action, Invalid, NotFound, ResourceError
from stoker_core.random_string import RandomString
from stoker_core.stack import Stack
from stoker_core.timing import Delay, TestResource
from stoker_core.values import Value
from tests.core.stubs import Context, after, before, created, make, problems

TYPES = stoker_core.stoker_types() | stoker_local.stoker_types()


def test_a_placeholder_is_accepted_with_a_warning_that_it_does_nothing():
    resources = {"old": {"type": "OS::Senlin::Cluster", "properties": {"profile": "any"}}}
    found = asyncio.run(validate({"heat_template_version": "wallaby", "resources": resources}))
    assert ["it does nothing" in each.hint for each in found.warnings] == [True]


@pytest.mark.parametrize("name", [name for name in TYPES if isinstance(TYPES[name], str)])
def test_every_type_loads_and_is_described(name):
    cls = pkgutil.resolve_name(TYPES[name])
    assert declaration_errors(cls) == []
    assert cls.__doc__


CONSTRAINTS = {
    "ip_addr": (["192.0.2.1", "2001:db8::1"], ["192.0.2.256", "192.0.02.1", "fe80::1%a", "", 7]),
    "net_cidr": (["10.0.0.1/8", "::/0"], ["192.0.2.0", "10/8", "10.0.0.0/33", "10.0.0.0/08"]),
    "ip_or_cidr": (["192.0.2.1", "192.0.2.0/24"], ["192.0.2.1/", "somewhere"]),
    "mac_addr": (["fa:16:3e:00:00:01", "FA16.3E00.0001"], ["fa:16-3e:00:00:01", "fa:16:zz"]),
    "dns_name": (["", "a-b.org", "a.org."], ["-a.org", "a..org", "UP.org", "a.1.", "x" * 64]),
    "rel_dns_name": (["www.a"], ["www.a.", "a." * 126 + "a"]),
    "dns_domain": (["", "a.org."], ["a.org"]),
    "iso_8601": (["2030-01-02T03:04:05Z", "2030-01", "20300102"], ["tomorrow", "2030-13-01"]),
    "expiration": (["", "2999-01-01T00:00:00"], ["2001-01-01T00:00:00Z"]),
    "cron_expression": (["", "*/5 * * * *"], ["61 * * * *", "hourly"]),
    "timezone": (["", "Europe/Oslo"], ["Mars/Olympus", "../zone", "America", "a\0b"]),
    "json_string": (["", '{"a": 1}'], ["{a: 1}", "[" * 100_000]),
}


@pytest.mark.parametrize("name", stoker_core.stoker_constraints())
def test_constraint(name):
    check = pkgutil.resolve_name(stoker_core.stoker_constraints()[name])
    good, bad = CONSTRAINTS[name]
    for value in good:
        check(value)
    for value in bad:
        with pytest.raises(Invalid):
            check(value)
    with pytest.raises(Invalid) as refusal:
        check("Made-Up Secret")
    assert "Secret" not in str(refusal.value) + refusal.value.hint


async def test_value_is_predicted_around_what_is_unknown():
    value = await make(Value, type="json", value={"a": 1, "b": UNKNOWN})
    assert value.predict() == {"value": {"a": 1, "b": UNKNOWN}}
    assert "must be a map" in await problems(Value, type="json", value=[1])


async def test_random_string_meets_every_minimum():
    peer = await created(
        RandomString,
        length=6,
        character_classes=[{"class": "digits", "min": 4}],
        character_sequences=[{"sequence": "é", "min": 2}],
    )
    assert re.fullmatch(r"\d{4}éé", "".join(sorted(peer.attributes["value"])))
    assert "no characters" in await problems(RandomString, character_classes=[])


async def test_delay_draws_its_jitter_once():
    delay, ctx = await make(Delay, min_wait=10, max_jitter=5, jitter_multiplier=2), Context()
    assert not await delay.check_complete(ctx)
    wait = ctx.next_poll
    assert 10 <= wait <= 20
    ctx.time += 4
    assert not await delay.check_complete(ctx)
    assert ctx.next_poll == pytest.approx(wait - 4)
    ctx.time = ctx.started + wait
    assert await delay.check_complete(ctx)
    assert await delay.check_complete(ctx.begin(Action.DELETE))


async def test_test_resource_fails_after_its_wait_but_never_in_a_delete():
    resource = await make(TestResource, fail=True, wait_secs=1, action_wait_secs={"delete": 0})
    ctx = Context()
    assert not await resource.check_complete(ctx)
    assert ctx.next_poll == 1
    ctx.time += 1
    with pytest.raises(ResourceError):
        await resource.check_complete(ctx)
    assert await resource.check_complete(ctx.begin(Action.DELETE))


async def test_test_resource_waits_in_an_update_only_for_a_new_value():
    resource, ctx = await make(TestResource, wait_secs=-1), Context().begin(Action.UPDATE)
    assert await resource.check_complete(ctx)
    ctx.changed, ctx.time = {"value"}, 1e12
    assert not await resource.check_complete(ctx)


async def test_cloudformation_stack():
    stack = await make(Stack, TemplateURL="a.yaml", Parameters={"x": UNKNOWN}, TimeoutInMinutes=2)
    assert stack.child(before())[1:3] == ("a.yaml", {"x": UNKNOWN})
    assert stack.time_limit(Action.CREATE) == 120
    nested = after({}, outputs={"Ports": [80, 443]})
    assert stack.get_attribute(nested, "Outputs.Ports", 1) == 443
    with pytest.raises(NotFound, match=r'did you mean "Outputs\.Ports"'):
        stack.get_attribute(nested, "Ports")
