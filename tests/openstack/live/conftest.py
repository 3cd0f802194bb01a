"""The real services, as the `OS_*` variables describe them. If they do not answer, tests fail."""

import os
import time

import pytest

from stoker_openstack import Cloud, Config
from tests.openstack.contracts import THOROUGH

collect_ignore = [] if THOROUGH else ["test_lists.py"]


@pytest.fixture
async def cloud():
    async with Cloud.from_env() as cloud:
        yield cloud


@pytest.fixture
async def admin_cloud():
    """The user `admin`, in the project `admin`, with the same password."""
    config = Config.load({"username": "admin", "project_name": "admin"}, os.environ)
    async with Cloud(config) as cloud:
        yield cloud


@pytest.fixture
def clock():
    return time.time


@pytest.fixture
def transport():
    """None, so that a `Cloud` opens connections of its own."""
