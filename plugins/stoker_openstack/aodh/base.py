"""What all alarms share: their actions, their hours, and a rule that a subclass declares."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote
from typing import Annotated, Any, ClassVar, Final, Literal
from urllib.parse import urlencode

from stoker.plugin import (
    Action,
    Context,
    Custom,
    Invalid,
    Json,
    Range,
    Refused,
    Struct,
    Unhealthy,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.apis.aodh import ALARMS
from stoker_openstack.listed import Listed
from stoker_openstack.marks import first_match

_STATES: Final = ("alarm", "ok", "insufficient_data")
_EVALUATED: Final = "evaluate_timestamp"
_SETTINGS: Final = ("description", "enabled", "repeat_actions", "severity", "time_constraints")
_COMMON: Final = frozenset(
    (*_SETTINGS, *(f"{state}_{kind}" for state in _STATES for kind in ("actions", "queues")))
)

Actions = list[str | None]


class TimeConstraint(Struct):
    """A recurring span of time."""

    name: str = prop("Its name, unique in the alarm.")
    start: Annotated[str, Custom("cron_expression")] = prop("When it begins, as cron has it.")
    duration: Annotated[int, Range(min=0)] = prop("How long it lasts, in seconds.")
    timezone: Annotated[str, Custom("timezone")] | None = prop(
        "The zone of `start`, such as `Europe/Oslo`.", default=None
    )
    description: str | None = prop("What it is for.", default=None)


class BaseAlarm(Listed):
    """The base class of alarms. A subclass's own properties make up the alarm's rule."""

    description: str | None = prop("What it watches for.", default=None, update_allowed=True)
    enabled: bool = prop("Whether it is evaluated.", default=True, update_allowed=True)
    severity: Literal["low", "moderate", "critical"] = prop(
        "How much it matters.", default="low", update_allowed=True
    )
    repeat_actions: bool = prop(
        "Whether it acts at each evaluation, and not only when its state changes.",
        default=True,
        update_allowed=True,
    )
    alarm_actions: Actions | None = prop(
        "URLs to call when it fires.", default=None, update_allowed=True
    )
    ok_actions: Actions | None = prop(
        "URLs to call when all is well again.", default=None, update_allowed=True
    )
    insufficient_data_actions: Actions | None = prop(
        "URLs to call when it has too little data.", default=None, update_allowed=True
    )
    alarm_queues: list[str] = prop(
        "Zaqar queues to post to when it fires.", default=[], update_allowed=True
    )
    ok_queues: list[str] = prop(
        "Zaqar queues to post to when all is well again.", default=[], update_allowed=True
    )
    insufficient_data_queues: list[str] = prop(
        "Zaqar queues to post to when it has too little data.", default=[], update_allowed=True
    )
    time_constraints: list[TimeConstraint] = prop(
        "When it is evaluated; by default always.", default=[]
    )

    alarm_type: ClassVar[str]
    """Aodh's name for the kind of rule."""
    collection = ALARMS
    deletes_at_once = True

    def validate(self) -> None:
        names = [each.name for each in self.time_constraints]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise Invalid(f'another is named "{name}"', "time_constraints", index, "name")

    def revise_changes(
        self, old: Any, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        before, after = ({c.name: c for c in each.time_constraints} for each in (old, self))
        return changed - {"time_constraints"} if before == after else changed

    def rule(self) -> dict[str, Json]:
        """The rule as Aodh takes it."""
        return {name: value for name, value in self.fields().items() if name not in _COMMON}

    async def observed_rule(self, ctx: Context, rule: Json) -> dict[str, Json]:
        """The rule's properties, given the rule that Aodh has."""
        return await super().properties_of(ctx, rule)

    def body(self, ctx: Context) -> dict[str, Json]:
        fields = self.fields()
        return {
            "name": ctx.physical_name,
            "type": self.alarm_type,
            f"{self.alarm_type}_rule": self.rule(),
            **{name: fields[name] for name in _SETTINGS if name in fields},
            **{f"{state}_actions": [*self._urls(ctx, state)] for state in _STATES},
        }

    def _urls(self, ctx: Context, state: str) -> Iterator[str]:
        yield from filter(None, (_url(ctx, each) for each in self._actions(state)))
        yield from map(_queue_url, getattr(self, f"{state}_queues"))

    def _actions(self, state: str) -> Actions:
        return getattr(self, f"{state}_actions") or []

    def _warn_of_missing_urls(self, ctx: Context) -> None:
        for state in _STATES:
            if not all(_url(ctx, each) for each in self._actions(state)):
                ctx.warn(
                    f"one of its {state}_actions is empty, and is left out; "
                    "a resource has a URL for signals only if it was made once there was a server"
                )

    async def handle_create(self, ctx: Context) -> str:
        self._warn_of_missing_urls(ctx)
        return await super().handle_create(ctx)

    async def find_created(self, ctx: Context) -> str | None:
        name = ctx.physical_name  # no template can choose it, so it serves as the token
        query = {"q.field": "name", "q.op": "eq", "q.type": "string", "q.value": name}
        return await first_match(ctx, self.collection, lambda live: live["name"] == name, **query)

    async def handle_update(self, ctx: Context, old: Any) -> None:
        if ctx.changed:
            self._warn_of_missing_urls(ctx)
            for state in _STATES:
                await entries.record(
                    ctx, state, *(each._known_urls(ctx, state) for each in (old, self))
                )
            await self._put(ctx)

    def _known_urls(self, ctx: Context, state: str) -> list[str]:
        """Its URLs in one spelling. An action whose resource has gone has none."""
        urls = [*map(_queue_url, getattr(self, f"{state}_queues"))]
        for action in self._actions(state):
            with suppress(Refused):
                urls += filter(None, [_url(ctx, action)])
        return [*map(_canonical, urls)]

    async def handle_suspend(self, ctx: Context) -> None:
        await ctx.save(suspended=True)
        await self._put(ctx)

    async def handle_resume(self, ctx: Context) -> None:
        await self._put(ctx)
        await ctx.save(suspended=None)

    async def _put(self, ctx: Context) -> None:
        """Aodh takes only a whole alarm, and would reset the state of one that gave none."""
        live = await self.read(ctx)
        kept = {"name": live["name"], "state": live["state"]}
        if _EVALUATED in live:  # without it, Aodh never picks the alarm for an evaluation again
            kept[_EVALUATED] = live[_EVALUATED] or live["timestamp"]
        enabled = self.enabled and ctx.action is not Action.SUSPEND
        body: dict[str, Json] = self.body(ctx) | kept | {"enabled": enabled}
        for state in _STATES:
            present = [*map(_canonical, live[f"{state}_actions"] or ())]
            body[f"{state}_actions"] += sorted(entries.added_by_others(ctx, state, present))
        await self.send_changes(ctx, body)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        if live["type"] != self.alarm_type:
            raise Refused(f"the alarm {ctx.id} is of type {live['type']}, not {self.alarm_type}")
        if live.get(_EVALUATED, ...) is None and self.alarm_type != "event":
            raise Unhealthy(f"Aodh no longer evaluates it; apply with --replace {quote(ctx.path)}")
        # Aodh makes up a description for an alarm that has none.
        own = [name for name in _SETTINGS if name != "description" or self.description]
        seen = await super().properties_of(ctx, {name: live[name] for name in own})
        if ctx.data.get("suspended"):
            del seen["enabled"]
        for state in _STATES:
            urls = {*map(_canonical, live[f"{state}_actions"] or ())}
            if urls != {*map(_canonical, self._urls(ctx, state))}:
                queues = getattr(self, f"{state}_queues")
                posted = [each for each in queues if _queue_url(each) in urls]
                seen[f"{state}_queues"] = posted
                others = sorted(urls - {*map(_queue_url, posted)})
                if others != sorted({*filter(None, self._actions(state))}):
                    seen[f"{state}_actions"] = others
        return seen | await self.observed_rule(ctx, live[f"{self.alarm_type}_rule"])


def _url(ctx: Context, action: str | None) -> str | None:
    """An action is a URL, or what `get_resource` gives for a resource that has one."""
    if not action or ":" in action:
        return action
    attributes = peer.attributes if (peer := ctx.peer(action)) else {}
    for name in ("alarm_url", "AlarmUrl"):
        if name in attributes:
            return attributes[name] and str(attributes[name])
    raise Refused(
        f'the action "{action}" is no URL; '
        "for a scaling policy, write {get_attr: [NAME, alarm_url]}"
    )


def _canonical(url: str) -> str:
    """Aodh drops the slashes of a URL that has no host, and puts a trust's ID in one that asks."""
    scheme, _, rest = url.partition(":")
    if scheme.lower().startswith("trust+"):
        rest = re.sub(r"^//[^/@]+:delete@", "//", rest)
    return f"{scheme.lower()}://{rest.removeprefix('//')}"


def _queue_url(queue: str) -> str:
    return "trust+zaqar://?" + urlencode({"queue_name": queue})
