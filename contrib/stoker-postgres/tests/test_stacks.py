"""Whole stacks, on the real engine and a real server."""

import re
from pathlib import Path

import anyio
import psycopg
import pytest
from stoker import Engine, InvalidInput, MemoryStore, StackFailed, StokerError

ODD = 'a"; DROP ROLE x; --'
ODDER = "%s {} $1 '\\ é"


def template(**resources):
    return {
        "heat_template_version": "2021-04-16",
        "resources": {
            name: {"type": f"Postgres::{kind}", "properties": properties}
            for name, (kind, properties) in resources.items()
        },
    }


def ref(name):
    return {"get_resource": name}


def everything(name, privileges=("usage",), version="1.4", **role):
    inside = {"database": ref("database"), "schema": ref("schema")}
    return template(
        owner=("Role", {"name": name, "login": True, "password": ODD} | role),
        reader=("Role", {"name": f"{name} reader"}),
        database=("Database", {"name": name, "owner": ref("owner"), "encoding": "utf-8"}),
        schema=("Schema", {"name": name, "database": ref("database"), "owner": ref("owner")}),
        extension=("Extension", {"name": "citext", "version": version} | inside),
        grant=("Grant", {"role": ref("reader"), "privileges": list(privileges)} | inside),
    )


class Stack:
    def __init__(self, url, store=None):
        self.store = store or MemoryStore()
        self.settings = {"postgres": {"url": url}}

    def engine(self):
        return Engine(self.store, settings=self.settings)

    async def apply(self, document, **options):
        """Gives the IDs by path, once a new plan has been found empty."""
        async with self.engine() as engine:
            await (await engine.apply("test", document, **options)).outputs()
            plan = await engine.plan("test", existing=True, refresh=True)
            assert [step for step in plan.steps if step.op != "keep"] == []
            return {each.path: each.physical_id for each in await engine.resources("test")}

    async def drift(self):
        async with self.engine() as engine:
            info = await (await engine.check("test")).wait()
        return {each.path: each.reason for each in info.failures}

    async def delete(self):
        async with self.engine() as engine:
            await (await engine.delete("test")).outputs()


@pytest.fixture
def stack(postgres):
    return Stack(postgres.url)


def privileges(postgres, name):
    query = """
        SELECT privilege_type FROM pg_namespace, aclexplode(nspacl)
        WHERE pg_namespace.oid >= 16384 AND grantee <> nspowner ORDER BY 1"""
    return postgres.run(query, dbname=name)


async def test_the_readme_example(postgres, stack):
    readme = await anyio.Path(Path(__file__).parents[1], "README.md").read_text()
    await stack.apply(
        re.search(r"```yaml\n(.*?)```", readme, re.S)[1], parameters={"password": "p"}
    )
    with postgres.connect(user="shop", password="p", dbname="shop") as db:
        assert db.execute("SELECT 'A'::sales.citext OPERATOR(sales.=) 'a'").fetchone() == (True,)
    await stack.delete()
    assert (postgres.roles(), postgres.databases()) == ([], [])


