"""Plugins with one typical bug each. The contract must name the rule, and the place."""

import contextlib
import logging
import socket
import subprocess
import sys
import uuid
from time import sleep
from typing import Annotated

import httpx
import pytest

from stoker.plugin import (
    Action,
    Attribute,
    NotFound,
    OutcomeUnknown,
    Refused,
    Resolve,
    Resource,
    ResourceError,
    Verdict,
    prop,
)
from stoker.testing import Kit, Rule, Stored, Violation, get_resource
from tests.kit.widgets import (
    COLOURS,
    TOKEN,
    Api,
    Careful,
    Labelled,
    Reclaiming,
    Releasing,
    Widget,
    Yielding,
    find_colour,
)

BUGS = []


def breaks(rule, where, **options):
    def register(cls):
        BUGS.append(pytest.param(cls, rule, where, options, id=cls.__name__))
        return cls

    return register


@breaks(1, "NeverReady.check_complete")
class NeverReady(Widget):
    def time_limit(self, action):
        return 10

    async def check_complete(self, ctx):
        return (await self.read(ctx))["status"] == "READY"


@breaks(1, "loading the type")
class NotAsync(Widget):
    def handle_delete(self, ctx):
        pass


@breaks(2, "Respells.")
class Respells(Widget):
    def body(self, ctx):
        return super().body(ctx) | {"name": self.name.upper()}


@breaks(3, "a change of size")
class ForgetsAProperty(Widget):
    async def handle_update(self, ctx, old):
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", {"colour": self.colour})


@breaks(4, "ResolvesOnCreateOnly.handle_update")
class ResolvesOnCreateOnly(Widget):
    colour: str = prop("Paint.", default="red", update_allowed=True)

    async def handle_create(self, ctx):
        body = self.body(ctx) | {"colour": await find_colour(ctx, self.colour)}
        return (await ctx.client(Api).call("POST", "/widgets", body))["id"]

    async def observe(self, ctx):
        return {"size": (await self.read(ctx))["size"]}


async def find_by_name_alone(session, value):
    if value in COLOURS:
        raise NotFound(f"no colour is named {value}")
    return await find_colour(session, value)


@breaks(4, "giving colour as the ID")
class RefusesIds(Widget):
    colour: Annotated[str, Resolve(find_by_name_alone)] = prop("Paint.", update_allowed=True)


@breaks(5, "the engine stopped after CannotFind.handle_create")
class CannotFind(Widget):
    @classmethod
    def implements(cls, method):
        return method != "find_created" and super().implements(method)


@breaks(5, "the engine stopped after TagsLater.handle_create")
class TagsLater(Widget):
    def body(self, ctx):
        return super().body(ctx) | {"token": None}

    async def check_complete(self, ctx):
        if ctx.action is Action.CREATE:
            await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", {"token": ctx.token})
        return await super().check_complete(ctx)


@breaks(5, "the engine stopped after POST /widgets in CreatesInTwoSteps.handle_create")
class CreatesInTwoSteps(Widget):
    async def handle_create(self, ctx):
        made = await ctx.client(Api).call("POST", "/widgets", self.body(ctx) | {"size": 0})
        await ctx.client(Api).call("PATCH", f"/widgets/{made['id']}", {"size": self.size})
        return made["id"]


@breaks(6, "the engine stopped after GrowsByDifference.handle_update")
class GrowsByDifference(Widget):
    async def handle_update(self, ctx, old):
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", {"colour": self.colour})
        await ctx.client(Api).call("POST", f"/widgets/{ctx.id}/grow", {"by": self.size - old.size})


@breaks(7, "the reply was lost to POST /widgets in RetriesThePost.handle_create")
class RetriesThePost(Widget):
    async def handle_create(self, ctx):
        try:
            return await super().handle_create(ctx)
        except ResourceError:
            return await super().handle_create(ctx)


