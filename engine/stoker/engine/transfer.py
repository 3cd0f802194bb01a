"""The bodies of the verbs that hand a stack over. `stacks.py` documents them."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence

from stoker.converge.control.requests import Abandon, Apply, Export
from stoker.converge.plan import Edits
from stoker.converge.planner.build import build_plan
from stoker.converge.planner.cache import PlanCache
from stoker.converge.runtime.context import storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.walk.export_format import (
    OWN,
    checked,
    export_resources,
    fill_signal_urls,
    nested_stacks,
)
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.stack_outputs import check_unread
from stoker.engine import submit
from stoker.engine.arguments import check_options
from stoker.engine.definitions import other_files, parsed, whole_environment
from stoker.engine.namespace import Namespace
from stoker.engine.revisions import UNNAMED, compose, size_faults
from stoker.engine.run import Run, post
from stoker.engine.validation import Document
from stoker.errors import Conflict, Fault, InvalidInput, Rejected
from stoker.ledger.records import ActionState, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json, ResourceError
from stoker.plugin.values import MASK
from stoker.template import EvaluationError, Limits, Report, Source
from stoker.template.data import depth_of
from stoker.template.document import Document as Parsed

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROW_DEPTH = 8


async def read_export(file: str, text: str, limits: Limits) -> Json:
    """The data for `adopt`, from JSON or YAML. Faults are located in `file`."""
    if len(text) > limits.saved_size:
        raise InvalidInput([Fault(f"{file} is {limits.past('saved_size')} bytes")])
    own, more = dataclasses.replace(limits, file_size=limits.saved_size), _own_depth(limits)
    try:
        return await off_loop(True, lambda: Parsed(file, text, own, more_depth=more).data)
    except EvaluationError as error:
        raise InvalidInput([error.fault]) from None


def _own_depth(limits: Limits) -> int:
    """The levels that an export puts around a value: two for each stack, and some for its row."""
    return 2 * (limits.nesting + 1) + _ROW_DEPTH


def _check_adoptable(data: Json, limits: Limits) -> None:
    """Refuse an export that `adopt` would, since it may become a stack's only record."""
    problems = [each.message for each in size_faults(_source(data, Source(None)).files, limits)]
    if len(text := json.dumps(data)) >= limits.saved_size:  # a newline follows it
        problems.append(f"it is {limits.past('saved_size')} bytes")
    elif depth_of(json.loads(text)) > limits.depth + _own_depth(limits):
        problems.append(f"it is nested {limits.past('depth')}")
    if problems:
        raise Rejected(
            f"`adopt` would refuse this stack's export, since {problems[0]}; "
            "raise that limit, now and for `adopt`"
        )


async def export(space: Namespace, name: str) -> dict[str, Json]:
    state = await space.state_of(name)
    data = await _exported(space, state)
    await post(space, state.stack, Export())
    return data


async def _exported(space: Namespace, state: StackState) -> dict[str, Json]:
    stack = state.stack
    revision = await space.last_revision(stack)
    if revision is None or stack.action_state == ActionState.IN_PROGRESS:
        raise Conflict(f'the stack "{stack.name}" is {stack.status}, and cannot be exported')
    data = {
        "name": stack.name,
        "id": stack.id,
        "project_id": stack.namespace,
        "action": str(stack.action),
        "status": str(stack.action_state),
        "tags": list(stack.tags),
        "template": await parsed(revision, revision.template, space.config.limits),
        "files": other_files(revision),
        "environment": whole_environment(revision),
        "resources": await off_loop(True, lambda: export_resources(state, stack.id)),
        OWN: {
            "protected": stack.protected,
            "secret": revision.secret,
            "refactors": [*stack.refactors],
        },
    }
    await off_loop(True, lambda: _check_adoptable(data, space.config.limits))
    return data


async def abandon(
    space: Namespace, name: str, save: Callable[[dict[str, Json]], object] | None
) -> dict[str, Json]:
    state = await space.state_of(name)
    await check_unread(space.store, state.stack)  # before a file full of secrets is written
    data = await _exported(space, state)
    if save:
        await off_loop(True, lambda: save(data))
    await post(space, state.stack, Abandon(path="", cursor=state.stack.last_event))
    return data