@pytest.mark.parametrize(("name", "renamed"), [("app", ODDER), (ODD, "App"), ("app", ODD)])
async def test_create_update_drift_delete(postgres, stack, name, renamed):
    postgres.run("CREATE ROLE x")
    ids = await stack.apply(everything(name))
    assert postgres.roles() == [name, f"{name} reader", "x"]
    assert privileges(postgres, name) == ["USAGE"]
    with postgres.connect(user=name, password=ODD, dbname=name) as db:
        db.execute("CREATE TABLE public.kept AS SELECT 7")

    goal = everything(renamed, ["CREATE", "usage"], "1.5", connection_limit=3)
    assert await stack.apply(goal) == ids
    assert postgres.run("SELECT * FROM kept", dbname=renamed) == [7]
    assert privileges(postgres, renamed) == ["CREATE", "USAGE"]
    assert await stack.drift() == {}

    postgres.run("ALTER ROLE {} CREATEDB PASSWORD 'other'", renamed)
    postgres.run("ALTER DATABASE {} OWNER TO x", renamed)
    for statement, *names in [
        ("REVOKE CREATE ON SCHEMA {} FROM {}", renamed, f"{renamed} reader"),
        ("ALTER EXTENSION citext SET SCHEMA public",),
        ("ALTER SCHEMA {} RENAME TO strayed", renamed),
    ]:
        postgres.run(statement, *names, dbname=renamed)
    assert await stack.drift() == {
        "owner": "it has drifted: create_database, password",
        "database": "it has drifted: owner",
        "schema": "it has drifted: name",
        "extension": "it has drifted: schema",
        "grant": "it has drifted: privileges",
    }
    assert await stack.apply(goal, refresh=True) == ids
    assert await stack.drift() == {}
    postgres.connect(user=renamed, password=ODD).close()

    await stack.delete()
    assert (postgres.roles(), postgres.databases()) == (["x"], [])


async def test_an_owner_is_kept_by_its_oid(postgres, stack):
    postgres.run("CREATE ROLE first")
    goal = template(database=("Database", {"name": "app", "owner": "first"}))
    await stack.apply(goal)
    postgres.run("ALTER ROLE first RENAME TO second; CREATE ROLE first")
    await stack.apply(goal, refresh=True)
    query = "SELECT datdba::regrole::text FROM pg_database WHERE datname = 'app'"
    assert postgres.run(query) == ["second"]


async def test_members_and_table_grants(postgres, stack):
    postgres.run("CREATE DATABASE app; ")
    postgres.run("CREATE TABLE {} ()", ODD, dbname="app")

    def goal(groups, option):
        on = {"database": "app", "schema": "public", "table": ODD, "grant_option": option}
        return template(
            user=("Role", {"name": "u", "member_of": groups}),
            a=("Role", {"name": "a"}),
            b=("Role", {"name": "b"}),
            grant=("Grant", {"role": "a", "privileges": ["select"]} | on),
        )

    def may(privilege):
        query = f"SELECT has_table_privilege('u', oid, '{privilege}') FROM pg_class"
        return postgres.run(f"{query} WHERE oid >= 16384 AND relkind = 'r'", dbname="app")[0]

    await stack.apply(goal(["b", "a"], True))
    assert may("SELECT WITH GRANT OPTION")
    await stack.apply(goal(["a"], False))
    assert (may("SELECT"), may("SELECT WITH GRANT OPTION")) == (True, False)
    await stack.apply(goal(["b"], False))
    assert not may("SELECT")
    await stack.delete()
    assert postgres.roles() == []


THEIRS = {
    "Role": {"name": "theirs"},
    "Database": {"name": "theirs"},
    "Schema": {"name": "theirs", "database": "theirs"},
    "Extension": {"name": "citext", "database": "theirs"},
    "Grant": {"role": "public", "privileges": ["connect"], "database": "theirs"},
}


@pytest.mark.parametrize("kind", THEIRS)
async def test_what_exists_is_left_alone_until_it_is_imported(postgres, stack, kind):
    postgres.run("CREATE ROLE theirs")
    postgres.run("CREATE DATABASE theirs")
    postgres.run("CREATE SCHEMA theirs; CREATE EXTENSION citext", dbname="theirs")
    goal = template(it=(kind, THEIRS[kind]))
    with pytest.raises(InvalidInput, match="already exists") as failure:
        await stack.apply(goal)
    physical_id = str(failure.value).split()[-1]

    assert await stack.apply(goal, imports={"it": physical_id}) == {"it": physical_id}
    await stack.delete()
    await stack.apply(goal)  # there is room for it now


