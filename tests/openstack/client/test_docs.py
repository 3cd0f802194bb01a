"""The manual's example, and the command's way to its cloud."""

import re
from pathlib import Path

import pytest
import respx
import yaml

from stoker import Engine, SQLiteStore, StackFailed
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.stacks import template

PAGE = Path(__file__).parents[3] / "docs/openstack.md"


@pytest.fixture(autouse=True)
def clouds_yaml(fake, tmp_path, monkeypatch):
    configs = {user: fake.config(user) for user in ("demo", "admin")}
    clouds = {
        user: {"auth": {"auth_url": each.auth_url, **each.auth}} for user, each in configs.items()
    }
    (tmp_path / "clouds.yaml").write_text(yaml.safe_dump({"clouds": clouds}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    monkeypatch.setenv("OS_CLOUD", "demo")
    with respx.mock(assert_all_called=False) as router:
        router.route().mock(side_effect=fake.handle)
        yield


async def test_the_example(fake, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    exec(example, names := {})
    await names["main"]()
    assert fake[FakeNeutron].get("networks", capsys.readouterr().out.strip())["name"] == "shop"


async def test_a_stack_is_not_deleted_from_another_project(fake, tmp_path):
    def engine(cloud):
        return Engine(SQLiteStore(tmp_path / "state.db"), settings={"openstack": {"cloud": cloud}})

    async with engine("admin") as first:
        await (await first.apply("s", template("net: {type: OS::Neutron::Net}"))).outputs()
    async with engine("demo") as second:
        with pytest.raises(StackFailed, match="in RegionOne"):
            await (await second.delete("s")).outputs()
        assert len(await second.resources("s")) == len(fake.leftovers()) == 1
