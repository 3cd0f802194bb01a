"""Heat's HTTP API, Orchestration v1, over an `Engine`. It needs the extra `stoker[api]`.

Start with `app`, which authenticates each request and passes it to a handler as a `call.Call`. The
handlers are in `routes` and `software`. `access`, `keystone` and `peers` decide who a caller is.
`inputs`, `goal`, `addresses` and `listing` read a request, and `encoding` and `errors` write the
response.
"""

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
