"""What Heat or a person has done to Magnum's objects, and that is no drift."""

from tests.openstack.fake.magnum import FakeMagnum
from tests.openstack.magnum.test_stacks import cluster


async def test_names_in_a_template_and_further_node_groups_are_no_drift(stack, fake):
    await stack.apply(cluster())
    magnum = fake[FakeMagnum]
    magnum.lookup("/clustertemplates", stack.ids["template"]).update(
        image_id="kube", flavor_id="m1.small"
    )
    magnum.other_workers = 3
    assert await stack.drift() == {}
    await stack.apply(cluster(node_count=2))
    assert magnum.lookup("/clusters", stack.ids["cluster"])["node_count"] == 2
