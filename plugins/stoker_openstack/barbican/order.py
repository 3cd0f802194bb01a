"""Orders, with which Barbican generates secrets."""

from __future__ import annotations

from contextlib import suppress
from shlex import quote
from typing import Final, Literal

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    NotFound,
    Peer,
    Proposal,
    Session,
    Unhealthy,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.barbican import CONTAINERS, ORDERS, SECRETS, ContainerRef, secrets_in
from stoker_openstack.barbican.base import BarbicanResource, Expiration, others_containers, text_of
from stoker_openstack.marks import InMetadata

_OF_KEYS: Final = ("algorithm", "bit_length", "mode", "payload_content_type", "expiration")
_TAKEN: Final = {
    "key": _OF_KEYS,
    "asymmetric": (*_OF_KEYS, "pass_phrase"),
    "certificate": (
        *("request_type", "subject_dn", "source_container_ref"),
        *("ca_id", "profile", "request_data"),
    ),
}
_PARTS: Final = ("public_key", "private_key", "certificate", "intermediates")


class Order(BarbicanResource):
    """A key, a key pair or a certificate that Barbican generates. It is deleted with the order."""

    type: Literal["key", "asymmetric", "certificate"] = prop("What to generate.")
    algorithm: str | None = prop("A key's algorithm, such as aes or rsa.", default=None)
    bit_length: int | None = prop("A key's length in bits.", default=None)
    mode: str | None = prop("The algorithm's mode, such as cbc.", default=None)
    payload_content_type: str | None = prop("A key's media type.", default=None)
    expiration: Expiration | None = prop("When Barbican drops a key, in ISO 8601.", default=None)
    pass_phrase: str | None = prop(
        "What a private key is encrypted with.", default=None, secret=True
    )
    request_type: Literal["stored-key", "simple-cmc", "custom"] | None = prop(
        "How a certificate is requested.", default=None
    )
    subject_dn: str | None = prop("The certificate's subject.", default=None)
    source_container_ref: ContainerRef | None = prop("The key pair to certify.", default=None)
    ca_id: str | None = prop("The authority to ask.", default=None)
    profile: str | None = prop("That authority's profile.", default=None)
    request_data: str | None = prop("A certificate signing request.", default=None)

    attributes = {
        "status": Attribute("Its state, such as ACTIVE."),
        "order_ref": Attribute("Its URL."),
        "secret_ref": Attribute("The URL of the key."),
        "container_ref": Attribute("The URL of the key pair's or the certificate's container."),
        "public_key": Attribute("The pair's public key.", live=True),
        "private_key": Attribute("The pair's private key.", live=True, secret=True),
        "certificate": Attribute("The certificate.", live=True),
        "intermediates": Attribute("The certificates of its chain.", live=True),
    }

    collection = ORDERS
    mark = InMetadata("meta", is_filter=False)
    # Barbican ignores "pass_phrase", and then leaves the key unencrypted.
    api_names = {"type": None, "pass_phrase": "passphrase", "source_container_ref": "container_ref"}
    defers_live = True

    def validate(self) -> None:
        for name in dump(self):
            if name not in ("name", "type", *_TAKEN[self.type]) and getattr(self, name):
                raise Invalid(f'an order of the type "{self.type}" does not take this', name)
        if self.type != "certificate" and not (self.algorithm and self.bit_length):
            raise Invalid('a key needs "algorithm" and "bit_length"', "type")
        if self.profile and not self.ca_id:
            raise Invalid('needs "ca_id"', "profile")

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"type": self.type, "meta": super().body(ctx)}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        try:
            for ref in (await self._generated(ctx, live)).values():
                await SECRETS.show(ctx, ref)
        except NotFound:
            raise Unhealthy(
                f"what it generated is gone; apply with --replace {quote(ctx.path)}"
            ) from None
        # Barbican respells the time, and drops a key when it comes.
        meta = {key: each for key, each in live["meta"].items() if key != "expiration"}
        return await super().properties_of(ctx, meta) | {"type": live["type"]}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        return await super().has_already(ctx, name, live["meta"], proposal)

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        values = await super().attributes_of(ctx, live)
        if ctx.action is Action.CHECK and live.get("container_ref"):
            with suppress(NotFound):
                held = secrets_in(await CONTAINERS.show(ctx, live["container_ref"]))
                values |= {name: await text_of(ctx, held[name]) for name in _PARTS if name in held}
        return values

    async def _generated(self, ctx: Session, live: Json) -> dict[str, str]:
        """Return its secrets by name. A certificate's private key is not one of them."""
        if not live.get("container_ref"):
            return {"key": live["secret_ref"]} if live.get("secret_ref") else {}
        held = secrets_in(await CONTAINERS.show(ctx, live["container_ref"]))
        own = ("certificate", "intermediates") if live["type"] == "certificate" else held
        return {name: ref for name, ref in held.items() if name in own}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live, secrets = await ORDERS.show(ctx, current.id), {}
        with suppress(NotFound):
            secrets = await self._generated(ctx, live)
        return await others_containers(ctx, proposal, secrets.values(), live.get("container_ref"))

    async def handle_delete(self, ctx: Context) -> None:
        live = await self.read(ctx)
        with suppress(NotFound):  # an earlier call got as far as the container
            for ref in (await self._generated(ctx, live)).values():
                with suppress(NotFound):
                    await SECRETS.delete(ctx, ref)
            if live.get("container_ref"):
                await CONTAINERS.delete(ctx, live["container_ref"])
        await super().handle_delete(ctx)
