"""Makes a revision of a request, and tells two revisions apart."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from stoker.converge.decide import same
from stoker.converge.differences import difference
from stoker.converge.goal import Goal, Unreadable, off_loop
from stoker.converge.plan import Difference
from stoker.converge.secrets import redact
from stoker.converge.session import Setup
from stoker.converge.site import storable
from stoker.engine.views import RevisionDiff
from stoker.errors import Fault, InvalidInput
from stoker.ledger.records import Revision
from stoker.plugin import Json, ResourceError, did_you_mean
from stoker.template import Environment, Report, Source, Template, parse_template, read_environments
from stoker.template.dialects import DIALECTS


async def compose(
    source: Source,
    parameters: Mapping[str, Json],
    setup: Setup,
    report: Report,
    base: Revision | None = None,
    clear: Collection[str] = (),
) -> Goal:
    """The goal of a request, laid over `base` if it keeps what it does not name."""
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
    _check_sizes(files, setup)
    goal = Goal(Revision(root, files, {}, {}), setup, source)
    try:
        template = await goal.template(root)
    except Unreadable:
        template = None
    stored = Environment.from_json(base.environment) if base else None
    read = partial(read_environments, source, setup.limits, report, template=template, base=stored)
    size = sum(len(source.files.get(name, "")) for name in source.environments)
    environment = await off_loop(size > 8_192, read)

    kept = dict(base.parameters) if base else {}
    for name in _newly_set(environment, stored):  # or the stored value would win in silence
        kept.pop(name, None)
    if template:
        kept = {name: value for name, value in kept.items() if name in template.parameters}
    if clear:
        environment = _cleared(environment, kept, clear, parameters, template, report)
    try:
        given = storable({**kept, **parameters}, "a parameter")
    except ResourceError:
        raise InvalidInput([Fault("a parameter's value is not JSON")]) from None
    goal.environment = environment
    goal.revision = Revision(root, files, environment.to_json(), given)
    return goal


def _check_sizes(files: Mapping[str, str], setup: Setup) -> None:
    limits = setup.limits
    faults = [
        Fault(f'the file "{name}" is {limits.past("file_size")}')
        for name, text in files.items()
        if len(text) > limits.file_size
    ]
    if len(files) > limits.files:
        faults.append(Fault(f"the number of files is {limits.past('files')}"))
    if sum(map(len, files.values())) > limits.total_size:
        faults.append(Fault(f"the size of the files is {limits.past('total_size')}"))
    if faults:
        raise InvalidInput(faults)


def _newly_set(environment: Environment, stored: Environment | None) -> list[str]:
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


def given_values(revision: Revision) -> dict[str, Json]:
    """The root template's parameters that have a value from outside it."""
    environment = Environment.from_json(revision.environment)
    layers = (environment.parameter_defaults, environment.parameters, revision.parameters)
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def _templates(revision: Revision, setup: Setup) -> dict[str, Template]:
    """Those of its files that are templates, whether or not the stack uses them now."""
    texts = revision.files.items()
    likely = ((name, text) for name, text in texts if any(key in text for key in DIALECTS))
    parsed = {name: parse_template(name, text, setup.limits, Report()) for name, text in likely}
    return {name: template for name, template in parsed.items() if template}


def hidden_names(revision: Revision, setup: Setup) -> set[str]:
    templates = _templates(revision, setup).values()
    return {name for each in templates for name, one in each.parameters.items() if one.hidden}


def compare(old_id: str, old: Revision, new_id: str, new: Revision, setup: Setup) -> RevisionDiff:
    import difflib

    hidden: set[str] = set()
    secrets: list[Json] = []
    values: list[dict[str, Json]] = [{}, {}]
    for revision, effective in zip((old, new), values, strict=True):
        given = given_values(revision)
        for file, template in _templates(revision, setup).items():
            for name, each in template.parameters.items():
                default = each.default if each.has_default else None
                if each.hidden:
                    hidden.add(name)
                    secrets += (default, given.get(name))
                if file == revision.template:
                    effective[name] = given.get(name, default)

    files = {}
    for name in sorted({*old.files, *new.files}):
        before, after = (each.files.get(name, "").splitlines() for each in (old, new))
        if old.files.get(name) != new.files.get(name):
            lines = difflib.unified_diff(
                before, after, f"{old_id[:8]}/{name}", f"{new_id[:8]}/{name}", lineterm=""
            )
            files[name] = redact("\n".join(lines), secrets)
    sections = [
        {
            f"{section}.{key}": value
            for section in ("parameter_defaults", "resource_registry")
            for key, value in each.environment.get(section, {}).items()
        }
        for each in (old, new)
    ]
    secret_keys = {f"parameter_defaults.{name}" for name in hidden}
    return RevisionDiff(
        old_id,
        new_id,
        _differences(values[0], values[1], hidden),
        _differences(sections[0], sections[1], secret_keys),
        files,
    )


def _differences(
    old: Mapping[str, Json], new: Mapping[str, Json], secret: Collection[str]
) -> tuple[Difference, ...]:
    return tuple(
        difference(name, old.get(name), new.get(name), name in secret)
        for name in {**old, **new}
        if not same(old.get(name), new.get(name))
    )
