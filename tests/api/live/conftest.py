import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the conformance runner and the peers."""
    return Path(os.environ["STOKER_TEST_SHARED"]).resolve()
