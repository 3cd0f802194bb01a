"""`cloud` and `admin_cloud` lead to the fake here, and to the real services under live/.

So a test that uses only those, and what is built on them, runs against both when a module under
live/ imports it.
"""

import os

import pytest

from stoker.testing.clock import VirtualClock
from tests.openstack.fake import FakeCloud
from tests.openstack.session import BareSession
from tests.openstack.stacks import open_stack

collect_ignore = [] if os.environ.get("STOKER_TEST_CLOUD") else ["live"]


@pytest.fixture
def services():
    """The fake's services. A module or a folder overrides this to have others."""
    return []


@pytest.fixture
def fake(services):
    return FakeCloud(*services)


@pytest.fixture
def cloud(fake):
    return fake.connect()


@pytest.fixture
def admin_cloud(fake):
    return fake.connect("admin")


@pytest.fixture
async def clock():
    with VirtualClock() as clock:
        yield clock


@pytest.fixture
def session(cloud):
    return BareSession(cloud)


@pytest.fixture
def admin_session(admin_cloud):
    return BareSession(admin_cloud)


@pytest.fixture
async def stack(cloud, clock):
    async with open_stack(cloud, clock) as stack:
        yield stack


@pytest.fixture
async def admin_stack(admin_cloud, clock):
    async with open_stack(admin_cloud, clock) as stack:
        yield stack


@pytest.fixture
def with_discovery(monkeypatch):
    """Has Neutron's version discovered, as that of any other service is."""
    monkeypatch.delattr("stoker_openstack.apis.neutron.Neutron.root")
