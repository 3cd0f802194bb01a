"""Containers, each of which holds some secrets under names."""

from __future__ import annotations

from typing import ClassVar

from stoker.plugin import Attribute, Context, Invalid, Json, Proposal, Session, Struct, dump, prop
from stoker_openstack.apis.barbican import CONTAINERS, SecretRef, secrets_in
from stoker_openstack.barbican.base import BarbicanResource
from stoker_openstack.marks import ByFields


class _Container(BarbicanResource):
    """A container with a property `NAME_ref` for each secret that it can hold."""

    kind: ClassVar[str]

    attributes = {
        "status": Attribute("Its state, such as ACTIVE."),
        "container_ref": Attribute("Its URL."),
        "secret_refs": Attribute("The URL of each of its secrets, by name."),
        "consumers": Attribute("The services that have said that they use it.", live=True),
    }

    collection = CONTAINERS
    mark = ByFields(("name", "type", "secret_refs", "creator_id"), filters=("name",))
    defers_live = True

    def refs(self) -> dict[str, str]:
        """The URL of each of its secrets, by name."""
        given = {key: getattr(self, key) for key in dump(self) if key.endswith("_ref")}
        return {key.removesuffix("_ref"): each for key, each in given.items() if each}

    def validate(self) -> None:
        if len({*self.refs().values()}) < len(self.refs()):
            raise Invalid("a container can hold each secret only once")

    def fields(self) -> dict[str, Json]:
        refs = [{"name": name, "secret_ref": ref} for name, ref in self.refs().items()]
        return {"type": self.kind, "secret_refs": refs} | ({"name": self.name} if self.name else {})

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held, names = secrets_in(live), (key for key in dump(self) if key.endswith("_ref"))
        seen = {key: held.get(key.removesuffix("_ref")) for key in names}
        return await super().properties_of(ctx, live) | seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().attributes_of(ctx, live) | {"secret_refs": secrets_in(live)}


class NamedSecret(Struct):
    """One secret of a container."""

    name: str = prop("Its name in the container.")
    ref: SecretRef = prop("Its URL.")


class GenericContainer(_Container):
    """A set of any secrets. `get_resource` gives its URL."""

    secrets: list[NamedSecret] = prop("What it holds.", default=[])

    kind = "generic"

    def refs(self) -> dict[str, str]:
        return {each.name: each.ref for each in self.secrets}

    def validate(self) -> None:
        if len({each.name for each in self.secrets}) < len(self.secrets):
            raise Invalid("two of them have the same name", "secrets")
        super().validate()

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "secrets":
            return self.refs() == secrets_in(live)
        return await super().has_already(ctx, name, live, proposal)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = [{"name": name, "ref": ref} for name, ref in secrets_in(live).items()]
        secrets = dump(self)["secrets"] if self.refs() == secrets_in(live) else held
        return await super().properties_of(ctx, live) | {"secrets": secrets}


class CertificateContainer(_Container):
    """A certificate with its key and its chain, as an HTTPS listener takes them."""

    certificate_ref: SecretRef = prop("The certificate.")
    private_key_ref: SecretRef | None = prop("Its private key.", default=None)
    private_key_passphrase_ref: SecretRef | None = prop("The key's passphrase.", default=None)
    intermediates_ref: SecretRef | None = prop("The certificates of its chain.", default=None)

    kind = "certificate"


class RSAContainer(_Container):
    """A pair of RSA keys."""

    public_key_ref: SecretRef = prop("The public key.")
    private_key_ref: SecretRef = prop("The private key.")
    private_key_passphrase_ref: SecretRef | None = prop("The latter's passphrase.", default=None)

    kind = "rsa"
