import contextlib
import json
import logging
from datetime import UTC, datetime

import httpx
import pytest

from stoker import Catalog, Engine, MemoryStore
from stoker.api import Api, Identity, Keystone, StaticTokens
from stoker.plugin import Client, Context, Refused, Resource
from tests.api.support import NESTED, ORIGIN, every_request, hot, href, refusal, thing

TOKENS = {"demo": "the-token-of-demo", "other": "the-token-of-other"}


def with_token(token):
    return {"X-Auth-Token": token}


class FakeKeystone:
    """A token is `PROJECT:ROLE`, and lasts until the clock says 1000."""

    def __init__(self):
        self.now, self.asked, self.status = 0.0, 0, 200
        http = httpx.AsyncClient(transport=httpx.MockTransport(self.answer))
        self.auth = Keystone("https://keystone.invalid/v3/", http=http, clock=lambda: self.now)

    def answer(self, request):
        assert request.url == "https://keystone.invalid/v3/auth/tokens"
        self.asked += 1
        project, known, role = request.headers["X-Subject-Token"].partition(":")
        about = {
            "expires_at": datetime.fromtimestamp(1000, UTC).isoformat(),
            "user": {"id": "u", "name": "a-user"},
            "roles": [{"name": role}],
        } | ({"project": {"id": project}} if project else {})
        return httpx.Response(self.status if known else 401, json={"token": about})


@pytest.fixture
def keystone():
    return FakeKeystone()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "site.example:8004"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"X-Forwarded-For": "127.0.0.1:40000"}, 403),
        ({"Forwarded": "for=192.0.2.1"}, 403),
        ({"Content-Type": "text/plain;charset=UTF-8"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "Multipart/Form-Data; boundary=x"}, 415),
    ],
)
async def test_with_no_authentication_no_route_serves_a_web_page(api, headers, status):
    for method, path in every_request(api.app, project="demo"):
        refusal(await api.request(method, ORIGIN + path, headers=headers), status)


async def test_with_no_authentication_only_this_machine_is_served(api, connect):
    for host in ("localhost:8004", "[::1]:8004", "127.0.0.1"):
        assert (await api.get("/stacks", headers={"Host": host})).status_code == 200
    refusal(await connect(peer="192.0.2.1").get("/stacks"), 403)
    refusal(await api.post("/validate", content=json.dumps({"template": hot()})), 415)


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 401), (with_token("a-wrong-token"), 401), (with_token(TOKENS["other"]), 403)],
)
async def test_no_route_serves_a_wrong_static_token(connect, headers, status):
    api = connect(auth=StaticTokens(TOKENS), headers=headers)
    for method, path in every_request(api.app, project="demo"):
        refusal(await api.request(method, ORIGIN + path), status)


async def test_a_token_lists_no_other_project(connect):
    api = connect(auth=StaticTokens(TOKENS), headers=with_token(TOKENS["demo"]))
    for path in ("/stacks", "/software_configs"):
        assert "global_tenant" in refusal(await api.get(f"{path}?global_tenant=True"), 403)
        assert await api.read(path, global_tenant=False) == []
    for name in ("tenant", "tenant_id"):
        assert "tenant" in refusal(await api.get(f"/stacks?{name}=other"), 403)
        assert await api.read("/stacks", **{name: "demo"}) == []


async def test_with_no_authentication_every_project_can_be_listed(api, connect):
    urls = [await connect(project=name).create(hot()) for name in ("other", "demo")]
    await connect(project="third").post("/software_configs", json={"name": "alone"})
    listed = await api.read("/stacks", global_tenant=True, sort_dir="asc")
    assert [href(each, "self") for each in listed] == urls
    assert [each["project"] for each in listed] == ["other", "demo"]
    assert await api.read("/stacks", global_tenant=True, tenant="other") == listed[:1]
    [config] = await api.read("/software_configs", global_tenant=True)
    assert (config["name"], config["project"]) == ("alone", "third")


async def test_with_a_token_json_need_not_say_what_it_is(connect):
    api = connect(auth=StaticTokens(TOKENS), headers=with_token(TOKENS["demo"]))
    body = json.dumps({"template": hot()})
    for headers, status in (
        ({}, 200),
        ({"Content-Type": "text/plain"}, 200),
        ({"Content-Type": "application/xml"}, 415),
    ):
        assert (await api.post("/validate", content=body, headers=headers)).status_code == status


