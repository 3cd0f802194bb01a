"""Builds Keystone's login request, and parses its reply. It does no I/O."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final, Self

from stoker.plugin import Json, Refused

SECRETS: Final = ("password", "token", "application_credential_secret")
_CREDENTIALS: Final = (
    *("username", "user_id", "password", "user_domain_name", "user_domain_id", "token"),
    *("application_credential_id", "application_credential_name", "application_credential_secret"),
    *("project_name", "project_id", "project_domain_name", "project_domain_id"),
    *("domain_name", "domain_id", "default_domain_name", "default_domain_id"),
    *("system_scope", "trust_id", "auth_type"),
)
_METHODS: Final = {
    "password": "password",
    "token": "token",
    "applicationcredential": "application_credential",
}


@dataclass(frozen=True)
class Token:
    """Proof of a login, and what Keystone said about it."""

    value: str = field(repr=False)
    catalog: Sequence[Json] = field(repr=False)
    project_id: str = ""
    user_id: str = ""
    domain_id: str = ""
    """Of a token that is scoped to a domain."""
    lifetime: float = math.inf
    """In seconds, by Keystone's clock alone, since ours may differ."""
    is_admin: bool = False
    expires: float = math.inf
    """In seconds since the epoch. Only a token that was issued to another needs this."""

    @classmethod
    def parse(cls, value: str, body: Json) -> Self:
        about = body["token"]
        issued, expires = map(datetime.fromisoformat, (about["issued_at"], about["expires_at"]))
        return cls(
            value,
            about.get("catalog", ()),
            project_id=about.get("project", {}).get("id", ""),
            user_id=about["user"]["id"],
            domain_id=about.get("domain", {}).get("id", ""),
            lifetime=(expires - issued).total_seconds(),
            expires=expires.timestamp(),
            is_admin=any(role["name"].lower() == "admin" for role in about.get("roles", ())),
        )

    def region(self, wanted: str | None) -> str:
        """The region to work in: the one that was asked for, or else the only one."""
        if wanted:
            return wanted
        # One Keystone serves all regions, so where it stands says nothing about the others.
        regional = [each for each in self.catalog if each["type"] != "identity"]
        regions = {_region(point) for each in regional for point in each["endpoints"]} - {""}
        if len(regions) > 1:
            names = ", ".join(sorted(regions))
            raise Refused(f"the cloud has several regions; set region_name to one of {names}")
        return regions.pop() if regions else ""

    def endpoint(self, types: Sequence[str], interface: str, region: str, name: str = "") -> str:
        """The catalog's URL for the first of the service types and interfaces that it has."""
        offered = [
            point
            for kind in types
            for each in self.catalog
            if each["type"] == kind and name in ("", each.get("name"))
            for point in each["endpoints"]
        ]
        reachable = [
            point for one in interface.split(",") for point in offered if point["interface"] == one
        ]
        for point in reachable:
            if _region(point) in (region, ""):
                return str(point["url"])
        if reachable and "identity" in types:
            return str(reachable[0]["url"])
        if not self.catalog:
            raise Refused("the login has no service catalog; set project_name or project_id")
        if not offered:
            raise Refused(f'the cloud has no "{types[0]}" service' + (name and f' named "{name}"'))
        places = ", ".join(sorted({f"{each['interface']} in {_region(each)}" for each in offered}))
        raise Refused(f'the "{types[0]}" service is not {interface} in {region}, only {places}')

    def check_override(self, url: str, types: Sequence[str], region: str) -> None:
        """Refuse another region's service, where each object would seem to be gone."""
        regions = {
            _region(point)
            for each in self.catalog
            if each["type"] in types
            for point in each["endpoints"]
            if _unversioned(point["url"]) == _unversioned(url)
        }
        if regions and not regions & {region, ""} and "identity" not in types:
            raise Refused(
                f'the endpoint override for "{types[0]}" is the service of {min(regions)}, but '
                f"this run is in {region}; set region_name, or remove the override"
            )


def _unversioned(url: str) -> str:
    return re.sub(r"(/v\d[\d.]*(/.*)?)?/*$", "", url, count=1).lower()


def _region(endpoint: Json) -> str:
    return str(endpoint.get("region_id") or endpoint.get("region") or "")


def tokens_url(auth_url: str) -> str:
    return re.sub(r"(/v[23](\.\d+)?)?/*$", "", auth_url, count=1) + "/v3/auth/tokens"


def is_built_in(auth_type: str | None) -> bool:
    """Return whether stoker speaks a way to log in. It leaves any other to keystoneauth."""
    return not auth_type or _method_named(auth_type) is not None


def _method_named(auth_type: str) -> str | None:
    return _METHODS.get(auth_type.lower().removeprefix("v3").replace("_", ""))


def setting_names(auth_type: str | None) -> Sequence[str]:
    """Name the credentials that a way to log in takes."""
    if not auth_type or is_built_in(auth_type):
        return _CREDENTIALS
    from stoker_openstack.client import other_logins

    return [*{*_CREDENTIALS, *other_logins.setting_names(auth_type)} - {"auth_url"}]


def method_of(auth: Mapping[str, str]) -> str:
    """Keystone's name for the way to log in."""
    if named := auth.get("auth_type"):
        return _method_named(named) or named
    if "application_credential_secret" in auth:
        return "application_credential"
    return "token" if "token" in auth and "password" not in auth else "password"


def login_request(auth: Mapping[str, str]) -> Json:
    """The body to post; None for a token that is to be used as it is."""
    method = method_of(auth)
    proof: dict[str, Json]
    if method == "application_credential":  # which brings its own scope
        proof = {"secret": _required(auth, "application_credential_secret")}
        if "application_credential_name" in auth and "application_credential_id" not in auth:
            proof |= {"name": auth["application_credential_name"], "user": _user(auth)}
        else:
            proof["id"] = _required(auth, "application_credential_id")
        return {"auth": {"identity": {"methods": [method], method: proof}}}
    scope = _scope(auth)
    if method == "token":
        proof = {"id": _required(auth, "token")}
        if not scope:
            return None
    else:
        proof = {"user": _user(auth) | {"password": _required(auth, "password")}}
    identity = {"identity": {"methods": [method], method: proof}}
    return {"auth": identity | ({"scope": scope} if scope else {})}


def _required(auth: Mapping[str, str], name: str) -> str:
    if name not in auth:
        raise Refused(f"the login needs {name}; set it in clouds.yaml, or as OS_{name.upper()}")
    return auth[name]


def _user(auth: Mapping[str, str]) -> dict[str, Json]:
    if "user_id" in auth:
        return {"id": auth["user_id"]}
    return {"name": _required(auth, "username"), "domain": _domain(auth, "user_")}


def _domain(auth: Mapping[str, str], owner: str) -> dict[str, str]:
    for prefix in (owner, "", "default_"):
        for key in ("id", "name"):
            if value := auth.get(f"{prefix}domain_{key}"):
                return {key: value}
    return {"id": "default"}


def _scope(auth: Mapping[str, str]) -> dict[str, Json]:
    if "trust_id" in auth:
        return {"OS-TRUST:trust": {"id": auth["trust_id"]}}
    if "project_id" in auth:
        return {"project": {"id": auth["project_id"]}}
    if "project_name" in auth:
        return {"project": {"name": auth["project_name"], "domain": _domain(auth, "project_")}}
    if "system_scope" in auth:
        return {"system": {auth["system_scope"]: True}}
    return {"domain": _domain(auth, "")} if auth.keys() & {"domain_id", "domain_name"} else {}
