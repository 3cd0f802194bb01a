"""Keystone's trusts, with which a server acts for a user who is no longer there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Final, Self

import anyio

from stoker.plugin import Client, Json, NotFound, Refused, Session, Trustee
from stoker_openstack.apis.keystone import Keystone
from stoker_openstack.client import Cloud, Config, Token, segment

_TRUSTS: Final = "/OS-TRUST/trusts"
_SCOPE: Final = (
    "project_id",
    "project_name",
    "system_scope",
    "trust_id",
    "domain_id",
    "domain_name",
)


class KeystoneTrustee(Trustee):
    """The user that this process logs in as. It needs no role in any project."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._own: Config | None = None

    @classmethod
    def create(cls, session: Session) -> Self:
        return cls(session.settings("openstack"))

    async def _login(self) -> Config:
        if self._own is None:
            own = await anyio.to_thread.run_sync(Config.load, self._settings, os.environ)
            if "password" not in own.auth:
                raise Refused("a trustee must log in with a password")
            # The domain of a scope may have stood for the user's too.
            domain = {f"default_{k}": own.auth[k] for k in own.auth.keys() & {*_SCOPE[-2:]}}
            auth = {name: each for name, each in own.auth.items() if name not in _SCOPE}
            self._own = replace(own, auth=auth | domain)
        return self._own

    async def _config(self, connection: Mapping[str, str], trust: Json = None) -> Config:
        """A stack's region must not depend on whether a token or a trust is used."""
        own, config = await self._login(), Config.without_login(connection)
        config = replace(config, cacert=config.cacert or own.cacert)
        if trust is None:
            return config
        return replace(config, auth_url=own.auth_url, auth={**own.auth, "trust_id": trust["id"]})

    async def accept(self, caller: Mapping[str, Json], earlier: Json) -> Json:
        own, about = await self._login(), caller["token_info"]["token"]
        terms = {
            "trustor": about["user"]["id"],
            "trustee": own.auth.get("user_id") or own.auth.get("username"),
            "roles": sorted(each["id"] for each in about["roles"]),
        }
        config = await self._config(caller["connection"])
        async with Cloud.from_token(caller["token"], caller["token_info"], config=config) as cloud:
            if earlier and earlier["terms"] == terms:
                with suppress(NotFound):
                    await Keystone(cloud).get(f"{_TRUSTS}/{segment(earlier['id'])}")
                    return earlier
            async with Cloud(own) as itself:
                trustee = (await itself.token()).user_id
            trust = {
                "trustor_user_id": terms["trustor"],
                "trustee_user_id": trustee,
                "project_id": about["project"]["id"],
                "roles": [{"id": each} for each in terms["roles"]],
                "impersonation": True,  # a key pair belongs to a user
                "allow_redelegation": True,  # Aodh makes a trust of its own for a `trust+` URL
            }
            made = await Keystone(cloud).post(_TRUSTS, {"trust": trust})
        return {"id": made["trust"]["id"], "terms": terms}

    async def client(self, caller: Mapping[str, Json], trust: Json) -> Client | None:
        token = Token.parse(caller["token"], caller["token_info"]) if caller.get("token") else None
        if token and token.user_id != trust["terms"]["trustor"]:
            return None  # a user must not gain another's rights when the token runs out
        return Cloud(await self._config(caller["connection"], trust), token=token)

    async def release(self, caller: Mapping[str, Json], trust: Json) -> None:
        async with Cloud(await self._config(caller["connection"], trust)) as cloud:
            await Keystone(cloud).delete(f"{_TRUSTS}/{segment(trust['id'])}")
