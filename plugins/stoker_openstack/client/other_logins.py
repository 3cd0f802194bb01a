"""Logs in through keystoneauth, for a method that stoker does not speak, such as OpenID Connect.

Every function here blocks.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from keystoneauth1 import exceptions, loading, session
from keystoneauth1.identity.base import BaseIdentityPlugin

from stoker.plugin import Busy, Json, Refused


def setting_names(auth_type: str) -> list[str]:
    return [option.dest for option in _loader(auth_type).get_options()]


def log_in(auth_url: str, auth: Mapping[str, str], **connection: Any) -> tuple[str, Json]:
    """Return a token and Keystone's reply about it. `connection` is for keystoneauth's session."""
    loader, given = _loader(auth["auth_type"]), {**auth, "auth_url": auth_url}
    try:
        plugin = loader.load_from_options_getter(
            lambda option: given.get(option.dest, option.default)
        )
        if not isinstance(plugin, BaseIdentityPlugin):
            raise Refused(f'the auth_type "{auth["auth_type"]}" gives no Keystone token')
        plugin.get_access(session.Session(**connection))
    except exceptions.ClientException as error:
        reason = str(error)
        for option in loader.get_options():
            if (option.secret or option.dest.endswith("secret")) and given.get(option.dest):
                reason = reason.replace(given[option.dest], "******")
        is_passing = isinstance(error, exceptions.ServiceUnavailable | exceptions.GatewayTimeout)
        raise (Busy if is_passing else Refused)(f"cannot log in: {reason}") from None
    state = json.loads(plugin.get_auth_state() or "")
    return state["auth_token"], state["body"]


def _loader(auth_type: str) -> Any:
    try:
        return loading.get_plugin_loader(auth_type)
    except exceptions.NoMatchingPlugin:
        names = ", ".join(sorted(loading.get_available_plugin_names()))
        raise Refused(f'there is no auth_type "{auth_type}"; keystoneauth has {names}') from None
