"""A plugin's next release, a second plugin with the same name, and types made on demand."""

import threading
from types import SimpleNamespace
from typing import Annotated

import pytest

from stoker import Catalog, InvalidInput, Missing
from stoker.plugin import (
    Attribute,
    Fallback,
    Refused,
    Replace,
    Resolve,
    Resource,
    Struct,
    TypeSource,
    dump,
    hookimpl,
    prop,
)
from tests.engine.support import attr, hot, of, steps


class Recorded(Resource):
    """Notes each call, with its class and the properties that it saw."""

    calls = []

    def note(self, what):
        Recorded.calls.append((what, type(self).__name__, dump(self)))

    async def handle_create(self, ctx):
        self.note("create")

    async def handle_update(self, ctx, old):
        self.note("update")

    async def handle_delete(self, ctx):
        self.note("delete")


@pytest.fixture(autouse=True)
def calls():
    Recorded.calls = []
    return Recorded.calls


def plugin(**answers):
    return SimpleNamespace(
        **{f"stoker_{name}": hookimpl(lambda each=each: each) for name, each in answers.items()}
    )


def release(lab, cls):
    lab.catalog.add_type("Acme::Disk", cls)


def disk(**properties):
    return hot(d=of("Acme::Disk", **properties))


# A plugin's next release


async def test_stored_rows_follow_a_rename_at_every_depth(lab, calls):
    images = {"base": "image-1"}

    async def find_image(session, name):
        return images[name]

    class OldPart(Struct):
        image: Annotated[str, Resolve(find_image)] = prop("")

    class Old(Recorded):
        password: str = prop("", secret=True)
        gibibytes: int = prop("")
        parts: list[OldPart] = prop("")

    class Part(Struct):
        source: Annotated[str, Resolve(find_image)] = prop("", formerly="image")

    class New(Recorded):
        key: str = prop("", formerly="password", secret=True)
        mebibytes: int = prop("")
        layers: list[Part] = prop("", formerly="parts")
        rules = (Replace("gibibytes", "mebibytes", lambda size: size * 1024),)

    release(lab, Old)
    template = disk(password="hunter22", gibibytes=2, parts=[{"image": "base"}])
    await lab.apply(template)
    release(lab, New)
    images["base"] = "image-2"
    assert (await lab.plan(template)).empty
    assert (await lab.plan(disk(key="hunter22", mebibytes=2048, layers=[{"source": "base"}]))).empty
    assert "hunter22" not in str(
        (await lab.plan(disk(key="new", mebibytes=1, layers=[]))).to_json()
    )
    await lab.delete()
    seen = {"key": "hunter22", "mebibytes": 2048, "layers": [{"source": "image-1"}]}
    assert calls[1:] == [("delete", "New", seen)]


def with_defaults(kind, zone, direction, **gained):
    async def find_zone(session, name):
        return f"id of {name}"

    fields = {"direction": prop("", default=direction), "port": prop("")}
    fields |= {name: prop("", default=value) for name, value in gained.items()}
    types = {"direction": str | None, "port": int} | dict.fromkeys(gained, int)
    Rule = type("Rule", (Struct,), {**fields, "__annotations__": types})

    class Disk(Recorded):
        size: int = prop("", default=1, update_allowed=True)
        type: str | None = prop("", default=kind)
        place: Annotated[str, Resolve(find_zone)] = prop("", default=zone)
        rules_: list[Rule] = prop("", default=[], name="filters")

    return Disk


