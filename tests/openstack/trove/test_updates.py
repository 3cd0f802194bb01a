"""What the real Trove of the tests cannot show, since its guest only remembers names."""

from tests.openstack.fake.trove import FakeTrove
from tests.openstack.trove.test_stacks import database

DATABASES = [{"name": "shop"}, {"name": "blog"}]


def user(name, password, may_use, host="10.0.0.%"):
    return {"name": name, "password": password, "host": host, "databases": [may_use]}


async def test_passwords_grants_and_users_change_in_place(stack, fake):
    users = [user("ann", "first_1", "shop"), user("bob", "first_2", "shop")]
    await stack.apply(database(databases=DATABASES, users=users))
    id, users = (
        stack.ids["instance"],
        [user("ann", "second_1", "blog"), user("bob", "first_2", "shop", "%")],
    )
    assert await stack.steps(database(databases=DATABASES, users=users)) == {"instance": "update"}
    await stack.apply(database(databases=DATABASES, users=users))
    wanted = [each | {"databases": [{"name": each["databases"][0]}]} for each in users]
    assert fake[FakeTrove].lookup("/instances", id)["users"] == wanted


async def test_the_flavor_and_the_size_change_in_one_update(stack, fake):
    await stack.apply(database())
    id = stack.ids["instance"]
    await stack.apply(database(size=2, flavor="m1.medium"))
    held = fake[FakeTrove].lookup("/instances", id)
    assert (held["volume"], held["flavorRef"]) == ({"size": 2}, "3")


async def test_a_replica_takes_its_flavor_and_size_from_its_source(stack, fake):
    given = "{flavor: m1.tiny, size: 5, replica_of: {get_resource: instance}}"
    await stack.apply(
        database(more=f"\nreplica: {{type: OS::Trove::Instance, properties: {given}}}")
    )
    assert fake[FakeTrove].lookup("/instances", stack.ids["replica"])["volume"] == {"size": 1}
