"""Builds the rows for objects that are new to a stack, whether created, imported or adopted."""

from __future__ import annotations

import contextlib

from stoker.converge.plan import Op
from stoker.converge.resource.actions import own_id
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.ownership import check_no_other_stack, rival_in_stack
from stoker.converge.resource.scopes import check_scope, scope_of
from stoker.converge.resource.signal_urls import record_url, takes_url
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import redact
from stoker.converge.walk import export_format
from stoker.converge.walk.decide import Choice, Decision, Desired, decide
from stoker.converge.walk.desired import Node
from stoker.converge.walk.review import Review
from stoker.converge.walk.row_fields import physical_name, secrecy_fields
from stoker.ledger.records import Row, new_id
from stoker.plugin import Action, Invalid, NotYetKnown, Resource
from stoker.plugin.struct import build

_NO_OBJECT = "the adopted data has no object for it"


async def new_row(run: RunContext, node: Node, desired: Desired) -> Row:
    """Build the row for an object that is to be made, or is external. The caller adds it."""
    makes = desired.external_id is None and not desired.type.cls.traits.effect_free
    if makes and run.stack.action == Action.ADOPT:  # the plan could not foresee this resource
        raise Invalid(_NO_OBJECT)
    return await _build_row(run, node, desired)


async def _build_row(run: RunContext, node: Node, desired: Desired) -> Row:
    resolved, token, stack_id = desired.type, new_id(), node.stack.address.stack_id
    row = Row(
        id=new_id(),
        stack_id=stack_id,
        name=node.name,
        type=node.spec.type,
        plugin=resolved.identity,
        provider=resolved.provider,
        token=token,
        physical_name=physical_name(run.state.stack_name(stack_id), node.name, token),
        properties=desired.values,
        run=run.id,
        created=run.now(),
    )
    version = resolved.cls.traits.schema_version
    if version != 1 or desired.metadata:  # a default need not be stored
        row.schema_version, row.metadata = version, desired.metadata
    if desired.secret:
        vars(row).update(secrecy_fields(desired.secret))
    if takes_url(resolved.cls):
        row.signal_key = new_id()
        await record_url(run, row, is_changing=True)
    if resolved.cls.implements("get_scope"):
        row.scope = await scope_of(run, stack_id, build(resolved.cls, desired.values))
    return row


def is_imported_by_value(cls: type[Resource]) -> bool:
    """Whether a type has no object, and is known by a reference that may well be a secret."""
    return cls.traits.effect_free and bool(cls.traits.reference)


def is_imported_by_secret(cls: type[Resource]) -> bool:
    """Whether what `--import` takes for a type may be a secret, such as a generated password."""
    has_secret = any(each.secret for each in cls.attributes.values())
    return is_imported_by_value(cls) or (cls.traits.keeps_state and has_secret)