@pytest.mark.parametrize(
    "later",
    [("ssd", "a", "in"), ("hdd", "b", "in"), ("hdd", "a", "out"), (None, "a", None)],
    ids=["plain", "resolved", "nested", "to null"],
)
async def test_an_object_keeps_the_default_that_it_was_made_with(lab, calls, later):
    release(lab, with_defaults("hdd", "a", "in"))
    await lab.apply(disk(filters=[{"port": 22}]))
    made = calls[0][2]
    release(lab, with_defaults(*later))
    plan = await lab.plan(disk(filters=[{"port": 22}]))
    assert plan.empty and "this object keeps the earlier one" in plan.warnings[0].message
    for size in (2, 3):
        await lab.apply(disk(filters=[{"port": 22}], size=size))
        assert calls[-1] == ("update", "Disk", made | {"size": size})
    await lab.apply(existing=True, replace=["d"])
    new = next(seen for what, _, seen in reversed(calls) if what == "create")
    assert (new["type"], new["place"][-1], new["filters"][0]["direction"]) == later


async def test_a_default_where_there_was_none_changes_nothing(lab):
    release(lab, with_defaults(None, "a", None))
    await lab.apply(disk(filters=[{"port": 22}]))
    release(lab, with_defaults("ssd", "a", "in", priority=5))
    for _ in range(2):
        assert (await lab.plan(disk(filters=[{"port": 22}]))).empty
        await lab.apply(existing=True)


async def test_setting_or_dropping_a_value_is_still_a_change(lab):
    release(lab, with_defaults("hdd", "a", "in"))
    await lab.apply(hot(d=of("Acme::Disk"), e=of("Acme::Disk", type="tape")))
    release(lab, with_defaults("ssd", "a", "in"))
    plan = await lab.plan(hot(d=of("Acme::Disk", type="ssd"), e=of("Acme::Disk")))
    assert steps(plan) == [("d", "replace"), ("e", "replace")]


async def test_a_stack_with_no_record_of_defaults_keeps_them_too(lab, monkeypatch):
    release(lab, with_defaults("hdd", "a", "in"))
    with monkeypatch.context() as patched:
        patched.setattr("stoker.converge.applier.applier.record_defaults", lambda *_: None)
        await lab.apply(disk())
    release(lab, with_defaults("ssd", "a", "in"))
    assert (await lab.plan(disk())).empty
    await lab.apply(disk())
    assert steps(await lab.plan(disk(size=2))) == [("d", "update")]


async def test_such_a_stack_keeps_a_default_through_an_edit_elsewhere(lab, monkeypatch, calls):
    release(lab, with_defaults("hdd", "a", "in"))
    with monkeypatch.context() as patched:
        patched.setattr("stoker.converge.applier.applier.record_defaults", lambda *_: None)
        await lab.apply(disk(size=3))
    release(lab, with_defaults("hdd", "b", "in"))
    assert steps(await lab.plan(disk())) == [("d", "update")]
    await lab.apply(disk())
    assert (calls[-1][0], calls[-1][2]["place"], calls[-1][2]["size"]) == ("update", "id of a", 1)
    assert (await lab.plan(disk())).empty


async def test_dropping_a_value_that_was_once_the_default_gives_todays(lab):
    release(lab, with_defaults("hdd", "a", "in"))
    await lab.apply(disk())
    release(lab, with_defaults("ssd", "a", "in"))
    await lab.apply(hot(d=of("Acme::Disk"), e=of("Acme::Disk", type="hdd")))
    assert steps(await lab.plan(hot(d=of("Acme::Disk"), e=of("Acme::Disk")))) == [("e", "replace")]


async def test_a_secret_stays_one_when_a_rename_encodes_it(lab):
    class Old(Recorded):
        text: str = prop("")

    class New(Recorded):
        hexadecimal: str = prop("")
        rules = (Replace("text", "hexadecimal", lambda text: text.encode().hex()),)

    release(lab, Old)
    parameters = {"p": {"type": "string", "hidden": True, "default": "hunter22"}}
    await lab.apply(hot(None, parameters, d=of("Acme::Disk", text={"get_param": "p"})))
    release(lab, New)
    assert b"hunter22".hex() not in str((await lab.plan(disk(hexadecimal="00"))).to_json())