@breaks(7, "the reply was lost to POST /widgets in CallsSilenceRefusal.handle_create")
class CallsSilenceRefusal(Widget):
    async def handle_create(self, ctx):
        try:
            return await super().handle_create(ctx)
        except ResourceError as error:
            raise Refused(str(error)) from error


@breaks(7, "a 503 was the answer to DELETE")
class IgnoresTheStatus(Widget):
    async def handle_delete(self, ctx):
        await ctx.client(Api).http.delete(f"/widgets/{ctx.id}")

    async def check_complete(self, ctx):
        status = (await self.read(ctx))["status"]
        return status == "ready"


@breaks(8, "FindsByName.find_created")
class FindsByName(Widget):
    async def find_created(self, ctx):
        listed = await ctx.client(Api).call("GET", "/widgets")
        return next((each["id"] for each in listed if each["name"] == self.name), None)


@breaks(9, "ReadsNothingAsEmpty.read")
class ReadsNothingAsEmpty(Widget):
    async def check_complete(self, ctx):
        live = await super().read(ctx)
        return ctx.action is not Action.DELETE and live["status"] == "ready"

    async def read(self, ctx):
        try:
            return await super().read(ctx)
        except NotFound:
            return {}


@breaks(10, "FailsOn404.handle_delete")
class FailsOn404(Widget):
    async def handle_delete(self, ctx):
        (await ctx.client(Api).http.delete(f"/widgets/{ctx.id}")).raise_for_status()


@breaks(11, "ReadyWhileDeleting.check_complete", then=False)
class ReadyWhileDeleting(Widget):
    async def check_complete(self, ctx):
        return (await self.read(ctx))["status"] != "building"


@breaks(11, "a change of name")
class ReadyWhileReplaced(ReadyWhileDeleting):
    pass


@breaks(12, "delete")
class LeavesAPart(Widget):
    async def handle_create(self, ctx):
        await ctx.client(Api).call("POST", "/parts", {})
        return await super().handle_create(ctx)


@breaks(13, "CannotImport.")
class CannotImport(Widget):
    async def handle_create(self, ctx):
        await ctx.save(home="/widgets")
        return await super().handle_create(ctx)

    async def read(self, ctx):
        return await ctx.client(Api).call("GET", f"{ctx.data['home']}/{ctx.id}")


@breaks(14, "version 1", older=[Stored(1, {"title": "a", "size": 1})])
class UpgradesWrongly(Widget, schema_version=2):
    @classmethod
    def upgrade(cls, version, properties, data):
        return {**properties, "name": properties.pop("label")}, data


@breaks(15, "an event of subject")
class ShowsItsToken(Widget):
    async def check_complete(self, ctx):
        ctx.progress(f"polling as {TOKEN}")
        return await super().check_complete(ctx)


@breaks(15, "the log widgets")
class LogsASecret(Widget):
    async def handle_create(self, ctx):
        logging.getLogger("widgets").debug("creating with %s", self.pin)
        return await super().handle_create(ctx)


@breaks(15, "the log httpx")
class PutsASecretInAUrl(Widget):
    async def read(self, ctx):
        return await ctx.client(Api).call("GET", f"/widgets/{ctx.id}?pin={self.pin}")


@breaks(16, "Sleeps.handle_update")
class Sleeps(Widget):
    async def handle_update(self, ctx, old):
        sleep(0)  # noqa: ASYNC251
        await super().handle_update(ctx, old)


@breaks(16, "UsesABlockingClient.find_created")
class UsesABlockingClient(Widget):
    async def find_created(self, ctx):
        transport = httpx.MockTransport(lambda request: httpx.Response(200))
        httpx.Client(transport=transport).get("http://widgets.test/")
        return await super().find_created(ctx)


@breaks(16, "WaitsOnASocket.handle_delete")
class WaitsOnASocket(Widget):
    async def handle_delete(self, ctx):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(b"x")
        await super().handle_delete(ctx)


@breaks(16, "RunsACommand.handle_create", then=False)
class RunsACommand(Widget):
    async def handle_create(self, ctx):
        subprocess.run([sys.executable, "-IS", "-c", ""], check=True)  # noqa: ASYNC221
        return await super().handle_create(ctx)