async def test_a_stacks_id_opens_nothing_from_another_project(connect):
    demo = connect(auth=StaticTokens(TOKENS), headers=with_token(TOKENS["demo"]))
    other = connect(demo.app, "other", with_token(TOKENS["other"]))
    group = thing("OS::Heat::ResourceGroup", resource_def=thing())
    url = await demo.create(hot({"r": group}, description="private words"))
    before = await demo.read(url)
    for stack in await demo.read("/stacks", show_nested=True):
        ids = {"name": stack["stack_name"], "id": stack["id"], "resource": "r"}
        for method, path in every_request(demo.app, project="other", **ids):
            reply = await other.request(method, ORIGIN + path, json={})
            assert "private words" not in reply.text
            assert reply.status_code in (400, 404) or stack["id"] not in path
    assert await demo.read(url) == before


@pytest.mark.parametrize(
    "tokens", [{"demo": "short"}, {"a/b": "x" * 20}, {"a": "x" * 20, "b": "x" * 20}]
)
def test_unsound_static_tokens_are_refused(tokens):
    with pytest.raises(ValueError, match=r"token|project"):
        StaticTokens(tokens)


@pytest.mark.parametrize(
    ("token", "status"),
    [
        ("", 401),
        ("junk", 401),
        ("other:admin", 403),
        (":admin", 403),
        ("demo:heat_stack_user", 403),
    ],
)
async def test_no_route_serves_a_wrong_keystone_token(connect, keystone, token, status):
    api = connect(auth=keystone.auth, headers=with_token(token))
    for method, path in every_request(api.app, project="demo"):
        refusal(await api.request(method, ORIGIN + path), status)


@pytest.mark.parametrize("role", ["Member", "ADMIN", "_member_"])
async def test_a_role_has_no_case(connect, keystone, role):
    await connect(auth=keystone.auth, headers=with_token(f"demo:{role}")).create(hot())


async def test_behind_a_tls_proxy_a_redirect_keeps_the_public_url(connect, engine):
    app = Api(engine, auth=StaticTokens(TOKENS), url="https://heat.example/under")
    api = connect(app, headers=with_token(TOKENS["demo"]))
    await api.create(hot())
    reply = await api.get("/stacks/web", headers={"Host": "heat.example"})
    assert reply.headers["Location"].startswith("https://heat.example/under/v1/demo/stacks/web/")
    assert (await api.get("/stacks/web")).headers["Location"].startswith(ORIGIN)


async def test_keystones_word_is_kept_briefly_and_never_past_expiry(connect, keystone, caplog):
    caplog.set_level(logging.DEBUG)
    api = connect(auth=keystone.auth, headers=with_token("demo:member"))

    async def at(now, status=200):
        keystone.now, keystone.status = now, status
        return (await api.get("/stacks")).status_code, keystone.asked

    assert [await at(0), await at(29, 404), await at(30, 404)] == [(200, 1), (200, 1), (401, 2)]
    assert [await at(31, 500), await at(999), await at(1000)] == [(503, 3), (200, 4), (401, 5)]
    assert "Keystone" in caplog.text and "demo:member" not in caplog.text


async def test_a_reader_changes_nothing_and_exports_nothing(connect, keystone):
    member = connect(auth=keystone.auth, headers=with_token("demo:member"))
    reader, url = connect(member.app, headers=with_token("demo:reader")), await member.create(hot())
    assert (await reader.read(url))["stack_owner"] == "a-user"
    for method, path in every_request(member.app, project="demo"):
        hidden = ("/x/x/export", "/metadata", "software_configs/x")
        secret = path.endswith(hidden) or "deployments" in path
        if secret or (method != "GET" and not path.endswith("/validate")):
            refusal(await reader.request(method, ORIGIN + path), 403)


async def test_a_reader_is_shown_no_output_that_holds_a_secret(connect, keystone):
    member = connect(auth=keystone.auth, headers=with_token("demo:member"))
    reader = connect(member.app, headers=with_token("demo:reader"))
    template = hot(
        {
            "handle": thing("AWS::CloudFormation::WaitConditionHandle"),
            "inner": thing("inner.yaml", word={"get_resource": "handle"}),
        },
        outputs={"url": {"value": {"get_resource": "handle"}}, "plain": {"value": "shown"}},
    )
    url = await member.create(template, files=NESTED["files"])
    inner = href(await reader.read(f"{url}/resources/inner"), "nested")
    for each in (url, f"{url}/outputs/url", inner, f"{inner}/outputs/said"):
        assert "/signals/" in str(await member.read(each))
        assert "/signals/" not in str(await reader.read(each))
    assert (await reader.read(f"{url}/outputs/plain"))["output_value"] == "shown"


