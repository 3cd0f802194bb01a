"""A tenant logs in with what it brought, and with nothing that libpq finds in the process."""

import os
import pwd

import pytest
from stoker import Engine, InvalidInput, MemoryStore

from stoker_postgres.server import Server

TEMPLATE = {
    "heat_template_version": "2021-04-16",
    "resources": {"role": {"type": "Postgres::Role", "properties": {"name": "made"}}},
}


@pytest.fixture
def url(postgres):
    """Of a role that needs a password, without that password."""
    postgres.run("CREATE ROLE boss SUPERUSER LOGIN PASSWORD 'of-the-host'")
    return postgres.url.replace("admin@", "boss@")


async def apply(host=None, **terms):
    async with Engine(MemoryStore(), settings=host) as engine:
        await (await engine.tenant("red", **terms).apply("test", TEMPLATE)).outputs()


@pytest.mark.parametrize("source", ["PGPASSWORD", "PGPASSFILE", "HOME", "PGSERVICE"])
@pytest.mark.parametrize("given", ["settings", "clients"])
async def test_the_hosts_password_needs_sharing(
    postgres, url, source, given, tmp_path, monkeypatch
):
    (tmp_path / ".pgpass").write_text("*:*:*:*:of-the-host\n")
    (tmp_path / ".pgpass").chmod(0o600)
    (tmp_path / "services").write_text("[host]\npassword=of-the-host\n")
    values = {"PGPASSFILE": tmp_path / ".pgpass", "HOME": tmp_path, "PGSERVICE": "host"}
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    monkeypatch.setenv(source, str(values.get(source, "of-the-host")))
    terms = {given: [Server(url)] if given == "clients" else {"postgres": {"url": url}}}
    with pytest.raises(InvalidInput, match="no password supplied"):
        await apply(**terms)
    await apply(**terms, share_credentials=True)
    assert "made" in postgres.roles()


async def test_a_tenant_logs_in_with_its_own_password(postgres, url):
    await apply(settings={"postgres": {"url": url, "password": "of-the-host"}})
    assert "made" in postgres.roles()


async def test_the_engines_url_is_not_inherited(postgres):
    with pytest.raises(InvalidInput, match="no credentials for Server"):
        await apply({"postgres": {"url": postgres.url}})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("admin@", "", "must name its user"),
        ("?", "?service=host&", "cannot name a service"),
        ("?", "?passfile=/home/host/.pgpass&", 'cannot have "passfile"'),
        ("?", "?sslkey=/home/host/key&", 'cannot have "sslkey"'),
    ],
)
async def test_a_url_that_leads_to_the_hosts_login(postgres, monkeypatch, old, new, words):
    monkeypatch.setenv("PGUSER", "admin")
    with pytest.raises(InvalidInput, match=words):
        await apply(settings={"postgres": {"url": postgres.url.replace(old, new)}})


async def test_the_hosts_system_user_is_no_login_for_a_tenant(another_postgres):
    server, user = another_postgres, pwd.getpwuid(os.geteuid()).pw_name
    server.run("CREATE ROLE {} SUPERUSER LOGIN", user)
    (server.folder / "data/pg_hba.conf").write_text("local all all peer\n")
    server.call("pg_ctl", "restart", "--log=log")
    settings = {"postgres": {"url": server.url.replace("admin@", f"{user}@")}}
    with pytest.raises(InvalidInput, match="a role of its own"):
        await apply(settings=settings)
    await apply(settings=settings, share_credentials=True)


def test_no_repr_shows_a_password():
    assert "hunter2" not in repr(Server("postgresql://a:hunter2@db/postgres", "hunter2"))
