"""Where a cloud is and how to log in, from clouds.yaml, `OS_*` variables and settings."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self

from stoker.plugin import Json, Refused, did_you_mean
from stoker_openstack.client import login

_OPTIONS: Final = (
    *("cloud", "auth_url", "region_name", "interface", "cacert", "cert", "key", "verify"),
    *("insecure", "api_timeout", "concurrency", "poll_interval"),
)
_OF_A_SERVICE: Final = re.compile(
    r"(?P<type>.+?)_(?P<key>endpoint_override|endpoint|interface|region_name|service_type|service_name)"
)
_OLD_NAMES: Final = {
    "tenant_name": "project_name",
    "tenant_id": "project_id",
    "auth_token": "token",
    "default_domain": "default_domain_id",
}
_TRUE: Final = ("true", "yes", "on", "1")
_FALSE: Final = ("false", "no", "off", "0")
_EXCLUSIVE_SETTINGS: Final = (
    {"project_name", "project_id", "system_scope", "trust_id"},
    {"username", "user_id"},
    {"password", "token", "application_credential_secret"},
    {"application_credential_name", "application_credential_id"},
    *(
        {f"{owner}domain_name", f"{owner}domain_id"}
        for owner in ("", "user_", "project_", "default_")
    ),
    {"verify", "insecure"},
)
"""Sets of alternatives. A setting hides the rest of its set in the variables and the files."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """All that is needed to reach one project of one cloud."""

    auth_url: str = ""
    auth: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Credentials and scope, named as under `auth` in clouds.yaml."""
    only_project: str | None = None
    """A login that lands in any other project is refused."""
    region: str | None = None
    interface: str = "public"
    """Several may be listed with commas, the preferred one first."""
    services: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By service type, its own `endpoint`, `interface`, `region_name`, `service_type` and so on."""
    verify: bool = True
    cacert: str | None = None
    authority: str | None = None
    """The PEM text of the only certificate authorities to trust, in place of `cacert`."""
    cert: str | None = None
    key: str | None = None
    timeout: float = 120.0
    """Seconds to wait for a reply."""
    concurrency: int = 10
    """The most requests that are in flight to one service."""
    poll_interval: float = 0.5
    """The least time, in seconds, between two polls of one kind of object."""

    @classmethod
    def load(cls, settings: Mapping[str, str], environ: Mapping[str, str]) -> Self:
        """The settings, over the `OS_*` variables, over the cloud that either of them names.

        It blocks if a cloud is named.
        """
        given = _normalize(settings)
        options = _normalize(
            {name[3:]: text for name, text in environ.items() if name[:3] == "OS_"}
        )
        cloud = given.get("cloud") or options.get("cloud")
        problem = (
            "no OpenStack cloud is set: name a cloud of clouds.yaml with --os-cloud or OS_CLOUD, "
            "or set OS_AUTH_URL"
        )
        if cloud and cloud != options.get("cloud_name", "envvars"):
            from stoker_openstack.client.clouds_yaml import named_cloud

            region = given.get("region_name") or options.get("region_name")
            entry = named_cloud(cloud, region, environ)
            options = _normalize(entry["auth"]) | _normalize(entry) | options
            problem = f'the cloud "{cloud}" has no auth_url'
            if "profile" in entry:
                problem += f', and no file or vendor gives one for its profile "{entry["profile"]}"'
        options = _overlay(options, given)
        credentials = login.setting_names(options.get("auth_type"))
        _refuse_unknown(given, (*credentials, *_OPTIONS))
        if "auth_url" not in options:
            raise Refused(problem)
        return cls._parse(options, credentials)

    @classmethod
    def of_tenant(cls, settings: Mapping[str, str]) -> Self:
        """A login that is wholly in the settings. No variable or credential of the host is read."""
        given = _normalize(settings)
        refused = [
            f'the OpenStack setting "{name}"' for name in given.keys() & {"cloud", "cert", "key"}
        ]
        if not login.is_built_in(given.get("auth_type")):
            refused.append(f'the auth_type "{given["auth_type"]}"')
        if refused:
            raise Refused(
                f"a tenant cannot have {min(refused)}, which may read credentials from the host's "
                "files; give it a Cloud among its clients"
            )
        if "auth_url" not in given:
            raise Refused("a tenant's OpenStack settings need an auth_url and a whole login")
        return cls.load(settings, {})

    @classmethod
    def without_login(cls, settings: Mapping[str, str]) -> Self:
        """How to connect, for a token that is held already. No file or variable is read."""
        blank = {"cloud": "", "auth_type": "", "auth_url": "-"}
        return replace(cls.load({**settings, **blank}, {}), auth_url="", auth={})

    def within(self, project_id: str) -> Self:
        """The same login, in one project. A trust or an application credential may not fit it."""
        return replace(self, auth={**self.auth, "project_id": project_id}, only_project=project_id)

    def of_service(self, types: Sequence[str]) -> dict[str, str]:
        """Return the settings of one service, which may be written under any of its types."""
        own = (self.services.get(kind, {}) for kind in reversed(types))
        return {key: value for settings in own for key, value in settings.items()}

    @classmethod
    def _parse(cls, options: Mapping[str, str], credentials: Collection[str]) -> Self:
        if "/" in options.get("verify", ""):  # the path of the authorities to trust
            options = {"cacert": options["verify"], **options, "verify": "true"}
        region, services = options.get("region_name"), dict[str, dict[str, str]]()
        for name in sorted(options.keys() - credentials):
            if match := _OF_A_SERVICE.fullmatch(name):
                key, value = match["key"].removesuffix("_override"), options[name]
                value = _interfaces(value) if key == "interface" else _in_region(value, region)
                services.setdefault(match["type"].replace("_", "-"), {})[key] = value
        return cls(
            auth_url=_in_region(options["auth_url"], region),
            auth={name: options[name] for name in credentials if name in options},
            region=region,
            interface=_interfaces(options.get("interface", cls.interface)),
            services=services,
            verify=_flag(options, "verify", True) and not _flag(options, "insecure", False),
            cacert=options.get("cacert"),
            cert=options.get("cert"),
            key=options.get("key"),
            timeout=_number(options, "api_timeout", cls.timeout, least=1),
            concurrency=int(_number(options, "concurrency", cls.concurrency, least=1)),
            poll_interval=_number(options, "poll_interval", cls.poll_interval, least=0),
        )


def _normalize(options: Mapping[str, Json]) -> dict[str, str]:
    """Values as text, under today's names. An empty one counts as unset."""
    plain = {
        str(name).lower().replace("-", "_").replace("endpoint_type", "interface"): (
            ",".join(map(str, value)) if isinstance(value, list) else str(value)
        )
        for name, value in options.items()
        if value not in (None, "", []) and not isinstance(value, dict)
    }
    return {new: plain.pop(old) for old, new in _OLD_NAMES.items() if old in plain} | plain


