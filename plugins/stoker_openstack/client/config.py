"""Where a cloud is and how to log in, from clouds.yaml, `OS_*` variables and settings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final, Self

from stoker.plugin import Json, Refused, did_you_mean

_CREDENTIALS: Final = (
    *("username", "user_id", "password", "user_domain_name", "user_domain_id", "token"),
    *("application_credential_id", "application_credential_name", "application_credential_secret"),
    *("project_name", "project_id", "project_domain_name", "project_domain_id"),
    *("domain_name", "domain_id", "default_domain_name", "default_domain_id"),
    *("system_scope", "trust_id", "auth_type"),
)
_OPTIONS: Final = (
    *("cloud", "auth_url", "region_name", "interface", "cacert", "cert", "key", "verify"),
    *("insecure", "api_timeout", "concurrency", "poll_interval"),
)
_OLD_NAMES: Final = {
    "tenant_name": "project_name",
    "tenant_id": "project_id",
    "endpoint_type": "interface",
    "default_domain": "default_domain_id",
}
_OVERRIDE: Final = "_endpoint_override"
_FROM_VARIABLES: Final = "envvars"
"""The name that other clients give the cloud that `OS_*` describes."""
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
"""Sets of alternative settings. Giving one in a higher layer hides the rest in lower layers."""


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
    endpoints: Mapping[str, str] = field(default_factory=dict)
    """URLs by service type, which take the place of the catalog's."""
    verify: bool = True
    cacert: str | None = None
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
        """The settings, over the cloud that they or `OS_CLOUD` name, or else over `OS_*`."""
        given = _normalize(settings)
        for name in given:
            if name not in (*_CREDENTIALS, *_OPTIONS) and not name.endswith(_OVERRIDE):
                hint = did_you_mean(name, (*_CREDENTIALS, *_OPTIONS))
                raise Refused(f'unknown OpenStack setting "{name}"' + (hint and f"; {hint}"))
        variables = _normalize(
            {name[3:]: text for name, text in environ.items() if name[:3] == "OS_"}
        )
        if (cloud := given.get("cloud") or variables.get("cloud")) and cloud != _FROM_VARIABLES:
            # The other variables may be left from another cloud, and must not leak into this one.
            region = given.get("region_name") or variables.get("region_name")
            options = _named_cloud(cloud, region, environ)
            is_application = any(name.startswith("application_credential_") for name in options)
            secret = "application_credential_secret" if is_application else "password"
            if secret in variables and not options.keys() & {secret, "token"}:
                options[secret] = variables[secret]
            return cls._parse(_overlay(options, given), f'the cloud "{cloud}" has no auth_url')
        advice = "name a cloud of clouds.yaml with --os-cloud or OS_CLOUD, or set OS_AUTH_URL"
        return cls._parse(_overlay(variables, given), f"no OpenStack cloud is set: {advice}")

    @classmethod
    def of_tenant(cls, settings: Mapping[str, str]) -> Self:
        """A login that is wholly in the settings. No variable or credential of the host is read."""
        given = _normalize(settings)
        for name in ("cloud", "cert", "key"):
            if name in given:
                raise Refused(
                    f'a tenant cannot have the OpenStack setting "{name}", which reads credentials '
                    "from the host's files; give it a Cloud among its clients"
                )
        if "auth_url" not in given:
            raise Refused("a tenant's OpenStack settings need an auth_url and a whole login")
        return cls.load(settings, {})

    @classmethod
    def without_login(cls, settings: Mapping[str, str]) -> Self:
        """How to connect, for a token that is held already. No file or variable is read."""
        return replace(
            cls.load({**settings, "cloud": "", "auth_url": "-"}, {}), auth_url="", auth={}
        )

    def within(self, project_id: str) -> Self:
        """The same login, in one project. A trust or an application credential may not fit it."""
        return replace(self, auth={**self.auth, "project_id": project_id}, only_project=project_id)

    @classmethod
    def _parse(cls, options: Mapping[str, str], if_no_url: str) -> Self:
        if "auth_url" not in options:
            raise Refused(if_no_url)
        interface = options.get("interface", cls.interface).removesuffix("URL")
        if interface not in ("public", "internal", "admin"):
            raise Refused(f'the interface must be public, internal or admin, not "{interface}"')
        if "/" in options.get("verify", ""):  # the path of the authorities to trust
            options = {"cacert": options["verify"], **options, "verify": "true"}
        return cls(
            auth_url=options["auth_url"],
            auth={name: options[name] for name in _CREDENTIALS if name in options},
            region=options.get("region_name"),
            interface=interface,
            endpoints={
                name.removesuffix(_OVERRIDE).replace("_", "-"): url
                for name, url in options.items()
                if name.endswith(_OVERRIDE)
            },
            verify=_flag(options, "verify", True) and not _flag(options, "insecure", False),
            cacert=options.get("cacert"),
            cert=options.get("cert"),
            key=options.get("key"),
            timeout=_number(options, "api_timeout", cls.timeout, least=1),
            concurrency=int(_number(options, "concurrency", cls.concurrency, least=1)),
            poll_interval=_number(options, "poll_interval", cls.poll_interval, least=0),
        )


