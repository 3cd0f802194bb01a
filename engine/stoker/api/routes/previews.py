"""Shows a plan as Heat's preview of a create or of an update."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence

from stoker import Op, Output, Plan, ResourceInfo, StackInfo, Step
from stoker.api import goal
from stoker.api.addresses import STACK, addressed_root
from stoker.api.call import Call, Endpoint, off_loop_if_many, timestamp
from stoker.api.listing import action_of, state_of
from stoker.api.routes import stacks
from stoker.api.routes.goals import name_taken
from stoker.api.routes.resources import Members, dependants, members
from stoker.api.routes.validation import validated
from stoker.catalog.catalog import Unavailable
from stoker.plugin import Json

_NO_ID = "None"
_CHANGE_KINDS = {
    Op.KEEP: "unchanged",
    Op.UPDATE: "updated",
    Op.REPLACE: "replaced",
    Op.RESTORE: "replaced",
    Op.CREATE: "added",
    Op.IMPORT: "added",
    Op.DELETE: "deleted",
    Op.RETAIN: "deleted",
}


def _describe(
    call: Call, resource: ResourceInfo, stack_name: str, required_by: Mapping[str, list[str]]
) -> dict[str, Json]:
    stack = {
        "tenant": call.who.project,
        "stack_name": stack_name,
        "stack_id": resource.stack_id or _NO_ID,
        "path": "",
    }
    parent = {"parent_resource": resource.path.split("/")[-2]} if "/" in resource.path else {}
    return parent | {
        "resource_name": resource.name,
        "resource_type": resource.type,
        "resource_action": action_of(resource.status),
        "resource_status": state_of(resource.status),
        "resource_status_reason": resource.reason,
        "physical_resource_id": resource.physical_id,
        "creation_time": timestamp(resource.created),
        "updated_time": timestamp(resource.updated),
        "resource_identity": stack | {"path": f"/resources/{resource.name}"},
        "stack_identity": stack,
        "stack_name": stack_name,
        "required_by": required_by.get(resource.path, []),
        "description": "",
        "attributes": dict(resource.attributes),
        "properties": dict(resource.properties),
    }


def _planned_resource(call: Call, step: Step) -> ResourceInfo:
    """Describe a resource that does not exist yet."""
    values = {each.name: each.new for each in step.differences}
    attributes: dict[str, Json] = {}
    with contextlib.suppress(Unavailable):  # a file, or a name from the resource_registry
        attributes = dict.fromkeys(call.tenant.catalog.find(step.type).cls.attributes)
    return ResourceInfo(
        step.path, step.type, "INIT_COMPLETE", properties=values, attributes=attributes
    )


def _planned_stack_name(root_name: str, path: str) -> str:
    """Make up a name for the stack that will hold a path. A real one also has a random ending."""
    return "-".join([root_name, *path.split("/")[:-1]])


async def _preview_create(call: Call) -> Json:
    body = await call.body(goal.CREATE)
    name, source, options = body.text("stack_name"), goal.source(body), goal.start_options(body)
    plan = await call.tenant.plan(name, source, save=False, **goal.plan_options(body))
    if plan.stack_id:
        raise name_taken(name)
    found = await validated(call, source, body)
    template, values = found.stacks[""]
    info = StackInfo(
        _NO_ID,
        name,
        "INIT_COMPLETE",
        description=template.description,
        parameters={k: template.parameters[k].show(v) for k, v in values.values.items()},
        tags=tuple(options["tags"] or ()),
        created=time.time(),
        actor=call.who.user,
        timeout=options["timeout"],
        rollback=options["rollback"],
    )
    stack = stacks.describe(call, info)
    del stack["stack_status"], stack["stack_status_reason"]
    stack["outputs"] = [
        stacks.describe_output(each.name, Output(each.new, template.outputs[each.name].description))
        for each in plan.outputs
    ]
    stack["resources"] = await off_loop_if_many(
        plan.steps, lambda: _tree(call, plan, found.validation.resources)
    )
    return {"stack": stack}


def _tree(call: Call, plan: Plan, graph: Sequence[ResourceInfo]) -> list[Json]:
    """Describe the planned resources. A nested stack is the list of its members, if known."""
    required_by = dependants(graph)
    lists: dict[str, list[Json]] = {"": []}
    for step in plan.steps:
        siblings = lists[step.path.rpartition("/")[0]]
        if step.nested and not step.open:
            siblings.append(lists.setdefault(step.path, []))
        else:
            parent_stack = _planned_stack_name(plan.stack, step.path)
            siblings.append(
                _describe(call, _planned_resource(call, step), parent_stack, required_by)
            )
    return lists[""]


async def _preview_update(call: Call) -> Json:
    stack, patch = await addressed_root(call, "updating"), call.request.method == "PATCH"
    body, nested = await call.body(goal.UPDATE), call.query.flag("show_nested")
    goal.start_options(body)  # refuses the options that the update would refuse
    source = goal.source(body, needs_template=not patch)
    options = goal.plan_options(body, patch=patch)
    plan = await call.tenant.plan(stack.root, source, save=False, **options)
    known_members = await members(call, stack, None if nested else 0)
    steps = [step for step in plan.steps if nested or "/" not in step.path]
    changes = await off_loop_if_many(
        [*steps, *known_members.by_path], lambda: _changes(call, plan, steps, known_members)
    )
    return {"resource_changes": changes}


def _changes(call: Call, plan: Plan, steps: Sequence[Step], known_members: Members) -> Json:
    changes: dict[str, list[Json]] = {change_kind: [] for change_kind in _CHANGE_KINDS.values()}
    for step in (*steps, *_kept(steps, known_members)):
        change_kind = _CHANGE_KINDS[step.op]
        if step.op is Op.KEEP and step.differences:
            change_kind = "updated"
        resource = known_members.by_path.get(step.path) if change_kind != "added" else None
        if resource is None:
            resource, parent_stack = (
                _planned_resource(call, step),
                _planned_stack_name(plan.stack, step.path),
            )
            resource = resource._replace(stack_id="" if "/" in step.path else plan.stack_id)
        else:
            parent_stack = known_members.stack_names[resource.stack_id]
            properties = {**resource.properties, **{d.name: d.new for d in step.differences}}
            resource = resource._replace(type=step.type, properties=properties)
        changes[change_kind].append(
            _describe(call, resource, parent_stack, known_members.required_by)
        )
    return changes


def _kept(steps: Sequence[Step], known_members: Members) -> list[Step]:
    touched = {step.path for step in steps}
    return [
        Step(path, each.type, Op.KEEP)
        for path, each in known_members.by_path.items()
        if path not in touched
    ]


ENDPOINTS = (
    Endpoint("POST", "/stacks/preview", _preview_create),
    Endpoint("PUT PATCH", f"{STACK}/preview", _preview_update, ("show_nested",)),
)
