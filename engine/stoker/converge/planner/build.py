"""Makes a whole plan: checks the goal, applies the edits to a copy of the ledger, and walks it."""

import contextlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from stoker.converge.plan import Difference, Edits, Op, Plan, Step
from stoker.converge.planner import making_way
from stoker.converge.planner.cache import PlanCache
from stoker.converge.planner.diff import difference, suggest_moves
from stoker.converge.planner.environments import (
    check_defaults,
    check_fetched_mappings,
    check_hook_targets,
)
from stoker.converge.planner.mistakes import new_mistakes
from stoker.converge.planner.parameters import immutable_changes, reverted
from stoker.converge.planner.planner import Planner
from stoker.converge.planner.policies import check_policies
from stoker.converge.planner.size_check import SizeCheck
from stoker.converge.resource.plugins import load_types
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.session import EngineConfig, open_session
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.conflicts import TakeDown
from stoker.converge.walk.defaults import read_earlier_goals
from stoker.converge.walk.edits import make_edits
from stoker.converge.walk.goal import NOTHING, Goal, Unreadable
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.other_stacks import other_stacks
from stoker.converge.walk.stacks import TemplateStack, identity_of
from stoker.converge.walk.values import OutputValue
from stoker.errors import Fault, InvalidInput, Location
from stoker.ledger import stored
from stoker.ledger.state import StackState
from stoker.ledger.store import Store
from stoker.plugin import UNKNOWN, Action, Json, ResourceError, did_you_mean
from stoker.plugin.values import MASK, same
from stoker.secrecy import either
from stoker.template import EvaluationError, Report, Template


class Preview(NamedTuple):
    """The result of a planner's walk, from which a plan or a validation is made."""

    planner: Planner
    root: TemplateStack
    steps: tuple[Step, ...]
    outputs: tuple[Difference, ...]
    warnings: tuple[Fault, ...]


class _Validator(Planner):
    """The planner for `validate`, which treats a parameter with no value as unknown."""

    def root_parameters(self, template: Template) -> Mapping[str, Json]:
        given, defaults = self.goal.given, self.goal.environment.parameter_defaults
        unset = [
            name
            for name, each in template.parameters.items()
            if not each.has_default and given.get(name) is None and defaults.get(name) is None
        ]
        for name in unset:
            message = f'the parameter "{name}" has no value, so what depends on it was not checked'
            self.report.warn(message, template.parameters[name].location)
        return {**given, **dict.fromkeys(unset, UNKNOWN)}


async def build_plan(
    store: Store,
    state: StackState,
    goal: Goal,
    edits: Edits,
    action: Action,
    report: Report | None = None,
) -> Plan:
    """Plan a goal on a state that is never stored. One `InvalidInput` lists every fault."""
    stack, last, revision = state.stack, goal.last, goal.revision
    cursor = stack.last_event  # first, since the edits add events to this copy
    async with open_session(goal.config, stack.name) as session:
        run = RunContext(state, goal.config, session, store=store)
        run.share.follow(goal.share)
        found = await preview(run, goal, report or Report(), edits, action)
    if (
        last
        and (stack.goal or stack.fallback)
        and (faults := await immutable_changes(goal, found.root, last))
    ):
        raise InvalidInput([*faults, *found.warnings])
    is_large = sum(map(len, revision.files.values())) > 200_000
    secret_imports = {path: edits.imports[path] for path in found.planner.secret_imports}
    plan = Plan(
        stack=stack.name,
        namespace=stack.namespace,
        action=str(action),
        steps=found.steps,
        outputs=found.outputs,
        reverted=tuple(reverted(found.root, last, revision)) if last else (),
        suggested_moves=suggest_moves(found.planner.draft.deleted, found.planner.created),
        warnings=found.warnings,
        edits=edits._replace(imports={**edits.imports, **dict.fromkeys(secret_imports, MASK)}),
        revision=await off_loop(is_large, partial(stored.revision_id, revision)),
        stack_id="" if action in (Action.CREATE, Action.ADOPT) else stack.id,
        base_revision=stack.goal,
        cursor=cursor,
        basis=await off_loop(
            len(found.steps) > MANY_ROWS, partial(found.planner.draft.basis, revision.salt)
        ),
        commit=goal.config.commit,
    )
    await check_policies(goal.config.catalog, plan, found.planner.specs)
    cache = PlanCache(goal)
    cache.secret_imports, cache.has_read_other_stack = secret_imports, run.has_read_other_stack
    cache.other_outputs = run.other_outputs
    cache.keep_walk(run, edits, found.planner.draft.unchanged)
    cache.keep_readings(run, cursor)
    cache.attach(plan)
    return plan


