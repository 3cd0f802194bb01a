"""The names of workflows and cron triggers, which are unique in a project and serve as IDs."""

from __future__ import annotations

from contextlib import suppress

from stoker.plugin import Context, NotFound, Proposal, Session, Verdict
from stoker_openstack.api_values import word_name
from stoker_openstack.collection import Collection
from stoker_openstack.references import name_key
from stoker_openstack.verdicts import conflict


def generated_name(ctx: Context) -> str:
    return word_name(ctx.physical_name, 80)


async def check_free(
    ctx: Session, proposal: Proposal, kind: Collection, name: str | None
) -> Verdict | None:
    """Name the stack's own object that has a name, and refuse a name that someone else's has."""
    with suppress(NotFound):
        if name and await kind.show(ctx, name):
            problem = (
                f'the {kind.noun} "{name}" exists already; choose another name, or use --import'
            )
            return Verdict(conflicts=[conflict(proposal, name_key(kind, name), problem=problem)])
    return None
