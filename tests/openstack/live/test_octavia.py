from tests.openstack.octavia.test_agreement import *  # noqa: F403
from tests.openstack.octavia.test_stacks import *  # noqa: F403
from tests.openstack.octavia.test_updates import *  # noqa: F403