async def build_delete_plan(state: StackState, config: EngineConfig) -> Plan:
    """List the removal of every row. No template is read, and no service is asked."""
    run, stack = RunContext(state, config), state.stack
    nothing = Goal(NOTHING, config)
    planner = Planner(run, nothing, LookupCache(run, online=False), Edits(), action=Action.DELETE)

    def list_steps() -> tuple[Step, ...]:
        for rows in state.members(stack.id).values():
            for row in rows:
                planner.draft.remove(row, may_move=False)
        planner.finish()
        if planner.draft.refusals:
            raise InvalidInput(planner.draft.refusals)
        planner.draft.mask_copies(())
        return in_order(planner.steps)

    plan = Plan(
        stack=stack.name,
        namespace=stack.namespace,
        action=str(Action.DELETE),
        steps=await off_loop(len(state.rows) > MANY_ROWS, list_steps),
        stack_id=stack.id,
        base_revision=stack.goal,
        cursor=stack.last_event,
        basis=planner.draft.basis(""),  # it holds no value, and so needs no salt
        commit=config.commit,
    )
    await check_policies(config.catalog, plan, {})
    return plan


async def preview(
    run: RunContext,
    goal: Goal,
    report: Report,
    edits: Edits,
    action: str,
    *,
    validating: bool = False,
) -> Preview:
    """Make the edits and walk the goal. One `InvalidInput` lists every fault, the report's too."""
    await load_types(run)
    await read_earlier_goals(run, goal)
    async with other_stacks(run, edits) as others:
        await make_edits(run, edits, others)
    if run.status.failures:
        raise InvalidInput(
            Fault(f"{f.path} could not be read: {f.reason}") for f in run.status.failures
        )
    planner, root = await _walk(run, goal, edits, action, validating, predict=not validating)
    refusals = planner.draft.refusals
    if run.stopper.is_stopping and not planner.report.errors:
        # It met a limit in a resource that may not exist, and has listed only some of the steps.
        planner.report.add(planner.report.faults[-1]._replace(warning=False))
    if planner.report.errors and not run.stopper.is_stopping and not validating:
        # Only a fault of the template that is there without predicted attributes refuses the
        # request. Any other becomes a warning and, as in Heat, fails its resource during the run.
        predicted = planner.report.faults
        planner, root = await _walk(run, goal, edits, action, validating, predict=False)
        if not planner.report.errors:
            for fault in predicted:
                if not fault.warning:
                    planner.report.warn(f"this will fail: {fault.message}", *fault[1:3])
    outputs = {}
    if root and not run.stopper.is_stopping:
        try:
            with only_exceptions():
                outputs = await planner.outputs(root, planner.report)
        except (TooMany, ResourceError) as error:
            planner.report.error(explain(error), Location(goal.revision.template, path="outputs"))
        await planner.check_kept_scopes()
        _check_edits(planner, edits)
        _check_arrivals(planner)
        check_defaults(goal, root.template, report)
        check_hook_targets(goal, root.template, report)
    if goal.strict:
        check_fetched_mappings(goal, report)
    for fault in (*goal.report.faults, *planner.report.faults, *refusals):
        report.add(fault)
    if goal.strict and action != Action.ADOPT:
        mistakes = [*report.mistakes, *goal.report.mistakes]
        walk = partial(_evaluate_all, run)
        for mistake in await new_mistakes(goal, mistakes, walk, idle=not planner.steps):
            report.add(mistake.fault._replace(warning=False))
    faults = sorted(report.faults, key=lambda fault: fault.location[:3])
    if report.errors or root is None:
        raise InvalidInput(faults)
    planner.draft.mask_copies(root.secrets)
    moved = {new: old for old, new in edits.moves.items()}
    steps = (
        s._replace(moved_from=moved[s.path]) if s.path in moved and s.op is not Op.DELETE else s
        for s in planner.steps
    )
    return Preview(planner, root, in_order(steps), _output_changes(run, outputs), tuple(faults))


