"""A nested stack whose members have their own clients, and a template that is given as text."""

import json
from typing import Annotated

import pytest

from stoker import Catalog, Engine, InvalidInput, MemoryStore
from stoker.plugin import (
    Attribute,
    Child,
    Client,
    Json,
    Nested,
    NotFound,
    Refused,
    Resolve,
    Resource,
    dig,
    prop,
)


class Site(Client):
    """The buckets of one site, by name. They are the same in every client of that site."""

    def __init__(self, world, name="home"):
        self.world, self.name, self.buckets = world, name, world.setdefault(name, {})
        self.is_closed = False

    async def aclose(self):
        self.is_closed = True


async def find_disk(session, name):
    return f"{name}-of-{session.client(Site).name}"


class Bucket(Resource):
    """Its name is its ID."""

    name: str = prop("Its name.")
    disk: Annotated[str, Resolve(find_disk)] = prop("Its disk.", default="fast")
    salt: Json = prop("Anything.", default=None)

    attributes = {"disk": Attribute("Its disk.")}

    def holds(self):
        return [f"bucket:{self.name}"]

    async def get_scope(self, ctx):
        return ctx.client(Site).name

    async def handle_create(self, ctx):
        if self.name in ctx.client(Site).buckets:
            raise Refused("that name is taken")
        ctx.client(Site).buckets[self.name] = {"disk": self.disk}
        return self.name

    async def handle_delete(self, ctx):
        await self.read(ctx)
        del ctx.client(Site).buckets[ctx.id]

    async def read(self, ctx):
        if ctx.id not in ctx.client(Site).buckets:
            raise NotFound("no such bucket")
        return ctx.client(Site).buckets[ctx.id]

    @classmethod
    async def read_many(cls, ctx, peers):
        return ctx.client(Site).buckets


MADE = []


class Away(Nested):
    """A stack at another site."""

    site: str = prop("The site.", update_allowed=True)
    text: str = prop("Its template.", update_allowed=True)

    def child(self, before):
        return Child(template_text=self.text)

    def member_access(self):
        return self.site

    def member_clients(self, session):
        MADE.append(Site(session.client(Site).world, self.site))
        return MADE[-1:]


def template(parameters=None, **resources):
    return {"heat_template_version": "wallaby", "parameters": parameters, "resources": resources}


def bucket(name, **properties):
    return {"type": "Bucket", "properties": {"name": name, **properties}}


def away(site, text=None, **resources):
    text = text or json.dumps(template(**resources))
    return {"type": "Away", "properties": {"site": site, "text": text}}


@pytest.fixture
def world():
    return {}


@pytest.fixture
def engine(world):
    catalog = Catalog()
    catalog.add_type("Bucket", Bucket)
    catalog.add_type("Away", Away)
    return Engine(MemoryStore(), catalog=catalog, clients=[Site(world)])


async def apply(engine, document, **options):
    await (await engine.apply("s", document, **options)).outputs()


def contents(world):
    return {site: sorted(buckets) for site, buckets in world.items() if buckets}


async def test_one_name_at_two_sites_is_two_objects(engine, world):
    async with engine:
        await apply(engine, template(a=bucket("x"), b=bucket("y")))
        both = template(a=bucket("x"), b=bucket("y"), far=away("far", a=bucket("x"), b=bucket("y")))
        plan = await engine.plan("s", both)
        assert {str(step.op) for step in plan.steps} == {"create"}
        await apply(engine, both)
        assert [world[site]["x"]["disk"] for site in world] == ["fast-of-home", "fast-of-far"]

        kept = world["home"]["x"]
        both["resources"]["far"] = away("far", a=bucket("x", salt=1), b=bucket("y"))
        await apply(engine, both)
        assert world["home"]["x"] is kept

        del world["far"]["y"]
        ended = await (await engine.check("s")).wait()
        assert [each.path for each in ended.failures] == ["far/b"]

        await apply(engine, template(a=bucket("x"), b=bucket("y")))
        assert contents(world) == {"home": ["x", "y"]}
    assert MADE and all(each.is_closed for each in MADE)


async def test_a_delete_finds_the_site_of_a_member_at_any_depth(engine, world):
    member = {"count": 1, "resource_def": bucket("x")}
    group = {"type": "OS::Heat::ResourceGroup", "properties": member}
    async with engine:
        await apply(engine, template(far=away("far", group=group, on=away("end", a=bucket("z")))))
        assert contents(world) == {"far": ["x"], "end": ["z"]}
        await (await engine.delete("s")).outputs()
    assert contents(world) == {}


async def test_members_are_not_looked_for_at_another_site(engine, world):
    async with engine:
        await apply(engine, template(far=away("far", a=bucket("x"))))
        moved = template(far=away("end", a=bucket("x")))
        with pytest.raises(InvalidInput, match="it was made in far, but this run is in end"):
            await engine.plan("s", moved)
        await apply(engine, moved, replace=["far"])
    assert contents(world) == {"end": ["x"]}


async def test_a_template_that_is_given_as_text_is_shown_and_can_be_retained(engine):
    async with engine:
        retained = away("home", a=bucket("x")) | {"deletion_policy": "Retain"}
        await apply(engine, template(far=retained))
        shown = await engine.definition("s", "far")
        assert dig(shown.template, ["resources", "a", "type"]) == "Bucket"
        await (await engine.delete("s")).outputs()
        [left] = await engine.stacks()
        plan = await engine.plan(left.name, None, existing=True)
        assert [str(step.op) for step in plan.steps if step.op != "keep"] == []


async def test_a_template_that_holds_a_secret_is_refused(engine):
    text = json.dumps(template(a=bucket("KEY")))
    spliced = {"str_replace": {"template": text, "params": {"KEY": {"get_param": "key"}}}}
    document = template({"key": {"type": "string", "hidden": True}}, far=away("far", spliced))
    async with engine:
        with pytest.raises(InvalidInput, match="pass the secret as one of its") as caught:
            await engine.plan("s", document, parameters={"key": "open-sesame"})
    assert "open-sesame" not in str(caught.value)


async def test_copies_of_a_template_each_read_the_files_beside_them(engine, world):
    inner = json.dumps(template(a=bucket({"get_file": "name.txt"})))
    files = {f"{site}/name.txt": site for site in "ab"}
    files |= {f"{site}/stack.yaml": json.dumps(json.loads(inner)) for site in "ab"}
    stacks = {site: away(site, {"get_file": f"{site}/stack.yaml"}) for site in "ab"}
    async with engine:
        await apply(engine, template(**stacks), files=files)
        await apply(engine, None, existing=True)
    assert contents(world) == {"a": ["a"], "b": ["b"]}


async def test_a_mapping_that_a_stack_has_outlasts_a_plugin_for_that_name(world):
    store, document = MemoryStore(), template(a={"type": "Bucket"})
    options = {
        "environments": [{"resource_registry": {"Bucket": "own.yaml"}}],
        "files": {"own.yaml": template()},
    }
    async with Engine(store) as engine:
        await apply(engine, document, **options)
    catalog = Catalog()
    catalog.add_type("Bucket", Bucket)
    async with Engine(store, catalog=catalog) as engine:
        await apply(engine, document, **options)
        with pytest.raises(InvalidInput, match="stands in for Bucket"):
            await engine.plan("new", document, **options)
