"""Checks a template with no ledger and no service."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from stoker.catalog.catalog import Catalog
from stoker.converge.plan import Edits, Op
from stoker.converge.planner.build import preview
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.fairness import TimeSlicer
from stoker.converge.runtime.isolation import PluginCalls
from stoker.converge.runtime.locks import KeyedSemaphore
from stoker.converge.runtime.session import EngineConfig
from stoker.engine.arguments import check_options
from stoker.engine.revisions import compose
from stoker.engine.views import ResourceInfo, Validation
from stoker.ledger.records import Stack
from stoker.ledger.state import StackState
from stoker.plugin import UNKNOWN, Action, Json
from stoker.plugin.values import MASK
from stoker.template import Environment, Limits, Parameter, Report, Source, Template, Values

Document: TypeAlias = str | Mapping[str, Json]
"""A template or an environment, as text or as data."""


class Inspection(NamedTuple):
    """A validation with the extra detail that Heat's API must return."""

    validation: Validation
    stacks: Mapping[str, tuple[Template, Values]]
    """Each stack's template and parameters, by path. Groups are left out."""
    environment: Environment


def as_source(
    template: Source | Document | None,
    environments: Sequence[Document],
    files: Mapping[str, Document] | None,
) -> Source:
    if not isinstance(template, Source):
        return Source.of(template, environments=environments, files=files or {})
    if environments or files:
        raise TypeError("a Source holds its own environments and files")
    return template


async def validate(
    template: Source | Document,
    *,
    environments: Sequence[Document] = (),
    files: Mapping[str, Document] | None = None,
    parameters: Mapping[str, Json] | None = None,
    catalog: Catalog | None = None,
    limits: Limits | None = None,
) -> Validation:
    """Check a template and all that it nests. One `InvalidInput` lists every fault found."""
    check_options(
        {
            "environments": environments,
            "files": files,
            "parameters": parameters or {},
            "limits": limits,
        }
    )
    source = as_source(template, environments, files)
    found = await inspect(source, parameters or {}, catalog or Catalog(), limits or Limits())
    return found.validation


async def inspect(
    source: Source,
    parameters: Mapping[str, Json],
    catalog: Catalog,
    limits: Limits,
    lenient: bool = False,
) -> Inspection:
    """Validate a source by planning its create, offline and on an empty ledger."""
    config = EngineConfig(catalog, limits, time.time, KeyedSemaphore(), TimeSlicer(), PluginCalls())
    report = Report()
    goal = await compose(source, parameters, config, report)
    goal.lenient = lenient
    run = RunContext(
        StackState(Stack(id="", namespace=config.namespace, name="")),
        config,
    )
    found = await preview(run, goal, report, Edits(), Action.CREATE, validating=True)
    root, graph = await goal.template(goal.revision.template), found.planner.graph
    resources = (
        ResourceInfo(
            s.path, s.type, "INIT_COMPLETE", nested=s.nested, requires=graph.get(s.path, ())
        )
        for s in found.steps
        if s.op in (Op.CREATE, Op.IMPORT)
    )
    validation = Validation(
        root.description,
        {name: _declaration(each) for name, each in root.parameters.items()},
        [dict(group) for group in root.parameter_groups],
        tuple(resources),
        found.warnings,
        tuple(found.planner.lookup_cache.skipped),
        tuple(name for name, value in found.root.values.values.items() if value is UNKNOWN),
    )
    return Inspection(validation, found.planner.bindings, goal.environment)


def _declaration(parameter: Parameter) -> Json:
    default = {"default": MASK if parameter.hidden else parameter.default}
    return {
        "type": parameter.type,
        "label": parameter.label,
        "description": parameter.description,
        "hidden": parameter.hidden,
        "immutable": parameter.immutable,
        "tags": list(parameter.tags),
        "constraints": [str(each) for each in parameter.constraints],
    } | (default if parameter.has_default else {})
