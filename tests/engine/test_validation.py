import pytest

from stoker import InvalidInput, Limits, validate
from tests.engine.support import hot, of

ROOT = """\
heat_template_version: wallaby
resources:
  key:
    type: OS::Heat::RandomString
    properties: {lenght: 8}
  odd: {type: OS::Heat::Valeu}
  web:
    type: OS::Heat::ResourceGroup
    properties:
      count: 50
      resource_def: {type: web.yaml, properties: {prot: 80}}
outputs:
  o: {value: {get_attr: [key, valeu]}}
"""
WEB = """\
heat_template_version: wallaby
parameters:
  port: {type: number, default: 80}
resources:
  conf:
    type: OS::Heat::SoftwareConfig
    properties: {config: 0755, group: [a]}
"""


async def faults_of(template, **options):
    with pytest.raises(InvalidInput) as refusal:
        await validate(template, **options)
    return refusal.value.faults


async def test_every_fault_is_found_in_one_pass_and_listed_once():
    environment = "parameter_defaults: {prt: 1}"
    faults = await faults_of(ROOT, files={"web.yaml": WEB}, environments=[environment])
    assert [(str(each.location), each.warning) for each in faults] == [
        ("<environment 1>:1:22", True),
        ("<template>:5:18", False),
        ("<template>:6:9", False),
        ("<template>:11:51", False),
        ("<template>:13:15", False),
        ("web.yaml:7:18", False),
        ("web.yaml:7:32", False),
    ]
    for fault, meant in zip(
        faults, ["port", "length", "OS::Heat::Value", "port", "value"], strict=False
    ):
        assert f'"{meant}"' in fault.hint


async def test_a_mapping_to_a_type_that_is_turned_off_is_not_passed_over(lab):
    mapped = {"resource_registry": {"OS::Heat::None": "Local::Directory"}}
    with pytest.raises(InvalidInput, match=r"turned off.*OS::Heat::None"):
        await lab.plan(hot(d=of("OS::Heat::None", path="d")), environments=[mapped])


async def test_a_negative_capacity_is_the_only_fault_it_causes():
    sizes = {"min_size": 2, "max_size": 1, "desired_capacity": -1}
    with pytest.raises(InvalidInput) as caught:
        await validate(hot(g=of("OS::Heat::AutoScalingGroup", resource=of("T"), **sizes)))
    blamed = {each.location.path.rpartition(".")[2] for each in caught.value.faults}
    assert blamed == {"min_size", "desired_capacity"}


async def test_a_template_is_valid_without_its_parameters():
    group = of(
        "OS::Heat::ResourceGroup", count={"get_param": "n"}, resource_def=of("OS::Heat::None")
    )
    found = await validate(hot(None, {"n": {"type": "number"}}, g=group))
    assert [each.path for each in found.resources] == ["g"]
    assert "has no value" in found.warnings[0].message


def group(count, member):
    return of("OS::Heat::ResourceGroup", count=count, resource_def=member)


def pyramid(levels):
    members = [{f"r{n}": of(f"{level + 1}.yaml") for n in range(10)} for level in range(levels)]
    return {f"{level}.yaml": hot(**each) for level, each in enumerate([*members, {}])}


@pytest.mark.parametrize(
    "resource",
    [
        group(10**9, of("OS::Heat::None")),
        group(1000, group(1000, of("OS::Heat::None"))),
        of("0.yaml"),
    ],
    ids=["wide", "square", "pyramid"],
)
async def test_too_many_resources_are_refused_without_visiting_them(resource, monkeypatch):
    monkeypatch.setattr("stoker.converge.planner.planner.Planner._plan_object", None)
    (fault,) = await faults_of(hot(r=resource), files=pyramid(9))
    assert 'past the limit "resources"' in fault.message


async def test_limits_can_be_set():
    fault, *_ = await faults_of(hot(r=of("8.yaml")), files=pyramid(9), limits=Limits(nesting=1))
    assert '"nesting" of 1' in fault.message


async def test_a_template_that_uses_itself_twice_is_refused_quickly():
    twice = hot(a=of("self.yaml"), b=of("self.yaml"))
    faults = await faults_of(twice, files={"self.yaml": twice})
    assert '"nesting" of 32' in faults[0].message


async def test_a_long_chain_needs_no_recursion():
    chain = {
        f"r{n}": of("OS::Heat::None", {"depends_on": f"r{n - 1}"} if n else {}) for n in range(3000)
    }
    assert len((await validate(hot(**chain))).resources) == 3000


TEXT = {"list_join": ["", ["text"]]}
GROUP = of("OS::Heat::ResourceGroup", resource_def=of("OS::Heat::Value", value=1))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"update_policy": TEXT}, "update_policy must be a map"),
        ({"metadata": TEXT}, "metadata must be a map"),
        ({"deletion_policy": [{"get_resource": "x"}]}, "deletion_policy must be text, not a list"),
        ({"metadata": [{"get_resource": "x"}]}, "metadata must be a map, not a list"),
    ],
)
async def test_a_key_of_the_wrong_kind_is_one_fault(extra, message):
    with pytest.raises(InvalidInput) as caught:
        await validate(hot(g=GROUP | extra))
    assert [each.message for each in caught.value.faults] == [message]


@pytest.mark.parametrize("name", [[], {}, 0, None])
async def test_a_members_attribute_is_named_by_text(name):
    reader = of("OS::Heat::Value", value={"get_attr": ["g", "resource.0", name]})
    with pytest.raises(InvalidInput, match='"0" that has attributes only by name'):
        await validate(hot(g=GROUP, reader=reader))