async def take_over(
    run: RunContext,
    node: Node,
    desired: Desired,
    choice: Choice,
    physical_id: str | None,
    review: Review,
) -> Choice:
    """Decide for an object that the stack did not make: one to import, or that was external."""
    current, resolved, state = choice.current, desired.type, run.state
    # A row may be older than its type's one spelling, so the given one is compared too.
    given, physical_id = physical_id, physical_id and await review.canonical_id(physical_id)
    if current and not current.has_no_object:
        spellings = given, physical_id, own_id(current, physical_id or "")
        if physical_id and {current.physical_id, current.reference}.isdisjoint(spellings):
            what = "a value" if is_imported_by_secret(resolved.cls) else physical_id
            raise Invalid(f"it cannot import {what}: it has an object already")
        if not current.external or current.plugin != resolved.identity:
            return choice  # this request has been resumed, or the type has changed
        physical_id = current.physical_id
        given = given or current.reference
        if resolved.cls.traits.keeps_state:
            given, physical_id = physical_id, await review.canonical_id(physical_id)
    if resolved.nested or not physical_id:
        raise Invalid("a nested stack cannot be imported", hint="import each of its resources")
    row = await _build_row(run, node, desired)
    row.started = run.now()
    if is_imported_by_value(resolved.cls):
        row.attributes, row.physical_id = {str(resolved.cls.traits.reference): given}, new_id()
        row.secret_attributes = [*row.attributes]
        return Choice(Decision(Op.IMPORT, "its value is given"), row, current)
    secret = [given, physical_id] if is_imported_by_secret(resolved.cls) else []
    node.secrets.append(secret)
    for spelling in dict.fromkeys([given or physical_id, physical_id]):
        row.physical_id = spelling
        other = rival_in_stack(run, row, current)
        # Two services may have given the same `id`, but not the same canonical one.
        if other and not (resolved.cls.traits.keeps_state and other.physical_id != spelling):
            shown = redact(given or spelling, secret)
            raise Invalid(f"{shown} is {state.path(other)} already", hint="use --move")
        await _check_unowned(run, row, desired)
    if resolved.cls.traits.keeps_state and given:
        row.physical_id = physical_id = given
    with contextlib.suppress(NotYetKnown):
        observed = await PluginCaller(run, row, Action.CHECK).observe()
        row.properties = desired.values
        row.take_observed(observed)
    found = await review.choose(row, (), is_import=True)
    decision, shown = found.decision, redact(physical_id, secret)
    if row.vanished:
        raise Invalid(f"there is no object {shown} to import")
    if decision.op is Op.REPLACE and decision.certain:
        message = f"{shown} differs from the template where it cannot be updated"
        raise Invalid(message, *sorted(decision.forcing)[:1], hint="make the template match it")
    decision = decision._replace(op=Op.IMPORT, certain=True, reason=shown)
    return Choice(decision, row, current, found.verdict)


async def adopt(
    run: RunContext, node: Node, desired: Desired, adopted_row: Row, review: Review
) -> Choice:
    """Decide for an adopted object, and build the full row that replaces its bare one."""
    if desired.type.nested:
        raise Invalid(
            "the adopted data has one object for it, but it is a nested stack",
            hint=f"if Heat runs {adopted_row.physical_id} as a stack of its own, give the resource "
            "deletion_policy: Retain in Heat, then remove it there, and adopt both stacks",
        )
    if not (export_format.came_with_id(adopted_row) or desired.type.cls.traits.effect_free):
        raise Invalid(_NO_OBJECT, hint="remove it from the data, and from the template there")
    row = await _build_row(run, node, desired)
    export_format.copy_adopted(run, row, adopted_row)
    # A stoker would have spelt its ID so.
    if row.adopted is None and not desired.type.cls.traits.keeps_state:
        row.physical_id = await review.canonical_id(row.physical_id)
    await _check_unowned(run, row, desired)
    decision = decide(row, desired)._replace(op=Op.IMPORT, certain=True, changed=frozenset())
    return Choice(decision._replace(reason="it is adopted"), row, adopted_row)


async def _check_unowned(run: RunContext, row: Row, desired: Desired) -> None:
    if not desired.type.cls.traits.effect_free and desired.external_id is None:
        await check_no_other_stack(run, row)


async def read_existing(run: RunContext, row: Row, desired: Desired, is_adopted: bool) -> None:
    """Read an external, imported or adopted object into a row that is not yet in the ledger."""
    if desired.external_id is not None:
        row.external, row.physical_id = True, desired.external_id
    caller = PluginCaller(run, row, Action.ADOPT)
    cls, from_stoker, row.adopted = caller.cls, row.adopted is not None, None
    with caller.deadline():
        if row.external:
            await caller.query("read")
        elif from_stoker:
            await check_scope(run, row)
        elif cls.implements("handle_import") or not cls.traits.effect_free:
            own = row.metadata
            if is_adopted and (theirs := run.state.current(row.stack_id, row.name)):
                # Heat keeps some state in the metadata, such as signals.
                row.metadata, row.attributes = theirs.metadata, theirs.attributes
            await caller.query("handle_import")
            row.metadata = own
            if cls.traits.keeps_state:
                row.physical_id = own_id(row, row.physical_id)
        elif not row.data and not cls.implements("check_complete"):
            await caller.query("handle_create")  # all that it does is work out its data
        await caller.store_attributes()
    if not cls.traits.replace_always:  # such a row with no run would match a plan's empty run ID
        row.run = ""  # this run did not make the object, so the guard still covers it
    if not row.external and not is_adopted:
        run.stack.imported = [*run.stack.imported, row.token]
        run.state.put_stack()
