"""Keeps one object from being managed by two rows, either of which would delete it."""

from __future__ import annotations

from stoker.catalog.catalog import Catalog
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import shown_id
from stoker.ledger.records import Row
from stoker.plugin import Invalid


def is_same_object(row: Row, other: Row, catalog: Catalog) -> bool:
    """Whether two rows have one object. A row that is being adopted is compared by ID alone."""
    if other.physical_id != row.physical_id or other.vanished:
        return False
    same_plugin = catalog.identity(other.plugin) == catalog.identity(row.plugin)
    return other.adopted is not None or (same_plugin and other.scope == row.scope)


def rival_in_stack(run: RunContext, row: Row, own: Row | None) -> Row | None:
    """Return a row of this stack, other than `own`, that manages the object of a given one."""
    others = (each for each in run.state.known_as(row.physical_id) if each is not own)
    alike = (each for each in others if each.plugin == row.plugin and each.scope == row.scope)
    return next((each for each in alike if not each.external), None)


async def check_no_other_stack(run: RunContext, row: Row) -> None:
    """Refuse an object that another stack holds."""
    for stack, other in (
        await run.store.holders([row.physical_id], run.stack.id) if run.store else ()
    ):
        if is_same_object(row, other, run.config.catalog):
            if stack.namespace != run.stack.namespace:
                raise Invalid(f"{shown_id(row)} belongs to a stack of another namespace")
            raise Invalid(
                f'{shown_id(row)} belongs to the stack "{stack.name}", as its "{other.name}"',
                hint="have that stack retain, forget or abandon it first, or use external_id",
            )
