"""Every type of stoker_core keeps the plugin contract."""

import pytest

import stoker_core
from stoker import Catalog
from stoker.plugin import Json, Resource, prop
from stoker.testing import get_resource

REPORT = {"deploy_status_code": 0}
AWS_SIGNAL = {"Status": "SUCCESS", "Reason": "up", "Data": "d"}


class Instance(Resource, effect_free=True, ignores_properties=True):
    """Stands for the cloud's server."""

    image: Json = prop("Its image.", name="ImageId", default=None)


def define(kind, **properties):
    return {"type": kind, "properties": properties}


def member(value):
    return define("OS::Heat::TestResource", value=value, wait_secs=1)


def launch(image):
    return define("AWS::AutoScaling::LaunchConfiguration", ImageId=image, InstanceType="small")


def nested(value):
    return {
        "heat_template_version": "2021-04-16",
        "parameters": {"value": {"type": "string"}},
        "resources": {"a": member({"get_param": "value"}), "b": member(value)},
    }


def case(first, changes, **options):
    return first, {**first, **changes}, options


SCALED = {"resource": member("a"), "min_size": 1, "max_size": 3}
LAUNCHES = {"one": launch("one"), "two": launch("two")}
INSTANCE_GROUP = {"LaunchConfigurationName": get_resource("one"), "AvailabilityZones": ["nova"]}
AWS_SCALED = {**INSTANCE_GROUP, "MinSize": 1, "MaxSize": 3}
SCRIPT = {"config": define("OS::Heat::SoftwareConfig", config="true", inputs=[{"name": "x"}])}
MAP = {"config": define("OS::Heat::StructuredConfig", config={"a": {"get_input": "x"}})}
STRUCTURED = {"beside": MAP, "faults": 2}  # their handlers are those of the software deployments
DEPLOYING = {"config": get_resource("config"), "actions": ["CREATE", "UPDATE", "DELETE"]}
NEW_INPUT = {"input_values": {"x": "2"}}

