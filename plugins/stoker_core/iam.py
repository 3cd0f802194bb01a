"""Keys with which a guest's cfn-hup and cfn-init read metadata from `stoker serve`.

They exist only in the ledger. The server checks them, and applies the policies, at each request.
"""

import secrets
from collections.abc import Mapping

from stoker.plugin import Attribute, Context, Invalid, Json, Refused, Resource, prop

_NO_EFFECT = "it has no effect, as in Heat"
_NOT_IN_HEAT = "Heat does not implement it either; replace or remove the key"


class AccessPolicy(Resource, effect_free=True):
    """The resources whose metadata a user's keys may read."""

    allowed: list[str] = prop(
        "The names of resources in this template.", name="AllowedResources", update_allowed=True
    )


class User(Resource, effect_free=True):
    """The owner of access keys. It is no user of the cloud, and cannot log in."""

    policies: list[Json] = prop(
        "Access policies of this template, by name or reference, which must all allow a request. "
        "With none, its keys read the metadata of any resource in the template.",
        name="Policies",
        default=[],
        update_allowed=True,
    )
    path: str | None = prop(
        "Has no effect.", name="Path", default=None, update_allowed=True, deprecated=_NO_EFFECT
    )
    groups: list[Json] | None = prop(
        "Has no effect.", name="Groups", default=None, update_allowed=True, deprecated=_NO_EFFECT
    )
    login: Json = prop(
        "Its password.", name="LoginProfile", default=None, unsupported="it has no user in Keystone"
    )

    async def handle_create(self, ctx: Context) -> str:
        self._warn(ctx)
        return ctx.physical_name

    async def handle_update(self, ctx: Context, old: "User") -> None:
        self._warn(ctx)

    async def handle_import(self, ctx: Context) -> None:
        await ctx.save(**dict.fromkeys(ctx.data))  # Heat's user, which no longer serves

    def _warn(self, ctx: Context) -> None:
        if not all(isinstance(each, str) for each in self.policies):
            ctx.warn("a policy document has no effect, as in Heat; use an OS::Heat::AccessPolicy")


class AccessKey(Resource, effect_free=True):
    """A pair of keys that signs requests for metadata. `Ref` gives the access key's ID."""

    user: str = prop("The user, by reference.", name="UserName")
    serial: Json = prop(
        "A number to rotate it.", name="Serial", default=None, unsupported=_NOT_IN_HEAT
    )
    status: Json = prop("Whether it works.", name="Status", default=None, unsupported=_NOT_IN_HEAT)

    attributes = {
        "UserName": Attribute("Its user."),
        "SecretAccessKey": Attribute("The secret key.", secret=True),
    }

    def predict(self) -> Mapping[str, Json]:
        return {"UserName": self.user}

    async def handle_create(self, ctx: Context) -> str:
        if not ((peer := ctx.peer(self.user)) and isinstance(peer.resource, User)):
            raise Invalid("must be a reference to an AWS::IAM::User of this stack", "UserName")
        access = ctx.token.replace("-", "")
        await self._keep(ctx, access, ctx.data.get("secret_key") or secrets.token_hex(20))
        return access

    async def handle_import(self, ctx: Context) -> None:
        if not (secret := ctx.data.get("secret_key") or ctx.attributes.get("SecretAccessKey")):
            raise Refused("its secret key is not known; make a new key, and give guests that")
        await self._keep(ctx, ctx.id, secret)

    async def _keep(self, ctx: Context, access: str, secret: Json) -> None:
        ctx.index(f"access-key:{access}")
        await ctx.save(secret_key=secret)

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {"UserName": self.user, "SecretAccessKey": ctx.data.get("secret_key")}
