"""Lists and shows stacks, with their outputs and what they were made from."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from stoker import Missing, Output, StackInfo
from stoker.api import listing
from stoker.api.addresses import DELETED, STACK, addressed
from stoker.api.call import Call, Endpoint, link, off_loop_if_many, timestamp
from stoker.api.errors import Refusal, not_found
from stoker.api.listing import action_of, state_of
from stoker.plugin import Json


class Listed(NamedTuple):
    call: Call
    """The call for the project that the stack belongs to."""
    info: StackInfo
    parent: str | None = None


_FILTERS: listing.Filters[Listed] = {
    "id": lambda each: [each.info.id],
    **dict.fromkeys(("name", "stack_name"), lambda each: [each.info.name]),
    **dict.fromkeys(("action", "stack_action"), lambda each: [action_of(each.info.status)]),
    **dict.fromkeys(
        ("status", "stack_status"), lambda each: [each.info.status, state_of(each.info.status)]
    ),
    "stack_status_reason": lambda each: [each.info.reason],
    **dict.fromkeys(("username", "stack_owner"), lambda each: [each.info.actor]),
    **dict.fromkeys(("tenant", "tenant_id"), lambda each: [each.call.who.project]),
    **dict.fromkeys(("owner_id", "parent"), lambda each: [each.parent or ""]),
}
_TAG_FILTERS: Mapping[str, Callable[[set[str], tuple[str, ...]], bool]] = {
    "tags": lambda asked, had: asked.issubset(had),
    "tags_any": lambda asked, had: not asked.isdisjoint(had),
    "not_tags": lambda asked, had: not asked.issubset(had),
    "not_tags_any": lambda asked, had: asked.isdisjoint(had),
}
_SORT_KEYS: Mapping[str, Callable[[Listed], Any]] = {
    # Horizon sorts by the names of Heat's columns, which come second.
    **dict.fromkeys(("stack_name", "name"), lambda each: each.info.name),
    **dict.fromkeys(("stack_status", "status"), lambda each: each.info.status),
    **dict.fromkeys(("creation_time", "created_at"), lambda each: each.info.created),
    **dict.fromkeys(("updated_time", "updated_at"), lambda each: _updated(each.info)),
}
_SWITCHES = ("show_deleted", "show_nested", "show_hidden", "with_count", "global_tenant")


async def _index(call: Call) -> Json:
    query = call.query
    if set(query.all("tenant", "tenant_id")) - {call.who.project} and not query.flag(
        "global_tenant"
    ):
        raise Refusal(403, "another project as the tenant needs global_tenant", "Forbidden")
    query.flag("show_hidden")  # no tag hides a stack, so there is never more to show
    with_deleted = query.flag("show_deleted")
    with_nested, stacks = query.flag("show_nested"), []
    for project in await call.projects():
        # A page's last stack may have been deleted since, and must still serve as a marker.
        for root in await project.tenant.stacks(deleted=with_deleted or "marker" in query):
            stacks.append(Listed(project, root))
            if with_nested:
                stacks += await _nested(project, root)
    stacks.sort(key=lambda each: each.info.created)
    matches = listing.matcher(query, _FILTERS)
    tags = [
        (set(query.get(name, str).split(",")), matches_tags)
        for name, matches_tags in _TAG_FILTERS.items()
        if name in query
    ]

    def fits(stack: Listed) -> bool:
        tagged = all(matches_tags(asked, stack.info.tags) for asked, matches_tags in tags)
        return (with_deleted or stack.info.status != DELETED) and tagged and matches(stack)

    def answer() -> Json:
        ordered = listing.ordered(stacks, query, _SORT_KEYS)
        shown = listing.page(ordered, query, lambda each: each.info.id, fits)
        summaries = [
            _summary(*each) | listing.owner(query, each.call.who.project) for each in shown
        ]
        body: dict[str, Json] = {"stacks": summaries}
        if shown and len(shown) == query.count("limit"):
            further = call.request.url.include_query_params(marker=shown[-1].info.id)
            body["links"] = [link(str(further), "next")]
        if query.flag("with_count"):
            body["count"] = sum(map(fits, stacks))
        return body

    return await off_loop_if_many(stacks, answer)


async def _nested(call: Call, root: StackInfo) -> list[Listed]:
    with contextlib.suppress(Missing):
        return [
            Listed(
                call,
                StackInfo(
                    each.physical_id,
                    each.physical_name,
                    each.status,
                    each.reason,
                    created=each.created,
                    updated=each.updated,
                    actor=root.actor,
                ),
                each.stack_id,
            )
            for each in await call.tenant.resources(root.id)
            if each.nested and each.physical_id and not each.retired
        ]
    return []


async def _detail(call: Call) -> Json:
    stacks = (await call.tenant.stacks())[::-1]
    return {
        "stacks": await off_loop_if_many(stacks, lambda: [describe(call, each) for each in stacks])
    }


async def _show(call: Call) -> Json:
    root, path, info, gone = await addressed(call, or_gone=True)
    parent = (await call.tenant.resource(root, path)).stack_id if path and not gone else None
    stack = describe(call, info, parent)
    if call.query.flag("resolve_outputs", True) and info.status != DELETED:
        stack["outputs"] = [describe_output(*each) for each in info.outputs.items()]
    return {"stack": stack}


def _updated(info: StackInfo) -> float:
    return 0 if action_of(info.status) in ("CREATE", "ADOPT") else info.updated


def _summary(call: Call, info: StackInfo, parent: str | None) -> dict[str, Json]:
    return {
        "id": info.id,
        "links": [link(call.url("stacks", info.name, info.id))],
        "stack_name": info.name,
        "description": info.description,
        "stack_status": info.status,
        "stack_status_reason": info.reason,
        "creation_time": timestamp(info.created),
        "updated_time": timestamp(_updated(info)),
        "deletion_time": timestamp(info.updated) if info.status == DELETED else None,
        "stack_owner": info.actor or None,
        "parent": parent,
        "stack_user_project_id": None,
        "tags": list(info.tags) or None,
    }


def describe(call: Call, info: StackInfo, parent: str | None = None) -> dict[str, Json]:
    description = info.description or "No description"
    pseudo = {
        "OS::stack_id": info.id,
        "OS::stack_name": info.name,
        "OS::project_id": call.who.project,
    }
    return _summary(call, info, parent) | {
        "description": description,
        "template_description": description,
        "parameters": pseudo | dict(info.parameters),
        "disable_rollback": not info.rollback,
        "timeout_mins": round(info.timeout / 60) if info.timeout else None,
        "tags": list(info.tags),
        "capabilities": [],
        "notification_topics": [],
    }


def _output_summary(name: str, output: Output) -> dict[str, Json]:
    return {"output_key": name, "description": output.description or "No description given"}


def describe_output(name: str, output: Output) -> Json:
    error = {"output_error": output.error} if output.error else {}
    return _output_summary(name, output) | {"output_value": output.value} | error


async def _outputs(call: Call) -> Json:
    outputs = (await addressed(call)).info.outputs
    return {"outputs": [_output_summary(*each) for each in outputs.items()]}


async def _output(call: Call) -> Json:
    info, key = (await addressed(call)).info, call.params["key"]
    if key not in info.outputs:
        raise not_found(f'the stack "{info.name}" has no output "{key}"')
    return {"output": describe_output(key, info.outputs[key])}


async def _template(call: Call) -> Json:
    root, path, *_ = await addressed(call)
    template = (await call.tenant.definition(root, path)).template
    if template is not None:
        return template
    # A group has none, so it is shown as one that would make its members.
    members = await call.tenant.resources(root, path, depth=0)
    resources = {
        each.name: {
            "type": each.type,
            "properties": {k: value for k, value in each.properties.items() if value is not None},
        }
        for each in members
        if not each.retired
    }
    return {"heat_template_version": "2021-04-16", "resources": resources}


async def _environment(call: Call) -> Json:
    root, path, *_ = await addressed(call)
    environment = (await call.tenant.definition(root, path)).environment
    return describe_environment(environment) | {"encrypted_param_names": []}


def describe_environment(environment: Mapping[str, Json]) -> dict[str, Json]:
    return {
        "parameters": environment.get("parameters", {}),
        "parameter_defaults": environment.get("parameter_defaults", {}),
        "resource_registry": {"resources": {}} | environment.get("resource_registry", {}),
        "event_sinks": [],
    }


async def _files(call: Call) -> Json:
    root, path, *_ = await addressed(call)
    return dict((await call.tenant.definition(root, path)).files)


LISTS = (
    Endpoint(
        "GET",
        "/stacks",
        _index,
        (*_FILTERS, *_TAG_FILTERS, *_SWITCHES, *listing.PAGING, *listing.SORTING),
    ),
    Endpoint("GET", "/stacks/detail", _detail),
)
ENDPOINTS = (
    Endpoint("GET", STACK, _show, ("resolve_outputs",)),
    Endpoint("GET", f"{STACK}/outputs", _outputs),
    Endpoint("GET", f"{STACK}/outputs/{{key:path}}", _output),
    Endpoint("GET", f"{STACK}/template", _template),
    Endpoint("GET", f"{STACK}/environment", _environment),
    Endpoint("GET", f"{STACK}/files", _files),
)
