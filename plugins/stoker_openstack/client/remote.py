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
        credential: Fetches the login to use in place of home's.
    """

    def __init__(
        self,
        home: Cloud,
        *,
        region: str | None,
        authority: str | None,
        verify: bool,
        credential: Callable[[], Awaitable[Config]] | None,
    ) -> None:
        def config() -> Config:
            own = home.config
            is_near = not credential and region in (None, own.region)
            if credential:  # the client's own certificate is one too, and is not for another cloud
                own = replace(own, only_project=None, cert=None, key=None)
            return replace(
                own,
                region=region or own.region,
                # These name the home region's services, where each object would seem to be gone.
                services=own.services if is_near else {},
                authority=authority or own.authority,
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
        given = await self._credential()
        self._config = replace(self.config, auth_url=given.auth_url, auth=given.auth)
        return await super()._log_in()


async def is_keystone_of(cloud: Cloud, given: Config) -> bool:
    """Return whether a login goes where a cloud's own does, or to a Keystone of its catalog."""
    listed = (each for each in (await cloud.token()).catalog if each["type"] == "identity")
    urls = [cloud.config.auth_url, *(point["url"] for e in listed for point in e["endpoints"])]
    return login.tokens_url(given.auth_url) in map(login.tokens_url, filter(None, urls))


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
