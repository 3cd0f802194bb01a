"""Each real provider's objects are created, updated, replaced, repaired, imported and deleted.

`Stack.apply` also expects a plan that reads the world to be empty.
"""

import re

from tests.terraform.real.services import ask_moto, moto, postgres_settings
from tests.terraform.real.support import document, open_stack


async def attribute(stack, path, name):
    return (await stack.engine.resource(stack.name, path)).attributes[name]


async def imports(stack, wanted, path, id):
    """Forget a resource, import its object, and expect nothing else to be done."""
    before = await attribute(stack, path, "id")
    await stack.engine.forget(stack.name, path)
    assert await stack.steps(wanted, imports={path: id}) == {path: "import"}
    await stack.apply(wanted, imports={path: id})
    assert await attribute(stack, path, "id") == before
    assert await stack.steps(wanted, imports={path: id}) == {}


async def test_random_tls_and_time():
    def wanted(length=16, hours=24, days=1, early=0):
        return document(
            f"""
            password: {{type: TF::random_password, properties: {{length: {length}}}}}
            number: {{type: TF::random_integer, properties: {{min: 1, max: 9}}}}
            key: {{type: TF::tls_private_key, properties: {{algorithm: ED25519}}}}
            certificate:
              type: TF::tls_self_signed_cert
              properties:
                private_key_pem: {{get_attr: [key, private_key_pem]}}
                validity_period_hours: {hours}
                early_renewal_hours: {early}
                allowed_uses: [server_auth]
                subject: [{{common_name: shop.test}}]
            expiry:
              type: TF::time_offset
              properties: {{base_rfc3339: "2030-01-01T00:00:00Z", offset_days: {days}}}
            start: {{type: TF::time_static, properties: {{triggers: {{}}}}}}
            """,
            outputs={"password": ["password", "result"], "expiry": ["expiry", "rfc3339"]},
        )

    async with open_stack() as stack:
        first = await stack.apply(wanted())
        assert (len(first["password"]), first["expiry"]) == (16, "2030-01-02T00:00:00Z")
        changed = wanted(length=20, hours=48, days=2)
        steps = {"password": "replace", "certificate": "replace", "expiry": "update"}
        assert await stack.steps(changed) == steps
        await stack.undo(wanted(length=20))
        second = await stack.apply(changed)
        assert (len(second["password"]), second["expiry"]) == (20, "2030-01-03T00:00:00Z")
        await imports(stack, changed, "number", f"{await attribute(stack, 'number', 'id')},1,9")
        await imports(stack, changed, "start", await attribute(stack, "start", "id"))

        await stack.engine.forget(stack.name, "password")
        options = {"imports": {"password": second["password"]}}
        assert second["password"] not in repr(await stack.plan(changed, **options))
        assert (await stack.apply(changed, **options))["password"] == second["password"]
        shown = [each async for each in stack.engine.events(stack.name)]
        assert second["password"] not in repr([shown, await stack.engine.resources(stack.name)])


async def test_local(folder):
    def wanted(content):
        file = {"filename": "motd", "content": content}
        return document(f"file: {{type: TF::local_file, properties: {file}}}")

    async with open_stack() as stack:
        await stack.apply(wanted("one"))
        (folder / "motd").write_text("by hand")
        assert await stack.drift() == {"file": "it has vanished"}
        await stack.apply(wanted("one"), refresh=True)
        assert (folder / "motd").read_text() == "one"
        assert await stack.steps(wanted("two")) == {"file": "replace"}
        await stack.change(wanted("two"))
        assert (folder / "motd").read_text() == "two"
        await stack.engine.forget(stack.name, "file")
        assert "does not support import" in await stack.refusal(
            wanted("two"), imports={"file": "a"}
        )
        await stack.apply(wanted("two"))
    assert not (folder / "motd").exists()


async def test_restapi(api):
    def wanted(colour, forcing="[]"):
        return document(
            f"""
            thing:
              type: TF::restapi_object
              properties:
                provider: {{get_resource: restapi}}
                path: /things
                data: '{{"colour":"{colour}","id":"a"}}'
                force_new: {forcing}
            """,
            restapi=api.settings,
        )

    async with open_stack() as stack:
        await stack.apply(wanted("red"))
        assert await stack.steps(wanted("blue")) == {"thing": "update"}
        await stack.change(wanted("blue"))
        assert api.objects == {"/things/a": {"id": "a", "colour": "blue"}}
        api.objects["/things/a"]["colour"] = "green"
        assert await stack.drift() == {"thing": "it has drifted: data"}
        await stack.apply(wanted("blue"), refresh=True)
        assert api.objects["/things/a"]["colour"] == "blue"
        assert await stack.steps(wanted("black", "[colour]")) == {"thing": "replace"}
        await stack.change(wanted("black", "[colour]"))
        await stack.engine.forget(stack.name, "thing")
        await stack.apply(wanted("black"), imports={"thing": "/things/a"})
        api.objects.clear()
        assert "--replace" in await stack.refusal(wanted("black"), refresh=True)
        await stack.apply(wanted("black"), replace=["thing"])
        assert len(api.objects) == 1
        api.objects.clear()
    assert api.objects == {}


