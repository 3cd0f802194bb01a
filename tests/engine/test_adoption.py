"""Stacks that Heat made. The data is written by hand, in the shape of Heat's export."""

import json
import uuid

import anyio
import pytest

from stoker import Conflict
from stoker.errors import InvalidInput, StackFailed
from tests.engine.support import attr, hot, of, ref, steps, thing

FILE = "file:///home/me/inner.yaml"
INNER = hot({"key": attr("key", "value")}, key=of("OS::Heat::RandomString"))
RANDOM = of("OS::Heat::RandomString")


def exported(resource_id=None, state="CREATE_COMPLETE", metadata=None, **data):
    action, status = state.split("_", 1)
    held = {"resource_id": resource_id, "metadata": metadata or {}, "resource_data": data}
    return {"action": action, "status": status, **held}


def random_string(value):
    return exported(f"id-{value}", value=value)


def stack(resources, **more):
    own = {"name": "s", "id": str(uuid.uuid4()), "action": "CREATE", "status": "COMPLETE"}
    registry = {"resources": {}, FILE: FILE}
    environment = {"resource_registry": registry, "parameters": {}, "event_sinks": []}
    shared = {"files": {FILE: json.dumps(INNER)}, "environment": environment, "tags": None}
    return {**own, **shared, "resources": resources, **more}


async def adopt(lab, template, resources, **more):
    """The outputs. No time may pass, and the next plan must be empty."""
    began = anyio.current_time()
    run = await lab.engine.adopt("s", stack(resources, template=template, **more))
    outputs = await run.outputs()
    assert anyio.current_time() - began < 5
    assert (await lab.plan(existing=True)).empty
    return outputs


async def test_nested_stacks_keep_their_ids_and_their_secrets(lab):
    chain = of("OS::Heat::ResourceChain", resources=["OS::Heat::RandomString", FILE])
    ids = {"ids": [{"get_param": "OS::stack_id"}, ref("c")]}
    template = hot({"keys": [attr("c", "resource.0"), attr("c", "resource.1.key")], **ids}, c=chain)
    root, inner = (
        str(uuid.uuid4()),
        stack({"0": random_string("a"), "1": stack({"key": random_string("b")})}),
    )
    outputs = await adopt(lab, template, {"c": inner}, id=root)
    assert outputs == {"keys": ["a", "b"], "ids": [root, inner["id"]]}


async def test_an_export_keeps_the_keys_that_other_releases_read(lab):
    await lab.apply(hot(t=thing()))
    keys = "plugin schema_version scope token physical_name signal_key data properties lookups"
    assert list((await lab.engine.export("s"))["resources"]["t"]["stoker"])[:9] == keys.split()


async def test_an_abandoned_stack_is_adopted_with_its_objects_and_secrets(lab):
    inner = hot({"key": attr("key", "value")}, key=of("OS::Heat::RandomString"), t=thing())
    fleet = of("OS::Heat::AutoScalingGroup", min_size=2, max_size=2, resource=of("inner.yaml"))
    template = hot(
        {"keys": attr("g", "outputs_list", "key")},
        {"n": {"type": "number"}},
        g=fleet,
        t=thing(size={"get_param": "n"}),
    )
    outputs = await lab.apply(template, files={"inner.yaml": inner}, parameters={"n": 2})
    data, calls = json.loads(json.dumps(await lab.engine.abandon("s"))), len(lab.cloud.calls)
    assert not await lab.engine.stacks()

    run = await lab.engine.adopt("s", data)
    assert await run.outputs() == outputs
    assert (await run.info()).status == "ADOPT_COMPLETE"
    assert (await lab.plan(existing=True)).empty
    assert len(lab.cloud.calls) == calls
    with pytest.raises(Conflict):
        await lab.engine.adopt("s", data)
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ({}, "has no object for it"),
        (
            {"t": {"resource_id": "a"}, "u": {"resource_id": "b"}},
            "has u, which the template does not",
        ),
        ({"t": {"resource_id": 7}}, "malformed"),
    ],
)
async def test_data_that_does_not_fit_its_template_is_not_adopted(lab, resources, words):
    with pytest.raises(InvalidInput, match=words):
        await lab.engine.adopt("s", {"template": hot(t=thing()), "resources": resources})


