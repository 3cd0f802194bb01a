"""Heat's HTTP API, Orchestration v1, over an `Engine`. It needs the extra `stoker[api]`."""

from stoker.api.access import Authenticator, Identity, Loopback, StaticTokens
from stoker.api.app import Api, Terms
from stoker.api.errors import Refusal
from stoker.api.keystone import Keystone

__all__ = [
    "Api",
    "Authenticator",
    "Identity",
    "Keystone",
    "Loopback",
    "Refusal",
    "StaticTokens",
    "Terms",
]