@breaks(17, "a replacement with the same keys: KeyVaries.handle_create")
class KeyVaries(Labelled):
    def holds(self):
        return [f"label:{self.label}:{uuid.uuid4()}"]


@breaks(18, "a replacement with the same keys: ReleasesNothing.handle_create")
class ReleasesNothing(Releasing):
    async def handle_release(self, ctx):
        await self.patch(ctx, released=True)


@breaks(18, "the engine stopped after ReleasesOnce.handle_release")
class ReleasesOnce(Releasing):
    async def handle_release(self, ctx):
        if (await self.read(ctx))["label"] is None:
            raise Refused("it has no label")
        await super().handle_release(ctx)


@breaks(19, "the rollback of a replacement: ReclaimsPart.handle_reclaim")
class ReclaimsPart(Reclaiming):
    async def handle_release(self, ctx):
        await self.patch(ctx, label=None, name="spare")


@breaks(19, "the rollback of a replacement: ForgetsTooSoon.handle_reclaim")
class ForgetsTooSoon(Reclaiming):
    async def handle_release(self, ctx):
        if label := (await self.read(ctx))["label"]:
            await ctx.save(label=label)
        await super().handle_release(ctx)

    async def handle_reclaim(self, ctx):
        label = ctx.data.get("label")
        await ctx.save(label=None)
        await self.patch(ctx, label=label)

    async def handle_update(self, ctx, old):
        if ctx.changed:
            await super().handle_update(ctx, old)


@breaks(20, "letting go for a successor: NeverClears.handle_update")
class NeverClears(Yielding):
    async def handle_update(self, ctx, old):
        await self.patch(ctx, **({"label": self.label} if self.label else {}))


@breaks(20, "the update back")
class CannotComeBack(Yielding):
    def needs_replacement(self, old):
        return "a label is given only to a new widget" if self.label and not old.label else None


@breaks(20, "letting go for a successor: LetsGoOfItsName")
class LetsGoOfItsName(Yielding):
    def without(self, other, own):
        return {"name": "spare"}


@breaks(21, "the plan of a create: TriesItOut.preflight")
class TriesItOut(Widget):
    async def preflight(self, ctx):
        await ctx.client(Api).call("POST", "/widgets", {"name": self.name})


@breaks(21, "the plan of an update: ResizesEarly.preflight", then=True)
class ResizesEarly(Widget):
    async def preflight(self, ctx, proposal):
        if proposal.action is Action.UPDATE:
            await ctx.client(Api).call(
                "PATCH", f"/widgets/{proposal.current.id}", {"size": self.size}
            )


@breaks(22, "with size unknown: ComparesUnknown.preflight", then=True)
class ComparesUnknown(Widget):
    async def preflight(self, ctx, proposal):
        if proposal.values["size"] > 100:
            raise Refused("that is too large")


@breaks(23, "with colour unknown: StopsAtUnknown.preflight", then=True)
class StopsAtUnknown(Widget):
    async def preflight(self, ctx, proposal):
        if proposal.action is Action.UPDATE and self.colour != proposal.current.resource.colour:
            return Verdict(erases="its content")
        return None


@breaks(23, "a change of size: ChangesItsMind.preflight", then=True)
class ChangesItsMind(Widget):
    async def preflight(self, ctx, proposal):
        asked = vars(ctx.client(Api)).setdefault("asked", [])
        asked.append(proposal.values)
        is_repeat = asked[-2:-1] == [proposal.values] and "size" in proposal.changed
        return Verdict(changed=() if is_repeat else None)


@breaks(23, "create: ForetellsWrongly.preflight")
class ForetellsWrongly(Widget):
    async def preflight(self, ctx, proposal):
        return Verdict(attributes={"status": "building"})