async def test_an_id_that_another_stack_has_is_not_taken(lab):
    template = hot({"id": ref("g")}, g=of("OS::Heat::ResourceGroup", resource_def=RANDOM))
    data = stack({"g": stack({"0": random_string("a")})}, template=template)
    first, second = [await lab.engine.tenant(each).adopt("s", data) for each in ("red", "blue")]
    assert await first.outputs() != await second.outputs()
    assert (await first.info()).stack_id != (await second.info()).stack_id


@pytest.mark.parametrize("mode", ["append", "update"])
@pytest.mark.parametrize(
    ("entries", "names", "added"),
    [(["1"], "023", "4"), (["id-gone"], "023", "4"), ([3], "012", "4"), (["2"], "012", "3")],
)
async def test_a_group_keeps_its_gaps(lab, mode, entries, names, added):
    def template(count):
        policies = {"removal_policies": [{"resource_list": entries}], "removal_policies_mode": mode}
        group = of("OS::Heat::ResourceGroup", count=count, resource_def=RANDOM, **policies)
        group["update_policy"] = {"batch_create": {"pause_time": 60}}
        return hot({"all": attr("g", "refs_map")}, g=group)

    outputs = await adopt(
        lab, template(3), {"g": stack({n: random_string(f"v{n}") for n in names})}
    )
    assert outputs["all"] == {n: f"v{n}" for n in names}
    assert steps(await lab.plan(template(4))) == [("g", "update"), (f"g/{added}", "create")]


async def test_a_scaling_group_keeps_the_size_that_signals_gave_it(lab):
    sizes = {"min_size": 1, "max_size": 5, "desired_capacity": 1}
    shrink = {"adjustment_type": "change_in_capacity", "scaling_adjustment": -1}
    template = hot(
        {"keys": attr("g", "outputs_list", "key")},
        g=of("OS::Heat::AutoScalingGroup", resource=of(FILE), **sizes),
        p=of("OS::Heat::ScalingPolicy", auto_scaling_group_id=ref("g"), **shrink),
    )
    members = {
        name: stack({"key": random_string(name[0])})
        for name in ("xq2yltf3", "2vk6kxzs", "maxyvzgm")
    }
    resources = {"g": stack(members), "p": exported("user", secret_key="for Heat")}
    assert await adopt(lab, template, resources) == {"keys": ["2", "m", "x"]}
    assert await (await lab.engine.signal("s", "p")).outputs() == {"keys": ["m", "x"]}
    data = await lab.engine.abandon("s")
    assert "for Heat" not in json.dumps(data)
    assert await (await lab.engine.adopt("s", data)).outputs() == {"keys": ["m", "x"]}


async def test_an_instance_group_finds_its_launch_configuration(lab):
    def template(size):
        given = {"LaunchConfigurationName": ref("c"), "AvailabilityZones": ["a"], "Size": size}
        config = of("AWS::AutoScaling::LaunchConfiguration", ImageId="i", InstanceType="t")
        return hot(c=config, g=of("OS::Heat::InstanceGroup", **given))

    environment = {"resource_registry": {"AWS::EC2::Instance": "OS::Heat::None"}}
    resources = {
        "c": exported(),
        "g": stack({"xq2yltf3": exported("x"), "maxyvzgm": exported("m")}),
    }
    await adopt(lab, template(2), resources, environment=environment)
    ids = {each.path: each.physical_id for each in await lab.engine.resources("s")}
    assert (ids["g/0"], ids["g/1"]) == ("m", "x")
    plan = await lab.plan(template(3), existing=True)
    assert steps(plan) == [("g", "update"), ("g/2", "create")]


