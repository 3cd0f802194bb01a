"""The real agents run software deployments against `stoker serve --keystone`, which is killed."""

import os
import re

import httpx
import pytest

from tests.api.live.test_keystone import log_in
from tests.api.support import hot, thing
from tests.moving.support import (
    GUEST,
    TRANSPORTS,
    demo,
    ended,
    endpoint,
    guest_file,
    outputs,
    reaches,
    scripts_run,
    servers,
    until,
)


def create(name, template, parameters=None):
    body = {"stack_name": name, "template": template, "parameters": parameters or {}}
    return demo().post(f"{endpoint('orchestration')}/stacks", json=body).headers["location"]


def status(url, name):
    return demo().get(f"{url}/resources/{name}").json().get("resource", {}).get("resource_status")


def own_url(server_id):
    settings = guest_file(server_id, "root/var/lib/heat-cfntools/cfn-init-data").read_text()
    return re.search(r'http://[^"]+/signals/[^"]+', settings)[0]


def trusts():
    query = {"trustor_user_id": demo().about["user"]["id"]}
    url = f"{os.environ['OS_AUTH_URL']}/OS-TRUST/trusts"
    return {each["id"] for each in demo().get(url, params=query).json()["trusts"]}


def test_the_whole_cycle_survives_kills(server, guests):
    """Both pairs of transports run at once. No user is there when the server comes back."""
    earlier = servers(), trusts()
    urls = [create(name, GUEST.read_text(), each) for name, each in TRANSPORTS.items()]

    def kill_during(name, wanted):
        until(lambda: status(urls[-1], name) == wanted)
        server.kill()
        server.start()

    def update(**parameters):
        for url in urls:
            demo().patch(url, json={"parameters": parameters}).raise_for_status()

    def all_reach(wanted):
        for url in urls:
            reaches(url, wanted)
        return [outputs(url) for url in urls if wanted != "DELETE_COMPLETE"]

    kill_during("server", "CREATE_IN_PROGRESS")
    ids = [each["server"] for each in all_reach("CREATE_COMPLETE")]

    for own, other in (ids, ids[::-1]):
        document = httpx.get(secret := own_url(own)).text
        assert own in document and other not in document
        assert own_url(other).split("/")[-2] not in document
        key = secret.rpartition("/")[2]
        assert httpx.get(f"{own_url(other).rpartition('/')[0]}/{key}").status_code == 404
        for url in urls:
            reply = httpx.get(f"{url}/resources/server/metadata", headers={"X-Auth-Token": key})
            assert reply.status_code == 401

    update(word="two")
    kill_during("greet", "UPDATE_IN_PROGRESS")
    assert [each["result"] for each in all_reach("UPDATE_COMPLETE")] == ["TWO"] * 2
    update(status=3)
    for url, shown in zip(urls, all_reach("UPDATE_FAILED"), strict=True):
        assert (shown["status_code"], shown["stderr"]) == (3, "leaving with 3\n")
        assert "exit status 3" in ended(url)["stack_status_reason"]
    update(word="three", status=0)
    all_reach("UPDATE_COMPLETE")
    for url in urls:
        demo().delete(url)
    kill_during("farewell", "DELETE_IN_PROGRESS")
    all_reach("DELETE_COMPLETE")
    in_heat = ["BOOT", "CREATE one", "UPDATE two", "UPDATE two", "CREATE three", "DELETE THREE"]
    assert [scripts_run(each) for each in ids] == [in_heat] * 2
    until(lambda: (servers(), trusts()) == earlier, 15)


@pytest.mark.usefixtures("server")
def test_an_alarm_scales_a_group_by_its_owners_trust():
    member = thing("OS::Neutron::Net", name="by-trust")
    policy = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
    resources = {
        "group": thing("OS::Heat::AutoScalingGroup", min_size=1, max_size=2, resource=member),
        "grow": thing(
            "OS::Heat::ScalingPolicy", auto_scaling_group_id={"get_resource": "group"}, **policy
        ),
    }
    alarm_url = {"value": {"get_attr": ["grow", "alarm_url"]}}
    reaches(url := create("scaled", hot(resources, outputs={"url": alarm_url})), "CREATE_COMPLETE")
    httpx.post(outputs(url)["url"]).raise_for_status()
    until(lambda: len(demo().networks("by-trust")) == 2, 60)
    ended(url)
    demo().delete(url)
    reaches(url, "DELETE_COMPLETE")
    assert demo().networks("by-trust") == []


@pytest.mark.usefixtures("server")
def test_a_run_outlasts_its_token():
    resources = {
        "wait": thing("OS::Heat::Delay", min_wait=4),
        "net": thing("OS::Neutron::Net", name="late") | {"depends_on": "wait"},
    }
    with log_in("demo") as brief:
        url = brief.create(endpoint("orchestration").partition("/v1/")[0], hot(resources))
        revoke = {"X-Subject-Token": brief.token}
        brief.delete(f"{os.environ['OS_AUTH_URL']}/auth/tokens", headers=revoke).raise_for_status()
    reaches(url, "CREATE_COMPLETE")
    assert len(demo().networks("late")) == 1
    demo().delete(url)
    reaches(url, "DELETE_COMPLETE")
