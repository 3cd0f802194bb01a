import os

import pytest

from tests.processes.workshop import Workshop

collect_ignore_glob = [] if os.environ.get("STOKER_TEST_SLOW") else ["test_*.py"]


@pytest.fixture
def workshop(tmp_path):
    workshop = Workshop(tmp_path)
    yield workshop
    if workshop.sleepers():
        workshop.run(["delete", "s"])
