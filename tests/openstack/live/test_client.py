from tests.openstack.client.test_agreement import *  # noqa: F403
