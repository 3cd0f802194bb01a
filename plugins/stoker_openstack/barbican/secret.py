"""Secrets whose content the template gives."""

from __future__ import annotations

import base64
from datetime import UTC, datetime
from typing import Annotated, Literal

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Peer,
    Proposal,
    Range,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.barbican import SECRETS, payload
from stoker_openstack.barbican.base import BarbicanResource, Expiration, others_containers, text_of
from stoker_openstack.marks import ByFields

SecretType = Literal["symmetric", "public", "private", "certificate", "passphrase", "opaque"]


class Secret(BarbicanResource):
    """A secret that is kept in Barbican. `get_resource` gives its URL."""

    payload: str | None = prop("What it holds.", default=None, secret=True)
    payload_content_type: Literal["text/plain", "application/octet-stream"] | None = prop(
        "The payload's media type; by default text.", default=None
    )
    payload_content_encoding: Literal["base64"] | None = prop(
        "How a binary payload is written.", default=None
    )
    secret_type: SecretType = prop("What kind of secret it is.", default="opaque")
    expiration: Expiration | None = prop("When Barbican drops it, in ISO 8601.", default=None)
    algorithm: str | None = prop("The algorithm that it is for.", default=None)
    bit_length: Annotated[int, Range(min=0)] | None = prop("Its length in bits.", default=None)
    mode: str | None = prop("The algorithm's mode.", default=None)

    attributes = {
        "status": Attribute("Its state, such as ACTIVE."),
        "decrypted_payload": Attribute(
            "What it holds; in base64 if that is not text.", secret=True, live=True
        ),
    }

    collection = SECRETS
    mark = ByFields(
        ("name", "secret_type", "algorithm", "bit_length", "mode", "creator_id"), filters=("name",)
    )
    defers_live = True

    def validate(self) -> None:
        is_binary = self.payload_content_type == "application/octet-stream"
        if self.payload_content_encoding and not is_binary:
            raise Invalid(
                'only the type "application/octet-stream" takes this', "payload_content_encoding"
            )
        if is_binary and not self.payload_content_encoding:
            raise Invalid('needs "payload_content_encoding: base64"', "payload_content_type")
        if self.payload_content_type and not self.payload:
            raise Invalid('needs a "payload"', "payload_content_type")
        try:
            self._content()
        except ValueError:
            raise Invalid("is not base64", "payload") from None

    def _content(self) -> bytes:
        """What Barbican stores, which drops the white space around a text."""
        text = (self.payload or "").strip()
        return base64.b64decode(text) if self.payload_content_encoding else text.encode()

    def fields(self) -> dict[str, Json]:
        return ({"payload_content_type": "text/plain"} if self.payload else {}) | super().fields()

    async def find_created(self, ctx: Context) -> str | None:
        """A secret has no room for a token, so it must also hold the same payload."""
        if (id := await super().find_created(ctx)) is None:
            return None
        return (
            id
            if (await payload(ctx, await SECRETS.show(ctx, id)) or b"") == self._content()
            else None
        )

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "payload_content_type":
            kind = self.fields().get(name)
            return bool(kind == live.get("content_types", {}).get("default"))
        if name == "payload" and self.payload:
            return await payload(ctx, live) == self._content()
        if name == "expiration" and self.expiration:
            return _instant(self.expiration) == _instant(live[name])
        return await super().has_already(ctx, name, live, proposal)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        if self.expiration and _instant(self.expiration) == _instant(live["expiration"]):
            seen["expiration"] = self.expiration
        if self.payload:
            is_same = await payload(ctx, live) == self._content()
            seen["payload"] = self.payload if is_same else await text_of(ctx, ctx.id)
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = await text_of(ctx, ctx.id) if ctx.action is Action.CHECK else None
        return {"status": live["status"], "decrypted_payload": held}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await others_containers(ctx, proposal, [current.id])


def _instant(text: str | None) -> datetime | str | None:
    """Barbican gives a time back in UTC, and may drop the fraction of its second."""
    try:
        time = datetime.fromisoformat((text or "").strip()).replace(microsecond=0)
    except ValueError:
        return text
    return time if time.tzinfo else time.replace(tzinfo=UTC)
