"""Whole templates, on the fake Zaqar and on the real one."""

from urllib.parse import parse_qs

from stoker_openstack.apis.zaqar import QUEUES, SUBSCRIPTIONS, Zaqar
from tests.openstack.stacks import template


def orders(metadata="{}", to="one", name="orders"):
    return template(
        f"""
        queue: {{type: OS::Zaqar::Queue, properties: {{name: {name}, metadata: {metadata}}}}}
        subscription:
          type: OS::Zaqar::Subscription
          properties: {{queue_name: {name}, subscriber: "mailto:{to}@example.test", ttl: 3600}}
        signed:
          type: OS::Zaqar::SignedQueueURL
          properties: {{queue: {{get_resource: queue}}, paths: [messages], methods: [GET, POST]}}
        """,
        outputs={"signed": ["signed", "query_str"]},
    )


async def test_a_queue_and_its_subscription_change_in_place(stack, session):
    query = parse_qs((await stack.apply(orders("{a: 1}")))["signed"])
    assert (query["paths"], query["methods"]) == (["/v2/queues/orders/messages"], ["GET,POST"])
    assert await stack.change(orders("{b: 2}", "two")) == set()
    metadata = (await QUEUES.show(session, "orders"))["metadata"]
    assert (metadata.get("a"), metadata["b"]) == (None, 2)
    [held] = await SUBSCRIPTIONS.under("orders").list(session)
    assert held["subscriber"] == "mailto:two@example.test"
    await stack.apply(orders("{b: 2}", "two"), replace=["queue"])
    assert len(await SUBSCRIPTIONS.under("orders").list(session)) == 1
    await stack.delete()
    assert [*await QUEUES.list(session), *await SUBSCRIPTIONS.under("orders").list(session)] == []


async def test_someone_elses_queue_or_subscription_is_not_taken(stack, session):
    theirs = {"subscriber": "mailto:one@example.test", "ttl": 60}
    made = await session.client(Zaqar).post("/queues/orders/subscriptions", theirs)
    refusal = await stack.refusal(orders())
    assert "exists already" in refusal
    alone = orders()
    alone |= {"resources": {"s": alone["resources"]["subscription"]}, "outputs": {}}
    assert made["subscription_id"] in await stack.refusal(alone)
    await SUBSCRIPTIONS.under("orders").delete(session, made["subscription_id"])
    await QUEUES.delete(session, "orders")