async def test_a_namesake_is_not_dropped(postgres, stack):
    await stack.apply(template(a=("Role", {"name": "app"}), b=("Database", {"name": "app"})))
    for kind in ("ROLE", "DATABASE"):
        postgres.run(f"DROP {kind} app")
        postgres.run(f"CREATE {kind} app")
    assert await stack.drift() == {"a": "it has vanished", "b": "it has vanished"}
    await stack.delete()
    assert (postgres.roles(), postgres.databases()) == (["app"], ["app"])


async def test_no_delete_cascades(postgres, stack):
    postgres.run("CREATE DATABASE app")
    await stack.apply(template(schema=("Schema", {"name": "s", "database": "app"})))
    postgres.run("CREATE TABLE s.orders AS SELECT 7", dbname="app")
    with pytest.raises(StackFailed, match=r"table s\.orders, which this stack does not manage"):
        await stack.delete()
    assert postgres.run("SELECT * FROM s.orders", dbname="app") == [7]


async def test_force_ends_sessions(postgres, stack):
    await stack.apply(template(database=("Database", {"name": "app", "force": True})))
    with postgres.connect(dbname="app"):
        await stack.delete()
    assert postgres.databases() == []


async def test_a_role_is_replaced_under_its_own_name(postgres, stack):
    old = await stack.apply(everything("app"))
    new = await stack.apply(everything("app"), replace=["owner", "reader"])
    assert {path for path in old if old[path] != new[path]} == {"owner", "reader", "grant"}
    assert postgres.roles() == ["app", "app reader"]


async def test_a_rollback_gives_a_database_its_name_back(postgres, stack):
    document = template(database=("Database", {"name": "app"}))
    old = await stack.apply(document)
    bad = {"type": "OS::Heat::TestResource", "depends_on": "database", "properties": {"fail": True}}
    failing = document | {"resources": document["resources"] | {"bad": bad}}
    with pytest.raises(StackFailed):
        await stack.apply(failing, replace=["database"], rollback=True)
    assert postgres.databases() == ["app"]
    assert await stack.apply(document) == old


async def test_another_server_is_refused(postgres, another_postgres, stack):
    await stack.apply(template(role=("Role", {"name": "app"})))
    with pytest.raises(StackFailed, match=r"postgres:\d+.*postgres:\d+"):
        await Stack(another_postgres.url, stack.store).delete()
    await stack.delete()
    assert postgres.roles() == []


async def test_it_needs_no_superuser(postgres, stack):
    postgres.run("CREATE ROLE deployer LOGIN CREATEROLE CREATEDB PASSWORD 'd'")
    stack.settings["postgres"] = {"url": postgres.url.replace("admin", "deployer"), "password": "d"}
    role = "Role", {"name": "app", "password": "p", "create_database": True}
    await stack.apply(template(role=role, database=("Database", {"name": "app"})))

    grant = "Grant", {"role": "app", "privileges": ["connect"], "database": "postgres"}
    with pytest.raises(StackFailed, match="did not set the privileges"):
        await stack.apply(template(role=role, grant=grant))

    document = everything("shop")
    document["resources"]["extension"]["properties"]["version"] = None
    await stack.apply(document)
    for kind in "database", "schema":
        document["resources"][kind]["properties"] |= {"name": "other", "owner": ref("another")}
    document["resources"]["another"] = {"type": "Postgres::Role", "properties": {"name": "next"}}
    await stack.apply(document)
    await stack.delete()
    assert (postgres.roles(), postgres.databases()) == (["deployer"], [])


