"""Decides whether an update rebuilds a server, which erases its root disk, and asks for that."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Final, Protocol

from stoker.plugin import Action, Busy, Context, Json, NotYetKnown, Proposal, Refused, Session
from stoker_openstack import steps
from stoker_openstack.client import Rejected
from stoker_openstack.nova import checks
from stoker_openstack.nova.actions import act_once
from stoker_openstack.nova.user_data import Format, encode
from stoker_openstack.verdicts import are_known

_VOLUME_IS_BUSY: Final = re.compile("must be 'in-use'. Currently in '(?!error)")


class Server(Protocol):
    """What a rebuild needs to know of `OS::Nova::Server`."""

    @property
    def flavor(self) -> str: ...
    @property
    def image(self) -> str | None: ...
    @property
    def image_update_policy(self) -> str: ...
    @property
    def user_data(self) -> str: ...
    @property
    def user_data_format(self) -> Format: ...
    @property
    def user_data_update_policy(self) -> str: ...
    @property
    def admin_pass(self) -> str | None: ...
    def files(self) -> list[Json]: ...
    async def encoded_user_data(self, ctx: Context) -> str: ...


def has_new_image(server: Server, changed: frozenset[str], live: Json) -> bool:
    """Return whether it needs another image. A failed update may have left it the old one."""
    if "image" not in changed or not live["image"]:
        return False
    return bool(live["image"]["id"] != server.image or live["status"] == "ERROR")


def _has_new_user_data(server: Server, changed: frozenset[str], data: Mapping[str, Json]) -> bool:
    if "user_data" not in changed or server.user_data_update_policy != "REBUILD":
        return False
    return data.get("unchanged_user_data") != _digest(server.user_data)


def is_due(server: Server, ctx: Context, live: Json) -> bool:
    """Return whether this action has yet to ask for a rebuild that it needs."""
    if steps.was_requested(ctx, "rebuild"):
        return False
    is_in_doubt = (
        ctx.action is Action.UPDATE and ctx.data.get("sent", {}).get("action") == "rebuild"
    )
    needs_image = ctx.restoring or has_new_image(server, ctx.changed, live)
    return is_in_doubt or needs_image or _has_new_user_data(server, ctx.changed, ctx.data)


def may_happen(server: Server, proposal: Proposal, live: Json) -> tuple[bool, bool]:
    """Return whether an update may rebuild the server, and whether that answer is certain."""
    assert proposal.current
    if proposal.restoring:
        return True, True
    answers = []
    for test, argument in (
        (has_new_image, live),
        (_has_new_user_data, proposal.current.data),
    ):
        with suppress(NotYetKnown):
            answers.append(test(server, proposal.changed, argument))
    return any(answers) or len(answers) < 2, any(answers) or len(answers) == 2


async def check(server: Server, ctx: Session, proposal: Proposal) -> None:
    """Refuse a rebuild that is bound to fail."""
    assert proposal.current
    with suppress(NotYetKnown):
        if server.image:
            await checks.check_image(ctx, server.flavor, server.image)
    if "user_data" not in proposal.changed or not are_known(proposal, "user_data_update_policy"):
        return
    with suppress(NotYetKnown):
        if not _has_new_user_data(server, proposal.changed, proposal.current.data):
            return
        encode(server.user_data, server.user_data_format, {})
    if server.user_data_update_policy != "REBUILD":
        return
    if not proposal.values["image"]:
        raise Refused(
            "a server with no image cannot be rebuilt; change its user_data_update_policy"
        )
    if proposal.values["personality"]:
        raise Refused(
            'no version of Nova\'s API takes both "personality" and new "user_data" in a '
            "rebuild; write the files with user_data, or change its user_data_update_policy"
        )


async def remember_user_data(ctx: Context, old: Server) -> None:
    """Nova does not show user data. Until a rebuild is sent, going back to the old needs none."""
    if "user_data" in ctx.changed and "unchanged_user_data" not in ctx.data:
        await ctx.save(unchanged_user_data=_digest(old.user_data))


async def forget_user_data(ctx: Context) -> None:
    """End what `remember_user_data` began, once the server has what its properties say."""
    if "unchanged_user_data" in ctx.data:
        await ctx.save(unchanged_user_data=None)


async def request(server: Server, ctx: Context) -> None:
    """Ask Nova for the rebuild, at most once."""
    body: dict[str, Json] = {
        "imageRef": server.image,
        "adminPass": server.admin_pass,
        "personality": server.files(),
        "preserve_ephemeral": server.image_update_policy == "REBUILD_PRESERVE_EPHEMERAL",
    }
    body, version = {key: each for key, each in body.items() if each}, None
    if _has_new_user_data(server, ctx.changed, ctx.data):
        await ctx.save(unchanged_user_data="")
        body["user_data"], version = await server.encoded_user_data(ctx) or None, "2.57"
    try:
        await act_once(ctx, "rebuild", body, version=version)
    except Rejected as error:
        # One of its volumes may be detached for a while, as for its own restore.
        if not _VOLUME_IS_BUSY.search(error.fault.message):
            raise
        await ctx.save(sent=None)
        raise Busy(error.fault.message, retry_after=2) from None


def _digest(user_data: str) -> str:
    return hashlib.sha256(user_data.encode()).hexdigest()
