"""Wait conditions, and the handles that collect their signals."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar, Literal

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Invalid,
    Json,
    Mailboxes,
    OutcomeUnknown,
    Range,
    Refused,
    Resource,
    ResourceError,
    prop,
)
from stoker_core import mailboxes
from stoker_core.signals import (
    JSON_HEADERS,
    adopt_urls,
    curl,
    fields_of,
    kept_urls,
    save_reference,
    saved_reference,
    url_attribute,
)

_HANDLE = "The handle that gets the signals, by reference."
_TIMEOUT = "Seconds to wait for them."
_COUNT = "How many signals of success, each with its own ID, it waits for."
_DATA = Attribute("JSON text that maps each signal's ID to its data.", live=True, reported=True)


TOPIC = "signal"
"""The topic of a handle's mailbox, unless its data has Heat's under `topic`."""


def mailbox_url(ctx: Context) -> str:
    return ctx.client(Mailboxes).address(ctx.data["mailbox"], ctx.data.get("topic", TOPIC))


async def adopt_mailbox(ctx: Context, url: Json) -> bool:
    """Keep a temporary URL that Heat gave out, and return whether it is one."""
    if "temp_url_sig=" not in str(url):
        return False
    mailbox, topic = await ctx.client(Mailboxes).adopt(url)
    await ctx.save(mailbox=mailbox, topic=topic)
    return True


def _with_defaults(fields: Mapping[str, Json], taken: Mapping[str, Json]) -> dict[str, Json]:
    """Fill in what a signal leaves out. `taken` has the IDs of those before it."""
    number = len(taken) + 1
    while str(number) in taken:
        number += 1
    return {"id": number, "status": "SUCCESS", "reason": f"signal {number}", "data": None, **fields}


class BaseHandle(Resource, effect_free=True):
    """The base class of handles. Its data has each signal, by ID, under `signals`."""

    keys: ClassVar[tuple[str, str, str, str]]
    """What a signal calls its ID, status, reason and data."""

    async def handle_import(self, ctx: Context) -> None:
        await adopt_urls(ctx)
        for name, signal in ctx.metadata.items():  # where Heat keeps them
            if isinstance(signal, dict) and signal.keys() == set(self.keys[1:]):
                await self.record(ctx, {self.keys[0]: name, **signal})

    async def record(self, ctx: Context, fields: Mapping[str, Json]) -> None:
        if fields.keys() != set(self.keys):
            raise Invalid(f"a signal's keys must be {', '.join(self.keys)}")
        name, status, reason, data = (fields[key] for key in self.keys)
        if status not in ("SUCCESS", "FAILURE"):
            raise Invalid(f"a signal's {self.keys[1]} must be SUCCESS or FAILURE")
        signal = {"status": status, "reason": str(reason), "data": data}
        await ctx.save(signals={**ctx.data.get("signals", {}), str(name): signal})


class WaitConditionHandle(BaseHandle):
    """Collects signals for a wait condition.

    A signal is a map whose keys are all optional: `status` (SUCCESS or FAILURE), `reason`, `data`
    and `id`. One with the `id` of an earlier one takes its place.
    """

    signal_transport: Literal[
        "TOKEN_SIGNAL", "CFN_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "TEMP_URL_SIGNAL", "ZAQAR_SIGNAL"
    ] = prop(
        "Which attributes give the URL. With TEMP_URL_SIGNAL or ZAQAR_SIGNAL, it takes a PUT, and "
        "is Swift's if the cloud has that.",
        default="TOKEN_SIGNAL",
    )

    keys = ("id", "status", "reason", "data")
    attributes = {
        "endpoint": url_attribute("With TOKEN_SIGNAL, where to post a signal."),
        "curl_cli": url_attribute("With TOKEN_SIGNAL, a command that posts one."),
        "signal": url_attribute("With the other transports, JSON text with an `alarm_url`."),
        "token": url_attribute("With TOKEN_SIGNAL, empty text: the URL carries its own proof."),
    }

    def uses_mailboxes(self) -> bool:
        return self.signal_transport in mailboxes.TRANSPORTS

    async def handle_create(self, ctx: Context) -> None:
        if self.uses_mailboxes() and await mailboxes.is_possible(ctx):
            await mailboxes.open_own(ctx, keeps_all=True)
            ctx.index(f"mailbox:{ctx.token}")  # a plan then knows that it has a URL

    async def handle_import(self, ctx: Context) -> None:
        url = ctx.data.get("swift_signal_url")
        with suppress(LookupError, TypeError, ValueError):
            url = url or json.loads(ctx.attributes["signal"])["alarm_url"]
        await super().handle_import(ctx)
        has_swift = self.uses_mailboxes() and await mailboxes.is_possible(ctx)
        if has_swift and await adopt_mailbox(ctx, url):
            ctx.index(f"mailbox:{ctx.token}")

    async def handle_delete(self, ctx: Context) -> None:
        await mailboxes.close_own(ctx)

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        await self.record(ctx, _with_defaults(fields_of(data), ctx.data.get("signals", {})))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        nulls, url = dict.fromkeys(self.attributes), ctx.signal_url
        if self.signal_transport == "NO_SIGNAL":
            return nulls | {"signal": "{}"}
        if "mailbox" in ctx.data:
            return nulls | {"signal": json.dumps({"alarm_url": mailbox_url(ctx)})}
        if url is None or kept_urls(ctx):
            return nulls | kept_urls(ctx)
        if self.signal_transport != "TOKEN_SIGNAL":
            return nulls | {"signal": json.dumps({"alarm_url": url})}
        return nulls | {"endpoint": url, "curl_cli": curl(JSON_HEADERS, url), "token": ""}


class AwsWaitConditionHandle(BaseHandle, reference="Reference"):
    """Collects signals for a wait condition.

    A signal is a map of `Status` (SUCCESS or FAILURE), `Reason`, `Data` and `UniqueId`.
    """

    keys = ("UniqueId", "Status", "Reason", "Data")
    attributes = {
        "Reference": Attribute(
            "What `Ref` gives: where to post a signal, or the ID if it was made with no server.",
            secret=True,
            signal_url=True,
        )
    }

    async def handle_create(self, ctx: Context) -> None:
        await save_reference(ctx)

    async def handle_import(self, ctx: Context) -> None:
        await super().handle_import(ctx)
        await save_reference(ctx)

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        if data is None:
            ctx.warn(f"ignored a signal with no data; it needs {', '.join(self.keys)}")
        else:
            await self.record(ctx, fields_of(data))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {"Reference": saved_reference(ctx)}


class UpdateWaitConditionHandle(AwsWaitConditionHandle, replace_always=True):
    """A handle that every update of the stack replaces, so that its wait condition waits again.

    It takes the signals of AWS::CloudFormation::WaitConditionHandle.
    """


class BaseWaitCondition(Resource, effect_free=True):
    """The base class of wait conditions, which poll the signals that their handle has collected."""

    handle: str = prop(_HANDLE)
    timeout: Annotated[float, Range(1, 43200)] = prop(_TIMEOUT)
    count: Annotated[int, Range(min=1)] = prop(_COUNT, default=1, update_allowed=True)

    def time_limit(self, action: Action) -> float | None:
        # A little more than its own, whose message says how many signals came.
        return self.timeout + 60 if action in (Action.CREATE, Action.UPDATE) else None

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action not in (Action.CREATE, Action.UPDATE):
            return True
        has_mailbox = await self._collect(ctx)
        signals = self._signals(ctx)
        if signals is None:
            raise Refused("its handle is not a wait condition handle of this stack")
        if reasons := [each["reason"] for each in signals.values() if each["status"] == "FAILURE"]:
            raise ResourceError(f"a signal reported failure: {'; '.join(reasons)}")
        if len(signals) >= self.count:
            return True
        summary = f"{len(signals)} of {self.count} signals received"
        left = ctx.started + self.timeout - ctx.now()
        if left <= 0:
            raise ResourceError(f"timed out after {self.timeout:g} s, with {summary}")
        ctx.progress(f"waiting for its handle: {summary}")
        ctx.poll_in(min(left, mailboxes.pause(ctx)) if has_mailbox else left)
        return False

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        data = {name: each["data"] for name, each in (self._signals(ctx) or {}).items()}
        return dict.fromkeys(self.attributes, json.dumps(data))

    async def handle_import(self, ctx: Context) -> None:
        try:
            await self._collect(ctx)
        except (Busy, OutcomeUnknown):
            raise
        except ResourceError as error:  # its wait is over, so only its attribute suffers
            ctx.warn(f"its signals could not be read: {error}")

    async def _collect(self, ctx: Context) -> bool:
        """Copy the signals in its handle's mailbox to its data, and return whether there is one."""
        peer = ctx.peer(self.handle)
        if peer is None or not (mailbox := peer.data.get("mailbox")):
            return False
        signals: dict[str, Json] = {}
        for fields in await mailboxes.signals_in(ctx, mailbox, peer.data.get("topic", TOPIC)):
            each = _with_defaults(fields, signals)
            if each["status"] not in ("SUCCESS", "FAILURE"):
                raise ResourceError("a signal's status must be SUCCESS or FAILURE")
            kept = {"status": each["status"], "reason": str(each["reason"]), "data": each["data"]}
            signals[str(each["id"])] = kept
        if signals != ctx.data.get("collected", {}):
            await ctx.save(collected=signals)
        return True

    def _signals(self, ctx: Context) -> Mapping[str, Json] | None:
        peer = ctx.peer(self.handle)
        if peer is None or not (isinstance(peer.resource, BaseHandle) or "mailbox" in peer.data):
            return None
        return {**peer.data.get("signals", {}), **ctx.data.get("collected", {})}


class WaitCondition(BaseWaitCondition):
    """Completes when its handle has had enough signals, and fails if one reports failure."""

    attributes = {"data": _DATA}


class AwsWaitCondition(BaseWaitCondition):
    """Completes when its handle has had enough signals, and fails if one reports failure."""

    handle: str = prop(_HANDLE, name="Handle")
    timeout: Annotated[int, Range(1, 43200)] = prop(_TIMEOUT, name="Timeout")
    count: Annotated[int, Range(min=1)] = prop(_COUNT, name="Count", default=1, update_allowed=True)

    attributes = {"Data": _DATA}
