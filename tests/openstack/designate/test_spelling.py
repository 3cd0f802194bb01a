"""Names that differ only in case are the same name."""

from tests.openstack.designate.test_stacks import dns


async def test_a_change_of_case_replaces_nothing_and_is_no_drift(stack):
    await stack.apply(dns("shop.test.", name="www"))
    ids = stack.ids
    await stack.apply(dns("Shop.test.", name="WWW"))
    assert (stack.ids, await stack.drift()) == (ids, {})
    await stack.apply(dns("other.test.", name="WWW"))
    assert stack.ids["zone"] != ids["zone"]
