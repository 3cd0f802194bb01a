"""Merges the values and registries of a later environment into those of an earlier one."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.plugin.values import Json
from stoker.template.data import kind_of
from stoker.template.limits import Limits
from stoker.template.parameters import JSON, LIST, STRING, convert

STRATEGIES = ("overwrite", "merge", "deep_merge")


def merge_value(kind: str | None, old: Json, new: Json, deep: bool, limits: Limits) -> Json:
    """Two values of a parameter as one. The `ValueError` says why not, and quotes nothing."""
    if kind is None:  # no template declares it
        return new
    if kind not in (JSON, LIST, STRING):
        raise ValueError(f"the strategy for a {kind} can only be overwrite")
    try:
        old, new = convert(kind, old, limits), convert(kind, new, limits)
    except ValueError as error:
        raise ValueError(f"a value {error}") from None
    if kind != JSON:
        return old + new
    if old and not (isinstance(old, dict) and isinstance(new, dict)):
        raise ValueError(f"only maps merge, and these are {kind_of(old)} and {kind_of(new)}")
    return _merge_maps(old, new, deep) if old else new


def _merge_maps(old: Mapping[str, Json], new: Mapping[str, Json], deep: bool) -> Json:
    merged = dict(old)
    for key, value in new.items():
        if value is None:
            continue
        merged[key] = _merge_deeply(merged.get(key), value) if deep else value
    return merged


def _merge_deeply(old: Json, new: Json) -> Json:
    if not old or type(new) not in (dict, list, str):
        return new
    if kind_of(old) != kind_of(new):
        raise ValueError(f"one key holds {kind_of(old)}, and then {kind_of(new)}")
    return _merge_maps(old, new, deep=True) if isinstance(new, dict) else old + new


def merge_registries(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    """Lay one registry over another, at every level. Null removes a mapping."""
    merged = dict(old)
    for key, value in new.items():
        if isinstance(value, dict):
            earlier = merged.get(key)
            merged[key] = merge_registries(earlier if isinstance(earlier, dict) else {}, value)
        elif value is not None:
            merged[key] = value
        elif key.endswith("*"):
            covered = [
                k for k, v in merged.items() if k.startswith(key[:-1]) and isinstance(v, str)
            ]
            for name in (*covered, key):
                merged.pop(name, None)
        else:
            merged.pop(key, None)
    return merged
