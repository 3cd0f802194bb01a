"""What cfn-hup may read with the keys of an AWS::IAM::AccessKey."""

import hashlib
import hmac
from urllib.parse import urlencode

import pytest

from stoker.api import StaticTokens
from tests.api.support import ORIGIN, hot, refusal, thing

TOKEN = "a-token-of-some-length"


def site(*policies, word="one"):
    resources = {
        "web": thing() | {"metadata": {"word": word}},
        "db": thing() | {"metadata": {"word": "private"}},
        "policy": thing("OS::Heat::AccessPolicy", AllowedResources=["web"]),
        "user": thing("AWS::IAM::User", Policies=[*policies]),
        "key": thing("AWS::IAM::AccessKey", UserName={"get_resource": "user"}),
    }
    pair = [{"get_resource": "key"}, {"get_attr": ["key", "SecretAccessKey"]}]
    return hot(resources, outputs={"pair": {"value": pair}})


@pytest.fixture
def api(connect):
    return connect(auth=StaticTokens({"demo": TOKEN}), headers={"X-Auth-Token": TOKEN})


@pytest.fixture
def describe(api, connect):
    """Asks as boto does, with a signature of version 4."""
    guest = connect(api.app, peer="192.0.2.1")

    async def describe(pair, resource, stack="site"):
        names = {"LogicalResourceId": resource, "StackName": stack}
        query = urlencode({"Action": "DescribeStackResource", "ContentType": "JSON", **names})
        time, scope = "20300101T000000Z", "20300101/r/s/aws4_request"
        headers = f"host:{ORIGIN.removeprefix('http://')}\nx-amz-date:{time}\n"
        asked = f"GET\n/v1/\n{query}\n{headers}\nhost;x-amz-date\n{hashlib.sha256().hexdigest()}"
        text = f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{hashlib.sha256(asked.encode()).hexdigest()}"
        key = f"AWS4{pair[1]}".encode()
        for step in (*scope.split("/"), text):
            key = hmac.digest(key, step.encode(), "sha256")
        proof = f"Credential={pair[0]}/{scope},SignedHeaders=host;x-amz-date,Signature={key.hex()}"
        sent = {"Authorization": f"AWS4-HMAC-SHA256 {proof}", "X-Amz-Date": time}
        return await guest.get(f"{ORIGIN}/v1/?{query}", headers=sent)

    return describe


async def apply(api, template, name="site"):
    return (await (await api.tenant.apply(name, template)).outputs()).get("pair")


def word(reply):
    result = reply.json()["DescribeStackResourceResponse"]["DescribeStackResourceResult"]
    return result["StackResourceDetail"]["Metadata"]["word"]


async def test_a_key_reads_the_current_metadata_of_its_own_stack(api, describe):
    pair = await apply(api, site())
    await apply(api, site(), "other")
    assert word(await describe(pair, "db")) == "private"
    assert await apply(api, site(word="two")) == pair
    assert word(await describe(pair, "web")) == "two"
    refusal(await describe(pair, "web", "other"), 403)
    refusal(await describe(pair, "nothing"), 403)
    refusal(await describe([pair[0], "wrong"], "web"), 403)
    await apply(api, hot({"web": site()["resources"]["web"]}))
    refusal(await describe(pair, "web"), 403)


@pytest.mark.parametrize("policy", ["policy", {"get_resource": "policy"}])
async def test_a_policy_narrows_that(api, describe, policy):
    pair = await apply(api, site(policy))
    assert word(await describe(pair, "web")) == "one"
    refusal(await describe(pair, "db"), 403)
    await apply(api, site(policy, "misspelt"))
    refusal(await describe(pair, "web"), 403)


async def test_a_key_in_a_nested_stack_stays_within_it(api, describe):
    outputs = {"pair": {"value": {"get_attr": ["in", "pair"]}}}
    outer = hot({"in": thing("site.yaml"), "top": thing()}, outputs=outputs)
    run = await api.tenant.apply("site", outer, files={"site.yaml": site()})
    pair, nested = (await run.outputs())["pair"], await api.tenant.stack("site", "in")
    assert word(await describe(pair, "web", nested.name)) == "one"
    refusal(await describe(pair, "top"), 403)


async def test_an_adopted_key_keeps_its_secret(api, describe):
    done = {"action": "CREATE", "status": "COMPLETE"}
    written = site()["resources"]
    resources = {n: done | {"type": each["type"], "resource_id": n} for n, each in written.items()}
    resources["key"]["resource_data"] = {"secret_key": "of-heat"}
    await (await api.tenant.adopt("site", {"template": site(), "resources": resources})).outputs()
    assert word(await describe(["key", "of-heat"], "web")) == "one"
