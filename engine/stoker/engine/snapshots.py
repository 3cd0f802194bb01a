"""Takes a snapshot of a stack, and plans its restore. `stacks.py` documents the verbs.

A snapshot is a root stack of its own. Its resources are the copies, such as a volume's backup, so
they have every guarantee that other objects have. Its files hold the revision to go back to.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Final, cast

from stoker.advice import command
from stoker.converge.plan import Edits, Plan
from stoker.converge.planner.build import build_plan
from stoker.converge.resource.plugins import instance_of, load_types
from stoker.converge.resource.scopes import session_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.goal import Goal
from stoker.engine import planning, queries, submit
from stoker.engine.arguments import check_name, check_options
from stoker.engine.namespace import Namespace
from stoker.engine.run import Run
from stoker.engine.views import StackInfo
from stoker.errors import Conflict, Missing
from stoker.ledger import stored
from stoker.ledger.records import TEMPLATE, ActionState, Revision, Row, Stack, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Copy, Json, Nested, Refused

_TAG: Final = "snapshot-of:"
_VERSION: Final = {"heat_template_version": "2021-04-16"}
_INNER: Final = "copy"
_SOURCE: Final = "<source>"
"""The file that says what was copied, and the prefix of its files. No view shows such a name."""


def new_name(stack: str) -> str:
    return f"{stack[:200]}-snapshot-{new_id()[:8]}"


def source_of(info: StackInfo) -> str | None:
    """Return the ID of the stack that a stack is a snapshot of, if it is one."""
    return next((tag.removeprefix(_TAG) for tag in info.tags if tag.startswith(_TAG)), None)


async def listed(space: Namespace, name: str) -> list[StackInfo]:
    stack = await space.find(name)
    return [
        each for each in await queries.stacks(space, False, None) if source_of(each) == stack.id
    ]


async def take(space: Namespace, name: str, into: str | None, description: str) -> Run:
    check_name(description, "a description")
    state = await space.state_of(name)
    stack = state.stack
    if stack.action_state == ActionState.IN_PROGRESS or stack.signals:
        raise Conflict(f'the stack "{stack.name}" is changing; wait for that to end')
    if not (stack.reached and stack.goal):
        raise Conflict(f'the stack "{stack.name}" is {stack.status}; apply or roll back first')
    _, revision = await space.revision(stack, stack.goal)
    resources, copies = await _copies(RunContext(state, space.config))
    template = {**_VERSION, "description": description, "resources": resources}
    source = {
        "stack": stack.name,
        "revision": stored.dump_list(revision._replace(files={})),
        "copies": copies,
    }
    files = {_SOURCE + file: text for file, text in revision.files.items()}
    plan = await planning.plan(
        space, into or new_name(stack.name), template, {"files": files | {_SOURCE: source}}
    )
    return await submit.start(space, plan, False, {"tags": [_TAG + stack.id], "if_revision": ""})


async def _copies(run: RunContext) -> tuple[dict[str, Json], dict[str, list[str]]]:
    """Return a snapshot's resources, and by path each copy's own path and what it restores."""
    await load_types(run)
    state, resources, copies = run.state, dict[str, Json](), dict[str, list[str]]()
    for row in state.within(run.stack.id):
        if row.nested or row.external or row.plugin in ("", TEMPLATE) or state.is_leaving(row):
            continue
        path = state.path(row)
        try:
            if copy := instance_of(run, row).snapshot_copy(row.physical_id):
                name = f"{len(copies)}.{path.replace('/', '.')}"
                resources[name], depth = _beside(run, row, copy)
                copies[path] = [name + f"/{_INNER}" * depth, copy.restores]
        except Refused as error:
            raise Conflict(f"a snapshot cannot hold {path}: {error}") from None
    return resources, copies


def _beside(run: RunContext, row: Row, copy: Copy) -> tuple[Json, int]:
    """Return the definition that makes a copy with a row's clients, and how deep it nests that."""
    definition, depth = {"type": copy.type, "properties": copy.properties}, 0
    for entry in run.state.ancestors(row):
        if session_of(run, entry.physical_id) is not session_of(run, entry.stack_id):
            text = json.dumps({**_VERSION, "resources": {_INNER: definition}})
            holder = cast(Nested, instance_of(run, entry)).snapshot_holder(text)
            if not holder.properties.keys().isdisjoint(entry.secret):
                raise Refused("the place of its nested stack is secret, and would be shown")
            definition, depth = {"type": holder.type, "properties": holder.properties}, depth + 1
    return definition, depth


async def plan_restore(
    space: Namespace,
    name: str,
    snapshot: str,
    moves: Mapping[str, str] | None,
    replace: Sequence[str],
    save: bool,
) -> Plan:
    check_options({"moves": moves or {}, "replace": replace})
    stack, taken = await space.look_up(name), await space.state_of(snapshot)
    revision, restore = await _read(space, taken, stack, name)
    if stack:
        await planning.check_takes_update(space, stack)
    state = await space.load(stack) if stack else space.new_state(name)
    edits = Edits(dict(moves or {}), replace=tuple(replace), restore=restore)
    action = Action.UPDATE if stack else Action.CREATE
    made = await build_plan(space.store, state, Goal(revision, space.config), edits, action)
    return await planning.saved(space, made, revision) if save else made


async def _read(
    space: Namespace, taken: StackState, stack: Stack | None, name: str
) -> tuple[Revision, dict[str, dict[str, str]]]:
    """Return a snapshot's revision, and by path the properties that name its copies."""
    own = taken.stack
    files = (await space.revision(own, own.goal))[1].files if own.goal else {}
    if _SOURCE not in files:
        raise Missing(f'the stack "{own.name}" is not a snapshot')
    source = json.loads(files[_SOURCE])
    if source["stack"] != (stack.name if stack else name):
        raise Conflict(f'{own.name} is a snapshot of "{source["stack"]}", and not of "{name}"')
    restore = {}
    for path, (resource, restores) in source["copies"].items():
        outermost, *inner = resource.split("/")
        row = taken.current(own.id, outermost)
        for each in inner:
            row = row and taken.current(row.physical_id, each)
        if row is None or row.pending or row.vanished or not row.physical_id:
            advice = f"see {command('show', own.name)}"
            raise Conflict(f"the snapshot {own.name} has no whole copy of {path}; {advice}")
        restore[path] = {restores: row.physical_id}
    kept = {file.removeprefix(_SOURCE): files[file] for file in files if file.startswith(_SOURCE)}
    del kept[""]
    return stored.load_list(Revision, source["revision"])._replace(files=kept), restore
