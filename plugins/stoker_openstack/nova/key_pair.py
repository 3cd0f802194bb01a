"""Key pairs."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Literal

import anyio

from stoker.plugin import (
    Attribute,
    Context,
    Json,
    Length,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.keystone import UserId
from stoker_openstack.apis.nova import KEY_PAIRS, Nova
from stoker_openstack.client import Cloud, Rejected
from stoker_openstack.references import name_key
from stoker_openstack.resource import CustomResource
from stoker_openstack.verdicts import are_known


class KeyPair(CustomResource, reference="name"):
    """A public key that servers can be given. With none, a new RSA key is made here."""

    name: Annotated[str, Length(1, 255)] = prop("Its name, which a user can have only once.")
    public_key: str | None = prop("The key, in OpenSSH's format or as a certificate.", default=None)
    save_private_key: bool = prop("Whether a new key's private half is kept.", default=False)
    kind: Literal["ssh", "x509"] | None = prop(
        "Its kind; by default ssh.", name="type", default=None
    )
    user: UserId | None = prop("Whose it is; only an admin may name another.", default=None)

    attributes = {
        "name": Attribute("Its name, which `get_resource` gives too."),
        "public_key": Attribute("The public key."),
        "private_key": Attribute("The private key, if it was kept; else empty.", secret=True),
    }

    def predict(self) -> Mapping[str, Json]:
        return {"name": self.name}

    def provides(self) -> Iterator[str]:
        yield name_key(KEY_PAIRS, self.name)

    def holds(self) -> Iterator[str]:
        yield f"nova:key-pair:{self.name}"

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        [key] = self.holds()
        if not proposal.managed(key):
            await self._require_free_name(ctx)
        return Verdict()

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        """A property that describes the key which is there changes nothing."""
        old = self.stored(proposal)
        live, same = await old._show(ctx, old.name, current.data), set()
        if are_known(proposal, "type") and (self.kind or "ssh") == live["type"]:
            same.add("type")
        if are_known(proposal, "user"):
            user = self.user or (await ctx.client(Cloud).token()).user_id
            same |= {"user"} if user == live["user_id"] else set()
        if are_known(proposal, "public_key", "save_private_key"):
            is_same_key = (self.public_key or live["public_key"]).split() == live[
                "public_key"
            ].split()
            has_private = bool(current.data.get("private_key"))
            lacks_private = self.save_private_key and not (self.public_key or has_private)
            # A private key that is no longer to be kept must not stay in the ledger.
            if is_same_key and not lacks_private and (self.save_private_key or not has_private):
                same |= {"public_key", "save_private_key"}
        return Verdict(changed=proposal.changed - same)

    async def _require_free_name(self, ctx: Session) -> None:
        with suppress(NotFound):
            await self._show(ctx, self.name, {})
            raise Refused(f'a key pair named "{self.name}" exists already')

    async def handle_create(self, ctx: Context) -> str:
        # It can carry no token. It is ours if its name was free, and it then has our key.
        await self._require_free_name(ctx)
        if "public_key" not in ctx.data:
            public, private = self.public_key, None
            if not public:
                public, private = await anyio.to_thread.run_sync(_generate, self.kind, self.name)
            await ctx.save(
                public_key=public, private_key=private if self.save_private_key else None
            )
        await ctx.save(owner=self.user or (await ctx.client(Cloud).token()).user_id)
        body = {"name": self.name, "public_key": ctx.data["public_key"]}
        options = {"type": self.kind, "user_id": self.user}
        body |= {key: each for key, each in options.items() if each}
        # From 2.92 a name may hold "@" and ".".
        await KEY_PAIRS.create(ctx, body, version=await ctx.client(Nova).negotiate("2.92"))
        return self._id()

    async def handle_import(self, ctx: Context) -> None:
        private_key = ctx.data.get("private_key") or ctx.attributes.get("private_key") or None
        live = await self.read(ctx)  # its key tells it from a later one of the same name
        await ctx.save(
            owner=live["user_id"], public_key=live["public_key"], private_key=private_key
        )

    def _id(self) -> str:
        return f"{self.user}/{self.name}" if self.user else self.name

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            held = (await self._show(ctx, self.name, ctx.data))["public_key"]
            if held.strip() == ctx.data.get("public_key", "").strip():
                return self._id()
        return None

    async def handle_delete(self, ctx: Context) -> None:
        try:
            live = await self.read(ctx)
        except NotFound:
            if not (self.user or "owner" in ctx.data):
                ctx.warn("this user has no such key pair; if another user made it, it is left")
            raise
        made = ctx.data.get("public_key") or self.public_key or live["public_key"]
        if made.split()[:2] != live["public_key"].split()[:2]:
            if self.user or "owner" in ctx.data:
                ctx.warn("it is gone, and another key that has taken its name is left")
                return
            raise Refused(
                f'this user\'s key pair "{_name(ctx)}" has another key, so it is not the '
                "stack's; delete the stack as the user who made it"
            )
        await KEY_PAIRS.delete(ctx, _name(ctx), user_id=live["user_id"])

    async def read(self, ctx: Context) -> Json:
        return await self._show(ctx, _name(ctx), ctx.data)

    async def _show(self, session: Session, name: str, data: Mapping[str, Json]) -> Json:
        """Read it from the user who has it, since each user's key pairs have names of their own."""
        nova, path, owner = session.client(Nova), KEY_PAIRS.url(name), data.get("owner")
        try:
            reply = await nova.get(path, version=KEY_PAIRS.version, user_id=self.user or owner)
        except Rejected as error:
            if error.fault.status != 403 or not owner:
                raise
            advice = f"the key pair is the user {owner}'s, so act as that user or as an admin"
            raise Rejected(error.fault, advice) from None
        return reply["keypair"]

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        differs = self.public_key and self.public_key.strip() != live["public_key"].strip()
        return {"name": live["name"]} | ({"public_key": live["public_key"]} if differs else {})

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        public = ctx.data.get("public_key") or (await self.read(ctx))["public_key"]
        private = ctx.data.get("private_key", "")
        return {"name": _name(ctx), "public_key": public, "private_key": private}


def _name(ctx: Context) -> str:
    return ctx.id.rpartition("/")[2]


def _generate(kind: str | None, name: str) -> tuple[str, str]:
    """A public and a private key, as Nova made them until it stopped in version 2.92."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        PublicFormat,
    )

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    if kind != "x509":
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        return public.decode(), private.decode()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name[:64])])
    now = datetime.datetime.now(datetime.UTC)
    ends = now + datetime.timedelta(days=3650)
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(), now, ends
        )
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]), False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM).decode(), private.decode()
