"""The real Glance may fetch nothing, so the tests stage a few bytes for it to import instead."""

import json

import httpx
import pytest

from stoker.testing import Kit
from stoker_openstack import Cloud
from stoker_openstack.apis.glance import IMAGES
from tests.openstack.contracts import ON_THE_FAKE, cases_of
from tests.openstack.glance.test_agreement import *  # noqa: F403
from tests.openstack.glance.test_image import *  # noqa: F403

CASES = cases_of("glance")


class Staging(httpx.AsyncHTTPTransport):
    """Turns the import method `web-download` into `glance-direct`."""

    async def handle_async_request(self, request):
        url, token = str(request.url), {"X-Auth-Token": request.headers.get("X-Auth-Token", "")}
        if url.endswith("/info/import"):
            return httpx.Response(200, json={"import-methods": {"value": ["web-download"]}})
        if url.endswith("/import") and json.loads(request.content)["method"]["uri"]:
            headers = token | {"Content-Type": "application/octet-stream"}
            stage = url.removesuffix("import") + "stage"
            upload = httpx.Request("PUT", stage, headers=headers, content=bytes(4096))
            await (await super().handle_async_request(upload)).aclose()
            direct = {"method": {"name": "glance-direct"}}
            request = httpx.Request("POST", url, headers=token, json=direct)
        return await super().handle_async_request(request)


@pytest.fixture
async def cloud():
    async with Cloud.from_env(transport=Staging()) as cloud:
        yield cloud


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
async def test_contract(cloud, session, case):
    async def inventory():
        return [each["id"] for each in await IMAGES.list(session, visibility="private")]

    async with Kit(clients=[cloud], inventory=inventory, real_time=True) as kit:
        await case.check(kit, faults=1, skip=ON_THE_FAKE)
