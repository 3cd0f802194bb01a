"""What is sent, what is sent again, and which error the engine is given."""

import asyncio
import uuid

import anyio
import httpx
import pytest
import respx

from stoker.plugin import Busy, NotFound, OutcomeUnknown, Refused
from stoker_openstack import Cloud
from stoker_openstack.apis.neutron import NETWORKS, Neutron
from stoker_openstack.client import Fault, Service, segment
from tests.openstack.fake import FakeIdentity
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.session import BareSession

pytestmark = pytest.mark.usefixtures("clock")

URL = "https://network.cloud.test/v2.0"


@pytest.fixture
def router(fake):
    """Routes that a test adds come before the fake."""
    return respx.Router(assert_all_called=False)


@pytest.fixture
def cloud(fake, router):
    async def handle(request):
        if any(route.pattern.match(request) for route in router.routes):
            return await router.async_handler(request)
        return await fake.handle_async_request(request)

    return Cloud(fake.config(concurrency=3, poll_interval=1), transport=httpx.MockTransport(handle))


@pytest.fixture
def neutron(session):
    return session.client(Neutron)


def many(call, times=20):
    return asyncio.gather(*(call() for _ in range(times)), return_exceptions=True)


async def test_neutron_needs_no_discovery(fake, neutron):
    await neutron.get("/ports")
    assert fake.calls() == ["POST /v3/auth/tokens", "GET /v2.0/ports"]


async def test_one_login_and_one_discovery_serve_all(fake, neutron, with_discovery):
    await many(lambda: neutron.get("/ports"))
    assert fake.calls() == ["POST /v3/auth/tokens", "GET /", *["GET /v2.0/ports"] * 20]


async def test_many_401s_renew_the_token_once(fake, session):
    await NETWORKS.list(session)
    fake[FakeIdentity].tokens.clear()
    await many(lambda: NETWORKS.create(session, {"name": "n"}))
    assert fake[FakeIdentity].logins == 2
    assert len(fake.leftovers()) == 20


async def test_a_token_is_renewed_before_it_expires(fake, neutron):
    for wait, logins in (0, 1), (3000, 1), (500, 2):
        await anyio.sleep(wait)
        await many(lambda: neutron.get("/ports"))
        assert fake[FakeIdentity].logins == logins


async def test_a_wrong_password_is_tried_once(fake):
    cloud = fake.connect(auth={"username": "demo", "password": "wrong"})
    assert {type(each) for each in await many(cloud.token)} == {Refused}
    assert fake[FakeIdentity].logins == 1


async def test_an_application_credential(fake):
    fake[FakeIdentity].application_credentials["ci"] = ("demo", "s3")
    auth = {"application_credential_id": "ci", "application_credential_secret": "s3"}
    assert await fake.connect(auth=auth).scope() == await fake.connect().scope()


async def test_keystones_echo_of_a_password_is_masked(fake, router, cloud):
    echo = {"error": {"message": f"Invalid input: {dict(cloud.config.auth)}"}}
    router.post(path="/v3/auth/tokens").respond(400, json=echo)
    with pytest.raises(Refused, match=r"'password': '\*+'"):
        await cloud.token()


async def test_a_hosts_token_and_client_are_used_as_they_are(fake):
    held = (await fake.connect().token()).value
    async with httpx.AsyncClient(transport=fake) as http:
        headers = {"X-Auth-Token": held, "X-Subject-Token": held}
        reply = await http.get(f"{fake[FakeIdentity].url}/v3/auth/tokens", headers=headers)
        async with Cloud.from_token(held, reply.json(), http=http) as cloud:
            assert await NETWORKS.find(BareSession(cloud), "public")
            fake[FakeIdentity].tokens.clear()
            with pytest.raises(Refused, match="expired or was revoked"):
                await NETWORKS.list(BareSession(cloud))
        assert not http.is_closed
    assert fake[FakeIdentity].logins == 1


async def test_a_cloud_that_never_answered_is_not_waited_for(fake):
    with pytest.raises(
        Refused, match=r"cannot log in: cannot reach Keystone at https://typo\.test"
    ):
        await fake.connect(auth_url="https://typo.test").token()


