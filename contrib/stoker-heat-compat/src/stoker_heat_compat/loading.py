"""Configures Heat as a library, and collects the classes of its own and its plugins' types."""

from __future__ import annotations

import functools
import importlib.metadata
import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from heat.common import config as _options  # noqa: F401 (importing it registers them)
from heat.common import plugin_loader
from heat.engine import plugin_manager, resources
from oslo_config import cfg
from stoker.plugin import Refused, did_you_mean

ENTRY_POINTS: Final = "stoker_heat_compat"
_SETTINGS: Final = ("plugin_dirs", "config_file")
_LOCK: Final = threading.Lock()


def load(settings: Mapping[str, str]) -> Mapping[str, Any]:
    """Return Heat's classes by type name. A plugin's class takes the place of Heat's own."""
    for name in sorted(settings.keys() - {*_SETTINGS}):
        raise Refused(f'there is no setting "heat_compat.{name}" {did_you_mean(name, _SETTINGS)}')
    folders = [each.strip() for each in settings.get("plugin_dirs", "").split(",") if each.strip()]
    with _LOCK:
        _configure(settings.get("config_file", ""))
        return _classes(tuple(folders))


@functools.cache
def _configure(config_file: str) -> None:
    """Heat's options are the process's. No file is read but the one that is named."""
    for name in ("heat", "neutronclient"):  # or else their warnings would be printed
        logging.getLogger(name).addHandler(logging.NullHandler())
    files = [config_file] if config_file else []
    try:
        cfg.CONF([], project="heat", default_config_files=files, default_config_dirs=[])
    except cfg.Error as error:
        raise Refused(f"cannot read heat_compat.config_file: {error}") from None
    cfg.CONF.set_override("plugin_dirs", [])
    cfg.CONF.set_override("environment_dir", str(Path(__file__).with_name("no-environment")))
    resources.initialise()


@functools.cache
def _classes(folders: tuple[str, ...]) -> Mapping[str, Any]:
    environment = resources.global_env()
    found = {name: environment.get_class(name) for name in environment.get_types()}
    for folder in folders:
        if not Path(folder).is_dir():
            raise Refused(f'heat_compat.plugin_dirs names "{folder}", which is no folder')
    try:
        for module in _plugin_modules(folders):
            found |= _mapping(module, "available_resource", "resource")
            for name, constraint in _mapping(module, "constraint").items():
                environment.register_constraint(name, constraint)
    except Exception as error:
        raise Refused(f"a plugin for Heat failed to load: {error!r}") from error
    return found


def _plugin_modules(folders: tuple[str, ...]) -> list[Any]:
    # Plugins import each other as parts of `heat.engine.plugins`, which Heat has left empty.
    package = plugin_loader.create_subpackage(list(folders), "heat.engine")
    modules = [*plugin_loader.load_modules(package)]
    for point in importlib.metadata.entry_points(group=ENTRY_POINTS):
        modules.append(module := point.load())
        modules += plugin_loader.load_modules(module) if hasattr(module, "__path__") else ()
    return modules


def _mapping(module: Any, *kinds: str) -> dict[str, Any]:
    return dict(plugin_manager.PluginMapping(list(kinds)).load_from_module(module))
