"""Works out what a row records of its definition, even where a run changes no object.

The applier writes these fields. The planner compares them to learn which resources a run can skip.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import masked
from stoker.converge.walk.decide import Desired, with_new_spelling
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stack_outputs import reader_key
from stoker.converge.walk.stacks import StackContext, TemplateStack
from stoker.converge.walk.values import NestedStackValue, OutputValue, Trace
from stoker.ledger import stored
from stoker.ledger.records import Row, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json
from stoker.plugin.values import MASK, same
from stoker.secrecy import Secrets, by_name, either
from stoker.template import EvaluationError

Fields = dict[str, Json]


def edges_of(node: Node) -> list[str]:
    """Return the IDs of the rows that a resource requires, its stack's entry included."""
    edges, entry = [each.anchor for each in node.after], node.stack.entry
    return [*edges, entry.id] if entry else edges


def exit_edges(entry: Row, nested: NestedStackValue) -> list[str]:
    return [entry.id, *(each.anchor for each in nested.members.values())]


def policies(stack: StackContext, name: str, deletion_policy: Json) -> Fields:
    """Return the fields that apply from the start of a run, even if it never visits the row."""
    hooks = stack.address.registry.hooks(name)
    return {"deletion_policy": deletion_policy, "hooks": sorted(hooks) if hooks else ()}


def is_standing_in(state: StackState, row: Row) -> bool:
    """Whether a retired row is still the one in service, since it has no finished successor."""
    current = state.current(row.stack_id, row.name)
    return current is None or current.has_no_object or current.pending == Action.CREATE


def policy_of(state: StackState, row: Row, written: Json) -> Json:
    """Return a row's deletion policy. A retired row still in service takes any but Delete."""
    if row.retired and (written == "Delete" or not is_standing_in(state, row)):
        return row.deletion_policy
    return written


def secrecy_fields(secret: Secrets) -> Fields:
    if not secret:
        return {"secret": (), "secret_parts": {}}
    parts = {name: each for name, each in secret.items() if each is not True}
    return {"secret": sorted(secret), "secret_parts": parts}


def labels(node: Node, desired: Desired) -> Fields:
    """Return the fields that describe a row, and that can change without any action."""
    fields = {
        "type": node.spec.type,
        **secrecy_fields(desired.secret),
        "secret_metadata": desired.secret_metadata,
        "lookups": desired.lookups,
        "explicit": node.explicit,
        "restored": desired.restored,
    }
    if desired.restoring:
        fields |= {"restoring": False, "restored_by": desired.run}
    if desired.type.cls.traits.reads_stack:
        fields["index_keys"] = [reader_key(desired.values["stack"])]
    return fields


def shown_parameters(stack: TemplateStack) -> dict[str, str]:
    declared, values = stack.template.parameters, stack.values
    return {
        name: MASK if values.secret.get(name) is True else declared[name].show(value)
        for name, value in masked(values.values, values.secret).items()
    }


def shown_stack(stack: StackContext) -> Fields:
    """Return what an entry's `stack_info` records of its template and parameters."""
    if not isinstance(stack, TemplateStack):
        return {}
    values = stack.values
    return {
        "file": stack.template.file,
        "description": stack.template.description,
        "parameters": shown_parameters(stack),
        "given": {key: each for key, each in values.values.items() if key not in values.defaulted},
    }


def stored_outputs(outputs: Mapping[str, OutputValue]) -> Fields:
    return {name: stored.OUTPUT.dump(output.fields()) for name, output in outputs.items()}


def reference_of(entry: Row, nested: NestedStackValue) -> str:
    """Return what `get_resource` gives for a nested stack, or empty text if that is its ID."""
    try:
        reference, _ = nested.reference(Trace())
    except EvaluationError:
        return ""  # whoever reads it is told why
    return reference if isinstance(reference, str) and reference != entry.physical_id else ""


def has(row: Row, fields: Fields) -> bool:
    """Whether a row already has these values. All empty values count as equal."""
    for name, value in fields.items():
        old = getattr(row, name)
        if old is not value and (old or value) and not same(old, value):
            return False
    return True


def record(state: StackState, row: Row, fields: Fields) -> None:
    """Write a row only if it changes, so that a run with nothing to do writes nothing."""
    if not has(row, fields):
        vars(row).update(fields)
        state.put(row)


def has_edges(row: Row, edges: Sequence[str]) -> bool:
    return row.requires == edges or set(row.requires) == set(edges)


def repoint(state: StackState, row: Row, edges: Sequence[str], effect_free: bool) -> None:
    """Replace a row's edges. An effect-free row that loses an edge leaves a shadow."""
    if not has_edges(row, edges):
        new = dict.fromkeys(edges)
        # Its dependants may still use an ID that it passed on, until they are updated too.
        if effect_free and not new.keys() >= set(row.requires):
            state.leave_shadow(row)
        state.require(row, list(new))


def physical_name(stack_name: str, name: str, token: str) -> str:
    """Build an object's name, within the 255 characters that most services allow."""
    return f"{f'{stack_name}-{name}'[:200]}-{token[-12:]}"


def add_secrets_and_lookups(row: Row, desired: Desired) -> None:
    """Add new secrets and look-ups to the old ones, since both apply while an action is open."""
    if desired.secret or desired.secret_metadata:
        vars(row).update(secrecy_fields(by_name(either(row.secrecy, desired.secret), {})))
        row.secret_metadata = either(row.secret_metadata, desired.secret_metadata)
    if desired.lookups:
        row.lookups = {**row.lookups, **desired.lookups}
    if desired.restored or row.restoring:
        row.restored, row.restoring = {**row.restored, **desired.restored}, bool(desired.restoring)


def respell(state: StackState, row: Row, desired: Desired, names: Collection[str]) -> None:
    """Record new values that describe the object as it is, so that no later plan asks again."""
    add_secrets_and_lookups(row, desired)
    row.properties = with_new_spelling(row, desired, names)
    row.drift = {name: value for name, value in row.drift.items() if name not in names}
    state.put(row)


def add_placeholder(run: RunContext, stack: StackContext, name: str) -> Row:
    """Add a row with no object, so that users can see a resource that has not been visited yet."""
    stack_id, spec = stack.address.stack_id, stack.specs[name]
    row = Row(id=new_id(), stack_id=stack_id, name=name, type=spec.type, created=run.now())
    return run.state.add(row)


def row_of(run: RunContext, node: Node) -> Row:
    """Return the row that users see for a node. If there is none, add a placeholder."""
    found = run.state.visible_row(node.stack.address.stack_id, node.name)
    return found or add_placeholder(run, node.stack, node.name)