def _overlay(lower: Mapping[str, str], upper: Mapping[str, str]) -> dict[str, str]:
    """An ID beats a name in a login, so one from below would undo a name from above."""
    overridden = {
        name for exclusive in _EXCLUSIVE_SETTINGS if exclusive & upper.keys() for name in exclusive
    }
    return {name: each for name, each in lower.items() if name not in overridden} | dict(upper)


def _refuse_unknown(given: Collection[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known and not _OF_A_SERVICE.fullmatch(name):
            hint = did_you_mean(name, known)
            raise Refused(f'unknown OpenStack setting "{name}"' + (hint and f"; {hint}"))


def _in_region(text: str, region: str | None) -> str:
    return text.replace("{region_name}", region) if region else text


def _interfaces(text: str) -> str:
    names = [each.strip().removesuffix("URL") for each in text.split(",")]
    for name in names:
        if name not in ("public", "internal", "admin"):
            raise Refused(f'the interface must be public, internal or admin, not "{name}"')
    return ",".join(names)


def _flag(options: Mapping[str, str], name: str, default: bool) -> bool:
    text = options.get(name, str(default)).lower()
    if text not in (*_TRUE, *_FALSE):
        raise Refused(f'the OpenStack setting "{name}" must be true or false')
    return text in _TRUE


def _number(options: Mapping[str, str], name: str, default: float, least: float) -> float:
    try:
        number = float(options.get(name, default))
    except ValueError:
        number = math.nan
    if not least <= number < math.inf:
        raise Refused(f'the OpenStack setting "{name}" must be a number, at least {least}')
    return number
