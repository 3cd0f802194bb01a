"""The kit's contract, for each type, on a real server."""

import os
from functools import partial

import pytest

from stoker_postgres.database import Database
from stoker_postgres.extension import Extension
from stoker_postgres.grant import Grant
from stoker_postgres.role import Role
from stoker_postgres.schema import Schema

ODD = 'a"; DROP ROLE x; --'

EVERYTHING = """
    SELECT 'role ' || oid FROM pg_roles
    UNION SELECT 'database ' || oid FROM pg_database
    UNION SELECT 'schema ' || oid FROM pg_namespace
    UNION SELECT 'extension ' || oid FROM pg_extension
    UNION SELECT concat('grant ', oid, ' ', grantee) FROM pg_namespace, aclexplode(nspacl)"""


@pytest.fixture
def kit_options(postgres):
    postgres.run("CREATE ROLE {}; CREATE ROLE other", ODD)
    postgres.run("CREATE DATABASE app")
    return {
        "settings": {"postgres": {"url": postgres.url}},
        "inventory": lambda: postgres.run(EVERYTHING, dbname="app"),
        "real_time": True,
    }


@pytest.fixture
def check(kit):
    """A fault at every statement of every step takes minutes on a real server."""
    return partial(kit.check_contract, faults=None if os.environ.get("STOKER_TEST_THOROUGH") else 6)


async def test_role(check):
    await check(
        Role(name=f"{ODD} 1", password="first-password"),
        then=Role(name=f"{ODD} 2", password="second-password", login=True, member_of=[ODD]),
    )


async def test_database(check):
    await check(
        Database(name=ODD, owner=ODD),
        then=Database(name="renamed", owner="other", connection_limit=5),
    )


async def test_schema(check):
    await check(
        Schema(name=ODD, database="app", owner=ODD),
        then=Schema(name="renamed", database="app", owner="other"),
    )


async def test_extension(check, postgres):
    postgres.run("CREATE SCHEMA {}", ODD, dbname="app")
    await check(
        Extension(name="pg_buffercache", database="app", version="1.2"),
        then=Extension(name="pg_buffercache", database="app", version="1.3", schema=ODD),
    )


async def test_grant(check):
    on = {"database": "app", "schema": "public"}
    await check(
        Grant(role=ODD, privileges=["USAGE"], **on),
        then=[
            Grant(role=ODD, privileges=["CREATE"], grant_option=True, **on),
            Grant(role="other", privileges=["USAGE"], **on),
        ],
    )
