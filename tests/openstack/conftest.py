"""`cloud` and `admin_cloud` lead to the fake here, and to the real services under live/.

So a test that uses only those, and what is built on them, runs against both when a module under
live/ imports it.
"""

import os

import pytest

from tests.openstack.fake import FakeCloud
from tests.openstack.session import BareSession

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
def session(cloud):
    return BareSession(cloud)


@pytest.fixture
def admin_session(admin_cloud):
    return BareSession(admin_cloud)