@pytest.mark.parametrize(
    "password", ["hunter2'hunter2", "hunter2\u00a0\ufb01\u00ad", "hunter2\a\ufb01"]
)
async def test_a_password_never_reaches_the_server(postgres, stack, password):
    await stack.apply(template(role=("Role", {"name": "u", "login": True, "password": password})))
    postgres.connect(user="u", password=password).close()
    assert "PASSWORD 'SCRAM-SHA-256$" in postgres.log
    assert "hunter2" not in postgres.log

    await stack.apply(template(role=("Role", {"name": "u", "login": True})))
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        postgres.connect(user="u", password=password)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "STOKER_POSTGRES__URL"),
        ("hunter2", "not a connection URL"),
        ("postgresql://u:hunter2%zz@/postgres?host={}", "not a connection URL"),
        ("postgresql://u:a@hunter2@/postgres?host={}", "not a connection URL"),
        ("postgresql://u:a/hunter2@/postgres?host={}", "not a connection URL"),
        ("postgresql://u:hunter2@/postgres?host={}", "authentication failed"),
        ("postgresql://u:hunter2@/postgres?host={}/nothing", "cannot connect"),
    ],
)
async def test_a_bad_url_is_explained_and_not_shown(postgres, url, message):
    with pytest.raises(StokerError, match=message) as failure:
        await Stack(url.format(postgres.folder)).apply(template(role=("Role", {"name": "app"})))
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("kind", "properties", "message"),
    [
        ("Role", {"name": "é" * 32}, "63 bytes"),
        ("Role", {"name": "a\0b"}, "NUL"),
        ("Role", {"name": "a", "password": "a\0b"}, "NUL"),
        ("Grant", THEIRS["Grant"] | {"privileges": ["all; --"]}, "not a privilege on a database"),
        ("Grant", THEIRS["Grant"] | {"table": "t"}, "needs the schema"),
    ],
)
async def test_bad_properties_are_refused(postgres, stack, kind, properties, message):
    postgres.run("CREATE DATABASE theirs")
    with pytest.raises(InvalidInput, match=message):
        await stack.apply(template(it=(kind, properties)))


async def refusal(stack, document, **options):
    async with stack.engine() as engine:
        with pytest.raises(InvalidInput) as caught:
            await engine.plan("test", document, save=False, **options)
    return str(caught.value)


@pytest.mark.parametrize("kind", ["Role", "Database"])
async def test_two_objects_trade_names(postgres, stack, kind):
    before = await stack.apply(template(a=(kind, {"name": "x"}), b=(kind, {"name": "y"})))
    assert await stack.apply(template(a=(kind, {"name": "y"}), b=(kind, {"name": "x"}))) == before


async def test_what_is_bound_to_fail_is_refused(postgres, stack):
    def without(*names):
        kept = {name: each for name, each in whole["resources"].items() if name not in names}
        return whole | {"resources": kept}

    await stack.apply(whole := everything("shop", version="1.5"))
    assert "no update from 1.5 to 1.4" in await refusal(stack, everything("shop"))
    postgres.run("CREATE ROLE taken")
    assert "already exists" in await refusal(stack, everything("taken", version="1.5"))

    postgres.run("CREATE TABLE shop.orders (note shop.citext)", dbname="shop")
    postgres.run("ALTER TABLE shop.orders OWNER TO {}", "shop reader", dbname="shop")
    assert "column note of table shop.orders" in await refusal(stack, without("extension"))
    assert "table shop.orders" in await refusal(stack, whole, replace=["schema"])
    assert "in the database shop" in await refusal(stack, without("reader", "grant"))

    postgres.run("DROP TABLE shop.orders", dbname="shop")
    await stack.apply(whole, replace=["schema", "extension", "reader"])


async def test_a_membership_that_someone_added_is_drift_and_outlasts_an_update(postgres, stack):
    def document(*groups):
        member = {"name": "member", "member_of": [*map(ref, groups)] or None}
        return template(
            a=("Role", {"name": "a"}), b=("Role", {"name": "b"}), member=("Role", member)
        )

    def groups():
        query = "SELECT roleid::regrole::text FROM pg_auth_members WHERE member = 'member'::regrole"
        return sorted(postgres.run(query))

    await stack.apply(document())
    postgres.run("GRANT b TO member")
    async with stack.engine() as engine:
        with pytest.raises(StackFailed, match="member_of"):
            await (await engine.check("test")).outputs()
        await (await engine.apply("test", document("a"))).outputs()
    assert groups() == ["a", "b"]
    await stack.apply(document("a"), refresh=True)
    assert groups() == ["a"]
