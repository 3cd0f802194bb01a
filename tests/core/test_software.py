import email

import pytest

from stoker.plugin import Action, Invalid, ResourceError
from stoker_core.cloud_init import CloudConfig, MultipartMime
from stoker_core.configs import SoftwareComponent, SoftwareConfig, StructuredConfig
from stoker_core.deployment_groups import StructuredDeploymentGroup
from stoker_core.deployments import SoftwareDeployment, StructuredDeployment
from tests.core.stubs import Context, after, before, created, make, problems


def parts_of(peer):
    return [
        (part.get_content_type(), part.get_filename(), part.get_payload(decode=True).decode())
        for part in email.message_from_string(peer.attributes["config"]).get_payload()
    ]


async def test_mime_parts_survive_being_nested_and_the_text_is_stable():
    peers = {"cloud": await created(CloudConfig, cloud_config={"z": [1], "a": "yes"})}
    parts = [{"config": "cloud"}, {"config": "echo é", "filename": "x-shellscript.sh"}]
    inner = await created(MultipartMime, peers, parts=parts)
    assert parts_of(inner) == [
        ("text/plain", None, "#cloud-config\na: 'yes'\nz:\n- 1\n"),
        ("text/x-shellscript", "x-shellscript.sh", "echo é"),
    ]
    assert (await created(MultipartMime, peers, parts=parts)).attributes == inner.attributes
    outer = await created(MultipartMime, {"m": inner}, parts=[{"config": "m", "type": "multipart"}])
    assert parts_of(outer) == parts_of(inner)


async def test_bad_configs_are_refused():
    twice = [{"tool": "script"}, {"tool": "script", "actions": ["UPDATE"]}]
    assert "already has the action UPDATE" in await problems(SoftwareComponent, configs=twice)
    number = [{"name": "n", "type": "Number", "default": "many"}]
    assert "must be a number" in await problems(SoftwareConfig, inputs=number)
    assert "one line" in await problems(MultipartMime, parts=[{"config": "", "filename": "a\nb"}])


async def deploy(config, cls=SoftwareDeployment, **written):
    deployment = await make(cls, config="c", server="s", **written)
    ctx = Context(peers={"c": config}, signal_url="https://stoker.test/signal")
    await deployment.handle_create(ctx)
    return deployment, ctx


def inputs(ctx):
    return {each["name"]: each["value"] for each in ctx.data["derived_config"]["inputs"]}


async def test_a_deployment_waits_for_its_report():
    config = await created(
        SoftwareConfig,
        config="run",
        group="script",
        inputs=[{"name": "n", "type": "Number", "default": "5"}],
        outputs=[{"name": "result"}],
    )
    deployment, ctx = await deploy(config, input_values={"extra": [1]})
    assert ctx.data["derived_config"].items() >= {"group": "script", "config": "run"}.items()
    assert inputs(ctx).items() >= {"n": 5, "extra": [1], "deploy_signal_id": ctx.signal_url}.items()
    assert not await deployment.check_complete(ctx)
    await deployment.handle_signal(ctx, {"result": "ok", "deploy_status_code": 0, "other": 1})
    assert await deployment.check_complete(ctx)
    await deployment.handle_signal(ctx, {"result": "late"})
    assert "ignored" in ctx.said[-1]
    assert await deployment.get_attributes(ctx) == {
        "result": "ok",
        "deploy_status_code": 0,
        "deploy_stdout": None,
        "deploy_stderr": None,
    }


@pytest.mark.parametrize(
    ("report", "reason"), [({"deploy_status_code": "2"}, "exit status 2"), ({"bad": "x"}, "bad: x")]
)
async def test_a_failed_deployment_can_still_be_deleted(report, reason):
    config = await created(SoftwareConfig, outputs=[{"name": "bad", "error_output": True}])
    deployment, ctx = await deploy(config)
    await deployment.handle_signal(ctx, report)
    with pytest.raises(ResourceError, match=reason):
        await deployment.check_complete(ctx)
    await deployment.handle_delete(ctx.begin(Action.DELETE))
    assert await deployment.check_complete(ctx)


async def test_a_component_picks_the_actions_and_a_delete_needs_no_other_row():
    config = await created(SoftwareComponent, configs=[{"tool": "script", "actions": ["DELETE"]}])
    deployment, ctx = await deploy(config)
    assert await deployment.check_complete(ctx)
    ctx.peers = {}
    await deployment.handle_delete(ctx.begin(Action.DELETE))
    assert inputs(ctx)["deploy_action"] == "DELETE"
    assert not await deployment.check_complete(ctx)


async def test_replace_on_change_deletes_and_then_creates():
    config = await created(SoftwareConfig, inputs=[{"name": "v", "replace_on_change": True}])
    actions = ["CREATE", "UPDATE", "DELETE"]
    old, ctx = await deploy(config, input_values={"v": 1}, actions=actions)
    await old.handle_signal(ctx, None)
    new = await make(
        SoftwareDeployment, config="c", server="s", input_values={"v": 2}, actions=actions
    )
    for _ in range(2):  # the second call stands for a repeat after a crash
        await new.handle_update(ctx.begin(Action.UPDATE), old)
    ran = []
    while not await new.check_complete(ctx):
        ran.append((inputs(ctx)["deploy_action"], inputs(ctx)["v"]))
        await new.handle_signal(ctx, None)
    assert ran == [("DELETE", 1), ("CREATE", 2)]

    await new.handle_update(ctx.begin(Action.UPDATE), new)
    assert inputs(ctx)["deploy_action"] == "UPDATE"


async def test_a_structured_deployment_fills_in_inputs():
    config = await created(StructuredConfig, config={"a": [{"get_input": "x"}, {"get_input": "y"}]})
    written = {"input_values": {"x": 1}, "signal_transport": "NO_SIGNAL"}
    deployment, ctx = await deploy(config, StructuredDeployment, **written)
    assert ctx.data["derived_config"]["config"] == {"a": [1, None]}
    assert await deployment.check_complete(ctx)
    with pytest.raises(Invalid, match='"y"'):
        await deploy(config, StructuredDeployment, input_values_validate="STRICT", **written)


async def test_a_group_hands_its_properties_to_each_deployment():
    group = await make(StructuredDeploymentGroup, servers={"a": "s1"}, config="c", input_key="in")
    member = group.child(before()).members["a"]
    deployment = await make(StructuredDeployment, **member.properties)
    assert (deployment.server, deployment.config, deployment.input_key) == ("s1", "c", "in")
    stack = after({"a": {"deploy_stdout": "hi", "results": 1}})
    assert group.get_attribute(stack, "deploy_stdouts") == {"a": "hi"}
    assert group.get_attribute(stack, "results", "a") == 1
