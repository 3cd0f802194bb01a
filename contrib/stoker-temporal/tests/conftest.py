import anyio
import pytest
import servers
from stoker import Engine, PostgresStore
from temporalio.client import Client
from world import World, catalog

from stoker_temporal import Fleet, working

# Temporal suggests a new history this early, so that a test can get there.
SHORT_HISTORIES = "limit.historyCount.suggestContinueAsNew=40"


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    address = servers.free_address()
    with servers.temporal_server(address, tmp_path_factory.mktemp("temporal"), SHORT_HISTORIES):
        yield address


class Harness:
    """One test's ledger, task queue and world, and the ways to act on them."""

    def __init__(self, folder, url, address, temporal):
        self.folder, self.url, self.temporal, self.queue = folder, url, temporal, folder.name
        self.world = World(folder / "world").begin()
        self.environment = servers.worker_environment(folder, address, url)

    def _options(self):
        return {"catalog": catalog(), "settings": {"world": {"folder": f"{self.folder}/world"}}}

    def fleet(self):
        return Fleet(
            PostgresStore(self.url), self.temporal, task_queue=self.queue, **self._options()
        )

    def engine(self, **options):
        return Engine(PostgresStore(self.url), **self._options(), **options)

    def worker(self, **options):
        """In this process."""
        options = {"task_queue": self.queue, **self._options(), **options}
        return working(PostgresStore(self.url), self.temporal, **options)

    def processes(self, count, *flags):
        flags = f"--task-queue={self.queue}", *flags
        return servers.workers(count, self.folder, self.environment, *flags)

    def workflow(self, stack_id):
        return self.temporal.get_workflow_handle(f"{self.queue}/stack/{stack_id}")

    async def until(self, has_happened):
        while not has_happened():  # noqa: ASYNC110 - other processes bring it about
            await anyio.sleep(0.1)


@pytest.fixture
async def harness(tmp_path, postgres, address):
    return Harness(tmp_path, postgres.new_database(), address, await Client.connect(address))
