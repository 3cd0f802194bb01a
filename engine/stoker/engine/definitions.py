"""The look-ups that a server needs: where a nested stack is, and what a stack was made from."""

from __future__ import annotations

import re

from stoker.converge.control import signals
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.walk.edits import row_at
from stoker.engine import showing
from stoker.engine.arguments import check_name
from stoker.engine.diff import hidden_names
from stoker.engine.namespace import Namespace
from stoker.engine.views import Definition, IndexedResource
from stoker.errors import Missing
from stoker.ledger import row_keys
from stoker.ledger.records import Revision
from stoker.ledger.state import StackState
from stoker.plugin import Json
from stoker.plugin.values import MASK
from stoker.template import Limits
from stoker.template.document import Document

_LONGEST_START = 256
"""The length of a root stack's name, with the dash after it."""


async def locate(space: Namespace, stack_id: str) -> tuple[str, str]:
    if stack := await space.look_up(stack_id):
        return stack.id, ""
    if (found := await space.store.locate(stack_id)) and found[0].namespace == space.name:
        return found[0].id, found[1]
    # A nested stack's name starts with its root's.
    for dash in re.finditer("-", stack_id[:_LONGEST_START]):
        if root := await space.store.find(space.name, stack_id[: dash.start()]):
            state = await space.load(root)
            for row in state.rows.values():
                if row.nested and row.physical_name == stack_id:
                    return root.id, state.path(row)
    raise Missing(f'there is no stack "{stack_id}"')


async def indexed(
    space: Namespace, key: str, namespace: str | None, stack_id: str = ""
) -> list[IndexedResource]:
    found = []
    for stack, row, ancestors in await space.store.keyed(key, namespace):
        # What has come from another root stack keeps the URL that it had there.
        was_there = len(stack_id) == len(stack.id) and stack_id in row.signal_url
        if stack_id and stack_id != stack.id and not was_there:
            continue
        state = StackState(stack, [*ancestors, row])
        for resource in showing.resource_infos(state, [row], reveal=True):
            answers = signals.answers_its_url(state, row)
            own = row.signal_key, answers, dict(row.metadata)
            found.append(IndexedResource(stack.namespace, stack.id, resource, *own))
    return found


async def addressed(space: Namespace, stack_id: str, key: str) -> IndexedResource:
    check_name(stack_id)
    if found := await indexed(space, row_keys.of_signal(key), None, stack_id):
        return min(found, key=lambda each: each.root_id != stack_id)
    raise Missing("no resource has that signal URL")


async def definition(space: Namespace, name: str, path: str) -> Definition:
    stack = await space.find(name)
    revision = await space.last_revision(stack)
    file = revision.template if revision else None
    given: Json = None
    if path:
        shown = row_at(await space.load_path(stack, path), path).stack_info
        file, given = shown.get("file"), shown.get("parameters", {})
        if "revision" in shown:
            revision = await space.store.revision(stack.id, shown["revision"])
        if revision and "files" in shown:  # its template was given as text
            revision = revision._replace(files={**shown["files"], **revision.files})
    if revision is None:
        return Definition(None, {}, {})
    hidden = await off_loop(True, lambda: hidden_names(revision, space.config))
    environment = whole_environment(revision)
    for section in ("parameters", "parameter_defaults"):
        values = environment.get(section, {})
        environment[section] = {k: MASK if k in hidden else v for k, v in values.items()}
    if given is not None:
        environment["parameters"] = given
    template = await parsed(revision, file, space.config.limits) if file else None
    return Definition(template, other_files(revision), environment)


async def parsed(revision: Revision, file: str, limits: Limits) -> Json:
    return await off_loop(True, lambda: Document(file, revision.files[file], limits).data)


def other_files(revision: Revision) -> dict[str, str]:
    """A revision's files. The root template is among them only if a template could name it."""
    return {name: text for name, text in revision.files.items() if not name.startswith("<")}


def whole_environment(revision: Revision) -> dict[str, Json]:
    """A revision's environment, with the request's own parameters laid over it."""
    asked = {name: value for name, value in revision.parameters.items() if value is not None}
    parameters = {**revision.environment.get("parameters", {}), **asked}
    return {**revision.environment, "parameters": parameters}
