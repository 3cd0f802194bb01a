"""Wait conditions, and the handles that collect their signals."""

import json
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Range,
    Refused,
    Resource,
    ResourceError,
    prop,
)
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
        "Which attributes give the URL. ZAQAR_SIGNAL is refused.",
        default="TOKEN_SIGNAL",
    )

    keys = ("id", "status", "reason", "data")
    attributes = {
        "endpoint": url_attribute("With TOKEN_SIGNAL, where to post a signal."),
        "curl_cli": url_attribute("With TOKEN_SIGNAL, a command that posts one."),
        "signal": url_attribute("With the other transports, JSON text with an `alarm_url`."),
        "token": url_attribute("With TOKEN_SIGNAL, empty text: the URL carries its own proof."),
    }

    def validate(self) -> None:
        if self.signal_transport == "ZAQAR_SIGNAL":
            message = "ZAQAR_SIGNAL is not supported, as it needs Zaqar"
            raise Invalid(message, "signal_transport", hint="use CFN_SIGNAL")

    async def handle_signal(self, ctx: Context, data: Json) -> None:
        taken = ctx.data.get("signals", {})
        number = len(taken) + 1
        while str(number) in taken:
            number += 1
        usual = {"id": number, "status": "SUCCESS", "reason": f"signal {number}", "data": None}
        await self.record(ctx, usual | fields_of(data))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        nulls, url = dict.fromkeys(self.attributes), ctx.signal_url
        if self.signal_transport == "NO_SIGNAL":
            return nulls | {"signal": "{}"}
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
        ctx.poll_in(left)
        return False

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        data = {name: each["data"] for name, each in (self._signals(ctx) or {}).items()}
        return dict.fromkeys(self.attributes, json.dumps(data))

    def _signals(self, ctx: Context) -> Mapping[str, Json] | None:
        peer = ctx.peer(self.handle)
        if peer is None or not isinstance(peer.resource, BaseHandle):
            return None
        return dict(peer.data.get("signals", {}))


class WaitCondition(BaseWaitCondition):
    """Completes when its handle has had enough signals, and fails if one reports failure."""

    attributes = {"data": _DATA}


class AwsWaitCondition(BaseWaitCondition):
    """Completes when its handle has had enough signals, and fails if one reports failure."""

    handle: str = prop(_HANDLE, name="Handle")
    timeout: Annotated[int, Range(1, 43200)] = prop(_TIMEOUT, name="Timeout")
    count: Annotated[int, Range(min=1)] = prop(_COUNT, name="Count", default=1, update_allowed=True)

    attributes = {"Data": _DATA}
