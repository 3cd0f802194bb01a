"""Barbican: secrets, containers and orders. Each is known by its URL."""

import base64
import json
import uuid

import httpx

from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

_ACTIVE = {"status": "ACTIVE"}
SECRETS = Kind(
    "/secrets",
    None,
    dict.fromkeys(("name", "algorithm", "bit_length", "mode", "expiration", "payload"))
    | {"secret_type": "opaque", "payload_content_type": None, "payload_content_encoding": None},
    computed=_ACTIVE,
)
CONTAINERS = Kind(
    "/containers",
    None,
    {"name": None, "type": REQUIRED, "secret_refs": []},
    computed=_ACTIVE | {"consumers": []},
)
ORDERS = Kind("/orders", None, {"type": REQUIRED, "meta": REQUIRED}, computed=_ACTIVE)


class FakeBarbican(GenericFake):
    type = "key-manager"
    prefix = "/v1"
    kinds = (SECRETS, CONTAINERS, ORDERS)
    page_size = 2

    def error_body(self, error):
        return {"code": error.status, "title": "Error", "description": error.message}

    def page(self, call, key, items, id_key="id"):
        start = int(call.query.get("offset", 0))
        end = start + self.page_size
        more = {"next": f"{self.url}/v1/{key}?limit=2&offset={end}"} if items[end:] else {}
        return {key: items[start:end], "total": len(items)} | more

    def create_one(self, kind, call):
        name = f"{kind.path[1:-1]}_ref"
        return 201, {name: super().create_one(kind, call)[1][name]}

    def check_write(self, kind, call, wanted, before):
        wanted[f"{kind.path[1:-1]}_ref"] = f"{self.url}/v1{kind.path}/{wanted['id']}"
        wanted["creator_id"] = self.cloud[FakeIdentity].user_ids[call.user]
        if kind is SECRETS and wanted["payload"] is not None:
            if not wanted["payload_content_type"]:
                raise HttpError(400, "'payload_content_type' must also be supplied.")
            wanted["content_types"] = {"default": wanted["payload_content_type"]}
        for each in wanted.get("secret_refs", ()):
            self.lookup("/secrets", each["secret_ref"].rpartition("/")[2])
        if kind is ORDERS and wanted["type"] == "key":
            wanted |= self._generate(call)
        elif kind is ORDERS:
            refs = [{"name": name} | self._generate(call) for name in ("private_key", "public_key")]
            body = {"type": "rsa", "secret_refs": refs}
            wanted |= self.create_one(CONTAINERS, call._replace(body=body))[1]

    def _generate(self, call):
        body = {"payload": f"-----BEGIN {uuid.uuid4()}", "payload_content_type": "text/plain"}
        return self.create_one(SECRETS, call._replace(body=body))[1]

    def present(self, kind, found):
        return json.loads(
            json.dumps({k: v for k, v in found.items() if not k.startswith("payload")})
        )

    def discard(self, path, id):
        super().discard(path, id)
        for each in self.stored["/containers"].values():
            each["secret_refs"] = [
                ref for ref in each["secret_refs"] if id not in ref["secret_ref"]
            ]

    @route("GET", "/secrets/{}/payload")
    def payload(self, call, id):
        secret = self.visible(SECRETS, call, id)
        if call.request.headers["Accept"] != secret["payload_content_type"]:
            raise HttpError(406, "Not Acceptable")
        text = secret["payload"].strip()
        return httpx.Response(
            200, content=base64.b64decode(text) if secret["payload_content_encoding"] else text
        )
