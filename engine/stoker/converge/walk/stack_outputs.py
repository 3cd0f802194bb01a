"""Lets one stack read the outputs of another, and keeps that other from being deleted.

The outputs become a property of the resource that reads them. So a change of one is planned, masked
and passed on as any other change is.
"""

from __future__ import annotations

from collections.abc import Mapping

from stoker.advice import few
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.values import OutputValue
from stoker.errors import Conflict
from stoker.ledger import stored
from stoker.ledger.records import Stack
from stoker.ledger.store import Store
from stoker.plugin import UNKNOWN, Invalid, Json, did_you_mean
from stoker.secrecy import Secrecy

_HINTS = 200


async def with_outputs(
    lookup_cache: LookupCache, values: Mapping[str, Json], secret: Mapping[str, Secrecy]
) -> tuple[dict[str, Json], dict[str, Secrecy]]:
    """Return a reader's properties and their secrecy, with the outputs of the stack it names."""
    run, name = lookup_cache.run, values["stack"]
    if name is UNKNOWN or not (lookup_cache.online and run.store):
        return {**values, "outputs": UNKNOWN}, {**secret}
    run.has_read_other_stack = True
    if name not in run.other_outputs:
        run.other_outputs.setdefault(name, (await _find(run.store, run.stack, name)).outputs)
    outputs = run.other_outputs[name].items()
    found = {key: OutputValue(**stored.OUTPUT.load(each)) for key, each in outputs}
    found = {key: each for key, each in found.items() if not each.error}
    secrecy = {key: each.secrecy for key, each in found.items() if each.secret}
    read = {key: each.value for key, each in found.items()}
    return {**values, "outputs": read}, {**secret, **({"outputs": secrecy} if secrecy else {})}


async def _find(store: Store, reader: Stack, name: str) -> Stack:
    if name == reader.name:
        raise Invalid("a stack cannot read its own outputs", "stack")
    stack = await store.find(reader.namespace, name) if name.isprintable() else None
    if stack is None or stack.name != name:
        hint = did_you_mean(name, await store.names(reader.namespace, _HINTS))
        raise Invalid(f'there is no stack named "{name}"', "stack", hint=hint or "apply it first")
    if not (stack.good and stack.goal):
        raise Invalid(f'the stack "{name}" is {stack.status}', "stack", hint="apply it first")
    return stack


def reader_key(stack_name: str) -> str:
    """Return the key by which the ledger finds the rows that read a stack."""
    return f"reads:{stack_name}"


async def check_unread(store: Store, stack: Stack) -> None:
    """Refuse to delete or to forget a stack whose outputs other stacks read."""
    found = await store.keyed(reader_key(stack.name), stack.namespace)
    if names := sorted({each.stack.name for each in found} - {stack.name}):
        raise Conflict(
            f'the outputs of the stack "{stack.name}" are read by {few(names)}; '
            "delete those stacks first, or apply them without the resources that read it"
        )
