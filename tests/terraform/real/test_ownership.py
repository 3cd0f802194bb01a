"""No object is lost because two resources, or two services, know it by the same name."""

import pytest

from stoker.testing import Kit
from stoker_terraform.source import ProviderTypes
from tests.openstack.stacks import Stack
from tests.terraform.real.services import SETTINGS, postgres_settings
from tests.terraform.real.support import document, open_stack, running_providers
from tests.terraform.real.test_engine_needs import PG, file, has_role


def role(path, name, more=""):
    return f"{path}: {{type: TF::postgresql_role, {more} properties: {{{PG}, name: {name}}}}}\n"


def on(server, text, **settings):
    return document(text, postgresql=postgres_settings(server) | settings)


def rest_object(path, id, note=""):
    data = f'{{"id":"{id}"{note}}}'
    given = {"provider": {"get_resource": "restapi"}, "path": "/things", "data": data}
    return f"{path}: {{type: TF::restapi_object, properties: {given}}}\n"


@pytest.mark.parametrize("kept_by", ["protected", "retained"])
async def test_a_database_is_not_replaced_from_under_a_schema_that_must_stay(postgres, kept_by):
    wanted = on(
        postgres,
        f"""
database: {{type: TF::postgresql_database, properties: {{{PG}, name: {kept_by}}}}}
schema:
  type: TF::postgresql_schema
  deletion_policy: {"Retain" if kept_by == "retained" else "Delete"}
  properties: {{{PG}, name: orders, database: {{get_attr: [database, name]}}}}""",
    )
    async with open_stack() as stack:
        await stack.apply(wanted)
        await stack.engine.protect(stack.name, "schema", protected=kept_by == "protected")
        refusal = await stack.refusal(wanted, replace=["database"])
        assert "schema is in the way, but it may be lost" in refusal and kept_by in refusal
        await stack.engine.protect(stack.name, "schema", protected=False)


async def test_a_managed_object_can_become_external_but_not_under_another_name(postgres):
    external = "external_id: lent,"
    async with open_stack() as stack:
        await stack.apply(managed := on(postgres, role("a", "lent")))
        assert "would be deleted" in await stack.refusal(on(postgres, role("b", "lent", external)))
        await stack.apply(on(postgres, role("a", "lent", external)))
        await stack.apply(managed)
        await stack.apply(on(postgres, role("a", "lent", external)))
    assert has_role(postgres, "lent")


async def test_an_object_is_not_imported_twice(postgres, other_postgres, api):
    other_postgres.run("CREATE ROLE owned")
    async with open_stack() as stack:
        await stack.apply(on(postgres, role("a", "before")))
        await stack.apply(wanted := on(postgres, role("a", "owned")))
        second = Stack(stack.engine)
        assert "belongs to the stack" in await second.refusal(wanted, imports={"a": "owned"})
        await second.apply(on(other_postgres, role("a", "owned")), imports={"a": "owned"})
        await second.delete()

        await second.apply(document(rest_object("old", "1"), restapi=api.settings))
        renamed = document(rest_object("new", "1"), restapi=api.settings)
        assert "is old already" in await second.refusal(renamed, imports={"new": "/things/1"})


async def test_a_new_address_is_taken_only_on_a_persons_word(postgres, other_postgres):
    other_postgres.run("CREATE ROLE twin")
    async with open_stack() as stack:
        await stack.apply(on(postgres, role("a", "twin")))
        refusal = await stack.refusal(on(other_postgres, role("a", "twin")))
        assert "change its address_version too" in refusal
        alias = on(postgres, role("a", "twin"), host="localhost", address_version="2")
        assert await stack.steps(alias) == {"postgresql": "update"}
        await stack.apply(alias)
    assert (has_role(postgres, "twin"), has_role(other_postgres, "twin")) == (False, True)


async def test_a_file_outlasts_a_change_of_its_type_or_of_its_resource(folder):
    def sleep(round):
        given = {"create_duration": "200ms", "triggers": {"round": round}}
        return f"wait: {{type: TF::time_sleep, properties: {given}}}\n"

    def late(text):
        return text.replace("{", "{depends_on: wait, ", 1)

    async with open_stack() as stack:
        await stack.apply(document(sleep("1") + late(file(filename="a", content="x"))))
        moved = late(file(filename="b", content="x"))
        await stack.apply(document(sleep("2") + moved + file("new", filename="a", content="x")))
        assert sorted(each.name for each in folder.iterdir()) == ["a", "b"]
        both = file(filename="b", content="x") + file("newer", filename="a", content="x")
        await stack.apply(document(both.replace("local_file", "local_sensitive_file")))
        assert sorted(each.name for each in folder.iterdir()) == ["a", "b"]