async def test_an_earlier_release_is_refused_a_renamed_row(lab, calls):
    class Old(Recorded):
        zone: str = prop("")

    class New(Recorded):
        place: str = prop("", formerly="zone")

    release(lab, New)
    await lab.apply(disk(zone="a"))
    release(lab, Old)
    with pytest.raises(InvalidInput, match='stored without "zone"'):
        await lab.plan(disk(zone="a"))
    assert (await (await lab.engine.delete("s")).wait()).status == "DELETE_FAILED"
    assert [what for what, *_ in calls] == ["create"]


async def test_an_attribute_that_a_plugin_has_gained_is_read(lab):
    class New(Recorded):
        attributes = {"serial": Attribute("")}

        async def read(self, ctx):
            return {"serial": "s-1"}

    release(lab, Recorded)
    await lab.apply(disk())
    release(lab, New)
    assert await lab.apply(hot({"s": attr("d", "serial")}, d=of("Acme::Disk"))) == {"s": "s-1"}


# Two plugins, one name


class First(Recorded):
    size: int = prop("", default=1, update_allowed=True)


class Second(Recorded):
    size: int = prop("", default=1, update_allowed=True)


def engine_with(lab, **options):
    """An engine whose plugins are the other keywords. Each counts as installed."""
    choices = {name: options.pop(name) for name in ("prefer", "disable") if name in options}
    catalog = Catalog(installed=False, **choices)
    for name, target in options.items():
        catalog.register(plugin(types={"Acme::Disk": target}), name)
        catalog._registry.manifests[-1].is_installed = True
    return lab.new_engine(catalog=catalog)


async def apply_with(lab, template, options=None, **plugins):
    async with engine_with(lab, **plugins) as engine:
        await (await engine.apply("s", template, **options or {})).outputs()
    return [f"{what} {cls}" for what, cls, _ in Recorded.calls]


@pytest.mark.parametrize(
    "plugins",
    [
        {"one": Fallback(First), "two": Second},
        {"one": First, "two": Second, "prefer": ["two"]},
        {"one": First, "two": Fallback(Second), "prefer": ["two", "one"]},
        {"one": First, "two": Second, "disable": ["one"]},
        {"two": Fallback(Second)},
    ],
)
async def test_which_claim_wins(lab, plugins):
    assert await apply_with(lab, disk(), **plugins) == ["create Second"]


async def test_equal_claims_refuse_only_what_is_new(lab):
    await apply_with(lab, disk(), one=First)
    with pytest.raises(InvalidInput, match="claimed by one and two"):
        await apply_with(lab, hot(e=of("Acme::Disk")), one=First, two=Second)
    await apply_with(lab, disk(size=2), one=First, two=Second)
    calls = await apply_with(lab, hot(), one=First, two=Second)
    assert calls == ["create First", "update First", "delete First"]


async def test_an_object_stays_with_its_plugin_until_it_is_replaced(lab):
    both = {"one": Fallback(First), "two": Second}
    await apply_with(lab, disk(), one=First)
    await apply_with(lab, disk(size=2), **both)
    calls = await apply_with(lab, disk(size=2), {"replace": ["d"]}, **both)
    assert calls == ["create First", "update First", "create Second", "delete First"]


async def test_another_plugin_takes_an_object_over_only_if_it_is_preferred(lab):
    await apply_with(lab, disk(), one=First)
    with pytest.raises(InvalidInput, match="install one, or prefer two"):
        await apply_with(lab, disk(), two=Second)
    with pytest.raises(InvalidInput, match="its plugin one is disabled"):
        await apply_with(lab, disk(), one=First, two=Second, disable=["one"], prefer=["two"])
    await apply_with(lab, disk(), two=Second, prefer=["two"])
    assert await apply_with(lab, hot(), two=Second) == ["create First", "delete Second"]


def test_a_choice_of_a_plugin_that_is_not_there_is_refused():
    with pytest.raises(Missing, match=r'no plugin "opnstack" to disable .*"openstack"'):
        Catalog(disable=["opnstack"]).names()


