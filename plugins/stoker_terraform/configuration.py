"""`TF::Provider::NAME`: a provider's configuration."""

from __future__ import annotations

import asyncio
from typing import Final

from stoker.plugin import Action, Peer, Proposal, Refused, Session, Verdict, dump, is_known, prop
from stoker_terraform.base import BaseConfiguration, refusing
from stoker_terraform.classes import is_secret_setting
from stoker_terraform.names import address_of, is_state_only
from stoker_terraform.objects import is_unreadable, read_if_same
from stoker_terraform.pool import Pool, Setup
from stoker_terraform.resource import ProviderResource

_READS_AT_ONCE: Final = 10


class Configuration(BaseConfiguration, effect_free=True):
    """The base class of the configurations.

    One changes in place only if its resources' objects are still found. Otherwise it is replaced,
    so that the old one is still there to delete them by.
    """

    address_version: str | None = prop(
        "Change this together with the address, to say that it leads to the same service.",
        default=None,
        update_allowed=True,
    )

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        is_update = proposal.action is Action.UPDATE and bool(proposal.changed)
        if not (is_update or proposal.action is Action.CREATE):
            return None
        pool, current = ctx.client(Pool), proposal.current if is_update else None
        users = _users(proposal, current) if current else []
        if not is_known(dict(proposal.values)):
            with refusing():
                api = pool.api(Setup.of(ctx, self.provider, None))
                await api.check_configuration(self.schema, self.config(proposal.values))
            return self._if_unknown(proposal, users)
        new = Setup.of(ctx, self.provider, proposal.values)
        with refusing(unless=proposal.after_change):
            await pool.connect(new)
            if not (current and users):
                return None
            old = Setup.of(ctx, self.provider, dump(current.resource))
            limit = asyncio.Semaphore(_READS_AT_ONCE)
            asking = (_consequence(ctx, each, old, new, limit) for each in users)
            found = await asyncio.gather(*asking, return_exceptions=True)
            for error in (each for each in found if isinstance(each, BaseException)):
                raise error
        is_new_address = address_of(old) != address_of(new)
        # If the others are there, the service is the same, and an object that is not has vanished.
        is_same = not is_new_address and any(each in ("", "outdated") for each in found)
        gone = ("lost",) if is_same else ("lost", "missing")
        if lost := [each for each, what in zip(users, found, strict=True) if what in gone]:
            return self._if_lost(proposal, lost)
        is_vouched_for = "address_version" in proposal.changed or self._follows_server(proposal)
        if is_new_address and not is_vouched_for and {*found} != {"vanished"}:
            raise Refused(
                "its new address has objects like those that it has made, but they may be "
                "another's; if it is the same service, change its address_version too"
            )
        outdated = (each for each, what in zip(users, found, strict=True) if what == "outdated")
        return Verdict(outdates={each.token: ["provider"] for each in outdated})

    def _if_unknown(self, proposal: Proposal, users: list[Peer]) -> Verdict:
        may_move = users and self._follows_replacement(proposal)
        return Verdict(
            replace="it may lead to another service" if may_move else "",
            outdates={each.token: ["provider"] for each in users},
            certain=False,
        )

    def _if_lost(self, proposal: Proposal, lost: list[Peer]) -> Verdict:
        if self._follows_replacement(proposal):
            return Verdict(replace="it leads to another service")
        kinds = sorted(
            {e.resource.schema.name for e in lost if isinstance(e.resource, ProviderResource)}
        )
        raise Refused(
            f"its new configuration does not lead to the objects that it has made "
            f"({len(lost)} of type {', '.join(kinds)}); to delete those where they are and make "
            "them in the new place, --replace it; if they are gone, `stoker forget` them"
        )

    def _follows_server(self, proposal: Proposal) -> bool:
        """Whether it requires an object of the stack that may be its service."""
        used = (each.resource for each in proposal.relatives.used())
        return any(
            not isinstance(each, ProviderResource)
            or not (each.provider is self.provider or is_state_only(each.provider))
            for each in used
        )

    def _follows_replacement(self, proposal: Proposal) -> bool:
        """Whether it changes with an object that it requires, in more than its credentials."""
        fields = self.schema.type.fields
        is_login = all(is_secret_setting(name, fields[name]) for name in proposal.changed)
        return not is_login and any(each.leaving for each in proposal.relatives.used())


def _users(proposal: Proposal, current: Peer) -> list[Peer]:
    return [
        each
        for each in proposal.relatives.users()
        if isinstance(each.resource, ProviderResource) and "state" in each.data
        if dump(each.resource)["provider"] == current.id
    ]


async def _consequence(
    session: Session, user: Peer, old: Setup, new: Setup, limit: asyncio.Semaphore
) -> str:
    """Say whether a new configuration leaves an object "lost", "outdated" or as it is.

    One that it does not find has "vanished" if the old one agrees, or is "missing" if that fails.
    """
    resource = user.resource
    assert isinstance(resource, ProviderResource)
    before, after = (resource.object_of(session, each, user) for each in (old, new))
    async with limit:
        found, is_same = await read_if_same(before, after)
        if found is None and (is_same or await is_unreadable(before)):
            return "vanished" if is_same else "missing"
        if not is_same or found is None or user.leaving:
            return "" if is_same else "lost"
        change = await after.api.plan(resource.schema, found, resource.config())
    return "lost" if change.forcing else "outdated" if change.differing else ""
