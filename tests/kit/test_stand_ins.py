import re
from pathlib import Path

import pytest

from stoker import InvalidInput
from stoker.plugin import Nested
from stoker.plugin.struct import schema_of
from tests.engine.support import attr, hot, of, ref, steps

IMAGE = {
    "type": "string",
    "default": "debian",
    "constraints": [{"custom_constraint": "glance.image"}],
}


def tier(**server):
    address = attr("port", "fixed_ips", 0, "ip_address")
    return hot(
        {"address": attr("server", "networks", "private", 0), "db": attr("data", "url")},
        {"image": IMAGE},
        data=of("Stoker::StackOutputs", stack="data"),
        port=of("OS::Neutron::Port", network="private", security_groups=["web"]),
        member=of("OS::Octavia::PoolMember", pool="web", address=address, protocol_port=80),
        handle=of("OS::Heat::WaitConditionHandle"),
        ready=of("OS::Heat::WaitCondition", handle=ref("handle"), timeout=600),
        disk=of("OS::Cinder::Volume", {"deletion_policy": "Snapshot"}, size=1),
        file=of("Local::File", path="made", content=attr("handle", "curl_cli")),
        server=of(
            "OS::Nova::Server",
            **{"image": {"get_param": "image"}, "flavor": "small"} | server,
            networks=[{"network": "private"}],
        ),
    )


@pytest.fixture
def kit_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {}


async def test_a_template_runs_with_no_service(kit):
    kit.stand_in("*")
    kit.stand_in("Stoker::StackOutputs", url="postgresql://db")
    stack = await kit.apply(tier())
    assert stack.outputs == {"address": "192.0.2.10", "db": "postgresql://db"}
    assert stack.resources["port"].properties["security_groups"] == ["web"]
    assert stack.resources["member"].properties["address"] == "192.0.2.20"
    assert not list(Path().iterdir())  # noqa: ASYNC240
    assert steps(await stack.update(tier(name="web"))) == [("server", "update")]
    assert steps(await stack.plan(tier(name="web", key_name="new"))) == [("server", "replace")]


@pytest.mark.parametrize("wrong", [{"flavour": "small"}, {"diskConfig": "SOMETIMES"}])
async def test_the_schema_is_kept(kit, wrong):
    kit.stand_in("*")
    with pytest.raises(InvalidInput, match=r"flavour|diskConfig"):
        await kit.apply(tier(**wrong))


async def test_every_installed_type_can_have_one(kit):
    catalog = kit._harness.catalog
    real = {name: each.cls for name, each in catalog.usable().items()}
    for name, cls in real.items():
        if not issubclass(cls, Nested):
            kit.stand_in(name)
            made = catalog.find(name).cls
            assert schema_of(made).properties.keys() == schema_of(cls).properties.keys()
            assert not any(
                map(made.implements, ("handle_create", "read", "preflight", "get_scope"))
            )


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("OS::Nova::Sever", {}, "did you mean"),
        ("OS::Noav::*", {}, "no installed type"),
        ("OS::Nova::Server", {"netwroks": {}}, 'did you mean "networks"'),
        ("OS::Nova::*", {"name": ""}, "not for a pattern"),
        ("OS::Heat::ResourceGroup", {}, "only holds"),
    ],
)
async def test_a_slip_is_refused(kit, name, attributes, message):
    with pytest.raises(ValueError, match=message):
        kit.stand_in(name, **attributes)


async def test_it_cannot_take_the_place_of_what_has_been_made(kit):
    await kit.create({"type": "OS::Heat::TestResource"})
    with pytest.raises(RuntimeError, match="before the first"):
        kit.stand_in("*")


async def test_the_page(kit):
    page = (Path(__file__).parents[2] / "docs/testing-templates.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    await names["test_the_tier_grows_and_replaces_nothing"](kit)