@pytest.mark.parametrize("option", ["tryfirst", "trylast", "hookwrapper", "wrapper"])
def test_pluggys_ordering_is_refused_by_name(option):
    def wrapping():
        return (yield)

    function = wrapping if "wrapper" in option else lambda: {"Acme::Disk": First}
    catalog = Catalog(installed=False)
    catalog.register(SimpleNamespace(stoker_types=hookimpl(**{option: True})(function)), "acme")
    assert f"stoker_types has {option}, but" in catalog.plugins()[0].error


# Types on demand


class Tables(TypeSource):
    asked = []

    def names(self):
        return [f"Acme::{name}" for name in self.settings["acme"]["tables"].split()]

    def find(self, name):
        Tables.asked.append((name, threading.current_thread() is threading.main_thread()))
        if name == "Acme::Locked":
            raise Refused("that table is locked")
        return type(name[6:], (First,), {}) if name in self.names() else None


@pytest.fixture
def on_demand(lab):
    def engine(source=Tables, **options):
        catalog = Catalog(installed=False, **options)
        catalog.register(plugin(type_prefixes={"Acme::": source}), "tables")
        return lab.new_engine(catalog=catalog, settings={"acme": {"tables": "Users Orders"}})

    Tables.asked = []
    return engine


async def test_a_type_is_made_once_off_the_loop_for_a_template_or_a_row(on_demand, calls):
    async with on_demand() as engine:
        await (await engine.apply("s", hot(a=of("Acme::Users"), b=of("Acme::Users")))).outputs()
    async with on_demand() as engine:
        await (await engine.delete("s")).outputs()
    assert [cls for _, cls, _ in calls] == ["Users"] * 4
    assert Tables.asked == [("Acme::Users", False)] * 2


@pytest.mark.parametrize(
    ("name", "words"), [("Acme::User", 'did you mean "Acme::Users"'), ("Acme::Locked", "is locked")]
)
async def test_a_name_that_a_source_lacks_is_explained(on_demand, name, words):
    async with on_demand() as engine:
        with pytest.raises(InvalidInput, match=words):
            await engine.plan("s", hot(a=of(name)))


async def test_a_source_that_fails_is_asked_once_and_off_the_loop(on_demand):
    class Broken(Tables):
        def find(self, name):
            super().find(name)
            raise TimeoutError

    async with on_demand() as engine:
        await (await engine.apply("s", hot(a=of("Acme::Users"), b=of("Acme::Users")))).outputs()
    async with on_demand(Broken) as engine:
        assert (await (await engine.delete("s")).wait()).status == "DELETE_FAILED"
    assert Tables.asked == [("Acme::Users", False)] * 2


async def test_a_source_is_not_asked_for_what_is_forbidden(on_demand):
    class OnHost(Tables):
        touches_host = True

    for engine, words in [
        (on_demand(OnHost), "turned off"),
        (on_demand(allow=["OS::*"]), "allowed"),
    ]:
        async with engine:
            with pytest.raises(InvalidInput, match=words):
                await engine.plan("s", hot(a=of("Acme::Users")))
    assert not Tables.asked


async def test_a_tenants_settings_do_not_reach_a_source(on_demand):
    async with on_demand() as engine:
        tenant = engine.tenant("t", settings={"acme": {"tables": "Secrets"}})
        assert steps(await tenant.plan("s", hot(a=of("Acme::Users")))) == [("a", "create")]
        with pytest.raises(InvalidInput, match="unknown type"):
            await tenant.plan("s", hot(a=of("Acme::Secrets")))


def test_an_exact_name_beats_a_prefix_unless_it_is_a_fallback():
    for target, winner in [(Second, "Second"), (Fallback(Second), "Users")]:
        catalog = Catalog(installed=False).with_settings({"acme": {"tables": "Users"}})
        catalog.register(plugin(type_prefixes={"Acme::": Tables}), "tables")
        catalog.register(plugin(types={"Acme::Users": target, "Acme::Own": target}), "exact")
        assert catalog.find("Acme::Users").cls.__name__ == winner
        assert catalog.find("Acme::Own").cls is Second
