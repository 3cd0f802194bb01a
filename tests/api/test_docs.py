import json
import re
from pathlib import Path

from tests.api.support import ORIGIN, hot, refusal, thing

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1]


async def test_the_host_in_the_example_serves_on_its_terms(connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEMO_TOKEN", "read-this-from-a-vault")
    names = {}
    exec(example("python"), names)
    api = connect(names["app"], headers={"X-Auth-Token": "read-this-from-a-vault"})
    api.base_url, api.tenant = f"{ORIGIN}/heat/v1/demo", names["engine"].tenant("demo")
    async with names["lifespan"](names["app"]):
        stack = await api.read(await api.create(hot({"r": thing()})))
        assert stack["stack_status"] == "CREATE_COMPLETE"
        many = thing("OS::Heat::ResourceGroup", count=501, resource_def=thing())
        reply = await api.post("/stacks", json={"stack_name": "big", "template": hot({"r": many})})
        assert "limit" in refusal(reply, 400)


async def test_the_error_in_the_example_is_real(api):
    assert (await api.get("/stacks/web")).json() == json.loads(example("json"))
