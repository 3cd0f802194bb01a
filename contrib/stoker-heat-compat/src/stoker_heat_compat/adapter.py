"""`HeatResource`, whose handlers call those of one of Heat's classes, on a thread."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Final, NamedTuple, Self, TypeVar

from anyio import from_thread, to_thread
from heat.common import exception
from heat.engine import resource
from stoker.plugin import (
    Action,
    Client,
    Context,
    Json,
    NotFound,
    Proposal,
    Refused,
    Resource,
    ResourceError,
    Session,
    Struct,
    Unhealthy,
    Verdict,
    dump,
    is_known,
)
from stoker_openstack import Cloud

from stoker_heat_compat import instances, ordering
from stoker_heat_compat.instances import ID_KEY, State
from stoker_heat_compat.source import PREFIX

T = TypeVar("T")

REFERENCE: Final = "reference_id"
_REPLACE_KEY: Final = "stoker:replace"
"""A digest of the properties for which the plugin's update has asked for a replacement."""
_COOKIE_KEY: Final = "stoker:cookie"


class _Begun(NamedTuple):
    """An action whose handler has run."""

    instance: Any
    cookie: Any
    """What the handler returned, which each check is given."""
    error: ResourceError | None = None


class _Actions(Client):
    """The actions that this run has begun, by token. Heat's plugins keep state between polls."""

    needs_credentials = False

    def __init__(self) -> None:
        self.begun: dict[str, _Begun] = {}


