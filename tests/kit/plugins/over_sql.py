"""A plugin that sends SQL statements, on connections that a pool gives it."""

import contextlib
import sqlite3

import anyio

from stoker.plugin import Action, Attribute, Client, NotFound, Resource, ResourceError, prop

_STATE = "CASE WHEN has_failed THEN 'failed' WHEN ready_at > ? THEN 'pending' ELSE 'ready' END"


class Connection:
    def __init__(self, db):
        self._db = db

    async def run(self, statement, *values):
        await anyio.sleep(0.01)
        rows = [dict(each) for each in self._db.execute(statement, values)]
        await anyio.sleep(0.01)
        return rows


class Pool(Client):
    address = "db.test"

    def __init__(self):
        self._db = sqlite3.connect(":memory:", isolation_level=None)
        self._db.row_factory = sqlite3.Row
        self._db.execute(
            "CREATE TABLE things"
            "(id INTEGER PRIMARY KEY AUTOINCREMENT, name, size, token, ready_at, has_failed)"
        )

    def __del__(self):
        self._db.close()

    def connect(self):
        return contextlib.nullcontext(Connection(self._db))


def setup():
    pool = Pool()

    def inventory():
        return [str(id) for (id,) in pool._db.execute("SELECT id FROM things")]

    def fail(id):
        pool._db.execute("UPDATE things SET has_failed = 1 WHERE id = ?", [id])

    errors = [sqlite3.OperationalError("database is locked")]
    return {"clients": [pool], "inventory": inventory, "client_errors": errors}, fail


async def run(ctx, statement, *values):
    async with ctx.client(Pool).connect() as connection:
        return await connection.run(statement, *values)


class Thing(Resource):
    name: str = prop("Its name.")
    size: int = prop("Its size.", update_allowed=True)

    attributes = {"serial": Attribute("Its number.", key="id")}

    async def handle_create(self, ctx):
        insert = "INSERT INTO things (name, size, token, ready_at) VALUES (?, ?, ?, ?) RETURNING id"
        [made] = await run(ctx, insert, self.name, self.size, ctx.token, ctx.now() + 2)
        return str(made["id"])

    async def find_created(self, ctx):
        found = await run(ctx, "SELECT id FROM things WHERE token = ?", ctx.token)
        if not found:
            return None
        return str(found[0]["id"])

    async def handle_update(self, ctx, old):
        await run(ctx, "UPDATE things SET size = ? WHERE id = ?", self.size, ctx.id)

    async def handle_delete(self, ctx):
        await run(ctx, "DELETE FROM things WHERE id = ?", ctx.id)

    async def check_complete(self, ctx):
        if ctx.action is Action.DELETE:
            return True
        state = (await self.read(ctx))["state"]
        if state == "failed":
            raise ResourceError("it has failed")
        return state == "ready"

    async def read(self, ctx):
        query = f"SELECT id, name, size, {_STATE} AS state FROM things WHERE id = ?"
        found = await run(ctx, query, ctx.now(), ctx.id)
        if not found:
            raise NotFound("there is no such thing")
        return found[0]

    async def get_scope(self, ctx):
        return ctx.client(Pool).address


class InTwoCalls(Thing):
    """Both statements are on one connection, so only a stop at an `await` comes between them."""

    async def handle_create(self, ctx):
        insert = "INSERT INTO things (name, size, ready_at) VALUES (?, ?, 0) RETURNING id"
        async with ctx.client(Pool).connect() as connection:
            [made] = await connection.run(insert, self.name, self.size)
            await connection.run("UPDATE things SET token = ? WHERE id = ?", ctx.token, made["id"])
        return str(made["id"])
