from tests.openstack.neutron.test_agreement import *  # noqa: F403
from tests.openstack.neutron.test_stacks import *  # noqa: F403
from tests.openstack.neutron.test_updates import *  # noqa: F403
