"""`stoker serve --keystone`, with the real Keystone and Neutron that `OS_*` describe."""

import os
import time
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from stoker import Engine, MemoryStore
from stoker.api import Api
from tests.api.serving import serving
from tests.api.support import every_request, hot, refusal, thing

KEYSTONE = os.environ["OS_AUTH_URL"].removesuffix("/v3") + "/v3"
DEFAULT = {"domain": {"id": "default"}}
LOGIN = {name: value for name, value in os.environ.items() if name.startswith("OS_")}


class User(httpx.Client):
    def __init__(self, method, proof, **scope):
        identity = {"methods": [method], method: proof}
        reply = httpx.post(
            f"{KEYSTONE}/auth/tokens", json={"auth": {"identity": identity, **scope}}
        )
        self.about = reply.raise_for_status().json()["token"]
        self.token, self.project = reply.headers["X-Subject-Token"], self.about["project"]["id"]
        super().__init__(headers={"X-Auth-Token": self.token}, timeout=30)

    def create(self, url, template):
        body = {"stack_name": f"api-{uuid.uuid4().hex[:8]}", "template": template}
        reply = self.post(f"{url}/v1/{self.project}/stacks", json=body)
        assert reply.status_code == 201, reply.text
        return reply.headers["location"]

    def until(self, url, holds):
        deadline = time.monotonic() + 60
        while not holds(found := self.get(url).json()):
            assert time.monotonic() < deadline, found
            time.sleep(0.1)
        return found

    def wait_until_idle(self, stack):
        return self.until(stack, lambda s: "PROGRESS" not in s["stack"]["stack_status"])["stack"]

    def networks(self, name):
        [neutron] = (each for each in self.about["catalog"] if each["type"] == "network")
        url = neutron["endpoints"][0]["url"].rstrip("/") + "/v2.0/networks"
        return self.get(url, params={"name": name}).json()["networks"]


def log_in(name):
    user = {"name": name, "password": os.environ["OS_PASSWORD"], **DEFAULT}
    return User("password", {"user": user}, scope={"project": {"name": name, **DEFAULT}})


@pytest.fixture
def demo():
    with log_in("demo") as user:
        yield user


@pytest.fixture
def brief(demo):
    """A login of demo's that lasts ten seconds, as its application credential does."""
    url = f"{KEYSTONE}/users/{demo.about['user']['id']}/application_credentials"
    end = datetime.now(UTC) + timedelta(seconds=10)
    asked = {"name": uuid.uuid4().hex, "expires_at": f"{end:%Y-%m-%dT%H:%M:%S}"}
    made = demo.post(url, json={"application_credential": asked}).json()["application_credential"]
    with User("application_credential", {"id": made["id"], "secret": made["secret"]}) as user:
        yield user
    demo.delete(f"{url}/{made['id']}")


@pytest.fixture
def url(tmp_path):
    with serving(tmp_path, "--keystone", KEYSTONE) as url:
        yield url


def test_no_route_gives_anything_without_the_projects_own_live_token(url, demo, brief, tmp_path):
    assert brief.get(f"{url}/v1/{demo.project}/stacks").status_code == 200
    stack = demo.create(url, hot({"r": thing()}, outputs={"o": {"value": "private words"}}))
    before = demo.wait_until_idle(stack)
    assert "private words" in str(before)
    left = datetime.fromisoformat(brief.about["expires_at"]).timestamp() - time.time()
    assert left < 10
    time.sleep(max(left, 0) + 0.1)

    app = Api(Engine(MemoryStore()))
    ids = {"name": before["stack_name"], "id": before["id"], "resource": "r", "key": "o"}
    requests = list(every_request(app, project=demo.project, **ids))
    with httpx.Client() as nobody, log_in("admin") as other:
        for client, status in ((nobody, 401), (brief, 401), (other, 403)):
            for method, path in requests:
                message = refusal(client.request(method, url + path, json={}), status)
                assert "token" in message
            # The only routes that ask for no token.
            assert list(client.get(url).json()) == ["versions"]
            refusal(client.post(f"{url}/signals/{before['id']}/{uuid.uuid4()}"), 404)
        outside = [each.path for each in app.routes if not each.path.startswith("/v1/{project}/")]
        assert outside == [
            "/",
            "/versions",
            "/v1",
            "/v1/",
            "/healthcheck",
            "/signals/{stack}/{key}",
            "/{root:path}v1/signal/arn:{arn:path}",
            "/{root:path}v1/waitcondition/arn:{arn:path}",
            "/{root}/v1/",
        ]
        log = (tmp_path / "serve.log").read_text()
        assert not any(each.token in log for each in (demo, brief, other))
    assert demo.get(stack).json()["stack"] == before
    print(f"{len(requests)} requests, three ways")


@pytest.mark.parametrize(("has_login", "after_signal"), [(False, 1), (True, 2)])
def test_a_run_acts_as_its_caller_and_a_signal_by_a_trust(demo, tmp_path, has_login, after_signal):
    """The server's own login names the project `admin`, where nothing may land."""
    name = f"api-{uuid.uuid4().hex[:8]}"
    network = thing("OS::Neutron::Net", name=name)
    policy = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
    template = hot(
        {
            "group": thing("OS::Heat::AutoScalingGroup", min_size=1, max_size=2, resource=network),
            "grow": thing(
                "OS::Heat::ScalingPolicy", auto_scaling_group_id={"get_resource": "group"}, **policy
            ),
        },
        outputs={"url": {"value": {"get_attr": ["grow", "alarm_url"]}}},
    )
    own = LOGIN | {"OS_USERNAME": "admin", "OS_PROJECT_NAME": "admin", "OS_CLOUD": ""}
    with serving(tmp_path, "--keystone", KEYSTONE, env=own if has_login else None) as url:
        stack = demo.create(url, template)
        try:
            made = demo.wait_until_idle(stack)
            assert made["stack_status"] == "CREATE_COMPLETE", made
            httpx.post(made["outputs"][0]["output_value"]).raise_for_status()
            ends = ("UPDATE_COMPLETE", "UPDATE_FAILED")
            demo.until(
                f"{stack}/resources/group", lambda r: r["resource"]["resource_status"] in ends
            )
            projects = [each["project_id"] for each in demo.networks(name)]
            assert projects == [demo.project] * after_signal
            events = demo.get(f"{stack}/events?nested_depth=1").text
            assert ("--own-credentials" in events) == (not has_login)
        finally:
            demo.delete(stack)
            assert demo.wait_until_idle(stack)["stack_status"] == "DELETE_COMPLETE"
    assert demo.networks(name) == []
