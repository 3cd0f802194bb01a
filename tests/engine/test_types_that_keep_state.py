"""The parts of the plugin API for a type that wraps another tool, which plans and keeps state."""

import pytest

from stoker import Catalog, Conflict, Engine, InvalidInput, MemoryStore, SQLiteStore
from stoker.plugin import (
    Action,
    Attribute,
    Invalid,
    LastingClient,
    OutcomeUnknown,
    Resource,
    Struct,
    Verdict,
    prop,
)
from tests.openstack.stacks import Stack, template


class Service(LastingClient):
    def __init__(self):
        self.calls, self.is_down, self.is_closed = [], False, False

    async def aclose(self):
        self.is_closed = True


class Login(Struct):
    password: str | None = prop("Its password.", default=None, write_only=True)


class Thing(Resource, plans_changes=True, keeps_state=True, reference="serial"):
    """A new `base` replaces it, which only its `preflight` knows."""

    base: str = prop("What it stands on.", default="", update_allowed=True)
    note: str = prop("Any text.", default="", update_allowed=True)
    logins: list[Login] = prop("Its logins.", default=[], update_allowed=True)

    attributes = {"serial": Attribute("Its number.")}

    async def preflight(self, ctx, proposal):
        if ctx.client(Service).is_down:
            raise OutcomeUnknown("no answer")
        if proposal.values["note"] == "bad":
            raise Invalid("it is bad", "note")
        if proposal.action is Action.CREATE:
            return Verdict(conflicts=[proposal.current.id] if proposal.current else [])
        return Verdict(forcing=proposal.changed & {"base"})

    async def handle_create(self, ctx):
        calls = ctx.client(Service).calls
        calls.append(" ".join(["create", ctx.name, *(each.password for each in self.logins)]))
        if self.note == "lost":
            raise OutcomeUnknown("no answer")
        await ctx.save(serial=str(len(calls)))

    async def handle_update(self, ctx, old): ...

    async def handle_delete(self, ctx):
        ctx.client(Service).calls.append(f"delete {ctx.name}")

    async def handle_import(self, ctx):
        await ctx.save(serial=ctx.id)

    async def get_attributes(self, ctx):
        return ctx.data


def things(**properties):
    return template(
        "\n".join(f"{n}: {{type: Thing, properties: {e}}}" for n, e in properties.items())
    )


def new_engine(store=None):
    catalog = Catalog(installed=False)
    catalog.add_type("Thing", Thing)
    return Engine(store or MemoryStore(), catalog=catalog)


async def service_of(engine):
    async with engine.client(Service) as service:
        return service


async def test_only_the_dependants_that_will_be_replaced_are_deleted_first():
    def wanted(base):
        uses = {"get_resource": "bottom"}
        return things(bottom={"base": base}, top={"base": uses}, beside={"note": uses})

    async with new_engine() as engine:
        await (stack := Stack(engine)).apply(wanted("a"))
        (calls := (await service_of(engine)).calls).append("then")
        steps = {"bottom": "replace", "top": "replace", "beside": "update?"}
        assert await stack.steps(wanted("b")) == steps
        await stack.apply(wanted("b"))
    assert calls[4:] == ["delete top", "delete bottom", "create bottom", "create top"]


async def test_a_change_that_cannot_be_judged_may_replace_and_a_refusal_has_its_path():
    async with new_engine() as engine:
        await (stack := Stack(engine)).apply(things(a={}))
        assert await stack.steps(things(a={"note": "new"})) == {"a": "update"}
        with pytest.raises(InvalidInput, match=r"resources\.a\.properties\.note: .*it is bad"):
            await stack.plan(things(a={"note": "bad"}))
        (await service_of(engine)).is_down = True
        assert await stack.steps(things(a={"note": "new"})) == {"a": "replace?"}


async def test_an_object_that_is_found_or_imported_gets_its_state_and_an_id_of_its_own():
    async with new_engine() as engine:
        stack, wanted = Stack(engine), things(a={"note": "lost"})
        assert "the ID that would import it" in await stack.failure(wanted)
        await (await engine.recover(stack.name, found={"a": "7"})).outputs()
        for _ in range(2):
            await stack.apply(things(a={"note": "lost"}, b={}), imports={"b": "8"})
        found = {each.attributes["serial"] for each in await engine.resources(stack.name)}
        assert found == {"7", "8"} and found.isdisjoint(stack.ids.values())


async def test_an_object_is_not_taken_as_found_while_its_plugin_is_missing(tmp_path):
    async with new_engine(SQLiteStore(tmp_path / "state.db")) as engine:
        await (stack := Stack(engine)).failure(things(a={"note": "lost"}))
    bare = Catalog(installed=False)
    async with Engine(SQLiteStore(tmp_path / "state.db"), catalog=bare) as engine:
        with pytest.raises(Conflict, match="its plugin is missing"):
            await engine.recover(stack.name, found={"a": "7"})
        assert (await engine.resource(stack.name, "a")).in_doubt


async def test_a_write_only_value_is_given_to_a_create_and_is_not_stored():
    def wanted(word):
        return things(a={"logins": [{"password": {"list_join": ["-", ["open", word]]}}]})

    async with new_engine() as engine:
        await (stack := Stack(engine)).apply(wanted("sesame"))
        assert (await service_of(engine)).calls == ["create a open-sesame"]
        state = await engine._space.state_of(stack.name)
        assert [row.properties["logins"] for row in state.rows.values()] == [[{"password": None}]]
        assert await stack.steps(wanted("barley")) == {}


async def test_a_lasting_client_serves_one_namespace_until_the_engine_closes():
    async with new_engine() as engine:
        for stacks in (engine, engine, engine.tenant("blue")):
            await Stack(stacks).apply(things(a={}))
        service = await service_of(engine)
        assert (service.calls, service.is_closed) == (["create a"] * 2, False)
    assert service.is_closed
