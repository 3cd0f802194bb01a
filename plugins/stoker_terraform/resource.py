"""`TF::NAME`: a provider's resource type."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Final

from stoker.plugin import (
    Action,
    Client,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Refused,
    ResourceError,
    Session,
    Struct,
    Unhealthy,
    Verdict,
    dig,
    dump,
    is_known,
    prop,
)
from stoker_terraform.base import Configured, refusing
from stoker_terraform.diagnostics import ProviderError
from stoker_terraform.names import address_of, is_state_only, names_in
from stoker_terraform.objects import Object, check_version, read_if_same
from stoker_terraform.pool import Pool, Setup
from stoker_terraform.protocol import Change, Instance
from stoker_terraform.values import attributes_of, to_template

_SECONDS: Final = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_TIME_TO_GIVE_UP: Final = 300
"""The seconds past a provider's own time-out in which it can still report what it has made."""


class Lifecycle(Struct):
    """How a resource is replaced."""

    create_before_destroy: bool = prop(
        "Make the new object before the old one is deleted. Both must be able to exist at once.",
        default=False,
    )


class _Unchanged(Client):
    """The tokens of the objects for which a refresh in this run has found nothing to do."""

    needs_credentials = False

    def __init__(self) -> None:
        self.tokens: set[str] = set()