@pytest.mark.parametrize(
    ("method", "outcome", "error", "sent"),
    [
        ("POST", httpx.ReadTimeout, OutcomeUnknown, 1),
        ("POST", httpx.RemoteProtocolError, OutcomeUnknown, 1),
        ("POST", httpx.Response(500), OutcomeUnknown, 1),
        ("POST", httpx.Response(503, headers={"Retry-After": "1"}), OutcomeUnknown, 1),
        ("POST", httpx.Response(201, text="<html>"), OutcomeUnknown, 1),
        ("POST", httpx.ConnectError, Busy, 3),
        ("POST", httpx.Response(429), Busy, 3),
        ("POST", httpx.Response(413, headers={"Retry-After": "0"}), Refused, 1),
        ("POST", httpx.Response(409), Refused, 1),
        ("POST", httpx.Response(302, headers={"Location": f"{URL}/ports"}), OutcomeUnknown, 1),
        ("PUT", httpx.ReadError, OutcomeUnknown, 1),
        ("DELETE", httpx.Response(504), OutcomeUnknown, 1),
        ("DELETE", httpx.Response(404, html="<h1>Gone fishing</h1>"), Refused, 1),
        ("DELETE", httpx.Response(404, json={"message": "no such API"}), Refused, 1),
        ("GET", httpx.ReadTimeout, Busy, 3),
        ("GET", httpx.Response(502), Busy, 3),
        ("GET", httpx.Response(401), Refused, 2),
    ],
)
async def test_what_a_failure_means(router, neutron, method, outcome, error, sent):
    route = router.route(path="/v2.0/thing")
    route.mock(**{"side_effect" if isinstance(outcome, type) else "return_value": outcome})
    with pytest.raises(error) as caught:
        await neutron.call(method, "/thing")
    assert not isinstance(caught.value, NotFound)
    assert route.call_count == sent


async def test_retry_after_is_obeyed_or_handed_to_the_engine(router, neutron, clock):
    slow_down = [httpx.Response(429, headers={"Retry-After": each}) for each in ("4", "90")]
    router.post(path="/v2.0/thing").mock(side_effect=slow_down)
    with pytest.raises(Busy) as caught:
        await neutron.post("/thing", {})
    assert (round(clock.elapsed), caught.value.retry_after) == (4, 90)


@pytest.mark.parametrize(
    "body",
    [
        {"NeutronError": {"type": "InUse", "message": "it is in use"}},
        {"faultcode": "Client", "faultstring": "it is in use"},
        {"message": "it is in use<br /><br />\n\n", "code": "409 Conflict"},
        {"error": {"code": 409, "message": "it is in use"}},
        {"conflictingRequest": {"message": "it is in use"}},
        {"error_message": {"faultstring": "it is in use"}},
        {"error_message": '{"faultcode": "Client", "faultstring": "it is in use"}'},
        {"error_code": 409, "error_message": "it is in use"},
        {"errors": [{"code": "client", "status": 409, "detail": "it is in use"}]},
    ],
)
def test_every_services_error_is_read(body):
    reply = httpx.Response(409, json=body, headers={"X-OpenStack-Request-ID": "req-1"})
    assert str(Fault.of("Nova", reply)) == "Nova answered 409: it is in use (request req-1)"


async def test_the_token_never_follows_a_redirect_to_another_host(fake, router, neutron):
    elsewhere = router.get(host="elsewhere.test").respond(json={})
    router.get(path="/v2.0/near").respond(307, headers={"Location": "/v2.0/ports"})
    router.get(path="/v2.0/far").respond(307, headers={"Location": "https://elsewhere.test/"})
    assert await neutron.get("/near") == {"ports": []}
    with pytest.raises(Refused, match=r"redirects to https://elsewhere\.test"):
        await neutron.get("/far")
    assert not elsewhere.called


@pytest.mark.parametrize(
    "link",
    [
        {"things_links": [{"rel": "next", "href": "https://elsewhere.test/things?marker=1"}]},
        {"next": "/v2/things?marker=1"},
        {"links": {"next": "https://elsewhere.test/things?marker=1"}},
    ],
)
async def test_a_next_link_gives_only_the_place_in_the_list(router, neutron, link):
    pages = [httpx.Response(200, json={"things": each, **link}) for each in ([1], [2])]
    route = router.get(path="/v2.0/things").mock(side_effect=pages)
    assert await neutron.list("/things", "things", {"name": "a b"}) == [1, 2]
    assert route.calls.last.request.url == f"{URL}/things?name=a%20b&marker=1"