@breaks(7, "a 409 was the answer to DELETE")
class IgnoresAConflict(Widget):
    async def handle_delete(self, ctx):
        reply = await ctx.client(Api).http.delete(f"/widgets/{ctx.id}")
        if reply.status_code >= 500:
            raise OutcomeUnknown(reply.text)
        await ctx.save(is_going=reply.is_success)

    async def check_complete(self, ctx):
        return ctx.data.get("is_going") is False or await super().check_complete(ctx)


@breaks(24, "GET /widgets in FindsNothingInAnOutage.find_created")
class FindsNothingInAnOutage(Widget):
    async def find_created(self, ctx):
        with contextlib.suppress(OutcomeUnknown):
            return await super().find_created(ctx)


@breaks(24, "a 500 was the answer to GET /widgets/w-", faults=1)
class TakesAnErrorForAbsence(Widget):
    async def read(self, ctx):
        try:
            return await super().read(ctx)
        except OutcomeUnknown as error:
            raise (NotFound if "broke" in str(error) else OutcomeUnknown)(str(error)) from None


@breaks(25, "create: DoesNotWait.check_complete")
class DoesNotWait(Widget):
    async def check_complete(self, ctx):
        return ctx.action is not Action.DELETE or await super().check_complete(ctx)


@breaks(26, "create: PollsForEver.check_complete", fail=True)
class PollsForEver(Widget):
    async def check_complete(self, ctx):
        return (await self.read(ctx))["status"] == "ready" and ctx.action is not Action.DELETE


@breaks(27, "MisspeltAttribute.get_attributes")
class MisspeltAttribute(Widget):
    attributes = {"state": Attribute("Its state.")}


@breaks(27, "create: the")
class KeepsTheReply(Widget):
    attributes = {"serial": Attribute("Its number.")}

    async def handle_create(self, ctx):
        await ctx.save(serial=(made := await super().handle_create(ctx)))
        return made

    async def get_attributes(self, ctx):
        return {"serial": ctx.data.get("serial")}


@breaks(28, "Unscoped.get_scope", faults=0)
class Unscoped(Widget):
    get_scope = Resource.get_scope


class Listed(Widget):
    @classmethod
    async def read_many(cls, ctx, peers):
        return {each["id"]: each for each in await ctx.client(Api).call("GET", "/widgets")}


@breaks(29, "ListsLess.read_many")
class ListsLess(Listed):
    @classmethod
    async def read_many(cls, ctx, peers):
        return {id: {"id": id, "status": "ready"} for id in await super().read_many(ctx, peers)}


@breaks(29, "MixesUp.read_many")
class MixesUp(Listed):
    @classmethod
    async def read_many(cls, ctx, peers):
        listed = await super().read_many(ctx, peers)
        return dict.fromkeys(listed, listed.get(peers[0].id))


LAST_RELEASE = Stored(1, {"title": "a", "size": 1, "colour": "c-1", "pin": "pin-48211"})


@breaks(
    30,
    "the plan with the last release's row",
    released=LAST_RELEASE._replace(properties={**LAST_RELEASE.properties, "name": "A"}),
)
class StoresAnotherSpelling(Widget):
    pass


class Renamed(Listed):
    name: str = prop("Its name.", default="w", formerly="title")


async def test_a_renamed_property_and_a_listing_pass(kit):
    written = {"title": "a", "pin": "pin-48211"}
    await check(kit, Renamed, then=False, faults=0, released=LAST_RELEASE._replace(written=written))
    await check(kit, Listed, then=False, faults=0)


class NeedsItsPeer(Widget):
    parent: str = prop("The widget that it is in.")

    async def read(self, ctx):
        assert ctx.peer(self.parent).id
        return await super().read(ctx)


async def test_a_type_that_reads_its_peer_raises_no_false_alarm(kit):
    beside = {"parent": Widget()}
    await kit.check_contract(NeedsItsPeer(parent=get_resource("parent")), beside=beside, faults=1)
    await kit.create(NeedsItsPeer(parent=get_resource("parent")), beside=beside)


