"""`RemoteCloud`, which reaches another region, or logs in with other credentials."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from stoker.plugin import Refused
from stoker_openstack.client import login
from stoker_openstack.client.cloud import Cloud
from stoker_openstack.client.config import Config
from stoker_openstack.client.login import Token


class RemoteCloud(Cloud):
    """A cloud like `home`, but for what is given.

    Args:
        authority: The PEM text of a certificate authority to trust.
        credential: Fetches a login as JSON, with `auth_type` and `auth` as in clouds.yaml.
    """

    def __init__(
        self,
        home: Cloud,
        *,
        region: str | None,
        authority: str | None,
        verify: bool,
        credential: Callable[[], Awaitable[bytes]] | None,
    ) -> None:
        def config() -> Config:
            own = home.config
            is_near = not credential and region in (None, own.region)
            return replace(
                own,
                region=region or own.region,
                # These name the home region's services, where each object would seem to be gone.
                services=own.services if is_near else {},
                authority=authority,
                verify=own.verify and verify,
            )

        super().__init__(config)
        self._pool = home._pool.fork(lambda: self.config)
        self._home, self._credential = home, credential

    async def token(self) -> Token:
        return await (super().token() if self._credential else self._home.token())

    async def renew(self, stale: Token) -> Token | None:
        return await (super().renew(stale) if self._credential else self._home.renew(stale))

    async def _log_in(self) -> Token:
        assert self._credential
        given = parse_credential(await self._credential())
        # The client's own certificate is a credential too, and is not for another cloud.
        own = replace(self.config, only_project=None, cert=None, key=None)
        self._config = replace(own, auth_url=given.auth_url, auth=given.auth)
        return await super()._log_in()


def parse_credential(text: bytes) -> Config:
    """Read a login. A template chose it, so it may name no file or cloud of the host's."""
    try:
        written = json.loads(text)
        auth_type, auth = str(written["auth_type"]), dict(written["auth"])
        auth_url = auth.pop("auth_url")
    except (ValueError, TypeError, LookupError):
        raise Refused(
            'the credential must be JSON with "auth_type", and an "auth" that has "auth_url"'
        ) from None
    if not login.is_built_in(auth_type):
        raise Refused("the credential must be a password, a token or an application credential")
    if unknown := auth.keys() - {*login.setting_names(None), "tenant_name", "tenant_id"}:
        raise Refused(f'the credential cannot have "{min(unknown)}" in its "auth"')
    return Config.load(auth | {"auth_url": auth_url, "auth_type": auth_type}, {})
