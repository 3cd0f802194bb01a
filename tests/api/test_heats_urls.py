"""The credentials that Heat gave out reach the adopted resource that had them, and no other."""

import json

import pytest

from stoker.api import StaticTokens
from tests.api.support import ORIGIN, hot, refusal, thing

TOKEN = "a-token-of-some-length"
HANDLE = "OS::Heat::WaitConditionHandle"


def signed(root, signature):
    return (
        f"{ORIGIN}{root}/v1/signal/arn%3Aopenstack%3Aheat%3A%3Ap%3Astacks/web?Signature={signature}"
    )


@pytest.fixture
async def adopted(connect):
    api = connect(auth=StaticTokens({"demo": TOKEN}), headers={"X-Auth-Token": TOKEN})
    attributes = {
        "by_token": {"token": "of-heat", "endpoint": "e", "curl_cli": "c"},
        "by_url": {"signal": json.dumps({"alarm_url": signed("", "a%2Bb")})},
    }
    done = {"type": HANDLE, "action": "CREATE", "status": "COMPLETE"}
    resources = {n: done | {"resource_id": n, "attributes": a} for n, a in attributes.items()}
    data = {"template": hot({name: thing(HANDLE) for name in resources}), "resources": resources}
    await (await api.tenant.adopt("web", data)).outputs()

    async def signalled():
        return {
            each.path
            for each in await api.tenant.resources("web", reveal=True)
            if "signals" in each.data
        }

    return connect(api.app, peer="192.0.2.1"), (await api.tenant.stack("web")).id, signalled


@pytest.mark.parametrize("root", ["", "/heat-api-cfn"])
async def test_a_signed_url(adopted, root):
    guest, _, signalled = adopted
    refusal(await guest.post(signed(root, "wrong")), 403)
    assert await signalled() == set()
    assert (await guest.post(signed(root, "a%2Bb"))).status_code == 200
    assert await signalled() == {"by_url"}


async def test_a_handles_token(adopted):
    guest, stack_id, signalled = adopted
    guest.headers["X-Auth-Token"], stack = "of-heat", f"/stacks/web/{stack_id}"
    refusal(await guest.post(f"{stack}/resources/by_url/signal"), 401)
    refusal(await guest.get(f"{stack}/resources/by_token/metadata"), 401)
    refusal(await guest.get(stack), 401)
    assert (await guest.post(f"{stack}/resources/by_token/signal")).status_code == 200
    assert await signalled() == {"by_token"}