async def check(kit, cls, then=True, **options):
    first = cls(name="a", colour="red", pin="pin-48211")
    second = cls(name="b", size=3, colour="blue", pin="pin-48211")
    return await kit.check_contract(first, [second] * then, **options)


@pytest.mark.parametrize(("cls", "rule", "where", "options"), BUGS)
async def test_bug_breaks_its_rule(kit, service, cls, rule, where, options):
    options = options | ({"fail": service.fail} if "fail" in options else {})
    with pytest.raises(Violation) as caught:
        await check(kit, cls, **{"then": rule in (3, 4, 6, 11, 16), **options})
    message = str(caught.value)
    assert caught.value.rule == rule, message
    assert where in caught.value.where, message
    assert message.startswith(f"rule {rule} is broken: {Rule(rule).statement}")
    assert message.endswith(Rule(rule).fix)
    assert TOKEN not in message
    assert "pin-48211" not in message


def test_every_rule_has_a_bug():
    assert {each.values[1] for each in BUGS} == set(Rule)


async def test_sound_plugin_passes(kit, service):
    report = await check(kit, Widget, fail=service.fail)
    assert report.unchecked == {}
    assert service.objects == {}
    for fault in (
        "create: the engine stopped before Widget.handle_create",
        "create: the engine stopped after Widget.check_complete (#3)",
        "create: the connection was refused for POST /widgets in Widget.handle_create",
        "create: a 503 was the answer to GET /colours in a look-up",
        "update: the engine stopped after Widget.handle_update",
        "replacement: the reply was lost to POST /widgets in Widget.handle_create",
        "delete: the engine stopped before Widget.check_complete",
    ):
        assert fault in report.faults


@pytest.mark.parametrize(("cls", "rule"), [(TagsLater, 5), (ReadyWhileDeleting, 11)])
async def test_found_without_an_inventory_and_cleared_away(service, cls, rule):
    async with Kit(clients=[Api(service)]) as kit:
        with pytest.raises(Violation) as caught:
            await check(kit, cls, then=False)
    assert caught.value.rule == rule
    assert service.objects == {}


async def test_thinned_matrix_keeps_the_telling_faults(kit):
    with pytest.raises(Violation, match="rule 7"):
        await check(kit, RetriesThePost, then=False, faults=3)


class ReadByLabel(Labelled):
    """Like an association, it is found by its properties, so an old ID reads an equal successor."""

    async def read(self, ctx):
        for each in await ctx.client(Api).call("GET", "/widgets"):
            if (each["label"], each["name"]) == (self.label, self.name):
                return await ctx.client(Api).call("GET", f"/widgets/{each['id']}")
        raise NotFound("there is no such widget")


@pytest.mark.parametrize("cls", [Labelled, Releasing, Reclaiming, Yielding, Careful, ReadByLabel])
async def test_sound_plugins_that_make_way_or_look_ahead_pass(kit, service, cls):
    report = await check(kit, cls, faults=2)
    assert service.objects == {}
    assert not report.unchecked.keys() & {Rule.SAME_KEYS, Rule.LET_GO}
    for handler in ("handle_release", "handle_reclaim"):
        interrupted = any(f"stopped after {cls.__name__}.{handler}" in e for e in report.faults)
        assert interrupted == cls.implements(handler)


async def test_the_report_says_when_a_sample_never_makes_way(kit):
    class Unlabelled(Yielding):
        label: str | None = prop("It is unique.", default=None, update_allowed=True)

    report = await check(kit, Unlabelled, then=False, faults=0)
    assert "holds no key" in report.unchecked[Rule.SAME_KEYS]
    assert "gives no change" in report.unchecked[Rule.LET_GO]


async def test_a_handle_shows_its_step(kit):
    widget = await kit.create(Careful())
    assert await widget.plan(Careful()) is None
    assert (await widget.plan(Careful(colour="blue"))).erases == "its content"
    labelled = await kit.create(Releasing())
    await labelled.update(Releasing(name="other"))
    assert (labelled.step.harm, labelled.step.released_for) == ("replace", "subject")
