"""Turns the body of a create, update, preview or validation into the engine's arguments."""

from __future__ import annotations

from dataclasses import replace

from stoker import PlanOptions, Source, StackInfo, StartOptions
from stoker.api.errors import Refusal, unsupported
from stoker.api.inputs import Fields
from stoker.plugin import Json

SOURCE = (
    *("template", "parameters", "files", "environment", "environment_files"),
    *("template_url", "files_container"),
)
CREATE = (*SOURCE, "stack_name", "timeout_mins", "disable_rollback", "tags")
UPDATE = (*CREATE, "converge", "clear_parameters")

_LONGEST_TAG = 80


def source(body: Fields, *, needs_template: bool = True) -> Source:
    if body.get("template_url", str):
        raise unsupported("template_url", "the server fetches nothing, so send the template itself")
    if body.get("files_container", str):
        raise unsupported("files_container", "the server fetches nothing, so send them in files")
    template = body.get("template", (str, dict))
    if template is None and needs_template:
        raise Refusal(400, "the request needs a template")
    files: dict[str, Json] = body.get("files", dict, {})
    for name, content in files.items():
        if not isinstance(content, str | dict):
            raise Refusal(400, f'the file "{name}" must be text or a map')
    # A client that names its environment files also sends them merged, for old servers. That copy
    # is ignored.
    if names := body.texts("environment_files"):
        given = replace(Source.of(template, files=files), environments=tuple(names))
    else:
        environment = body.get("environment", (str, dict))
        given = Source.of(template, environments=[environment] if environment else [], files=files)
    return replace(given, from_heat_api=True)


def plan_options(body: Fields, *, patch: bool = False) -> PlanOptions:
    return PlanOptions(
        parameters=body.get("parameters", dict, {}),
        existing=patch,
        clear_parameters=body.texts("clear_parameters"),
        refresh=body.flag("converge"),
    )


def start_options(body: Fields, last: StackInfo | None = None, patch: bool = False) -> StartOptions:
    """Return the options of a run.

    An update keeps the last timeout and rollback unless it gives new ones. A patch also keeps the
    tags.
    """
    timeout = last.timeout if last else None
    if (minutes := body.count("timeout_mins")) is not None:
        timeout = minutes * 60 or None
    return StartOptions(
        rollback=not body.flag("disable_rollback", not (last and last.rollback)),
        timeout=timeout,
        tags=None if patch and "tags" not in body else _tags(body),
    )


def _tags(body: Fields) -> list[str]:
    given = body.get("tags", (str, list), "")
    tags = given.split(",") if isinstance(given, str) else body.texts("tags")
    if any(len(tag) > _LONGEST_TAG or "," in tag for tag in tags):
        raise Refusal(400, f"each of the tags has at most {_LONGEST_TAG} characters, and no comma")
    return list(dict.fromkeys(filter(None, tags)))