async def test_what_has_no_id_or_a_false_condition(lab):
    template = hot(
        d=of("OS::Heat::Delay", min_wait=600),
        empty=of("OS::Heat::ResourceGroup", count=0, resource_def=thing()),
        off=thing({"condition": False}),
    )
    await adopt(lab, template, {"d": exported(), "empty": {}})
    assert not lab.cloud.calls


@pytest.mark.parametrize("aws", [False, True])
async def test_a_wait_condition_has_its_signals_and_does_not_wait(lab, aws):
    spell, family = (str.title, "AWS::CloudFormation") if aws else (str.lower, "OS::Heat")

    def template(count):
        given = {spell("handle"): ref("h"), spell("timeout"): 600, spell("count"): count}
        wait, handle = of(f"{family}::WaitCondition", **given), of(f"{family}::WaitConditionHandle")
        return hot({"data": attr("w", spell("data"))}, h=handle, w=wait)

    signal = {spell("status"): "SUCCESS", spell("reason"): "done", spell("data"): "hi"}
    handle = exported("user", metadata={"1": signal, "2": signal}, token="for Heat")
    outputs = await adopt(lab, template(2), {"h": handle, "w": exported()})
    assert json.loads(outputs["data"]) == {"1": "hi", "2": "hi"}
    assert await lab.apply(template(1)) == outputs
    await lab.delete()


async def test_a_deployment_runs_again_only_when_it_changes(lab):
    def template(size):
        given = {"config": ref("c"), "server": "server", "input_values": {"size": size}}
        return hot(
            {"mime": attr("m", "config"), "port": attr("d", "port")},
            c=of("OS::Heat::SoftwareConfig", config="echo hi", outputs=[{"name": "port"}]),
            m=of("OS::Heat::MultipartMime", parts=[{"config": ref("c")}]),
            d=of("OS::Heat::SoftwareDeployment", **given),
        )

    resources = {
        "c": exported("config"),
        "m": exported("mime"),
        "d": exported("run", outputs={"port": 80}),
    }
    outputs = await adopt(lab, template(1), resources)
    assert "echo hi" in outputs["mime"] and outputs["port"] == 80
    assert "derived_config" not in json.dumps(await lab.engine.export("s"))

    run = await lab.engine.apply("s", template(2))
    await anyio.sleep(10)
    assert (await lab.engine.stack("s")).status == "UPDATE_IN_PROGRESS"
    await lab.engine.signal("s", "d", {"port": 81})
    assert (await run.outputs())["port"] == 81
    await lab.delete()


async def test_a_failed_create_is_adopted_with_a_warning_and_replaced_later(lab):
    data = stack(
        {"t": exported("a", "CREATE_FAILED")}, template=hot(t=of("OS::Heat::TestResource"))
    )
    run = await lab.engine.adopt("s", {**data, "status": "FAILED"})
    await run.outputs()
    assert "CREATE_FAILED" in run.plan.warnings[0].message
    assert steps(await lab.plan(existing=True)) == [("t", "replace")]


async def test_a_real_object_needs_its_id(lab):
    with pytest.raises(InvalidInput, match="has no object for it"):
        await lab.engine.adopt("s", stack({"t": exported()}, template=hot(t=thing())))


async def test_nothing_is_made_where_the_plan_could_not_see(lab):
    group = of("OS::Heat::ResourceGroup", count=attr("n", "value"), resource_def=thing())
    data = stack({"n": random_string("1"), "g": stack({})}, template=hot(n=RANDOM, g=group))
    with pytest.raises(StackFailed, match="has no object for it"):
        await (await lab.engine.adopt("s", data)).outputs()
    assert not lab.cloud.objects


async def test_a_lost_password_is_not_generated_again(lab):
    run = await lab.engine.adopt("s", stack({"key": exported("a")}, template=INNER))
    with pytest.raises(StackFailed, match='no "value"'):
        await run.outputs()
    with pytest.raises(StackFailed, match='no "value"'):
        await (await lab.engine.recover("s")).outputs()
    await lab.engine.forget("s")
    assert await adopt(lab, INNER, {"key": random_string("a")}) == {"key": "a"}
