"""The verbs that hand a stack over, and those that a server needs to speak for one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence

from stoker.converge.plan import Edits
from stoker.converge.runtime.context import storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.walk.edits import row_at
from stoker.converge.walk.export_format import checked, export_resources, nested_stacks
from stoker.engine.acting import Acting
from stoker.engine.arguments import check_options
from stoker.engine.diff import hidden_names
from stoker.engine.revisions import UNNAMED, compose
from stoker.engine.run import Run
from stoker.engine.validation import Document
from stoker.engine.views import Definition
from stoker.errors import Conflict, Fault, InvalidInput, Missing
from stoker.ledger.records import ActionState, Revision, Stack, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json, ResourceError
from stoker.plugin.values import MASK
from stoker.template import EvaluationError, Limits, Report, Source
from stoker.template.document import Document as Parsed

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_START = 256
"""A root stack's name, and the dash after it."""


async def read_export(file: str, text: str, limits: Limits) -> Json:
    """The data for `adopt`, from JSON or YAML. Faults are located in `file`."""
    try:
        return await off_loop(True, lambda: Parsed(file, text, limits).data)
    except EvaluationError as error:
        raise InvalidInput([error.fault]) from None


class Transfer(Acting):
    async def export(self, name: str) -> dict[str, Json]:
        """All that `adopt` needs, in the format of Heat's export. It holds the stack's secrets."""
        return await self._export(await self._load_state(name))

    async def abandon(
        self, name: str, *, save: Callable[[dict[str, Json]], object] | None = None
    ) -> dict[str, Json]:
        """Export a stack, and drop it from the ledger. No object is touched, at any depth.

        `save` gets the data first, in a thread. If it raises, the stack stays.
        """
        state = await self._load_state(name)
        data = await self._export(state)
        if save:
            await off_loop(True, lambda: save(data))
        cursor = state.stack.last_event
        await self._ask(state.stack.id, "forget", path="", physical_id=None, cursor=cursor)
        return data

    async def _export(self, state: StackState) -> dict[str, Json]:
        stack = state.stack
        revision = await self._last_revision(stack)
        if revision is None or stack.action_state == ActionState.IN_PROGRESS:
            raise Conflict(f'the stack "{stack.name}" is {stack.status}, and cannot be exported')
        return {
            "name": stack.name,
            "id": stack.id,
            "project_id": stack.namespace,
            "action": str(stack.action),
            "status": str(stack.action_state),
            "tags": list(stack.tags),
            "template": await self._parsed(revision, revision.template),
            "files": _other_files(revision),
            "environment": _whole_environment(revision),
            "resources": await off_loop(True, lambda: export_resources(state, stack.id)),
        }

    async def adopt(
        self,
        name: str,
        data: Json,
        *,
        environments: Source | Sequence[Document] = (),
        files: Mapping[str, Document] | None = None,
        parameters: Mapping[str, Json] | None = None,
        timeout: float | None = None,
    ) -> Run:
        """Take over a stack that Heat, or another stoker, exported. No object is touched.

        The environments, which a loader may have read into a `Source`, lie over the data's own.
        """
        check_options({"timeout": timeout, "files": files, "parameters": parameters or {}})
        if not isinstance(environments, Source):
            check_options({"environments": environments})
            environments = Source.of(None, environments=environments, files=files or {})
        try:
            data = storable(data, "the data")
            source, resources = _source(data, environments), data["resources"]
        except (ResourceError, KeyError, TypeError, ValueError, AttributeError):
            fault = Fault('the data to adopt must be a map with a "template" and "resources"')
            raise InvalidInput([fault]) from None
        tags = data.get("tags")
        if isinstance(tags, list) and not all(isinstance(each, str) for each in tags):
            raise InvalidInput([Fault('the "tags" of the data to adopt must be text')])
        resources = checked(resources, self._config.limits.nesting)
        if await self._look_up(name):
            raise Conflict(f'there is a stack "{name}" already')
        state, report = self._new_state(name), Report()
        stack_id = await self._keep_ids(data.get("id"), resources)
        _caution(data, name, report)
        goal = await compose(source, parameters or {}, self._config, report)
        edits = Edits(adopt=resources)
        plan = await self._plan(state, goal, report, edits, Action.ADOPT, None, False)

        now, namespace = self._config.clock(), self._config.namespace
        stack = Stack(id=stack_id, namespace=namespace, name=name, created=now, updated=now)
        stack.action, stack.action_state = Action.CREATE, ActionState.IN_PROGRESS
        options: Json = {"edits": edits._asdict(), "if_revision": "", "timeout": timeout}
        if isinstance(tags, list):
            options["tags"] = tags
        run = await self._post(self._request(stack, "apply", options, plan.revision), goal, stack)
        run.plan = dataclasses.replace(plan, edits=Edits())  # the data holds secrets
        return run

    async def _keep_ids(self, root_id: Json, resources: Mapping[str, Json]) -> str:
        """Stacks keep their IDs where those are free, since objects hold them as `OS::stack_id`.

        Gives the root's ID, and drops from `resources` those that cannot be kept.
        """
        store, seen = self._dispatcher.store, set()

        async def is_free(stack_id: Json) -> bool:
            if not isinstance(stack_id, str) or not _UUID.fullmatch(stack_id) or stack_id in seen:
                return False
            seen.add(stack_id)
            return not (await store.stack(stack_id) or await store.root_of(stack_id))

        root_id = root_id if await is_free(root_id) else new_id()
        for each in nested_stacks(resources):
            if not await is_free(each.get("id")):
                each["id"] = None
        return str(root_id)

    async def locate(self, stack_id: str) -> tuple[str, str]:
        """For a root or a nested stack: its root stack's ID, and its path within that."""
        store, namespace = self._dispatcher.store, self._config.namespace
        if stack := await self._look_up(stack_id):
            return stack.id, ""
        root = await store.root_of(stack_id)
        if root and root.namespace == namespace:
            state = await self._load(root)
            if entry := state.entry(stack_id):
                return root.id, state.path(entry)
        # A nested stack's name starts with its root's.
        for dash in re.finditer("-", stack_id[:_LONGEST_START]):
            if root := await store.find(namespace, stack_id[: dash.start()]):
                state = await self._load(root)
                for row in state.rows.values():
                    if row.nested and row.physical_name == stack_id:
                        return root.id, state.path(row)
        raise Missing(f'there is no stack "{stack_id}"')

    async def definition(self, name: str, path: str = "") -> Definition:
        """What a root or nested stack was made from. Hidden parameters' values are masked."""
        stack = await self._find(name)
        revision = await self._last_revision(stack)
        file = revision.template if revision else None
        given: Json = None
        if path:
            shown = row_at(await self._load(stack), path).stack_info
            file, given = shown.get("file"), shown.get("parameters", {})
            if "revision" in shown:
                revision = await self._dispatcher.store.revision(stack.id, shown["revision"])
        if revision is None:
            return Definition(None, {}, {})
        hidden = await off_loop(True, lambda: hidden_names(revision, self._config))
        environment = _whole_environment(revision)
        for section in ("parameters", "parameter_defaults"):
            values = environment.get(section, {})
            environment[section] = {k: MASK if k in hidden else v for k, v in values.items()}
        if given is not None:
            environment["parameters"] = given
        template = await self._parsed(revision, file) if file else None
        return Definition(template, _other_files(revision), environment)

    async def _parsed(self, revision: Revision, file: str) -> Json:
        limits = self._config.limits
        return await off_loop(True, lambda: Parsed(file, revision.files[file], limits).data)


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
    return Source(source.template, files, environments, missing)


def _caution(data: Mapping[str, Json], name: str, report: Report) -> None:
    action, state = data.get("action"), data.get("status", ActionState.COMPLETE)
    if state != ActionState.COMPLETE or action in (Action.SUSPEND, Action.ROLLBACK):
        message = f"the stack was {action}_{state}, so its objects may differ from its template"
        report.add(Fault(message, hint="compare them with `stoker check`", warning=True))
    if data.get("name", name) != name:
        message = f'the stack was called "{data["name"]}", and OS::stack_name now gives "{name}"'
        report.add(Fault(message, warning=True))


def _other_files(revision: Revision) -> dict[str, str]:
    """The root template is among them only if a template could name it."""
    return {name: text for name, text in revision.files.items() if not name.startswith("<")}


def _whole_environment(revision: Revision) -> dict[str, Json]:
    asked = {name: value for name, value in revision.parameters.items() if value is not None}
    parameters = {**revision.environment.get("parameters", {}), **asked}
    return {**revision.environment, "parameters": parameters}
