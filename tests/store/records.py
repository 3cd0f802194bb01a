"""Records for the tests of a store, and a stack that leaves some in every table."""

from contextlib import suppress

from stoker import Engine, Rejected
from stoker.ledger.records import Event, Phase, Request, Revision, Row, Stack, new_id
from stoker.ledger.software import SoftwareKind

SECRET = "correct-horse-battery"
TEMPLATE = """
heat_template_version: 2021-04-16
parameters: {phrase: {type: string, hidden: true}}
resources:
  word: {type: OS::Heat::Value, properties: {value: {get_param: phrase}}}
  group:
    type: OS::Heat::ResourceGroup
    depends_on: word
    properties: {count: 1, resource_def: {type: OS::Heat::RandomString}}
outputs: {word: {value: {get_attr: [word, value]}}}
"""


def revision(text="template"):
    return Revision("main.yaml", {"main.yaml": text}, {}, {})


def request(stack_id, **fields):
    return Request(id=new_id(), stack_id=stack_id, verb="apply", **fields)


def closed(request):
    return request.copy(phase=Phase.SUCCEEDED)


def row(stack_id, name, **fields):
    return Row(id=new_id(), stack_id=stack_id, name=name, **fields)


def events(first, last):
    return [Event(n, 0.0, "", "", "", "", "CREATE_COMPLETE") for n in range(first, last + 1)]


async def new_stack(store, name="web", namespace="default", created=1.0):
    """Gives the request that made it."""
    stack = Stack(id=new_id(), namespace=namespace, name=name, created=created)
    return await store.post(request(stack.id), None, stack)


async def populate(store):
    """Gives a saved plan, whose revision is a draft."""
    async with Engine(store) as engine:
        await (await engine.apply("web", TEMPLATE, parameters={"phrase": SECRET})).wait()
        await store.software.add("demo", SoftwareKind.CONFIG, {"id": "c", "config": SECRET}, 1.0)
        await store.server.put("demo", "trust/web", {"id": SECRET})
        with suppress(Rejected):  # the request is kept all the same
            await engine.signal("web", "word", {"word": SECRET})
        return await engine.plan("web", TEMPLATE, parameters={"phrase": f"{SECRET} 2"})


async def content(store):
    """All that can be read of the stacks and of the software configs."""
    found = await store.software.all("demo", SoftwareKind.CONFIG)
    found += filter(None, [await store.server.get("demo", "trust/web")])
    for each in await store.stacks(None, deleted=True):
        stack, rows, *_ = await store.load(each.id)
        found += [vars(record) for record in [stack, *rows, *await store.requests(stack.id)]]
        found += [await store.revision(stack.id, stack.goal), await store.counters([stack.id])]
        found += await store.events(stack.id, 0, 10_000)
    return found
