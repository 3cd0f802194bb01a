"""Types that only wait: OS::Heat::Delay and OS::Heat::TestResource."""

import math
import zlib
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Json,
    Range,
    Refused,
    Resource,
    ResourceError,
    Struct,
    prop,
)

Seconds = Annotated[float, Range(min=0)]


def _has_elapsed(ctx: Context, seconds: float) -> bool:
    """Whether the action has run for so long. If not, the next poll comes when it has."""
    left = ctx.started + seconds - ctx.now()
    if left > 0:
        ctx.poll_in(min(left, 3600))
    return left <= 0


class Delay(Resource, effect_free=True):
    """Waits, so that what depends on it starts later."""

    min_wait: Seconds = prop("Seconds to wait.", default=0, update_allowed=True)
    max_jitter: Seconds = prop(
        "The most to add at random, in units of `jitter_multiplier`.",
        default=0,
        update_allowed=True,
    )
    jitter_multiplier: Seconds = prop(
        "Seconds in one unit of `max_jitter`.", default=1.0, update_allowed=True
    )
    actions: list[Literal["CREATE", "DELETE", "SUSPEND", "RESUME"]] = prop(
        "The actions that wait.", default=["CREATE"], update_allowed=True
    )

    async def handle_suspend(self, ctx: Context) -> None:
        """Only a type with this handler is polled in a suspend."""

    async def handle_resume(self, ctx: Context) -> None:
        """Only a type with this handler is polled in a resume."""

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action.value not in self.actions:
            return True
        # The token is random, and gives the same share at every poll and after a restart.
        share = zlib.crc32(f"{ctx.token} {ctx.action}".encode()) / 2**32
        return _has_elapsed(ctx, self.min_wait + share * self.max_jitter * self.jitter_multiplier)


class ActionWaits(Struct):
    create: float | None = prop("Seconds that a create takes.", default=None)
    update: float | None = prop("Seconds that an update of `value` takes.", default=None)
    delete: float | None = prop("Seconds that a delete takes.", default=None)


class TestResource(Resource, replace_failed_update=True, create_grace=0):
    """Acts like an object in a cloud, for trying out templates: it takes time, and can fail."""

    __test__ = False  # its name would make pytest collect it

    value: str = prop("Text to hold.", default="test_string", update_allowed=True)
    update_replace: bool = prop(
        "Whether a new `value` replaces the resource.", default=False, update_allowed=True
    )
    update_replace_value: str | None = prop("Text whose change always replaces it.", default=None)
    fail: bool = prop(
        "Whether a create or an update fails, after its wait.", default=False, update_allowed=True
    )
    wait_secs: float = prop(
        "Seconds that a create, a delete or an update of `value` takes; -1 is for ever.",
        default=0,
        update_allowed=True,
    )
    action_wait_secs: ActionWaits | None = prop(
        "Waits for single actions, in place of `wait_secs`.", default=None, update_allowed=True
    )
    attr_wait_secs: Seconds = prop(
        "Seconds that reading `output` adds to a create or an update.",
        default=0,
        update_allowed=True,
    )
    constraint_prop_secs: float | None = prop(
        "Seconds that validation takes.", default=None, unsupported="validation never waits"
    )
    client_name: str | None = prop(
        "A service to poll while waiting.", default=None, unsupported="this type calls no service"
    )
    entity_name: str | None = prop(
        "What to ask that service for.", default=None, unsupported="this type calls no service"
    )

    attributes = {"output": Attribute("The text that it holds.")}

    def predict(self) -> Mapping[str, Json]:
        return {"output": self.value}

    def needs_replacement(self, old: Self) -> str | None:
        if self.update_replace and self.value != old.value:
            return "value changed, and update_replace is set"
        return None

    async def handle_create(self, ctx: Context) -> None:
        # As in Heat, a create that fails takes its time and leaves no ID.
        if self.fail:
            left = ctx.started + self._wait(ctx.action) - ctx.now()
            if left > 0:
                raise Busy("it will fail when its wait is over", retry_after=min(left, 3600))
            raise Refused(f"test resource {ctx.name} failed, as its fail property asks")

    async def handle_update(self, ctx: Context, old: Self) -> None:
        """The wait and the failure come in `check_complete`."""

    async def find_created(self, ctx: Context) -> None:
        """An unanswered create leaves nothing behind, so it is safe to repeat."""

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.DELETE:
            return _has_elapsed(ctx, self._wait(ctx.action))
        if ctx.action not in (Action.CREATE, Action.UPDATE):
            return True
        works = ctx.action is Action.CREATE or "value" in ctx.changed
        if not _has_elapsed(ctx, (self._wait(ctx.action) if works else 0) + self.attr_wait_secs):
            return False
        if self.fail:
            raise ResourceError(f"test resource {ctx.name} failed, as its fail property asks")
        return True

    def _wait(self, action: Action) -> float:
        own: float | None = getattr(self.action_wait_secs, action.lower(), None)
        seconds = self.wait_secs if own is None else own
        return math.inf if seconds < 0 else seconds
