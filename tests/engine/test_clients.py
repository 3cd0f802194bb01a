"""Where a run's clients come from, and how long they last."""

import contextlib

from stoker import (
    Caller,
)
from stoker.plugin import Client, Resource
from tests.engine.support import hot, many, of, thing


async def test_each_run_gets_its_clients_from_the_host(lab):
    callers = []

    @contextlib.asynccontextmanager
    async def open_clients(caller):
        callers.append(caller)
        if caller.namespace == "red" and len(callers) > 1:
            raise PermissionError("the tenant is locked")
        yield [lab.cloud]

    async with lab.new_engine(clients=open_clients) as engine:
        result = await (await engine.tenant("red", actor="ann").apply("s", hot(t=thing()))).wait()
    assert callers == [Caller("red", "s", "ann")] * 2
    assert (result.status, result.reason) == (
        "CREATE_FAILED",
        "PermissionError: the tenant is locked",
    )


async def test_a_plugin_makes_one_client_for_a_run_and_it_is_closed(lab):
    log = []

    class Api(Client):
        @classmethod
        def create(cls, session):
            log.append(session.settings("api")["url"])
            return cls()

        async def aclose(self):
            log.append("closed")

    class Remote(Resource):
        async def handle_create(self, ctx):
            ctx.client(Api)

    lab.catalog.add_type("Sim::Remote", Remote)
    async with lab.new_engine(settings={"api": {"url": "here"}}) as engine:
        await (await engine.apply("s", many(3, of("Sim::Remote")))).outputs()
    assert log == ["here", "closed"]


async def test_a_tenants_clients_outlast_its_plan(lab):
    red = lab.engine.tenant("red", clients=iter([lab.cloud]))
    await (await red.apply("s", hot(t=thing()))).outputs()
    assert len(lab.cloud.objects) == 1
