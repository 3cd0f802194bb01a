"""Builds a revision from a request's template, environments and parameters."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from stoker.converge.runtime.context import storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.session import EngineConfig
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.engine.endings import with_kept_endings
from stoker.errors import Fault, InvalidInput
from stoker.ledger.records import Revision, new_id
from stoker.plugin import Json, ResourceError, did_you_mean
from stoker.template import Environment, Limits, Report, Source, Template, read_environments

UNNAMED = "<stored>"
"""The name of an environment whose files are not known, as after an adoption."""


async def compose(
    source: Source,
    parameters: Mapping[str, Json],
    config: EngineConfig,
    report: Report,
    last: Revision | None = None,
    existing: bool = False,
    clear: Collection[str] = (),
) -> Goal:
    """Build a request's goal. With `existing`, what the request omits comes from the last goal."""
    base = last if existing else None
    root = source.template or (base.template if base else None)
    if root is None:
        raise InvalidInput([Fault("there is no template", hint="give one, or keep the existing")])
    # An environment is kept as merged data. Its text may hold secrets that nothing marks as such.
    files = {**(base.files if base else {}), **source.files}
    files = {
        k: v
        for k, v in files.items()
        if k not in source.missing and (k == root or k not in source.environments)
    }
    if root not in files:
        raise InvalidInput([Fault(f'the template "{root}" is not among the files')])
    if faults := size_faults(files, config.limits):
        raise InvalidInput(faults)
    if last:
        keep = partial(
            with_kept_endings, files, last.files, config.limits, is_stripped=source.from_heat_api
        )
        rewritten = await off_loop(sum(map(len, files.values())) > 8_192, keep)
        files |= rewritten
        documents = {k: v for k, v in source.documents.items() if k not in rewritten}
        source = replace(source, documents=documents)
    goal = Goal(Revision(root, files, {}, {}), config, source)
    try:
        template = await goal.template(root)
    except Unreadable:
        template = None
    stored = Environment.from_json(base.environment) if base else None
    read = partial(read_environments, source, config.limits, report, template=template, base=stored)
    size = sum(len(source.files.get(name, "")) for name in source.environments)
    environment = await off_loop(size > 8_192, read)

    kept = dict(base.parameters) if base else {}
    for name in _newly_set(environment, stored):  # a stored value must not override these
        kept.pop(name, None)
    if template:
        kept = {name: value for name, value in kept.items() if name in template.parameters}
    if clear:
        environment = _cleared(environment, kept, clear, parameters, template, report)
    try:
        given = storable({**kept, **parameters}, "a parameter")
    except ResourceError:
        raise InvalidInput([Fault("a parameter's value is not JSON")]) from None
    goal.environment, goal.last = environment, last
    # A file that a failed command has left empty counts as left out.
    filled = (name for name in source.environments if source.files.get(name, "").strip())
    names = [*(environment_names(base) if base else ()), *filled]
    revision = Revision(root, files, environment.to_json(), given, "", list(dict.fromkeys(names)))
    goal.revision = revision._replace(
        salt=_salt(revision, last), secret=last.secret if last else []
    )
    return goal


def environment_names(revision: Revision) -> list[str]:
    """Name a revision's environment files, or give `UNNAMED` if it has only their values."""
    return revision.environments or [UNNAMED] * any(revision.environment.values())


def _salt(revision: Revision, last: Revision | None) -> str:
    """Choose a revision's salt. A stack keeps its salt, so that equal goals have one ID."""
    if last and (last.salt or last.has_same_content(revision)):
        return last.salt
    return new_id()


def size_faults(files: Mapping[str, str], limits: Limits) -> list[Fault]:
    faults = [
        Fault(f'the file "{name}" is {limits.past("file_size")}')
        for name, text in files.items()
        if len(text) > limits.file_size
    ]
    if len(files) > limits.files:
        faults.append(Fault(f"the number of files is {limits.past('files')}"))
    if sum(map(len, files.values())) > limits.total_size:
        faults.append(Fault(f"the size of the files is {limits.past('total_size')}"))
    return faults


def _newly_set(environment: Environment, stored: Environment | None) -> list[str]:
    """Name the parameters that this request's own environments set over a stored one."""
    names = environment.parameters if stored else ()
    return [name for name in names if environment.locate("parameters", name).file]


def _cleared(
    environment: Environment,
    kept: dict[str, Json],
    clear: Collection[str],
    given: Mapping[str, Json],
    template: Template | None,
    report: Report,
) -> Environment:
    """Remove the cleared parameters from `kept`, and return the environment without them."""
    for name in clear:
        kept.pop(name, None)
        if name in given:
            report.error(f'the parameter "{name}" is both given and cleared')
        elif template and name not in template.parameters:
            report.error(
                f'there is no parameter "{name}" to clear',
                hint=did_you_mean(name, template.parameters),
            )
    staying = {name: value for name, value in environment.parameters.items() if name not in clear}
    return replace(environment, parameters=staying)
