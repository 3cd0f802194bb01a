"""Updates that an empty plan does not vouch for."""

import pytest

from stoker.plugin import prop
from stoker.testing import Rule, Violation
from tests.kit.widgets import Api, Widget


class Noted(Widget):
    note: str | None = prop("Any text.", default=None, update_allowed=True)
    kind: str = prop("Its kind.", default="a", immutable=True)

    def body(self, ctx):
        return super().body(ctx) | {"note": self.note}

    async def handle_update(self, ctx, old):
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", self.body(ctx))


class SkipsNone(Noted):
    def body(self, ctx):
        return {key: each for key, each in super().body(ctx).items() if each is not None}


class ReadsUnderAnotherKey(Noted):
    async def read(self, ctx):
        live = await super().read(ctx)
        return {"remark": live.pop("note"), **live}


async def test_a_cleared_property_must_lose_its_value(kit):
    report = await kit.check_contract(Noted(note="x"), Noted(), faults=0)
    assert not report.unobserved
    with pytest.raises(Violation, match="note was cleared") as caught:
        await kit.check_contract(SkipsNone(note="x"), SkipsNone(), faults=0)
    assert caught.value.rule is Rule.UPDATE


async def test_an_update_that_cannot_be_seen_is_reported(kit):
    cls = ReadsUnderAnotherKey
    report = await kit.check_contract(cls(note="x"), cls(note="y", size=2), faults=0)
    assert report.unobserved == {"note"}
    assert "override `observe`" in report.unchecked[Rule.UPDATE]


async def test_a_sample_that_changes_what_is_immutable_is_to_blame(kit):
    with pytest.raises(ValueError, match="changes kind, which is immutable"):
        await kit.check_contract(Noted(), Noted(kind="b", name="other", size=2), faults=0)