def _normalize(options: Mapping[str, Json]) -> dict[str, str]:
    """Plain values as text, under today's names. An empty one counts as unset."""
    plain = {
        str(name).lower().replace("-", "_"): str(value)
        for name, value in options.items()
        if value not in (None, "") and not isinstance(value, dict | list)
    }
    return {new: plain.pop(old) for old, new in _OLD_NAMES.items() if old in plain} | plain


def _overlay(lower: Mapping[str, str], upper: Mapping[str, str]) -> dict[str, str]:
    """An ID beats a name in a login, so one from below would undo a name from above."""
    overridden = {
        name for exclusive in _EXCLUSIVE_SETTINGS if exclusive & upper.keys() for name in exclusive
    }
    return {name: each for name, each in lower.items() if name not in overridden} | dict(upper)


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


def _named_cloud(name: str, region: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    path, clouds = _read("clouds", "clouds", "OS_CLIENT_CONFIG_FILE", environ)
    _, secrets = _read("secure", "clouds", "OS_CLIENT_SECURE_FILE", environ)
    if name not in clouds and name not in secrets:
        if path is None:
            folders = ", ".join(map(str, _folders(environ)))
            raise Refused(f'the cloud "{name}" needs a clouds.yaml, and none is in {folders}')
        hint = did_you_mean(name, clouds) or f"it has {', '.join(clouds) or 'none'}"
        raise Refused(f'{path} has no cloud "{name}"; {hint}')
    layers = [each[name] for each in (clouds, secrets) if name in each]
    if profile := str(layers[0].get("profile") or layers[0].get("cloud") or ""):
        _, profiles = _read("clouds-public", "public-clouds", "", environ)
        if profile not in profiles:
            raise Refused(
                f'the profile "{profile}" of the cloud "{name}" is in no clouds-public.yaml'
            )
        layers.insert(0, profiles[profile])

    options: dict[str, str] = {}
    regions: dict[str, Json] = {}
    for layer in layers:
        options = _overlay(options, _flatten(layer))
        for each in layer.get("regions") or ():
            entry = each if isinstance(each, dict) else {"name": each}
            regions[str(entry.get("name"))] = entry.get("values") or {}
    if region := region or options.get("region_name") or next(iter(regions), None):
        options = _overlay(options, _flatten(regions.get(region, {}))) | {"region_name": region}
        if "auth_url" in options:
            options["auth_url"] = options["auth_url"].replace("{region_name}", region)
    return options


def _flatten(entry: Mapping[str, Json]) -> dict[str, str]:
    if isinstance(preferred := entry.get("interface"), list):
        entry = {**entry, "interface": next(iter(preferred), None)}
    return _normalize(entry) | _normalize(entry.get("auth") or {})


def _folders(environ: Mapping[str, str]) -> list[Path]:
    home = Path(environ.get("HOME") or Path.home())
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    folders = [Path.cwd(), config / "openstack", home / ".config/openstack", Path("/etc/openstack")]
    return list(dict.fromkeys(folders))


def _read(
    stem: str, section: str, variable: str, environ: Mapping[str, str]
) -> tuple[Path | None, dict[str, Json]]:
    """The first such file on the search path, and the clouds in it."""
    import yaml

    places = (
        folder / f"{stem}.{suffix}"
        for folder in _folders(environ)
        for suffix in ("yaml", "yml", "json")
    )
    try:
        named = environ.get(variable)
        path = Path(named).expanduser() if named else next(filter(Path.is_file, places), None)
        if path is None:
            return None, {}
        document = _as_written(path.read_bytes()) or {}
    except OSError as error:
        raise Refused(f"cannot read {error.filename}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise Refused(f"{path}{f':{mark.line + 1}' if mark else ''}: this is not YAML") from None
    clouds = document.get(section) or {} if isinstance(document, dict) else None
    if not isinstance(clouds, dict) or not all(map(_is_cloud, clouds.values())):
        raise Refused(f'{path}: "{section}" must be a map of clouds, each with a map under "auth"')
    return path, {str(name): each or {} for name, each in clouds.items()}


def _as_written(data: bytes) -> Json:
    """YAML whose scalars stay text, or else the password 0123 would be sent as 83."""
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    for kind in ("bool", "int", "float", "timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", lambda _, node: node.value)
    return yaml.load(data, Loader)


def _is_cloud(entry: Json) -> bool:
    if not isinstance(entry, dict):
        return entry is None
    regions = entry.get("regions") or []
    return (
        isinstance(entry.get("auth") or {}, dict)
        and isinstance(regions, list)
        and all(_is_cloud(each.get("values")) for each in regions if isinstance(each, dict))
    )