class HeatResource(Resource, reference=REFERENCE):
    """The base class of the types that `schema` makes."""

    heat_name: ClassVar[str]
    heat_class: ClassVar[Any]

    # Heat's object

    async def _instance(self, session: Session, state: State) -> Any:
        is_needed = self.heat_class.default_client_name is not None
        login = await session.client(instances.Logins).get(session, is_needed=is_needed)
        make = partial(instances.build, self.heat_class, self.heat_name, _given(self), state, login)
        return await _call(None, make)

    async def _own(self, ctx: Context) -> Any:
        def write(key: str, value: Json) -> None:
            from_thread.run(partial(ctx.save, **{key: value}))

        state = State(
            ctx.name, ctx.stack_name, ctx.stack_id, ctx.id, ctx.token, ctx.physical_name,
            str(ctx.action), ctx.metadata, dict(ctx.data), ctx.signal_url, write,
        )  # fmt: skip
        return await self._instance(ctx, state)

    async def get_scope(self, ctx: Session) -> str:
        return await ctx.client(Cloud).scope() if self.heat_class.default_client_name else ""

    # Plans

    def provides(self) -> Iterable[str]:
        return ()  # having this method makes the engine note its type, for `needs`

    def needs(self) -> Iterable[str]:
        if self.heat_class.add_dependencies is resource.Resource.add_dependencies:
            return ()
        known = {key: each for key, each in _given(self).items() if is_known(each)}
        made = instances.build(self.heat_class, self.heat_name, known, State())
        names = sorted(ordering.types_before(made))
        return [f"type:{prefix}{name}" for name in names for prefix in ("", PREFIX)]

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action not in (Action.CREATE, Action.UPDATE):
            return None
        verdict = await self._review(ctx, proposal) if is_known(dict(proposal.values)) else None
        if proposal.action is Action.CREATE or not proposal.current:
            return verdict
        # Or else a plan would say of every dependant that it may be replaced.
        lasting = {REFERENCE: proposal.current.attributes.get(REFERENCE)}
        return (verdict or Verdict())._replace(attributes=lasting)

    async def _review(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        own, current = await self._instance(ctx, State()), proposal.current
        try:
            await _call(own, own.validate)
        except ResourceError as error:
            if proposal.after_create:  # what it names may yet be made, and the run asks again
                return None
            raise Refused(str(error)) from None
        if proposal.action is Action.CREATE or current is None or not proposal.changed:
            return None
        if current.data.get(_REPLACE_KEY) == _digest(self):
            return Verdict(replace="its plugin has asked for that")
        assert isinstance(current.resource, HeatResource)
        state = State(id=current.id, token=current.token, action="UPDATE", data=dict(current.data))
        old = await current.resource._instance(ctx, state)
        try:
            _, changes = await _call(old, partial(_differences, old, own))
            return Verdict(changed=changes)
        except resource.UpdateReplace:
            return Verdict(replace="its plugin cannot make that change in place")

    # Actions

    async def handle_create(self, ctx: Context) -> str | None:
        own = await self._own(ctx)
        try:
            await self._begin(ctx, own)
        except ResourceError as error:
            if own.resource_id is None:
                raise
            # It has made something, whose ID must be recorded before the create fails.
            ctx.client(_Actions).begun[ctx.token] = _Begun(own, None, error)
        if own.resource_id is None:
            await ctx.save(**{ID_KEY: [None]})
        return None if own.resource_id is None else str(own.resource_id)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        own, wanted = await old._own(ctx), await self._own(ctx)
        try:
            diff, changes = await _call(own, partial(_differences, own, wanted))
            await self._begin(ctx, own, wanted.t, diff, changes)
        except resource.UpdateReplace:
            await ctx.save(**{_REPLACE_KEY: _digest(self)})
            raise Refused("its plugin asks for a replacement; the next plan lists that") from None

    async def handle_delete(self, ctx: Context) -> None:
        await self._begin(ctx, await self._own(ctx))

    handle_suspend = handle_resume = handle_delete

    async def _begin(self, ctx: Context, own: Any, *arguments: object) -> None:
        handler = getattr(own, f"handle_{ctx.action.lower()}", None)
        cookie = await _call(own, partial(handler, *arguments)) if handler else None
        ctx.client(_Actions).begun[ctx.token] = _Begun(own, cookie)
        if hasattr(own, _check_name(ctx)):
            with contextlib.suppress(TypeError, ValueError):  # then it does not outlast a restart
                await ctx.save(**{_COOKIE_KEY: [ctx.started, json.dumps(cookie)]})

    async def check_complete(self, ctx: Context) -> bool:
        if not hasattr(self.heat_class, name := _check_name(ctx)):
            begun = ctx.client(_Actions).begun.pop(ctx.token, None)
            return _has_not_failed(begun)
        actions = ctx.client(_Actions).begun
        if ctx.token not in actions:
            await self._resume(ctx)
        own, cookie, _ = begun = actions[ctx.token]
        try:
            done = _has_not_failed(begun) and await _call(own, partial(getattr(own, name), cookie))
        except resource.PollDelay as delay:
            ctx.poll_in(delay.period)
            return False
        if done:
            del actions[ctx.token]
        return bool(done)

    async def _resume(self, ctx: Context) -> None:
        """Go on with an action that another process began."""
        own, (started, cookie) = await self._own(ctx), ctx.data.get(_COOKIE_KEY, (None, ""))
        if started == ctx.started:
            ctx.client(_Actions).begun[ctx.token] = _Begun(own, json.loads(cookie))
        elif ctx.action in (Action.CREATE, Action.UPDATE):
            raise ResourceError("it was interrupted, and its plugin cannot go on; apply again")
        else:
            await self._begin(ctx, own)

    # Reading

    async def read(self, ctx: Context) -> Json:
        own = await self._own(ctx)
        return _plain(await _call(own, own.get_live_resource_data)) or {}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        own = await self._own(ctx)
        own.status = own.COMPLETE

        def values() -> dict[str, Json]:
            found = {key: own.get_attribute(key) for key in self.attributes if key != REFERENCE}
            reference = own.FnGetRefId() if own.resource_id is not None else ctx.id
            return found | {REFERENCE: reference}

        return dict(_plain(await _call(own, values)))

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        own = await self._own(ctx)

        def drifted() -> dict[str, Json] | None:
            if (live := _live_state(own)) is None:
                return None
            wanted = {key: own.properties.get(key) for key in live if key in own.properties}
            return {key: live[key] for key, each in wanted.items() if not _agrees(each, live[key])}

        if (seen := await _call(own, drifted)) is None:
            ctx.warn("its plugin has no working way to read it, so drift cannot be seen")
        try:
            await _call(own, getattr(own, "handle_check", dict))
        except NotFound:
            raise
        except ResourceError as error:
            raise Unhealthy(str(error)) from None
        return seen or {}


class Signalled(HeatResource):
    """A type whose plugin takes signals. Only such a type gets a signal URL."""

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        own = await self._own(ctx)
        with contextlib.suppress(resource.NoActionRequired):
            await _call(own, partial(own.handle_signal, data))


async def _call(own: Any, function: Callable[[], T]) -> T:
    """Call Heat's code on a thread, and turn its errors into the engine's."""
    try:
        return await to_thread.run_sync(function)
    except (resource.UpdateReplace, resource.PollDelay, resource.NoActionRequired, ResourceError):
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        status = next(_statuses(error), None)
        if isinstance(error, exception.EntityNotFound) or status == 404:
            raise NotFound(message) from error
        is_invalid = own is None or isinstance(error, exception.StackValidationFailed)
        is_refused = is_invalid or (status is not None and 400 <= status < 500 and status != 408)
        raise (Refused if is_refused else ResourceError)(message) from error


def _statuses(error: Exception) -> Iterator[int]:
    """Each service's client has its own name for an error's HTTP status."""
    found = (getattr(error, name, None) for name in ("status_code", "http_status", "code"))
    return (each for each in found if isinstance(each, int))


def _check_name(ctx: Context) -> str:
    return f"check_{ctx.action.lower()}_complete"


def _has_not_failed(begun: _Begun | None) -> bool:
    if begun and begun.error:
        raise begun.error
    return True


def _live_state(own: Any) -> Json:
    """Return the properties that an object has, or None if its plugin cannot tell.

    Heat passes over a fault in this code, so many plugins have one, and so do its own types.
    """
    faults = AttributeError, LookupError, TypeError
    with contextlib.suppress(*faults):
        return _plain(own.get_live_state(own.properties))
    with contextlib.suppress(*faults):
        # Only the plugin knows how its service spells a map or a list.
        whole = _plain(own.get_live_resource_data() or {})
        live = {key: each for key, each in whole.items() if not isinstance(each, dict | list)}
        return resource.Resource.parse_live_resource_data(own, own.properties, live)
    return None


def _differences(old: Any, new: Any) -> tuple[Any, dict[str, Json]]:
    """Return Heat's template diff and the changed properties, or raise `UpdateReplace`."""
    diff = old.update_template_diff(new.t.freeze(), old.t.freeze())
    if old.needs_replace(new.properties) or (diff and old.needs_replace_with_tmpl_diff(diff)):
        raise resource.UpdateReplace(old.name)
    return diff, dict(old.update_template_diff_properties(new.properties, old.properties))


def _given(value: Json) -> Json:
    """Return properties without those that are unset, to which Heat gives its own defaults."""
    if isinstance(value, list):
        return [*map(_given, value)]
    if not isinstance(value, Struct):
        return value
    held = zip(dump(value).items(), _fields(value), strict=True)
    return {key: _given(own) for (key, plain), own in held if plain is not None}


def _fields(value: Struct) -> Iterator[Json]:
    for number, plain in enumerate(dump(value).values()):
        yield getattr(value, f"property_{number}") if is_known(plain) else plain


def _digest(value: Struct) -> str:
    return hashlib.sha256(json.dumps(dump(value), sort_keys=True).encode()).hexdigest()


def _plain(value: object) -> Json:
    """Return a client's reply as JSON. Some clients have maps and lists of their own."""

    def convert(each: Any) -> Json:
        return each.to_dict() if hasattr(each, "to_dict") else str(each)

    return json.loads(json.dumps(value, default=convert))


def _agrees(wanted: Json, live: Json) -> bool:
    """Whether an object has a value, leaving aside order and whatever its service has added."""
    if wanted is None or not (wanted or live):
        return True
    if isinstance(wanted, dict) and isinstance(live, dict):
        return all(_agrees(each, live.get(key)) for key, each in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        is_there = (any(_agrees(one, each) for each in live) for one in wanted)
        return len(wanted) == len(live) and all(is_there)
    return bool(wanted == live or str(wanted) == str(live))
