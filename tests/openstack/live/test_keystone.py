from tests.openstack.keystone.test_agreement import *  # noqa: F403
from tests.openstack.keystone.test_contract import *  # noqa: F403
from tests.openstack.keystone.test_stacks import *  # noqa: F403
