import os

import pytest

from tests.processes.workspace import Workspace

collect_ignore_glob = [] if os.environ.get("STOKER_TEST_SLOW") else ["test_*.py"]


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    if workspace.running_processes():
        workspace.run(["delete", "s"])
