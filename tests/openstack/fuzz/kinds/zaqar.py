"""Zaqar's kinds. No message is ever posted, so no subscriber is called."""

import json

from stoker_openstack.apis.zaqar import QUEUES, SUBSCRIPTIONS, Zaqar
from tests.openstack.fake.zaqar import FakeZaqar
from tests.openstack.fuzz.kinds import mistral
from tests.openstack.fuzz.kinds.base import (
    KEYS,
    Family,
    Kind,
    Listing,
    Prop,
    draw_name,
    ref,
    required,
)

_QUEUE = required(ref("queue"))
_TTL = Prop([3600, 86400], 0.3)
_OPTIONS = ("options",)

KINDS = {
    "queue": Kind(
        "OS::Zaqar::Queue",
        {"name": Prop(draw_name, 0.6), "metadata": Prop(KEYS, 0.5, default={})},
        brings={"subscription": 0.6},
    ),
    "subscription": Kind(
        "OS::Zaqar::Subscription",
        {
            "queue_name": _QUEUE,
            "subscriber": required(
                ["http://a.example/", "https://b.example/", "trust+https://b.example/"]
            ),
            "ttl": _TTL,
            "options": Prop([{"post_data": "{}"}, {"post_data": "[]"}], 0.3, default={}),
        },
        weight=1.5,
        claims=lambda design, key, own: [
            ("subscriber", own["queue_name"]["ref"], own["subscriber"])
        ],
        vanishing=("subscription",),
    ),
    "mistral_trigger": Kind(
        "OS::Zaqar::MistralTrigger",
        {
            "queue_name": _QUEUE,
            "workflow_id": required(ref("workflow"), sets=_OPTIONS),
            "input": Prop(mistral.INPUT, 0.3, default={}, sets=_OPTIONS),
            "params": Prop([{"env": {"a": 1}}, {"env": {"a": 2}}], default={}, sets=_OPTIONS),
            "ttl": _TTL,
        },
        claims=lambda design, key, own: [("trigger", own["queue_name"]["ref"])],
        vanishing=("subscription",),
    ),
}


async def _more_of_subscription(project, subscription):
    """A trigger's data names its workflow, which may have a generated name."""
    options = dict(subscription["options"])
    if "post_data" in options:
        options["post_data"] = json.loads(options["post_data"])
    return {"options": options}


LISTINGS = [
    Listing(
        QUEUES,
        repeats=("href",),
        generated=("name",),
        more=lambda project, queue: QUEUES.show(project.session, queue["name"]),
    ),
    Listing(
        SUBSCRIPTIONS,
        under=QUEUES,
        repeats=("age",),
        generated=("trust_id",),
        more=_more_of_subscription,
    ),
]
FAMILY = Family(Zaqar, KINDS, LISTINGS, (FakeZaqar,))
