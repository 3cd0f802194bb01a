"""Reads a named cloud with openstacksdk's loader, whose import takes most of a second."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import yaml
from openstack.config import loader
from openstack.exceptions import ConfigException

from stoker.plugin import Json, Refused, did_you_mean, read_text

_LARGEST: Final = 2**20
_TEXT_KEYS: Final = ("password", "secret", "token", "passcode", "name", "_id")


def named_cloud(name: str, region: str | None, environ: Mapping[str, str]) -> dict[str, Json]:
    """Return a cloud's settings, with those of secure.yaml, its profile and its region."""
    try:
        files = _Files(
            config_files=_named_file(environ, "OS_CLIENT_CONFIG_FILE"),
            secure_files=_named_file(environ, "OS_CLIENT_SECURE_FILE"),
            override_defaults={"auth_type": None},
            load_envvars=False,
        )
        if not (path := files.config_filename or files.secure_config_filename):
            folders = ", ".join(dict.fromkeys(loader.CONFIG_SEARCH_PATH))
            raise Refused(f'the cloud "{name}" needs a clouds.yaml, and none is in {folders}')
        if name not in (names := files.get_cloud_names()):
            hint = did_you_mean(name, names) or f"it has {', '.join(names)}"
            raise Refused(f'{path} has no cloud "{name}"; {hint}')
        return dict(files.get_one(name, validate=False, region_name=region).config)
    except OSError as error:
        what = error.filename or f'the profile of the cloud "{name}"'
        raise Refused(f"cannot read {what}: {error.strerror or type(error).__name__}") from None
    except ConfigException as error:
        raise Refused(f'the cloud "{name}" cannot be used: {error}') from None
    except (AttributeError, LookupError, TypeError, ValueError):  # these may quote a password
        raise Refused(
            f'the cloud "{name}" is malformed in clouds.yaml or secure.yaml; it must be a map, '
            'with a map under "auth", and braces may only name its own keys, as in {region_name}'
        ) from None


def _named_file(environ: Mapping[str, str], variable: str) -> list[str] | None:
    if not environ.get(variable):
        return None
    path = Path(environ[variable]).expanduser()
    path.stat()  # the loader would go on to another file, which may mean another cloud
    return [str(path)]


class _Files(loader.OpenStackConfig):
    def _load_yaml_json_file(self, filelist: list[str]) -> Any:
        """Read the first file that exists. The loader's own way logs a broken line, and goes on."""
        for path in map(Path, filelist):
            try:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    return str(path), _parse(path)
            except OSError as error:
                raise Refused(f"cannot read {path}: {error.strerror}") from None
            except (yaml.YAMLError, RecursionError) as error:
                mark = getattr(error, "problem_mark", None)
                line = f":{mark.line + 1}" if mark else ""
                raise Refused(f"{path}{line}: this is not YAML") from None
        return None, None


def _parse(path: Path) -> Json:
    text = read_text(path, _LARGEST)
    # YAML takes all of JSON but a tab, which in JSON can only be blank space.
    return yaml.load(text.replace("\t", " ") if path.suffix == ".json" else text, _Loader)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Keep credentials as they are written, or the password 0123 would be sent as 83."""
        for key, value in node.value:
            is_scalar = isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null")
            if is_scalar and str(key.value).endswith(_TEXT_KEYS):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)