def in_order(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(sorted(steps, key=lambda step: path_order(step.path)))


def path_order(path: str) -> list[tuple[int, str]]:
    """A sort key that puts a nested stack before its members, and member 10 after member 9."""
    return [(len(part) if part.isdigit() else 1_000, part) for part in path.split("/")]


async def _walk(
    run: RunContext, goal: Goal, edits: Edits, action: str, validating: bool, *, predict: bool
) -> tuple[Planner, TemplateStack | None]:
    """Plan the root stack. The stack that is returned is None if it could not be opened."""
    late: list[TakeDown] = []
    while True:
        planner = (_Validator if validating else Planner)(
            run,
            goal,
            LookupCache(run, online=not validating),
            edits,
            action=action,
            predict=predict,
            record_graph=validating,
            late=late,
        )
        root = await _walk_once(planner, validating)
        if planner.draft.refusals or len(planner.take_downs.late) == len(late):
            return planner, root
        late = planner.take_downs.late


async def _walk_once(planner: Planner, validating: bool) -> TemplateStack | None:
    run, goal, stack = planner.run, planner.goal, planner.run.stack
    name, stack_id = (
        (UNKNOWN if validating else stack.name),
        (stack.id if stack.created else UNKNOWN),
    )
    try:
        with only_exceptions():
            identity = identity_of(stack.namespace, name, stack_id)
            root = await planner.open_root(identity, planner.report)
        if goal.has_nested_types:
            await SizeCheck(run, goal, planner.resources_left).count(root.fork())
    except Unreadable:
        return None
    except TooMany as error:
        planner.report.add(error.fault)
        run.stopper.stop()
        return None
    except EvaluationError as error:
        planner.report.add(error.fault)
        return None
    except ResourceError as error:  # a service that a parameter's constraint asks is down
        planner.report.error(explain(error), Location(goal.revision.template))
        return None
    await planner.converge(root)
    planner.finish()
    if not (planner.report.errors or run.stopper.is_stopping):
        await making_way.finish(planner, planner.draft)
    return root


async def _evaluate_all(run: RunContext, goal: Goal) -> None:
    """Plan a goal only for the mistakes that this adds to its report."""
    planner, root = await _walk(run, goal, Edits(), Action.UPDATE, False, predict=True)
    if root:
        with contextlib.suppress(TooMany, RunStopped):
            await planner.outputs(root, Report())


def _check_edits(planner: Planner, edits: Edits) -> None:
    """Report the edits that the template contradicts."""
    retained = {step.path for step in planner.steps if step.op is Op.RETAIN}
    for path in sorted({*edits.retain} - retained) if not planner.report.errors else ():
        message = f"{path} cannot be retained, since the template still has it, or may"
        planner.report.error(message, hint="remove it from the template")
    reached = {step.path for step in planner.steps if step.op not in (Op.DELETE, Op.RETAIN)}
    unseen = tuple(f"{step.path}/" for step in planner.steps if step.open)
    for path in sorted(planner.watch - reached):
        if not planner.report.errors and not path.startswith(unseen):
            if path in edits.restore:
                message = f'the snapshot has data for "{path}", which the stack would not have'
                planner.report.error(message, hint="scale its group back first")
                continue
            what = "import" if path in edits.imports else "move"
            hint = did_you_mean(path, reached)
            planner.report.error(f'the template has no resource "{path}" to {what} to', hint=hint)


def _check_arrivals(planner: Planner) -> None:
    """Report any change of what has come from another stack, since no rollback could undo it."""
    state = planner.state
    rows = state.rows.values() if state.stack.arrived and not planner.report.errors else ()
    tokens = state.stack.arrived.keys() & state.stack.moved
    moved = (row for row in rows if row.token in tokens)
    paths = tuple(f"{state.path(row)}/" for row in moved)
    for step in planner.steps if paths else ():
        only_holds = step.nested and step.op is Op.UPDATE and not step.open
        if step.op is not Op.KEEP and not only_holds and f"{step.path}/".startswith(paths):
            why = f" ({step.reason})" if step.reason else ""
            planner.report.error(
                f"{step.path} comes from another stack, and this apply would {step.op} it{why}",
                planner.specs[step.path].locate() if step.path in planner.specs else Location(),
                "move it as it is, and change it in a later apply",
            )


def _output_changes(run: RunContext, outputs: Mapping[str, OutputValue]) -> tuple[Difference, ...]:
    before = {
        name: OutputValue(**stored.OUTPUT.load(each)) for name, each in run.stack.outputs.items()
    }
    changes = []
    for name in {**outputs, **before}:
        old, new = before.get(name, OutputValue()), outputs.get(name, OutputValue())
        if (name in before) != (name in outputs) or not same(old.value, new.value):
            changes.append(difference(name, old.value, new.value, either(old.secrecy, new.secrecy)))
    return tuple(changes)