async def test_postgresql(postgres):
    def wanted(limit=5, encoding="UTF8"):
        return document(
            f"""
            password: {{type: TF::random_password, properties: {{length: 16}}}}
            role:
              type: TF::postgresql_role
              properties:
                provider: {{get_resource: postgresql}}
                name: shop
                password: {{get_attr: [password, result]}}
                connection_limit: {limit}
            database:
              type: TF::postgresql_database
              properties:
                provider: {{get_resource: postgresql}}
                name: shop
                owner: {{get_attr: [role, name]}}
                encoding: {encoding}
            """,
            postgresql=postgres_settings(postgres),
        )

    def role():
        return postgres.run("SELECT rolconnlimit, rolcreatedb FROM pg_roles WHERE rolname = 'shop'")

    encoding = "SELECT pg_encoding_to_char(encoding) FROM pg_database WHERE datname = 'shop'"
    async with open_stack() as stack:
        await stack.apply(wanted())
        assert await stack.steps(wanted(limit=7)) == {"role": "update"}
        changed = wanted(7, "LATIN1")
        assert (await stack.steps(changed))["database"] == "replace"
        await stack.change(changed)
        assert (role(), postgres.run(encoding)) == ([(7, False)], [("LATIN1",)])
        postgres.run("ALTER ROLE shop CREATEDB")
        assert await stack.drift() == {"role": "it has drifted: create_database"}
        await stack.apply(changed, refresh=True)
        assert role() == [(7, False)]
        await imports(stack, changed, "database", "shop")
    assert (role(), postgres.run(encoding)) == ([], [])


async def test_aws():
    def wanted(prefix="10.1", team="a", key="id"):
        return document(
            f"""
            vpc:
              type: TF::aws_vpc
              properties:
                provider: &aws {{get_resource: aws}}
                cidr_block: {prefix}.0.0/16
                tags: {{test: life}}
            subnet:
              type: TF::aws_subnet
              properties:
                provider: *aws
                vpc_id: {{get_resource: vpc}}
                cidr_block: {prefix}.1.0/24
            group:
              type: TF::aws_security_group
              properties:
                provider: *aws
                name: web
                vpc_id: {{get_resource: vpc}}
                ingress: [{{protocol: tcp, from_port: 80, to_port: 80, cidr_blocks: [10.0.0.0/8]}}]
            bucket: {{type: TF::aws_s3_bucket, properties: {{provider: *aws, bucket: life}}}}
            page:
              type: TF::aws_s3_object
              properties:
                provider: *aws
                bucket: {{get_resource: bucket}}
                key: page
                tags: {{team: {team}}}
            table:
              type: TF::aws_dynamodb_table
              properties:
                provider: *aws
                name: life
                billing_mode: PAY_PER_REQUEST
                hash_key: {key}
                attribute: [{{name: {key}, type: S}}]
            """,
            aws=moto(),
        )

    def prefixes():
        asked = {"Action": "DescribeVpcs", "Filter.1.Name": "tag:test", "Filter.1.Value.1": "life"}
        return {*re.findall(r"<cidrBlock>(.+?)<", ask_moto("ec2", data=asked).text)}

    def table():
        target = {"X-Amz-Target": "DynamoDB_20120810.DescribeTable"}
        target["Content-Type"] = "application/x-amz-json-1.0"
        return ask_moto("dynamodb", headers=target, json={"TableName": "life"}).json().get("Table")

    async with open_stack() as stack:
        await stack.apply(wanted())
        changed = wanted("10.2", "b", "sku")
        replaced = dict.fromkeys(("vpc", "subnet", "group", "table"), "replace")
        assert await stack.steps(changed) == replaced | {"page": "update"}
        await stack.apply(changed)
        assert (prefixes(), table()["KeySchema"][0]["AttributeName"]) == ({"10.2.0.0/16"}, "sku")
        ask_moto("s3", "DELETE", "/life/page?tagging")
        assert await stack.drift() == {"page": "it has drifted: tags, tags_all"}
        await stack.apply(changed, refresh=True)
        assert "<Value>b</Value>" in ask_moto("s3", "GET", "/life/page?tagging").text
        await imports(stack, changed, "subnet", await attribute(stack, "subnet", "id"))
    assert (prefixes(), table(), ask_moto("s3", "HEAD", "/life").status_code) == (set(), None, 404)