async def test_what_a_run_and_a_later_signal_act_with(connect, keystone, running):
    seen = []

    class RecordingType(Resource, effect_free=True):
        """Notes what it is given."""

        async def handle_create(self, ctx: Context) -> None:
            seen.append((dict(ctx.settings("caller")), ctx.signal_url))

        async def handle_signal(self, ctx: Context, data) -> None:
            seen.append((dict(ctx.settings("caller")), None))

    catalog = Catalog()
    catalog.add_type("Test::Witness", RecordingType)
    engine = await running(Engine(MemoryStore(), catalog=catalog))

    async def callers(name, token, **options):
        api = connect(Api(engine, url=ORIGIN, **options), headers=with_token(token))
        api.tenant = engine.tenant("demo")
        await api.create(hot({"w": thing("Test::Witness")}), name)
        await api.post(seen[-1][1])
        return [caller for caller, _ in seen[-2:]]

    run, signal = await callers("a", "demo:member", auth=keystone.auth)
    assert (run["token"], list(signal)) == ("demo:member", ["refusal"])
    run, signal = await callers("b", "demo:member", auth=keystone.auth, own_credentials=True)
    assert (run["token"], signal) == ("demo:member", {"project_id": "demo"})
    static = {"token": TOKENS["demo"], "auth": StaticTokens(TOKENS)}
    assert [list(each) for each in await callers("c", **static)] == [["refusal"]] * 2
    assert await callers("d", **static, own_credentials=True) == [{}, {}]
    assert await callers("e", "") == [{}, {}]


@pytest.mark.parametrize(
    ("mode", "own_credentials", "expected"),
    [
        ("none", False, ("the engine's client", True)),
        ("static", False, (None, False)),
        ("static", True, ("the engine's client", True)),
        ("keystone", False, (None, False)),
        ("keystone", True, ("the engine's settings", True)),
        ("terms", False, ("the caller's settings", False)),
    ],
)
async def test_whose_credentials_a_caller_gets(
    connect, keystone, running, mode, own_credentials, expected
):
    seen = []

    class Login(Client):
        def __init__(self, who):
            self.who = who

        @classmethod
        def create(cls, session):
            return cls(session.settings("acme").get("who", "the process"))

    class RecordingType(Resource, effect_free=True):
        async def handle_create(self, ctx: Context) -> None:
            try:
                seen.append((ctx.client(Login).who, ctx.may_use_host_credentials))
            except Refused:
                seen.append((None, ctx.may_use_host_credentials))

    catalog, settings = Catalog(), {"acme": {"who": "the engine's settings"}}
    catalog.add_type("Test::Witness", RecordingType)
    clients = [Login("the engine's client")]
    engine = await running(
        Engine(MemoryStore(), catalog=catalog, clients=clients, settings=settings)
    )
    auth = {"none": None, "keystone": keystone.auth}.get(mode, StaticTokens(TOKENS))
    terms = {"settings": {"acme": {"who": "the caller's settings"}}} if mode == "terms" else {}
    app = Api(engine, auth=auth, own_credentials=own_credentials, terms=lambda who: terms)
    api = connect(app, headers=with_token("demo:member" if mode == "keystone" else TOKENS["demo"]))
    api.tenant = engine.tenant("demo")
    await api.create(hot({"w": thing("Test::Witness")}))
    assert seen == [expected]


def test_no_repr_shows_a_token(keystone):
    who = Identity("demo", token=TOKENS["demo"], token_info={"audit": TOKENS["other"]})
    assert "the-token" not in repr([who, StaticTokens(TOKENS), keystone.auth])


async def test_the_host_lends_each_caller_its_clients(connect, keystone):
    opened = []

    def terms(who):
        @contextlib.asynccontextmanager
        async def clients(caller):
            opened.append((who.token, caller.namespace))
            yield []

        return {"clients": clients}

    await connect(auth=keystone.auth, terms=terms, headers=with_token("demo:member")).create(hot())
    assert set(opened) == {("demo:member", "demo")}
