from tests.openstack.nova.test_small_types import key_pair


async def test_a_key_pair_that_heat_generated_keeps_both_halves(stack):
    document = key_pair(save_private_key=True)
    halves = await stack.apply(document)
    await stack.engine.forget(stack.name)

    key = {"resource_id": stack.ids["key"], "resource_data": {"private_key": halves["private"]}}
    run = await stack.engine.adopt(stack.name, {"template": document, "resources": {"key": key}})
    assert await run.outputs() == halves
    assert await stack.changes(document) == {}
