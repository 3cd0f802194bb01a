"""Writes and reads Heat's export format, in which a stack is abandoned and adopted.

An adopted row starts with an ID and no plugin, and the first walk that reaches it gives it one.
Until then, removing the row never deletes its object.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.errors import Conflict, Fault, InvalidInput
from stoker.ledger import row_keys, stored
from stoker.ledger.records import ActionState, Row, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json

OWN = "stoker"
"""The key, beside Heat's, for what another stoker needs to continue with a stack or resource."""
_MAPS = ("metadata", "resource_data", "attributes", OWN)
"""Heat's export has no `attributes`, but its read API shows them."""
_KEPT = ("name", "id", "type", "resource_id", "action", "status", *_MAPS)
_REPLACED_IF_FAILED = (Action.CREATE, Action.DELETE, Action.CHECK)
"""After a failure in one of these an object is replaced, by Heat as by stoker."""


def export_resources(state: StackState, stack_id: str) -> dict[str, Json]:
    """Export a stack's resources. A row in doubt or an undeleted old object raises `Conflict`."""
    exported = {}
    for name, rows in state.members(stack_id).items():
        for row in rows:
            if row.in_doubt or (row.retired and not row.has_no_object):
                problem = (
                    "is in doubt" if row.in_doubt else "has an old object that awaits its delete"
                )
                raise Conflict(f"{state.path(row)} {problem}; recover the stack first")
            exported[name] = _export(state, row)
    return exported


def _export(state: StackState, row: Row) -> Json:
    extra = {key: getattr(row, name) for key, name in stored.EXPORTED_ROW.names.items()}
    common = {"action": str(row.action), "status": str(row.action_state), OWN: extra}
    if row.nested:
        members = export_resources(state, row.physical_id)
        return {"name": row.physical_name, "id": row.physical_id, "resources": members, **common}
    return {
        "name": row.name,
        "type": row.type,
        "resource_id": row.physical_id or None,
        "metadata": row.metadata,
        "resource_data": {key: value for key, value in row.data.items() if isinstance(value, str)},
        **common,
    }


def checked(resources: Json, limit: int, prefix: str = "") -> dict[str, Json]:
    """Check an export's `resources`, and return only the keys in use, or raise `InvalidInput`.

    The other keys are dropped because Heat repeats every file in each nested stack.
    """
    if not isinstance(resources, dict) or prefix.count("/") > limit:
        raise _malformed(prefix.rstrip("/") or "resources")
    kept = {}
    for name, each in resources.items():
        if not name or "/" in name or not isinstance(each, dict):
            raise _malformed(prefix + name)
        maps = (each.get(key) or {} for key in _MAPS)
        has_id = isinstance(each.get("resource_id") or "", str)
        if not has_id or not all(isinstance(one, dict) for one in maps):
            raise _malformed(prefix + name)
        kept[name] = {key: each[key] for key in _KEPT if key in each}
        if "resources" in each:
            kept[name]["resources"] = checked(each["resources"], limit, f"{prefix}{name}/")
    return kept


def nested_stacks(resources: Mapping[str, Json]) -> Iterator[dict[str, Json]]:
    for each in resources.values():
        if "resources" in each:
            yield each
            yield from nested_stacks(each["resources"])


def fill_signal_urls(resources: Mapping[str, Json]) -> None:
    """Find the signal URLs that an export of the first release has only where they were used."""
    stacks = resources, *(each["resources"] for each in nested_stacks(resources))
    rows = [each.get(OWN) or {} for stack in stacks for each in stack.values()]
    urls = row_keys.urls_in([[own.get("properties"), own.get("data")] for own in rows])
    for own in rows:
        if own.get("signal_key") and "signal_url" not in own:
            own["signal_url"] = row_keys.url_with(str(own["signal_key"]), urls)


def _malformed(where: str) -> InvalidInput:
    hint = "give what `openstack stack export` or `stoker abandon` wrote"
    return InvalidInput([Fault(f'the data to adopt is malformed at "{where}"', hint=hint)])


def add_adopted_rows(run: RunContext, stack_id: str, resources: Mapping[str, Json]) -> None:
    """Add a bare row for each exported resource that was created, at every depth."""
    for name, each in resources.items():
        nested = "resources" in each
        # Heat gives no ID to some resources that are done all the same, such as a wait condition.
        if not (nested or each.get("resource_id") or each.get("action", "INIT") != Action.INIT):
            continue
        extra = each.get(OWN) or {}
        row = Row(
            id=new_id(),
            stack_id=stack_id,
            name=name,
            type=str(each.get("type", "")),
            data=extra.get("data", each.get("resource_data") or {}),
            adopted={key: value for key, value in extra.items() if key != "data"},
            protected=extra.get("protected") is True,
            created=run.now(),
        )
        if nested:
            row.physical_id = each.get("id") or new_id()
            row.nested, row.token = True, new_id()
            row.begin(Action.CREATE)
            row.physical_name = str(each.get("name") or name)
        else:
            row.physical_id = each.get("resource_id") or row.id
            row.metadata, row.attributes = each.get("metadata") or {}, each.get("attributes") or {}
            row.secret_attributes = [*row.attributes]  # until its type says which are
            failed = each.get("status") == ActionState.FAILED
            row.unhealthy = failed and each.get("action") in _REPLACED_IF_FAILED
        run.state.add(row)
        if nested:
            add_adopted_rows(run, row.physical_id, each["resources"])


def came_with_id(adopted_row: Row) -> bool:
    """Whether the export gave an ID. A bare row without one has its own ID in that place."""
    return adopted_row.physical_id != adopted_row.id


def copy_adopted(run: RunContext, row: Row, adopted_row: Row) -> None:
    """Copy an adopted object's identity to a new row. It is assumed to match its template."""
    row.physical_id, row.data, extra = (
        adopted_row.physical_id,
        adopted_row.data,
        adopted_row.adopted or {},
    )
    row.unhealthy = adopted_row.unhealthy
    if run.config.catalog.identity(str(extra.get("plugin"))) == row.plugin:
        row.adopted = extra
        names = stored.EXPORTED_ROW.names
        vars(row).update({name: extra[key] for key, name in names.items() if key in extra})
        class_of(run, row)
