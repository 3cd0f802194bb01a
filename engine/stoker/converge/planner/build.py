"""Makes a whole plan: checks the goal, applies the edits to a copy of the ledger, and walks it."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from stoker.converge.plan import Difference, Edits, Op, Step
from stoker.converge.planner.diff import difference
from stoker.converge.planner.environments import (
    check_defaults,
    check_fetched_mappings,
    check_marked_names,
)
from stoker.converge.planner.mistakes import new_mistakes
from stoker.converge.planner.planner import Planner
from stoker.converge.planner.size_check import SizeCheck
from stoker.converge.runtime.context import RunContext, explain
from stoker.converge.walk.edits import make_edits
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.stacks import TemplateStack, identity_of
from stoker.converge.walk.values import OutputValue
from stoker.converge.walk.walker import TooMany
from stoker.errors import Fault, InvalidInput, Location
from stoker.ledger import stored
from stoker.plugin import UNKNOWN, Action, Json, ResourceError, did_you_mean
from stoker.plugin.values import same
from stoker.template import EvaluationError, Report, Template


class Preview(NamedTuple):
    planner: Planner
    root: TemplateStack
    steps: tuple[Step, ...]
    outputs: tuple[Difference, ...]
    warnings: tuple[Fault, ...]


class _Validator(Planner):
    """A template is valid without the values that it is yet to be given."""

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


async def preview(
    run: RunContext,
    goal: Goal,
    report: Report,
    edits: Edits,
    action: str,
    *,
    validating: bool = False,
) -> Preview:
    """Raises `InvalidInput` with every fault, those already in the report included."""
    await make_edits(run, edits)
    if run.failures:
        raise InvalidInput(Fault(f"{f.path} could not be read: {f.reason}") for f in run.failures)
    found, root = await _walk(run, goal, edits, action, validating, predict=not validating)
    if found.report.errors and not run.share.stopping and not validating:
        # A fault that shows only in a value which a resource is yet to give is that resource's to
        # fail on. The request is refused only for what is wrong whatever they give.
        foreseen = found.report.faults
        found, root = await _walk(run, goal, edits, action, validating, predict=False)
        if not found.report.errors:
            for fault in foreseen:
                if not fault.warning:
                    found.report.warn(f"this will fail: {fault.message}", *fault[1:3])
    outputs = {}
    if root and not run.share.stopping:
        outputs = await found.outputs(root, found.report)
        _check_edits(found, edits)
        check_defaults(goal, root.template, report)
        check_marked_names(goal, root.template, report)
    if goal.strict:
        check_fetched_mappings(goal, report)
    for fault in (*goal.report.faults, *found.report.faults):
        report.add(fault)
    if goal.strict and action != Action.ADOPT:
        mistakes = [*report.mistakes, *goal.report.mistakes]
        walk = partial(_evaluate_all, run)
        for mistake in await new_mistakes(goal, mistakes, walk, idle=not found.steps):
            report.add(mistake.fault._replace(warning=False))
    faults = sorted(report.faults, key=lambda fault: fault.location[:3])
    if report.errors or root is None:
        raise InvalidInput(faults)
    moved = {new: old for old, new in edits.moves.items()}
    steps = (
        s._replace(moved_from=moved[s.path]) if s.path in moved and s.op is not Op.DELETE else s
        for s in found.steps
    )
    return Preview(found, root, in_order(steps), _output_changes(run, outputs), tuple(faults))


def preview_delete(run: RunContext, planner: Planner) -> tuple[Step, ...]:
    for rows in run.state.members(run.stack.id).values():
        for row in rows:
            planner.plan_removal(row, twin=False)
    if planner.report.errors:
        raise InvalidInput(planner.report.faults)
    return in_order(planner.steps)


def in_order(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(sorted(steps, key=lambda step: path_order(step.path)))


def path_order(path: str) -> list[tuple[int, str]]:
    """Each holder before its members, and member 10 after member 9."""
    return [(len(part) if part.isdigit() else 1_000, part) for part in path.split("/")]


async def _walk(
    run: RunContext, goal: Goal, edits: Edits, action: str, validating: bool, *, predict: bool
) -> tuple[Planner, TemplateStack | None]:
    lookup_cache, stack = LookupCache(run, online=not validating), run.stack
    planner = (_Validator if validating else Planner)(
        run, goal, lookup_cache, edits.imports, action=action, predict=predict
    )
    planner.watch = frozenset((*edits.moves.values(), *edits.imports))
    planner.graph = {} if validating else None
    name, stack_id = (
        (UNKNOWN if validating else stack.name),
        (stack.id if stack.created else UNKNOWN),
    )
    try:
        root = await planner.open_root(identity_of(stack.namespace, name, stack_id), planner.report)
        if goal.has_nested_types:
            size_check = SizeCheck(run, goal, LookupCache(run, online=False), {})
            size_check.resources_left = planner.resources_left
            await size_check.count(root.fork())
    except Unreadable:
        return planner, None
    except TooMany as error:
        planner.report.add(error.fault)
        run.stop()
        return planner, None
    except EvaluationError as error:
        planner.report.add(error.fault)
        return planner, None
    except ResourceError as error:  # a service that a parameter's constraint asks is down
        planner.report.error(explain(error), Location(goal.revision.template))
        return planner, None
    await planner.converge(root)
    return planner, root


async def _evaluate_all(run: RunContext, goal: Goal) -> None:
    """Plan a goal only for the mistakes that this adds to its report."""
    planner, root = await _walk(run, goal, Edits(), Action.UPDATE, False, predict=True)
    if root:
        await planner.outputs(root, Report())


def _check_edits(planner: Planner, edits: Edits) -> None:
    reached = {step.path for step in planner.steps if step.op not in (Op.DELETE, Op.RETAIN)}
    unseen = tuple(f"{step.path}/" for step in planner.steps if step.open)
    for path in sorted(planner.watch - reached):
        if not planner.report.errors and not path.startswith(unseen):
            what = "import" if path in edits.imports else "move"
            hint = did_you_mean(path, reached)
            planner.report.error(f'the template has no resource "{path}" to {what} to', hint=hint)


def _output_changes(run: RunContext, outputs: Mapping[str, OutputValue]) -> tuple[Difference, ...]:
    before = {
        name: OutputValue(**stored.OUTPUT.load(each)) for name, each in run.stack.outputs.items()
    }
    changes = []
    for name in {**outputs, **before}:
        old, new = before.get(name, OutputValue()), outputs.get(name, OutputValue())
        if (name in before) != (name in outputs) or not same(old.value, new.value):
            changes.append(difference(name, old.value, new.value, old.secret or new.secret))
    return tuple(changes)