CASES = {
    "OS::Heat::None": case({"anything": 1}, {"anything": 2}),
    "OS::Heat::Value": case({"value": "1"}, {"value": 2, "type": "number"}),
    "OS::Heat::RandomString": case({"length": 20}, {"salt": "again"}),
    "OS::Heat::Delay": case({"min_wait": 2}, {"max_jitter": 2, "actions": ["DELETE", "SUSPEND"]}),
    "OS::Heat::TestResource": case(
        {"value": "a", "wait_secs": 2}, {"value": "b", "update_replace_value": "x"}
    ),
    "OS::Heat::ResourceGroup": case(
        {"count": 2, "resource_def": member("a")},
        {"count": 1, "resource_def": member("b"), "index_var": "%n%"},
    ),
    "OS::Heat::ResourceChain": case(
        {"resources": ["OS::Heat::TestResource"]},
        {"resources": ["OS::Heat::TestResource", "OS::Heat::RandomString"], "concurrent": True},
    ),
    "OS::Heat::AutoScalingGroup": case(SCALED, {"desired_capacity": 2, "resource": member("b")}),
    "OS::Heat::ScalingPolicy": case(
        {
            "auto_scaling_group_id": get_resource("group"),
            "adjustment_type": "change_in_capacity",
            "scaling_adjustment": 1,
        },
        {"adjustment_type": "exact_capacity", "scaling_adjustment": 2, "cooldown": 5},
        beside={"group": define("OS::Heat::AutoScalingGroup", **SCALED)},
    ),
    "OS::Heat::InstanceGroup": case(
        {**INSTANCE_GROUP, "Size": 1},
        {"Size": 2, "LaunchConfigurationName": get_resource("two")},
        beside=LAUNCHES,
    ),
    "OS::Heat::SoftwareConfig": case({"config": "true"}, {"config": "false"}),
    "OS::Heat::StructuredConfig": case({"config": {"a": 1}}, {"config": {"a": 2}}),
    "OS::Heat::SoftwareComponent": case(
        {"configs": [{"tool": "script", "config": "true"}]}, {"inputs": [{"name": "x"}]}
    ),
    "OS::Heat::CloudConfig": case({"cloud_config": {"a": 1}}, {"cloud_config": {"a": 2}}),
    "OS::Heat::MultipartMime": case(
        {"parts": [{"config": get_resource("config")}]},
        {"parts": [{"config": "#!/bin/sh"}]},
        beside=SCRIPT,
    ),
    "OS::Heat::SoftwareDeployment": case(
        {**DEPLOYING, "server": "a"}, {**NEW_INPUT, "server": "b"}, beside=SCRIPT
    ),
    "OS::Heat::StructuredDeployment": case({**DEPLOYING, "server": "a"}, NEW_INPUT, **STRUCTURED),
    "OS::Heat::SoftwareDeploymentGroup": case(
        {**DEPLOYING, "servers": {"a": "1"}}, {"servers": {"b": "2"}}, beside=SCRIPT
    ),
    "OS::Heat::StructuredDeploymentGroup": case(
        {**DEPLOYING, "servers": {"a": "1"}}, NEW_INPUT, **STRUCTURED
    ),
    "OS::Heat::WaitCondition": case(
        {"handle": get_resource("handle"), "timeout": 60},
        {"count": 2, "timeout": 90},
        beside={"handle": define("OS::Heat::WaitConditionHandle")},
    ),
    "OS::Heat::WaitConditionHandle": case({}, {"signal_transport": "NO_SIGNAL"}),
    "OS::Heat::UpdateWaitConditionHandle": case({}, {}),
    "OS::Heat::AccessPolicy": case({"AllowedResources": ["a"]}, {"AllowedResources": ["b"]}),
    "AWS::IAM::User": case({}, {"Policies": ["a"]}, faults=2),
    "AWS::IAM::AccessKey": case(
        {"UserName": get_resource("user")}, {}, beside={"user": define("AWS::IAM::User")}, faults=2
    ),
    "AWS::CloudFormation::Stack": case(
        {"TemplateURL": "one.yaml", "Parameters": {"value": "a"}},
        {"TemplateURL": "two.yaml", "Parameters": {"value": "b"}},
        files={"one.yaml": nested("one"), "two.yaml": nested("two")},
    ),
    "AWS::CloudFormation::WaitCondition": case(
        {"Handle": get_resource("handle"), "Timeout": 60},
        {"Count": 2},
        beside={"handle": define("AWS::CloudFormation::WaitConditionHandle")},
    ),
    "AWS::CloudFormation::WaitConditionHandle": case({}, {}),
    "AWS::AutoScaling::AutoScalingGroup": case(
        AWS_SCALED,
        {"DesiredCapacity": 2, "LaunchConfigurationName": get_resource("two")},
        beside=LAUNCHES,
    ),
    "AWS::AutoScaling::LaunchConfiguration": case(launch("a")["properties"], {"ImageId": "b"}),
    "AWS::AutoScaling::ScalingPolicy": case(
        {
            "AutoScalingGroupName": get_resource("group"),
            "AdjustmentType": "ChangeInCapacity",
            "ScalingAdjustment": 1,
        },
        {"AdjustmentType": "ExactCapacity", "Cooldown": 5},
        beside={**LAUNCHES, "group": define("AWS::AutoScaling::AutoScalingGroup", **AWS_SCALED)},
    ),
}


async def send_what_is_awaited(engine, call):
    if call.type.endswith("Deployment"):
        await engine.signal(call.stack, call.path, REPORT)
    elif call.type == "WaitCondition":
        await engine.signal(call.stack, "handle")
    elif call.type == "AwsWaitCondition":
        await engine.signal(call.stack, "handle", {**AWS_SIGNAL, "UniqueId": call.action})


@pytest.fixture
def kit_options():
    catalog = Catalog(installed=False)
    catalog.register(stoker_core)
    catalog.add_type("AWS::EC2::Instance", Instance)
    return {"catalog": catalog, "on_wait": send_what_is_awaited}


@pytest.mark.parametrize("name", CASES)
async def test_contract(kit, name):
    first, second, options = CASES[name]
    await kit.check_contract(define(name, **first), define(name, **second), **options)


def test_every_type_has_a_contract():
    types = stoker_core.stoker_types()
    current = {name for name in types if isinstance(types[name], str)}
    # That one has no handler. The engine does its reading, and the engine's tests cover that.
    current.remove("Stoker::StackOutputs")
    # These need a Swift, and are in tests/openstack/swift.
    assert CASES.keys() == current - {"OS::Heat::SwiftSignal", "OS::Heat::SwiftSignalHandle"}
