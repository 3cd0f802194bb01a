"""Zaqar, which describes queues that do not exist, and makes them when they are used."""

import copy
import uuid

from tests.openstack.fake.service import FakeService, HttpError, route


class FakeZaqar(FakeService):
    type = "messaging"
    prefix = "/v2"
    page_size = 10

    def __init__(self, cloud):
        super().__init__(cloud)
        self.queues = {}
        """The metadata of each, by name."""
        self.subscriptions = {}

    def leftovers(self):
        return [*self.queues, *self.subscriptions]

    def error_body(self, error):
        return {"title": "Error", "description": error.message}

    def dispatch(self, call):
        if call.request.url.path != "/" and "client-id" not in call.request.headers:
            raise HttpError(400, 'The "Client-ID" header is required.')
        if int(call.query.get("limit", 1)) > 20:
            raise HttpError(400, "Limit must be at least 1 and no greater than 20.")
        return super().dispatch(call)

    @route("GET", "/queues")
    def list_queues(self, call):
        queues = [{"name": name, "href": f"/v2/queues/{name}"} for name in sorted(self.queues)]
        if call.query.get("detailed") == "true":
            queues = [each | {"metadata": self.show_queue(call, each["name"])} for each in queues]
        return self.page(call, "queues", queues, "name")

    @route("PUT", "/queues/{}")
    def put_queue(self, call, name):
        if name in self.queues:
            return None
        self.queues[name] = call.body or {}
        return 201, None

    @route("GET", "/queues/{}")
    def show_queue(self, call, name):
        return {"_default_message_ttl": 3600, **self.queues.get(name, {})}

    @route("PATCH", "/queues/{}")
    def patch_queue(self, call, name):
        if name not in self.queues:
            raise HttpError(404, f"Queue {name} does not exist")
        for change in call.body:
            key = change["path"].removeprefix("/metadata/").replace("~1", "/").replace("~0", "~")
            if change["op"] == "add":
                self.queues[name][key] = change["value"]
            elif self.queues[name].pop(key, None) is None and not key.startswith("_"):
                raise HttpError(409, f"Can't remove non-existent object {key}.")
        return self.show_queue(call, name)

    @route("DELETE", "/queues/{}")
    def delete_queue(self, call, name):
        self.queues.pop(name, None)

    @route("POST", "/queues/{}/share")
    def sign(self, call, name):
        return {
            "paths": [f"/v2/queues/{name}/{each}" for each in call.body.get("paths", ["messages"])],
            "methods": sorted(call.body.get("methods", ["GET"])),
            "project": call.project,
            "expires": call.body.get("expires", "2030-01-02T00:00:00"),
            "signature": uuid.uuid4().hex,
        }

    def _of(self, queue, subscriber=None):
        own = [each for each in self.subscriptions.values() if each["source"] == queue]
        return [each for each in own if subscriber in (None, each["subscriber"])]

    @route("GET", "/queues/{}/subscriptions")
    def list_subscriptions(self, call, queue):
        return self.page(call, "subscriptions", self._of(queue))

    @route("POST", "/queues/{}/subscriptions")
    def subscribe(self, call, queue):
        self.queues.setdefault(queue, {})
        if earlier := self._of(queue, call.body["subscriber"]):
            return 201, {"subscription_id": earlier[0]["id"]}
        made = {"id": str(uuid.uuid4()), "source": queue, "options": {}, **call.body}
        if made["subscriber"].startswith("trust+"):
            made["options"].setdefault("trust_id", uuid.uuid4().hex)
        self.subscriptions[made["id"]] = made
        return 201, {"subscription_id": made["id"]}

    @route("GET", "/queues/{}/subscriptions/{}")
    def show_subscription(self, call, queue, id):
        if self.subscriptions.get(id, {}).get("source") != queue:
            raise HttpError(404, f"Subscription {id} does not exist")
        return copy.deepcopy(self.subscriptions[id])

    @route("PATCH", "/queues/{}/subscriptions/{}")
    def patch_subscription(self, call, queue, id):
        self.show_subscription(call, queue, id)
        if "subscriber" in call.body and self._of(queue, call.body["subscriber"]):
            raise HttpError(409, "Such subscription already exists.")
        self.subscriptions[id] |= call.body

    @route("DELETE", "/queues/{}/subscriptions/{}")
    def unsubscribe(self, call, queue, id):
        self.subscriptions.pop(id, None)
