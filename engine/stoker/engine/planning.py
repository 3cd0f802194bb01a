"""The verbs that plan."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypedDict, Unpack

from stoker.converge.control.requests import check_deletable, check_updatable
from stoker.converge.plan import Difference, Edits, Plan
from stoker.converge.planner.build import preview, preview_delete
from stoker.converge.planner.cache import PlanCache
from stoker.converge.planner.diff import difference, suggest_moves
from stoker.converge.planner.planner import Planner
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.converge.runtime.session import RunSession, open_session
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.stacks import TemplateStack
from stoker.engine.arguments import check_options
from stoker.engine.omissions import omissions
from stoker.engine.reading import Reading
from stoker.engine.revisions import compose, converted, given_values
from stoker.engine.validation import Document, as_source
from stoker.errors import Conflict, Fault, InvalidInput
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Revision, Stack, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json
from stoker.plugin.values import same
from stoker.template import Report, Source, Template

_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,254}")


class PlanOptions(TypedDict, total=False):
    environments: Sequence[Document]
    files: Mapping[str, Document]
    """Nested templates and `get_file` targets. The engine reads nothing else."""
    parameters: Mapping[str, Json]
    existing: bool
    """Keep the template, files, environment and parameters that this request does not name."""
    clear_parameters: Sequence[str]
    """Stored values to forget."""
    refuse_omitted: bool
    """Refuse a request that leaves out a parameter or an environment which the stack was given."""
    clear_environments: Sequence[str]
    """With `refuse_omitted`: the environments that may be left out, by name."""
    replace: Sequence[str]
    """Paths of resources to replace, whether or not they have changed."""
    moves: Mapping[str, str]
    """Old path to new path, for resources that were renamed or moved."""
    imports: Mapping[str, str]
    """Path to the ID of an existing object, to take over in place of a create."""
    refresh: bool
    """Read the world first, to repair drift and to make again what has vanished."""


class Planning(Reading):
    async def plan(
        self,
        name: str,
        template: Source | Document | None = None,
        *,
        save: bool = True,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """What it would take to create or update a stack. Raises `Rejected` or a subclass.

        `save` keeps the revision in the ledger for a week, which a plan needs if it is to be
        started after a trip through JSON. The plan itself holds no secret.
        """
        check_options(options, PlanOptions)
        existing, clear = options.get("existing", False), options.get("clear_parameters", ())
        dropped = options.get("clear_environments", ())
        if dropped and (existing or not options.get("refuse_omitted")):
            raise TypeError("clear_environments goes with refuse_omitted, and not with existing")
        stack = await self._find(name) if existing else await self._look_up(name)
        if stack:
            check_updatable(stack)
        state = await self._load(stack) if stack else self._new_state(name)

        last = await self._last_revision(state.stack) if stack else None
        if existing and last is None and template is None:
            raise Conflict(f'the stack "{name}" has no template to keep; give one')
        source = as_source(template, options.get("environments", ()), options.get("files"))
        report, parameters = Report(), options.get("parameters", {})
        goal = await compose(source, parameters, self._config, report, last, existing, clear)
        edits = Edits(
            dict(options.get("moves", {})),
            dict(options.get("imports", {})),
            tuple(options.get("replace", ())),
            options.get("refresh", False),
        )
        action = Action.UPDATE if stack else Action.CREATE
        plan = await self._plan(state, goal, report, edits, action, last, save)
        if last and stack and stack.goal and options.get("refuse_omitted") and not existing:
            root = await goal.template(goal.revision.template)
            if faults := [*omissions(last, goal.revision, root, clear, dropped)]:
                raise InvalidInput(faults)
        return plan

    async def plan_rollback(self, name: str, to: str | None = None, *, save: bool = True) -> Plan:
        """To a revision in the stack's history; by default the last good one but its state now."""
        state = await self._load_state(name)
        stack = state.stack
        check_updatable(stack)
        undoing = not stack.reached and bool(stack.good)
        to = to or (stack.good if undoing else await self._previous(stack, stack.goal, good=True))
        revision_id, revision = await self._revision(stack, to)
        edits = Edits(undo=undoing and revision_id == stack.good)
        goal = Goal(revision, self._config)
        return await self._plan(state, goal, Report(), edits, Action.ROLLBACK, None, save)

    async def plan_delete(self, name: str) -> Plan:
        """What a delete would remove. It needs no template, and asks no service."""
        state = await self._load_state(name)
        check_deletable(state)
        stack, config = state.stack, self._config
        run = RunContext(state, config, RunSession(config, ()))
        nothing = Goal(Revision("", {}, {}, {}), config)
        planner = Planner(run, nothing, LookupCache(run, online=False), action=Action.DELETE)
        return Plan(
            stack=stack.name,
            namespace=stack.namespace,
            action=str(Action.DELETE),
            steps=await off_loop(len(state.rows) > MANY_ROWS, lambda: preview_delete(run, planner)),
            stack_id=stack.id,
            base_revision=stack.goal,
            cursor=stack.last_event,
        )

    def _new_state(self, name: str) -> StackState:
        if not _STACK_NAME.fullmatch(name):
            hint = "start with a letter; then use letters, digits, and _ . -"
            raise InvalidInput([Fault(f"{name!r} cannot be a stack's name", hint=hint)])
        return StackState(Stack(id=new_id(), namespace=self._config.namespace, name=name))

    async def _last_revision(self, stack: Stack) -> Revision | None:
        """The goal or, where a rollback or a delete has emptied that, the last one asked for."""
        store, revision_id = self._dispatcher.store, stack.goal
        if not revision_id:
            asked = [each.revision for each in await store.requests(stack.id) if each.revision]
            revision_id = asked[-1] if asked else ""
        return await store.revision(stack.id, revision_id) if revision_id else None

    async def _plan(
        self,
        state: StackState,
        goal: Goal,
        report: Report,
        edits: Edits,
        action: Action,
        last: Revision | None,
        save: bool,
    ) -> Plan:
        stack, config = state.stack, self._config
        cursor, exists = stack.last_event, action not in (Action.CREATE, Action.ADOPT)
        async with open_session(config, stack.name) as session:
            run = RunContext(state, config, session, store=self._dispatcher.store)
            run.share.follow(goal.share)
            found = await preview(run, goal, report, edits, action)
        at_rest = stack.action_state != ActionState.IN_PROGRESS and not stack.signals
        ledger_alone = edits == Edits() and not run.has_read_live
        template = await goal.template(goal.revision.template)
        if last and stack.goal:
            await self._check_immutable(template, found.root, last, found.warnings)
        if save:
            await self._dispatcher.store.save_draft(stack.namespace, goal.revision, config.clock())
        size = sum(map(len, goal.revision.files.values()))
        return Plan(
            stack=stack.name,
            namespace=stack.namespace,
            action=str(action),
            steps=found.steps,
            outputs=found.outputs,
            reverted=_reverted(template, found.root, last, goal.revision) if last else (),
            suggested_moves=suggest_moves(found.planner.deleted, found.planner.created),
            warnings=found.warnings,
            edits=edits,
            revision=await off_loop(size > 200_000, partial(stored.revision_id, goal.revision)),
            stack_id=stack.id if exists else "",
            base_revision=stack.goal,
            cursor=cursor,
            _goal=goal,
            _steady=PlanCache(state, found.planner.steady) if at_rest and ledger_alone else None,
        )

    async def _check_immutable(
        self, template: Template, root: TemplateStack, last: Revision, warnings: Sequence[Fault]
    ) -> None:
        """A parameter that either template calls immutable keeps its value."""
        if "immutable" not in last.files[last.template] and not any(
            each.immutable for each in template.parameters.values()
        ):
            return
        former = await Goal(last, self._config).template(last.template)
        given, faults = given_values(last), []
        for name, old in former.parameters.items():
            new = template.parameters.get(name)
            if new and (old.immutable or new.immutable):
                before = converted(former, name, given.get(name, old.default))
                if not same(before, root.values.values[name]):
                    message = f'the parameter "{name}" is immutable, so its value cannot change'
                    faults.append(Fault(message, new.location, "give the value that it has"))
        if faults:
            raise InvalidInput([*faults, *warnings])


def _reverted(
    template: Template, root: TemplateStack, last: Revision, revision: Revision
) -> tuple[Difference, ...]:
    """The parameters that had a value, and that this request leaves to a default."""
    before, now = given_values(last), given_values(revision)
    asked = {*last.parameters, *last.environment.get("parameters", {})}
    asked -= {*revision.parameters, *revision.environment.get("parameters", {})}
    found = []
    for name, each in template.parameters.items():
        if name in before and (name not in now or name in asked):
            old, new = converted(template, name, before[name]), root.values.values[name]
            if not same(old, new):
                found.append(difference(name, old, new, each.hidden))
    return tuple(found)
