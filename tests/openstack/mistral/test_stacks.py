"""Whole templates, on the fake Mistral and on the real one."""

import json

import pytest

from stoker import StackFailed, StokerError
from stoker_openstack.apis.mistral import CRON_TRIGGERS, EXECUTIONS, WORKFLOWS, Mistral
from stoker_openstack.apis.zaqar import QUEUES
from tests.openstack.stacks import template

TRIGGERS = """
nightly:
  type: OS::Mistral::CronTrigger
  properties: {pattern: 0 3 1 1 *, workflow: {name: echo, input: {word: night}}}
queue: {type: OS::Zaqar::Queue}
on_message:
  type: OS::Zaqar::MistralTrigger
  properties: {queue_name: {get_resource: queue}, workflow_id: {get_resource: flow}}
"""


def flow(task="action: std.noop"):
    return f"""
    flow:
      type: OS::Mistral::Workflow
      properties:
        name: echo
        type: direct
        input: {{word: nobody}}
        output: {{word: <% $.word %>}}
        tasks: [{{name: work, {task}}}]
    """


def external(word, more=""):
    return f"""
    thing:
      type: OS::Mistral::ExternalResource
      properties:
        input: {{word: {word}}}
        actions: {{CREATE: &run {{workflow: {{get_resource: flow}}}}, UPDATE: *run, DELETE: *run}}
        {more}
    """


async def everything(session):
    kinds = (WORKFLOWS, CRON_TRIGGERS, EXECUTIONS, QUEUES)
    return [each for kind in kinds for each in await kind.list(session)]


async def test_workflows_run_for_a_resource(stack, session):
    def document(word, task="action: std.noop", more=""):
        outputs = {"output": ["thing", "output"]}
        return template(flow(task), external(word, more), TRIGGERS, outputs=outputs)

    assert json.loads((await stack.apply(document("one")))["output"]) == {"word": "one"}
    before, changed = stack.ids, document("two", "action: std.noop, description: Rests")
    assert json.loads((await stack.apply(changed))["output"]) == {"word": "two"}
    assert stack.ids == before
    params = [json.loads(each["params"]) for each in await EXECUTIONS.list(session)]
    assert [each.get("env", {}) for each in params] == [
        {},
        {"heat_extresource_data": {"word": "one"}},
    ]
    replacing = document("three", more="replace_on_change_inputs: [word]")
    assert (await stack.steps(replacing))["thing"] == "replace"
    assert "nowhere" in await stack.refusal(
        document("two", "action: std.noop, on_success: [nowhere]")
    )
    await stack.apply(changed, replace=["flow"])
    assert len(await CRON_TRIGGERS.list(session)) == 1
    await stack.delete()
    assert await everything(session) == []


async def test_a_resource_stays_until_its_delete_has_run(stack, session):
    await stack.apply(template(flow(), external("one")))
    await stack.apply(template(flow("action: std.fail"), external("one")))
    assert "failed" in await stack.failure(template(flow("action: std.fail")))
    await WORKFLOWS.delete(session, "echo")
    with pytest.raises(StackFailed, match="cannot run its DELETE"):
        await stack.delete()
    text = "{version: '2.0', echo: {input: [word], tasks: {work: {action: std.noop}}}}"
    await session.client(Mistral).send_text("POST", "/workflows", text)
    await stack.delete()
    await WORKFLOWS.delete(session, "echo")  # which was made by hand, and so is not the stack's
    assert await everything(session) == []


async def test_a_signal_runs_a_workflow_whose_removed_parts_are_gone(stack, session):
    await stack.apply(template(flow() + "    tags: [a]\n        task_defaults: {wait_after: 9}"))
    assert "wait-after" in (await WORKFLOWS.show(session, "echo"))["definition"]
    document = template(flow(), outputs={"runs": ["flow", "executions"]})
    await stack.apply(document)
    assert "wait-after" not in (await WORKFLOWS.show(session, "echo"))["definition"]
    with pytest.raises(StokerError, match='no input "colour"'):
        await stack.engine.signal(stack.name, "flow", {"input": {"colour": "red"}})
    await stack.engine.signal(stack.name, "flow", {"input": {"word": "alarm"}})
    [run] = (await stack.apply(document))["runs"]
    assert run["input"] == {"word": "alarm"}
    await stack.delete()
    assert await everything(session) == []
