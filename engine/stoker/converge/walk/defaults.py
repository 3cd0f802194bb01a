"""Keeps an object as it is when a new release of its plugin changes or adds a default."""

from __future__ import annotations

import json
from collections.abc import Sequence

from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.decide import Desired, can_update
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.ledger.records import Row, Stack
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json, is_known
from stoker.plugin.struct import schema_of
from stoker.plugin.values import same
from stoker.properties.releases import Reconciler, defaults_of, lookup_key, spellings


async def read_earlier_goals(run: RunContext, goal: Goal) -> None:
    """For a stack that has no record of its defaults, read what its rows were made from."""
    stack = run.stack
    if stack.good and run.store and not stack.defaults:
        last = stack.fallback if run.id else stack.goal  # a run's own goal has taken its place
        found = [await run.store.revision(stack.id, each) for each in {stack.good, last} if each]
        if all(found):
            goal.earlier_text = json.dumps(found, ensure_ascii=False)


def explicit_paths(stack: Stack, goal: Goal, written: Json, desired: Desired) -> list[str]:
    """Name the properties that a template sets, among those whose default has changed."""
    plugin = desired.type.identity
    if (known := stack.defaults.get(plugin)) is None or goal.changed_defaults.get(plugin) == []:
        return []
    if plugin not in goal.changed_defaults:
        goal.changed_defaults[plugin] = [
            path
            for path, default in defaults_of(schema_of(desired.type.cls)).items()
            if not all(each is None or same(each, default) for each in known.get(path, ()))
        ]
    return [path for path in goal.changed_defaults[plugin] if _sets(written, path.split("."))]


def _sets(written: Json, steps: Sequence[str]) -> bool:
    if not steps:
        return written is not None
    if isinstance(written, list):
        return all(_sets(each, steps) for each in written)
    return isinstance(written, dict) and _sets(written.get(steps[0]), steps[1:])


def keep_defaults(
    state: StackState, goal: Goal, node: Node, written: Json, desired: Desired, row: Row
) -> Desired:
    """Return what is desired of a row's object. One that can stay keeps its earlier defaults."""
    plugin, stack = desired.type.identity, state.stack
    stored = {**row.properties, **row.drift} if row.drift else row.properties
    if desired.type.template or not isinstance(written, dict) or same(stored, desired.values):
        return desired
    if not can_update(row, desired):
        return desired
    known = stack.defaults.get(plugin)
    lookups, schema = dict(desired.lookups), schema_of(desired.type.cls)

    def was_never_written(path: str) -> bool:
        text = goal.earlier_text
        return text is not None and not any(each in text for each in spellings(schema, path))

    def is_earlier_default(path: str, value: Json) -> bool:
        if known is None:
            return not row.pending and (_is_unchanged(stack, goal) or was_never_written(path))
        if path in row.explicit:
            return False
        earlier = known.get(path, [None])
        names = [key for each in earlier if row.lookups.get(key := lookup_key(path, each)) == value]
        lookups.update((key, value) for key in names if key in row.lookups)
        return any(key in row.lookups for key in names) or any(
            same(each, value) for each in earlier
        )

    reconciler = Reconciler(is_earlier_default)
    values, stored = reconciler.reconcile(schema, written, desired.values, stored)
    gained = {
        name: each for name, each in stored.items() if name not in row.drift and is_known(each)
    }
    row.properties = {**row.properties, **gained}
    for path, value in reconciler.kept.items():
        message = f'the default of "{path}" has changed, and this object keeps the earlier one'
        node.report.warn(message, node.spec.locate(), "set it, to choose either")
        if known is None:
            kept = goal.kept_defaults.setdefault(plugin, {}).setdefault(path, [])
            kept += [] if value in kept else [value]
    return desired._replace(values=values, lookups=lookups) if reconciler.kept else desired


def _is_unchanged(stack: Stack, goal: Goal) -> bool:
    """Whether the rows were made from this very goal, so that only a plugin can have changed."""
    if stack.action == Action.ADOPT and not stack.reached:
        return True
    is_repeated = stack.action == Action.UPDATE and stack.fallback == stack.goal
    return (stack.reached or is_repeated) and stack.good == stack.goal == goal.id


def record_defaults(state: StackState, goal: Goal) -> None:
    """Add the defaults of a goal's types to those that the stack has known."""
    recorded = dict(state.stack.defaults)
    for resolved in goal.resolved_types:
        if not resolved.template:
            plugin, defaults = resolved.identity, defaults_of(schema_of(resolved.cls))
            earlier, kept = recorded.get(plugin), goal.kept_defaults.get(plugin, {})
            known = recorded[plugin] = dict(earlier or {})
            for path, default in defaults.items():
                values = [*(kept.get(path, ()) if earlier is None else earlier.get(path, [None]))]
                if not any(same(default, each) for each in values):
                    values.append(default)
                if values != [None]:
                    known[path] = values
    if recorded != state.stack.defaults:
        state.stack.defaults = recorded
        state.put_stack()
