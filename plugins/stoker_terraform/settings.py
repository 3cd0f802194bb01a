"""The settings of the section `terraform`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Final

from stoker.plugin import Invalid, Session, did_you_mean

SECTION: Final = "terraform"
_NAMES: Final = ("providers", "cache", "environment")
_HARMLESS: Final = ("PATH", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES: Final = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


def check_names(settings: Mapping[str, str]) -> None:
    for name in sorted(settings.keys() - {*_NAMES}):
        hint = did_you_mean(name, _NAMES) or f"there are {', '.join(_NAMES)}"
        raise Invalid(f"there is no setting {SECTION}.{name}", hint=hint)


def own_folder() -> Path:
    """Return the folder into which providers are fetched."""
    return _home("XDG_DATA_HOME", ".local/share") / "providers"


def provider_folders(settings: Mapping[str, str]) -> list[Path]:
    """Return the folders in which to look for a provider, in order."""
    named = filter(None, settings.get("providers", "").split(os.pathsep))
    folders = [Path(each).expanduser().absolute() for each in named]
    for each in folders:
        if not each.is_dir():
            raise Invalid(f"the setting {SECTION}.providers names {each}, which is no folder")
    return [*folders, own_folder()]


def cache_folder(settings: Mapping[str, str]) -> Path:
    if named := settings.get("cache"):
        return Path(named).expanduser().absolute()
    return _home("XDG_CACHE_HOME", ".cache") / "terraform"


def usual_variables(session: Session | None = None) -> dict[str, str]:
    """Return the variables that every provider gets. A proxy's URL may hold a password."""
    names = _HARMLESS + (_PROXIES if session and session.may_use_host_credentials else ())
    return {name: os.environ[name] for name in names if name in os.environ}


def chosen_variables(session: Session) -> dict[str, str]:
    """Return the variables that the operator passes on to providers, such as credentials."""
    patterns = session.settings(SECTION).get("environment", "").replace(",", " ").split()
    if not (patterns and session.may_use_host_credentials):
        return {}
    names = (name for name in os.environ if any(fnmatchcase(name, each) for each in patterns))
    return {name: os.environ[name] for name in sorted(names)}


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{default}"), "stoker")  # noqa: PTH111
