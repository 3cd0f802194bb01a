"""Loads the plugin of a stored row, and checks that this run may use it on that row."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from functools import partial

from stoker.advice import command
from stoker.catalog.catalog import Unavailable
from stoker.catalog.registry import Unknown
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.secrets import redact, secrets_of
from stoker.ledger.records import Row
from stoker.plugin import Json, Refused, Resource, dump
from stoker.plugin.struct import build


def class_of(run: RunContext, row: Row) -> type[Resource]:
    """The class of a row's type. The row is brought to its present identity and schema version."""
    try:
        info = run.config.catalog.find(row.plugin)
    except Unavailable as error:
        if isinstance(error, Unknown):
            why = f"its plugin is missing ({error})"
            mend = f"it came from {row.provider}; install that, or " if row.provider else ""
        else:
            why, mend = str(error), f"{error.hint or 'mend the plugin'}, or "
        raise Refused(
            f"{why}; {mend}drop the resource from the ledger with "
            + command("forget", run.stack.name, run.state.path(row))
        ) from None
    cls: type[Resource] = info.cls
    row.plugin = info.identity
    if row.schema_version != cls.traits.schema_version:
        _upgrade(row, cls)
    return cls


def instance_of(run: RunContext, row: Row) -> Resource:
    return build(class_of(run, row), row.properties)


async def scope_of(run: RunContext, resource: Resource) -> str:
    with run.question_deadline():
        get_scope = partial(resource.get_scope, run.session)
        return str(await run.config.calls.run("get_scope", get_scope))


async def check_scope(run: RunContext, row: Row) -> None:
    """Refuse credentials for another place than the row's, where every 404 would mislead."""
    if row.scope and (scope := await scope_of(run, instance_of(run, row))) != row.scope:
        raise Refused(
            f"it was made in {row.scope}, but this run is in {scope}; "
            "use the credentials of the first"
        )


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
        return dump(build(cls, values)), data

    properties, data = upgraded(row.properties)
    if row.attempted is not None:
        tried = upgraded({**row.properties, **row.unsure})[0]
        row.unsure = {name: each for name, each in tried.items() if each != properties[name]}
        row.attempted = upgraded(row.attempted)[0]
    if row.secret:  # a secret may have moved to another name
        was = secrets_of(row)
        texts = {name: json.dumps(each, ensure_ascii=False) for name, each in properties.items()}
        row.secret = [
            n for n, text in texts.items() if n in row.secret or redact(text, was) != text
        ]
    row.properties, row.data, row.schema_version = properties, data, newest