async def adopt(
    space: Namespace,
    name: str,
    data: Json,
    environments: Source | Sequence[Document],
    files: Mapping[str, Document] | None,
    parameters: Mapping[str, Json] | None,
    timeout: float | None,
) -> Run:
    check_options({"timeout": timeout, "files": files, "parameters": parameters or {}})
    if not isinstance(environments, Source):
        check_options({"environments": environments})
        environments = Source.of(None, environments=environments, files=files or {})
    try:
        data = storable(data, "the data")
        parameters = _unmask_defaults(data, parameters or {})
        source, resources = _source(data, environments), data["resources"]
        own = data.get(OWN, {})
        protected, secret = own.get("protected") is True, [*map(str, own.get("secret", ()))]
        refactors = [*map(str, own.get("refactors", ()))]
    except (ResourceError, KeyError, TypeError, ValueError, AttributeError):
        fault = Fault('the data to adopt must be a map with a "template" and "resources"')
        raise InvalidInput([fault]) from None
    tags = data["tags"] if isinstance(data.get("tags"), list) else None
    if not all(isinstance(each, str) for each in tags or ()):
        raise InvalidInput([Fault('the "tags" of the data to adopt must be text')])
    resources = checked(resources, space.config.limits.nesting)
    if await space.look_up(name):
        raise Conflict(f'there is a stack "{name}" already')
    state, report = space.new_state(name), Report()
    fill_signal_urls(resources)
    stack_id = await _keep_ids(space, data.get("id"), resources)
    _caution(data, name, report)
    goal = await compose(source, parameters or {}, space.config, report)
    _refuse_masks(goal)
    goal.revision = goal.revision._replace(secret=secret)
    edits = Edits(adopt=resources)
    plan = await build_plan(space.store, state, goal, edits, Action.ADOPT, report)
    verb = Apply(edits=edits, if_revision="", timeout=timeout, tags=tags)
    stack = submit.new_stack(space, stack_id, name).copy(protected=protected, refactors=refactors)
    if not own and isinstance(data.get("id"), str):
        stack.heat_id = data["id"]
    run = await post(space, stack, verb, plan.revision, PlanCache(goal), is_new=True)
    run.plan = dataclasses.replace(plan, edits=Edits())  # the data holds secrets
    return run


def _unmask_defaults(data: Json, parameters: Mapping[str, Json]) -> dict[str, Json]:
    """Put given values in place of masked `parameter_defaults`, and return the other ones."""
    defaults, rest = (data.get("environment") or {}).get("parameter_defaults") or {}, {}
    for name, value in parameters.items():
        if defaults.get(name) == MASK:
            defaults[name] = value
            if name not in (data["environment"].get("parameters") or {}):
                continue
        rest[name] = value
    return rest


def _refuse_masks(goal: Goal) -> None:
    values = [*goal.given.items(), *goal.environment.parameter_defaults.items()]
    hint = "give the value that the stack has, with -P or --parameter-file"
    if masked := sorted({name for name, value in values if value == MASK}):
        raise InvalidInput(
            Fault(f'Heat hides the value of the parameter "{name}"', hint=hint) for name in masked
        )


async def _keep_ids(space: Namespace, root_id: Json, resources: Mapping[str, Json]) -> str:
    """Let stacks keep their IDs where those are free, since objects hold them as `OS::stack_id`.

    Gives the root's ID, and drops from `resources` the IDs that cannot be kept.
    """
    seen = set()

    async def is_free(stack_id: Json) -> bool:
        if not isinstance(stack_id, str) or not _UUID.fullmatch(stack_id) or stack_id in seen:
            return False
        seen.add(stack_id)
        return not (await space.store.stack(stack_id) or await space.store.locate(stack_id))

    root_id = root_id if await is_free(root_id) else new_id()
    for each in nested_stacks(resources):
        if not await is_free(each.get("id")):
            each["id"] = None
    return str(root_id)


def _source(data: Json, over: Source) -> Source:
    environment = dict(data.get("environment") or {})
    if registry := environment.get("resource_registry"):
        # Heat notes each file that a type names as an alias of itself.
        environment["resource_registry"] = {k: v for k, v in registry.items() if k != v}
    environment.pop("encrypted_param_names", None)
    own = UNNAMED
    source = Source.of(
        data["template"] or {}, files={**(data.get("files") or {}), own: environment}
    )
    files, environments = {**source.files, **over.files}, (own, *over.environments)
    missing = {name: why for name, why in over.missing.items() if name not in files}
    return Source(source.template, files, environments, missing, in_base64=over.in_base64)


def _caution(data: Mapping[str, Json], name: str, report: Report) -> None:
    action, state = data.get("action"), data.get("status", ActionState.COMPLETE)
    if state != ActionState.COMPLETE or action in (Action.SUSPEND, Action.ROLLBACK):
        message = f"the stack was {action}_{state}, so its objects may differ from its template"
        report.add(Fault(message, hint="compare them with `stoker check`", warning=True))
    if data.get("name", name) != name:
        message = f'the stack was called "{data["name"]}", and OS::stack_name now gives "{name}"'
        report.add(Fault(message, warning=True))
