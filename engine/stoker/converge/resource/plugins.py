"""Loads the plugin of a stored row, and brings the row up to date with it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial

from stoker.advice import command
from stoker.catalog.catalog import Unavailable
from stoker.catalog.registry import Unknown
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.secrets import reveals, secrets_of
from stoker.ledger.records import TEMPLATE, Row
from stoker.plugin import Json, Refused, Resource, dump
from stoker.plugin.struct import build, schema_of
from stoker.properties.releases import former_paths, renamed


def class_of(run: RunContext, row: Row) -> type[Resource]:
    """The class of a row's type. The row is brought up to date with the installed plugin."""
    try:
        if run.unavailable and (failure := run.unavailable.get((row.plugin, row.provider))):
            raise failure.with_traceback(None)
        info = run.config.catalog.find(row.plugin, row.provider)
    except Unavailable as error:
        if isinstance(error, Unknown):
            why = f"its plugin is missing ({error})"
            mend = f"it came from {row.provider}; install that, or " if row.provider else ""
        else:
            why, mend = str(error), f"{error.hint or 'mend the plugin'}, or "
        raise Refused(
            f"{why}; {mend}drop the resource from the state with "
            + command("forget", run.stack.name, run.state.path(row))
        ) from None
    cls: type[Resource] = info.cls
    row.plugin = info.identity
    if row.provider != info.provider:
        row.provider = info.provider
        run.state.put(row)
    if row.schema_version != cls.traits.schema_version:
        _upgrade(row, cls)
    elif row not in run.renamed:
        _rename(row, cls)
        run.renamed.add(row)
    return cls


def is_made_by(run: RunContext, row: Row, identity: str, provider: str) -> bool:
    """Whether a row has the given type. If so, it is brought up to date with that type."""
    if row.plugin != identity and run.config.catalog.identity(row.plugin, row.provider) != identity:
        return False
    if identity == TEMPLATE:
        return True
    if row.provider != provider and (row.unhealthy or row.vanished or row.retired):
        return False  # it need not stay with its plugin, so another may take its place
    class_of(run, row)
    return row.provider == provider


async def load_types(run: RunContext) -> None:
    """Have the rows' types that are made on demand made now, off the event loop."""
    for plugin, provider in {(row.plugin, row.provider) for row in run.state.rows.values()}:
        if plugin and run.config.catalog.is_on_demand(plugin):
            try:
                await run.config.catalog.load(plugin, provider)
            except Unavailable as error:  # each row then says why
                run.unavailable[plugin, provider] = error


def instance_of(run: RunContext, row: Row) -> Resource:
    return build(class_of(run, row), row.properties)


def _upgrade(row: Row, cls: type[Resource]) -> None:
    newest = cls.traits.schema_version
    if row.schema_version > newest:
        raise Refused(
            f"it was stored by a newer {row.plugin} (schema {row.schema_version}, and the "
            f"installed one is {newest}); upgrade {row.provider or 'the plugin'}"
        )

    def upgraded(stored: Mapping[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
        values, data = copy.deepcopy((dict(stored), dict(row.data)))
        for version in range(row.schema_version, newest):
            values, data = storable(cls.upgrade(version, values, data), "upgrade")
        return dump(build(cls, renamed(schema_of(cls), values))), data

    data = upgraded(row.properties)[1]
    _convert(row, cls, lambda stored: upgraded(stored)[0])
    row.data, row.schema_version = data, newest


def _rename(row: Row, cls: type[Resource]) -> None:
    schema = schema_of(cls)
    if former_paths(schema) and renamed(schema, row.properties) != row.properties:
        _convert(row, cls, partial(renamed, schema))
    elif not row.properties.keys() <= schema.properties.keys():
        for name, each in schema.properties.items():
            if each.required and name not in row.properties:
                raise Refused(
                    f'it is stored without "{name}", as by a newer {row.plugin} that has renamed '
                    f"that; upgrade {row.provider or 'the plugin'}"
                )


def _convert(
    row: Row, cls: type[Resource], convert: Callable[[Mapping[str, Json]], dict[str, Json]]
) -> None:
    """Pass a row's properties, and all that is kept by their names, through a conversion."""
    properties = convert(row.properties)

    def partly(some: Mapping[str, Json]) -> dict[str, Json]:
        whole = convert({**row.properties, **some})
        return {n: each for n, each in whole.items() if n in some or each != properties.get(n)}

    for field in ("unsure", "drift", "observed"):
        if some := getattr(row, field):
            setattr(row, field, partly(some))
    if row.attempted is not None:
        row.attempted = convert(row.attempted)
    for old, new in former_paths(schema_of(cls)) if row.lookups else ():
        row.lookups = {
            new + key.removeprefix(old) if key.startswith((f"{old}=", f"{old}.")) else key: found
            for key, found in row.lookups.items()
        }
    if row.secret:  # a secret may have moved to another name, and may be encoded there
        changed = {name for name, each in properties.items() if each != row.properties.get(name)}
        has_moved = any(properties.get(name) != row.properties.get(name) for name in row.secret)
        was = secrets_of(row)
        row.mask_whole(changed)
        row.secret = [
            name
            for name, each in properties.items()
            if name in row.secret or (name in changed and (has_moved or reveals(each, was)))
        ]
    row.properties = properties