class ProviderResource(Configured, plans_changes=True, keeps_state=True):
    """The base class of the resource types. The provider plans and makes every change."""

    lifecycle: Lifecycle | None = prop("How it is replaced.", default=None, update_allowed=True)

    # Plans

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if current := proposal.current:
            check_version(self.provider, current.data)
        if proposal.action is Action.CREATE:
            return await self._review_create(ctx, proposal)
        if proposal.action is Action.ADOPT and current:
            return await self._review_import(ctx, proposal, current)
        if proposal.action is not Action.UPDATE or current is None:
            return None
        if not proposal.changed and current.token in ctx.client(_Unchanged).tokens:
            return Verdict(attributes=current.attributes)
        return await self._review_update(ctx, proposal, current)

    async def _review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        setup, config = self.proposed_setup(ctx, proposal), self.config(proposal.values)
        verdict = Verdict(conflicts=self._in_the_way(proposal))
        api = ctx.client(Pool).api(setup)
        try:
            await api.check(self.schema, config)
            if setup.config is not None:
                planned = (await api.plan(self.schema, Instance(), config)).planned
                return verdict._replace(attributes=attributes_of(self.schema.type, planned.state))
        except ProviderError as error:
            # What the plan makes first may cure an error, unless that is about a property.
            if error.path or not proposal.after_change:
                raise error.as_refusal() from None
        return verdict

    def _in_the_way(self, proposal: Proposal) -> list[str]:
        """Name the object to delete first. No schema says what two objects cannot share."""
        if self._creates_first():
            return []
        replaced = proposal.relatives.replaced()
        return [each.token for each in replaced if isinstance(each.resource, ProviderResource)]

    def _creates_first(self) -> bool:
        is_asked = dig(dump(self), ("lifecycle", "create_before_destroy")) is True
        return is_asked or is_state_only(self.provider)

    def may_hold(self) -> Iterable[str]:
        names = {} if self._creates_first() else names_in(self.schema, dump(self))
        if names and is_known(names):
            # Several types make files.
            kind = "file" if "filename" in names and len(names) == 1 else self.schema.name
            yield json.dumps([kind, names], sort_keys=True)

    async def _review_import(self, ctx: Session, proposal: Proposal, named: Peer) -> Verdict | None:
        """Give the ID by which the engine finds out whether the object is managed already."""
        setup = self.proposed_setup(ctx, proposal)
        if setup.config is None:
            return None
        secrets = [proposal.values[name] for name in proposal.secret]
        object = Object(ctx, setup, self.schema, named.id, "", {}, secrets=secrets)
        try:
            found = await object.read()
        except (ProviderError, NotFound):  # the import itself reports that
            return None
        return found and Verdict(id=object.record(found).get("id", ""))

    async def _review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        setup, config = self.proposed_setup(ctx, proposal), self.config(proposal.values)
        if setup.config is None:
            with refusing():
                await ctx.client(Pool).api(setup).check(self.schema, config)
            reason = "the configuration of its provider is not known yet"
            return Verdict(
                replace=reason if proposal.changed - {"lifecycle"} else "", certain=False
            )
        object = self.object_of(ctx, setup, current)
        with refusing(unless=proposal.after_change):
            await object.api.check(self.schema, config)
            if (earlier := dump(current.resource)["provider"]) == proposal.values["provider"]:
                prior = await object.read()
            else:
                old = self.setup(ctx, earlier, proposal.peer)
                before = None if old.config is None else self.object_of(ctx, old, current)
                prior, is_same = await read_if_same(before, object)
                has_moved = old.config is not None and address_of(old) != address_of(setup)
                if has_moved or not (is_same and prior):
                    return Verdict(replace="its new provider leads elsewhere", forcing=["provider"])
            if prior is None:
                raise NotFound("its provider does not find it")
            return self.verdict_on(await object.api.plan(self.schema, prior, config))

    def verdict_on(self, change: Change) -> Verdict:
        """Say what a provider's plan means. If only computed values change, `provider` does."""
        changed, forcing = self._changed(change), {str(path[0]) for path in change.forcing}
        return Verdict(
            changed=changed or (["provider"] if change.differing else []),
            forcing=(named := forcing.intersection(changed)),
            replace=f"its provider gives it a new {min(forcing)}" if forcing and not named else "",
            attributes=attributes_of(self.schema.type, change.planned.state),
        )

    def _changed(self, change: Change) -> list[str]:
        """Name the properties that a plan changes, but not those that it only computes again."""
        fields, planned = self.schema.type.fields, change.planned.state
        return [
            name
            for name in change.differing
            if fields[name].is_settable
            if change.config[name] is not None or is_known(planned[name])
        ]

    # Changes

    async def handle_create(self, ctx: Context) -> None:
        object, config = self._object(ctx), self.config()
        with refusing():
            await object.api.check(self.schema, config)
            change = await object.api.plan(self.schema, Instance(), config)
            made, error = await object.api.apply(self.schema, change)
            if made.state is None:
                raise error or ProviderError("its provider made nothing, and gave no reason")
        await ctx.save(**object.record(made), error=error and str(error))

    async def check_complete(self, ctx: Context) -> bool:
        # Raised by `handle_create`, this would leave in doubt an object that is known to exist.
        if ctx.action is Action.CREATE and (error := ctx.data.get("error")):
            raise ResourceError(error)
        if ctx.action is Action.CREATE and ctx.data.get("unfinished"):
            await self.handle_update(ctx, self)
        return True

    async def handle_update(self, ctx: Context, old: Any) -> None:
        object = self._object(ctx)
        with refusing():
            change = await object.api.plan(self.schema, await _existing(object), self.config())
        if change.forcing:
            raise Refused("its provider now has to replace it; plan again")
        result, error = change.prior, None
        if change.differing:
            result, error = await object.api.apply(self.schema, change)
        if error or result.state is None:
            await ctx.save(**object.record(change.prior) | {"claimed": result.state})
            raise error or ResourceError("its provider gave no state after the update")
        await ctx.save(**object.record(result))

    async def handle_delete(self, ctx: Context) -> None:
        object = self._object(ctx)
        if object.data.get("gone") and "id" not in object.data:
            return  # a read might find its successor, which the engine can tell only by the ID
        try:
            prior, was_read = await _existing(object), True
        except ProviderError:  # as some providers answer for an object that is gone
            with refusing():
                prior, was_read = await object.stored(), False
        with refusing():
            change = Change(prior, prior._replace(state=None), None, [])
            if self.provider.plans_deletes:
                change = await object.api.plan(self.schema, prior, None)
            _, error = await object.api.apply(self.schema, change)
        if error:
            raise error if was_read else error.as_refusal()

    async def handle_import(self, ctx: Context) -> None:
        object = self._object(ctx)
        found, unfinished = await _existing(object), None
        if ctx.action is Action.CREATE:  # a person has named it after a crash
            change = await object.api.plan(self.schema, found, self.config())
            named = names_in(self.schema, dump(self))
            forcing = {str(path[0]) for path in change.forcing}
            if wrong := sorted(forcing | (named.keys() & self._changed(change))):
                raise Refused(f"it differs from the template in its {', '.join(wrong)}")
            unfinished = bool(change.differing) or None
        await ctx.save(**object.record(found) | {"unfinished": unfinished})

    def time_limit(self, action: Action) -> float | None:
        written = dig(dump(self), ("timeouts", action.lower()))
        parts = (
            re.findall(r"([0-9]*\.?[0-9]+)(h|ms|m|s)", written) if isinstance(written, str) else ()
        )
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        return seconds + _TIME_TO_GIVE_UP if seconds else None

    # Reading

    async def read(self, ctx: Context) -> Json:
        return attributes_of(self.schema.type, (await _existing(self._object(ctx))).state)

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        object = self._object(ctx)
        if object.is_current:
            return attributes_of(self.schema.type, object.data["state"])
        return attributes_of(self.schema.type, (await _existing(object)).state)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        """Drift is what a plan would change, since providers give unset values in many ways."""
        if not is_known(dump(self)):
            return {}  # in the plan of an import, whose `preflight` then reads it
        object = self._object(ctx)
        ctx.client(_Unchanged).tokens.discard(ctx.token)
        try:
            found = await object.read()
        except ProviderError as error:  # some providers answer so for an object that is gone
            advice = "; to use a new login, or to --replace it if it is gone, leave out --refresh"
            raise ProviderError(f"{error}{advice if object.data else ''}") from None
        if found is None:
            if object.data:
                await ctx.save(gone=True)
            raise NotFound("its provider does not find it")
        if changes := object.record(found):
            await ctx.save(**changes)
        try:
            change = await object.api.plan(self.schema, found, self.config())
        except ProviderError as error:
            raise Unhealthy(f"its provider cannot plan for it: {error}") from None
        if not change.differing:
            ctx.client(_Unchanged).tokens.add(ctx.token)
        fields, own = self.schema.type.fields, dump(self)
        real = {n: to_template(fields[n].type, found.state[n]) for n in self._changed(change)}
        is_import, is_unseen = not object.data, all(own[name] == real[name] for name in real)
        if change.differing and is_unseen and not is_import:
            raise Unhealthy(f"its provider would change its {', '.join(change.differing)}")
        return real

    def object_of(self, session: Session, setup: Setup, peer: Peer) -> Object:
        return Object(session, setup, self.schema, peer.id, peer.token, peer.data)

    def _object(self, ctx: Context) -> Object:
        setup = self.setup(ctx, dump(self)["provider"], ctx.peer)
        warn = ctx.warn if ctx.action in (Action.CREATE, Action.UPDATE, Action.DELETE) else None
        secrets = [dump(self).get(name) for name in ctx.secret]
        return Object(ctx, setup, self.schema, ctx.id, ctx.token, ctx.data, warn, secrets)


async def _existing(object: Object) -> Instance:
    if (found := await object.read()) is None:
        raise NotFound("its provider does not find it")
    return found
