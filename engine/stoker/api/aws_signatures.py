"""Checks the signatures that guests put on requests to CloudFormation's API."""

from __future__ import annotations

import base64
import hashlib
import hmac
import re
from urllib.parse import quote

from starlette.requests import Request

_VERSION_4 = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/(?P<scope>[^,\s]+),\s*"
    r"SignedHeaders=(?P<headers>[^,\s]+),\s*Signature=(?P<signature>\w+)"
)


def access_key(request: Request) -> str:
    """Return the ID of the key that a request claims to be signed with."""
    header = _VERSION_4.fullmatch(request.headers.get("authorization", ""))
    return header["key"] if header else request.query_params.get("AWSAccessKeyId", "")


def is_signed(request: Request, secret: str) -> bool:
    """Check a GET's signature. Clients differ in whether the host has its port."""
    query, host = dict(request.query_params), request.headers.get("host", "").lower()
    header = _VERSION_4.fullmatch(request.headers.get("authorization", ""))
    given = header["signature"] if header else query.pop("Signature", "")
    pairs = "&".join(
        f"{quote(k, safe='')}={quote(v, safe='-_~')}" for k, v in sorted(query.items())
    )
    for each in {host, host.rpartition(":")[0]}:
        if header:
            signature = _version_4(request, each, pairs, header, secret)
        else:
            text = f"{request.method}\n{each}\n{request.url.path}\n{pairs}"
            signature = base64.b64encode(_mac(secret.encode(), text))
        if hmac.compare_digest(signature, given.encode()):
            return True
    return False


def _version_4(
    request: Request, host: str, pairs: str, header: re.Match[str], secret: str
) -> bytes:
    values = {**request.headers, "host": host}
    signed = "".join(f"{name}:{values.get(name, '')}\n" for name in header["headers"].split(";"))
    parts = (request.method, quote(request.url.path), pairs, signed, header["headers"], _hash(""))
    time, key = values.get("x-amz-date", ""), f"AWS4{secret}".encode()
    for step in header["scope"].split("/"):
        key = _mac(key, step)
    text = "\n".join(("AWS4-HMAC-SHA256", time, header["scope"], _hash("\n".join(parts))))
    return _mac(key, text).hex().encode()


def _mac(key: bytes, text: str) -> bytes:
    return hmac.digest(key, text.encode(errors="replace"), "sha256")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
