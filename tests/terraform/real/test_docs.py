import re
from pathlib import Path

from stoker import Catalog, Engine, MemoryStore
from stoker_openstack.apis.nova import KEY_PAIRS
from tests.openstack.fake import FakeCloud
from tests.openstack.nova.support import SERVICES
from tests.openstack.session import BareSession
from tests.openstack.stacks import Stack
from tests.store.server import PASSWORD
from tests.terraform.real.services import SETTINGS
from tests.terraform.real.support import open_stack

ROOT = Path(__file__).parents[3]


def example(page):
    return next(
        e for e in re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text()) if "TF::" in e
    )


async def test_the_readme(folder):
    cloud, catalog = FakeCloud(*SERVICES).connect(), Catalog(host_access=True)
    async with Engine(MemoryStore(), catalog=catalog, clients=[cloud], settings=SETTINGS) as engine:
        await (stack := Stack(engine)).apply(example("README.md"))
        pair = await KEY_PAIRS.show(BareSession(cloud), "deploy")
        assert pair["public_key"].startswith("ssh-ed25519 ")
        assert "PRIVATE KEY" in (folder / "deploy.key").read_text()
        await stack.delete()


async def test_the_page(postgres):
    given = {"host": postgres.address, "port": postgres.port, "admin_password": PASSWORD}
    async with open_stack() as stack:
        await stack.apply(example("docs/terraform.md"), parameters=given)
        assert postgres.run("SELECT rolcanlogin FROM pg_roles WHERE rolname = 'app'") == [(True,)]
