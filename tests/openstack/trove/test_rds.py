"""AWS::RDS::DBInstance, which is a Trove instance."""

import pytest

from stoker import InvalidInput
from stoker_openstack.apis.neutron import NETWORKS
from stoker_openstack.apis.trove import INSTANCES
from stoker_openstack.trove.contents import users_of
from tests.openstack.stacks import template


def database(name="shop"):
    properties = {
        "AllocatedStorage": "2",
        "DBInstanceClass": "db.m1.small",
        "DBName": name,
        "Engine": "MySQL",
        "MasterUsername": "ann",
        "MasterUserPassword": "open_4_sesame",
    }
    outputs = {"host": ["db", "Endpoint.Address"], "port": ["db", "Endpoint.Port"]}
    return template(
        f"db: {{type: AWS::RDS::DBInstance, properties: {properties}}}", outputs=outputs
    )


async def test_it_has_its_size_and_user_and_a_new_database_needs_consent(stack, session):
    network = await NETWORKS.create(session, {"name": "only"})
    assert await stack.apply(database()) == {"host": "10.0.0.4", "port": "3306"}
    [instance] = await INSTANCES.list(session)
    assert (instance["volume"], instance["nics"]) == ({"size": 2}, [{"net-id": network["id"]}])
    assert await users_of(session, instance["id"]) == {"ann@%": ["shop"]}
    assert (await stack.steps(database("store")))["db/DatabaseInstance"] == "update, erase"


async def test_the_server_that_heat_made_for_it_is_not_adopted(stack):
    done = {"action": "CREATE", "status": "COMPLETE"}
    server = {"type": "AWS::EC2::Instance", "resource_id": "a", **done}
    nested = {"id": "b", "resources": {"DatabaseInstance": server}, "template": {}, **done}
    with pytest.raises(InvalidInput, match="resource_registry"):
        await stack.engine.adopt(stack.name, {"template": database(), "resources": {"db": nested}})
