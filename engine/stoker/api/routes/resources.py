"""Lists, shows, signals and marks a stack's resources."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from stoker import Missing, ResourceInfo
from stoker.api import listing
from stoker.api.addresses import STACK, Address, addressed
from stoker.api.call import Call, Endpoint, link, off_loop_if_many, timestamp
from stoker.api.errors import Refusal, not_found
from stoker.api.listing import action_of, state_of
from stoker.plugin import Json, did_you_mean

RESOURCE = f"{STACK}/resources/{{resource}}"

_FILTERS: listing.Filters[ResourceInfo] = {
    "name": lambda each: [each.name],
    "type": lambda each: [each.type],
    "action": lambda each: [action_of(each.status)],
    "status": lambda each: [each.status, state_of(each.status)],
    "physical_resource_id": lambda each: [each.physical_id],
}


class Members:
    """The resources under a stack by path, with their dependants and the nested stacks' names."""

    def __init__(self, stack: Address, resources: Sequence[ResourceInfo]) -> None:
        self.by_path: dict[str, ResourceInfo] = {}
        self.stack_names = {stack.info.id: stack.info.name}
        for each in resources:
            if each.nested:
                self.stack_names[each.physical_id] = each.physical_name
            # A replaced object shows only where nothing has taken its place.
            if each.path not in self.by_path or not each.retired:
                self.by_path[each.path] = each
        self.required_by = dependants(self.by_path.values())


def dependants(resources: Iterable[ResourceInfo]) -> Mapping[str, list[str]]:
    found = defaultdict(list)
    for each in resources:
        for path in each.requires:
            found[path].append(each.name)
    return found


async def members(call: Call, stack: Address, depth: int | None = 0) -> Members:
    resources = []
    if not stack.gone:
        resources = await call.tenant.resources(stack.root, stack.path, depth=depth)
    return await off_loop_if_many(resources, lambda: Members(stack, resources))


def _describe(
    call: Call, resource: ResourceInfo, known_members: Members, detail: bool
) -> dict[str, Json]:
    parent_stack = ("stacks", known_members.stack_names[resource.stack_id], resource.stack_id)
    links = [
        link(call.url(*parent_stack, "resources", resource.name)),
        link(call.url(*parent_stack), "stack"),
    ]
    if resource.nested and resource.physical_id:
        nested = call.url("stacks", resource.physical_name, resource.physical_id)
        links.append(link(nested, "nested"))
    described: dict[str, Json] = {
        "resource_name": resource.name,
        "logical_resource_id": resource.name,
        "physical_resource_id": resource.physical_id,
        "resource_type": resource.type,
        "resource_status": resource.status,
        "resource_status_reason": resource.reason,
        "creation_time": timestamp(resource.created),
        "updated_time": timestamp(resource.updated or resource.created),
        "required_by": known_members.required_by.get(resource.path, []),
        "links": links,
    }
    if "/" in resource.path:
        described["parent_resource"] = resource.path.split("/")[-2]
    if detail:
        described |= {"description": "", "attributes": dict(resource.attributes)}
    return described


async def _index(call: Call) -> Json:
    stack = await addressed(call, or_gone=True)
    known_members = await members(call, stack, call.query.count("nested_depth") or 0)
    found = list(filter(listing.matcher(call.query, _FILTERS), known_members.by_path.values()))
    detail = call.query.flag("with_detail")
    described = await off_loop_if_many(
        found, lambda: [_describe(call, r, known_members, detail) for r in found]
    )
    return {"resources": described}


async def _find_resource(
    call: Call, *, or_id: bool = False
) -> tuple[Address, Members, ResourceInfo]:
    stack, name = await addressed(call), call.params["resource"]
    known_members = await members(call, stack)
    resource = known_members.by_path.get(stack.member(name))
    if resource is None and or_id:
        having = [each for each in known_members.by_path.values() if each.physical_id == name]
        if len(having) > 1:
            raise Refusal(400, f"several resources have the ID {name}; give a name")
        resource = having[0] if having else None
    if resource is None:
        message = f'the stack "{stack.info.name}" has no resource "{name}"'
        raise not_found(message, "ResourceNotFound")
    return stack, known_members, resource


@contextlib.asynccontextmanager
async def _resource_path(call: Call) -> AsyncIterator[tuple[str, str]]:
    """Yield the root stack and the path of the resource that the URL names.

    The stack's other resources are read only if it is missing, to give Heat's error for that.
    """
    stack = await addressed(call)
    try:
        yield stack.root, stack.member(call.params["resource"])
    except Missing:
        await _find_resource(call)
        raise


async def _show(call: Call) -> Json:
    stack, known_members, resource = await _find_resource(call)
    if resource.nested:
        outputs = await call.tenant.outputs(stack.root, resource.path)
        values = {name: each.masked().value for name, each in outputs.items()}
        resource = resource._replace(attributes={**resource.attributes, **values})
    for name in call.query.all("with_attr"):  # every stored attribute is shown as it is
        if name not in resource.attributes:
            hint = did_you_mean(name, resource.attributes)
            message = f'with_attr: "{resource.name}" has no stored attribute "{name}"'
            raise Refusal(400, message + (hint and f"; {hint}"))
    return {"resource": _describe(call, resource, known_members, detail=True)}


async def _metadata(call: Call) -> Json:
    async with _resource_path(call) as (root, path):
        return {"metadata": await call.tenant.metadata(root, path)}


async def _signal(call: Call) -> None:
    async with _resource_path(call) as (root, path):
        await call.tenant.signal(root, path, await call.json())


async def _mark_unhealthy(call: Call) -> None:
    body = await call.body(("mark_unhealthy", "resource_status_reason"))
    if "mark_unhealthy" not in body:
        raise Refusal(400, "the request needs mark_unhealthy, as true or false")
    stack, _, resource = await _find_resource(call, or_id=True)
    reason = body.get("resource_status_reason", str, "")
    with stack.conflict_if_in_progress():
        await call.tenant.mark_unhealthy(
            stack.root, resource.path, body.flag("mark_unhealthy"), reason
        )


ENDPOINTS = (
    Endpoint("GET", f"{STACK}/resources", _index, (*_FILTERS, "nested_depth", "with_detail")),
    Endpoint("GET", RESOURCE, _show, ("with_attr",)),
    Endpoint("PATCH", RESOURCE, _mark_unhealthy),
    Endpoint("GET", f"{RESOURCE}/metadata", _metadata, for_readers=False, for_guests=True),
    Endpoint("POST", f"{RESOURCE}/signal", _signal, for_guests=True),
)
