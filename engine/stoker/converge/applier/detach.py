"""Makes a retained nested stack a root stack, with the same ID."""

from __future__ import annotations

from stoker.converge.runtime.context import RunContext
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Revision, Row, Stack
from stoker.ledger.store import DetachedStack
from stoker.plugin import Action
from stoker.plugin.values import MASK


async def detach(run: RunContext, entry: Row) -> list[Row]:
    """Add the new root stack to the next commit. Gives its rows, for the caller to drop at once."""
    state, shown = run.state, entry.stack_info
    revision = await _own_revision(run, entry)
    entries = (entry, *(row for row in state.within(entry.physical_id) if row.nested))
    stack_ids = {each.physical_id for each in entries}
    rows = [row for row in state.rows.values() if row.stack_id in stack_ids]
    goal, is_settled = stored.revision_id(revision) if revision else "", not entry.pending
    stack = Stack(
        id=entry.physical_id,
        namespace=run.stack.namespace,
        name=entry.physical_name,
        goal=goal,
        good=goal if is_settled else "",
        reached=is_settled and bool(goal),
        action=entry.action if is_settled else entry.pending,
        action_state=ActionState.COMPLETE if is_settled else ActionState.FAILED,
        reason=f"retained from {run.stack.name}",
        description=shown.get("description", ""),
        parameters=shown.get("parameters", {}),
        outputs=shown.get("outputs", {}),
        secrets=run.stack.secrets,
        protected=run.stack.protected or any(e.protected for e in (entry, *state.ancestors(entry))),
        suspended=run.stack.suspended,
        created=entry.created,
        updated=run.now(),
    )
    own = {row.id for row in rows}
    copies = [row.copy(requires=[each for each in row.requires if each in own]) for row in rows]
    state.put_detached(DetachedStack(stack, copies, revision))
    reason = f"it is retained, as the stack {stack.name}"
    run.status.mark(entry, Action.DELETE, ActionState.COMPLETE, reason)
    return rows


async def _own_revision(run: RunContext, entry: Row) -> Revision | None:
    """The revision that would describe a nested template by itself. A group has none."""
    shown = entry.stack_info
    if "given" not in shown or run.store is None:
        return None
    if (whole := await run.store.revision(run.stack.id, shown["revision"])) is None:
        return None
    environment = {**whole.environment, "parameters": {}}
    secret = [name for name, each in shown["parameters"].items() if MASK in each]
    files = {**shown.get("files", {}), **whole.files}
    return Revision(shown["file"], files, environment, shown["given"], whole.salt, [], secret)