async def test_a_retained_object_is_replaced_if_it_is_not_in_the_way(folder):
    def wanted(name, content="x"):
        return document(
            file(filename=name, content=content).replace("{", "{deletion_policy: Retain, ", 1)
        )

    async with open_stack() as stack:
        await stack.apply(wanted("a"))
        assert "it is retained" in await stack.refusal(wanted("a", "y"))
        await stack.apply(wanted("b"))
    assert sorted(each.name for each in folder.iterdir()) == ["a", "b"]


async def test_names_are_handed_on_and_a_trade_is_refused(postgres):
    async with open_stack() as stack:
        await stack.apply(on(postgres, role("a", "one") + role("b", "two")))
        trade = on(postgres, role("a", "two") + role("b", "one"))
        assert "has its new name" in await stack.refusal(trade)
        await stack.apply(on(postgres, role("a", "two") + role("b", "three") + role("c", "one")))


async def test_an_object_that_was_once_missed_is_still_deleted(postgres):
    async with open_stack() as stack:
        await stack.apply(on(postgres, role("a", "away")))
        postgres.run("ALTER ROLE away RENAME TO further")
        assert await stack.drift() == {"a": "it has vanished"}
        postgres.run("ALTER ROLE further RENAME TO away")
    assert not has_role(postgres, "away")


async def test_a_wrong_object_leaves_a_create_in_doubt_and_the_right_one_is_finished(api):
    def wanted(more=""):
        return document(rest_object("other", "1") + more, restapi=api.settings)

    async def found(id):
        ended = await (await stack.engine.recover(stack.name, found={"thing": id})).wait()
        return "".join(each.reason for each in ended.failures)

    async with open_stack() as stack:
        await stack.apply(wanted())
        api.on_write = lambda: [each.kill() for each in running_providers()]
        await stack.failure(wanted(rest_object("thing", "2", ',"note":"whole"')))
        api.on_write, api.objects["/things/2"] = lambda: None, {"id": "2"}
        assert "is not taken" in await found("/things/9")
        assert "it is the object of other" in await found("/things/1")
        assert await found("/things/2") == ""
        assert api.objects["/things/2"] == {"id": "2", "note": "whole"}
    assert api.objects == {}


async def test_a_new_login_goes_on_past_an_object_that_has_vanished(postgres):
    roles = role("a", "here") + role("b", "lost")
    postgres.run("CREATE ROLE retiring LOGIN SUPERUSER PASSWORD 'the-password'")
    async with open_stack() as stack:
        await stack.apply(on(postgres, roles, username="retiring", password="the-password"))
        postgres.run("ALTER ROLE retiring NOLOGIN; DROP ROLE lost")
        postgres.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'retiring'"
        )
        await stack.apply(on(postgres, roles), replace=["b"])
        assert has_role(postgres, "lost")


async def test_a_data_source_is_read_after_an_update_and_after_a_repair(postgres, folder):
    def wanted(name):
        names = {"list_join": [",", {"get_attr": ["schemas", "schemas"]}]}
        return on(
            postgres,
            f"""
schema: {{type: TF::postgresql_schema, properties: {{{PG}, name: {name}, database: postgres}}}}
schemas:
  type: TF::Data::postgresql_schemas
  depends_on: schema
  properties: {{{PG}, database: postgres, like_all_patterns: ['read_%']}}
source: {{type: TF::Data::local_file, properties: {{filename: {{get_attr: [file, filename]}}}}}}
{file(filename="a", content=names)}
{file("copy", filename="b", content={"get_attr": ["source", "content"]})}""",
        )

    async with open_stack() as stack:
        await stack.apply(wanted("read_first"))
        await stack.apply(wanted("read_second"))
        assert (folder / "b").read_text() == "read_second"
        (folder / "a").unlink()
        await stack.apply(wanted("read_second"), refresh=True)
        assert (folder / "a").read_text() == "read_second"


async def test_a_providers_type_passes_the_kits_contract():
    cls = ProviderTypes(SETTINGS).find("TF::random_id")
    reports = []
    async with Kit(settings=SETTINGS, real_time=True, on_report=reports.append) as kit:
        held = "it exists only in its state"
        await kit.check_contract(
            cls(tf_byte_length=4), then=cls(tf_byte_length=5), exempt={9: held, 11: held, 12: held}
        )
    assert len(reports) == 1