async def test_requests_in_flight_are_bounded(router, neutron, clock):
    async def slowly(request):
        await anyio.sleep(10)
        return httpx.Response(204)

    router.get(path="/v2.0/thing").mock(side_effect=slowly)
    await many(lambda: neutron.get("/thing"), times=12)
    assert round(clock.elapsed) == 40


@pytest.mark.parametrize(
    ("id", "sent"), [("a/b?c#d", b"a%2Fb%3Fc%23d"), ("..", b"%2E%2E"), ("é %", b"%C3%A9%20%25")]
)
async def test_an_id_stays_one_step_of_the_path(fake, session, id, sent):
    with pytest.raises(NotFound):
        await NETWORKS.delete(session, id)
    assert fake.requests[-1].url.raw_path == b"/v2.0/networks/" + sent


def test_an_empty_id_never_reaches_the_collection():
    with pytest.raises(NotFound):
        segment("")


async def test_a_microversion_is_checked_and_sent(fake, session):
    class Versioned(Service):
        types, major, microversion_name = ("network",), 2, "network"

    fake[FakeNeutron].microversions = ("2.1", "2.60")
    await session.client(Versioned).get("/ports", version="2.7")
    assert fake.requests[-1].headers["OpenStack-API-Version"] == "network 2.7"
    with pytest.raises(Refused, match=r"needs version 2\.100"):
        await session.client(Versioned).get("/ports", version="2.100")


async def test_an_object_that_the_run_made_needs_no_look_up(fake, session):
    id = (await NETWORKS.create(session, {}))["id"]
    fake.requests.clear()
    assert await NETWORKS.find(session, id) == (await NETWORKS.known(session, id))["id"]
    assert fake.calls() == []
    await NETWORKS.delete(session, id)
    with pytest.raises(NotFound, match=f'no network has the name or ID "{id}"'):
        await NETWORKS.find(session, id)


async def test_a_name_may_look_like_an_id(session):
    made = await NETWORKS.create(session, {"name": str(uuid.uuid4())})
    assert await NETWORKS.find(session, made["name"]) == made["id"]


async def test_those_who_wait_share_a_list_call(fake, session):
    ids = [each["id"] for each in await many(lambda: NETWORKS.create(session, {}))]
    await NETWORKS.delete(session, ids[0])
    await NETWORKS.watch(session, ids[1])
    fake.requests.clear()

    async def watch(id, delay):
        await anyio.sleep(delay)
        return (await NETWORKS.watch(session, id))["id"]

    first, *waits = (asyncio.create_task(watch(id, n / 100)) for n, id in enumerate([ids[1], *ids]))
    await anyio.sleep(0.5)
    first.cancel()  # it was to ask for all
    gone, *found = await asyncio.gather(*waits, return_exceptions=True)
    assert isinstance(gone, NotFound) and found == ids[1:]
    assert fake.calls() == ["GET /v2.0/networks", f"GET /v2.0/networks/{ids[0]}"]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirected_create_may_have_happened(router, neutron, status):
    elsewhere = router.get(host="elsewhere.test").respond(json={})
    route = router.post(path="/v2.0/things")
    route.respond(status, headers={"Location": "https://elsewhere.test/things/1"})
    with pytest.raises(OutcomeUnknown if status < 307 else Refused, match="redirects to"):
        await neutron.post("/things", {})
    assert (route.call_count, elsewhere.called) == (1, False)


USER_DATA = "c2VjcmV0" * 100
SERVER = {"name": 'it\'s {a}. "b" <p>', "networks": [{"uuid": "n"}], "user_data": USER_DATA}


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (f"{SERVER}. 'flavorRef' is required", "'flavorRef' is required"),
        (f"{SERVER}. {SERVER} is not valid", "... is not valid"),
        (f"{[SERVER]}. It is too long", "It is too long"),
        (f"{USER_DATA}. '{USER_DATA}' is too long", "'...' is too long"),
        (str(SERVER)[:-9], "Value: ..."),
        ("-1. -1 is too small", "Value: -1. -1 is too small"),
    ],
    ids=["body", "twice", "list", "user data", "cut short", "number"],
)
async def test_an_error_does_not_quote_the_request(router, neutron, said, kept):
    message = f"Invalid input for field/attribute server. Value: {said}"
    router.post(path="/v2.0/things").respond(400, json={"badRequest": {"message": message}})
    with pytest.raises(Refused, match="attribute server") as caught:
        await neutron.post("/things", {})
    assert str(caught.value).endswith(kept) and "c2VjcmV0" not in str(caught.value)
