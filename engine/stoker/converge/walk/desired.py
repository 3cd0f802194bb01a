"""Turns an evaluated definition into a `Desired`: coerces, translates and validates its values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from stoker.converge.runtime.secrets import redact
from stoker.converge.walk.decide import Desired
from stoker.converge.walk.goal import Goal, ResolvedType
from stoker.converge.walk.lookups import LookupCache, ResourceLookups
from stoker.converge.walk.stack_outputs import with_outputs
from stoker.converge.walk.stacks import EvaluatedSpec, Spec, StackContext
from stoker.converge.walk.values import ObjectValue, Ordered
from stoker.errors import Fault, Location
from stoker.plugin import UNKNOWN, Json, Refused, Struct, dig
from stoker.plugin.schema import Shape
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import MASK
from stoker.properties.pipeline import Prepared, Problem, prepare
from stoker.secrecy import Secrecy, Secrets, converted, secret_parts
from stoker.template import EvaluationError, Report, Template, Values, bind_parameters
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.parameters import Parameter


class Node(Ordered):
    """One resource, while a walk visits it."""

    __slots__ = (
        "after",
        "borrows",
        "deletes_before",
        "explicit",
        "missing_urls",
        "name",
        "path",
        "report",
        "secrets",
        "spans",
        "spec",
        "stack",
        "updates_before",
    )

    def __init__(self, stack: StackContext, name: str) -> None:
        super().__init__()
        self.stack, self.name, self.spec = stack, name, stack.specs[name]
        self.path = stack.address.prefix + name
        self.report = Report()
        self.borrows: list[tuple[Json, Secrecy]] = []
        """The properties and attributes of the peers with secrets that its type has read."""
        self.missing_urls: Sequence[tuple[ObjectValue, str]] = ()
        """As `Trace.missing_urls`, for its definition."""
        self.deletes_before = self.updates_before = 0
        """In a run, the numbers of deletes and of updates that were done when its checks began."""
        self.explicit: Sequence[str] = ()
        """As `Row.explicit`."""
        self.secrets: list[Json] = [stack.secrets]
        """Every secret that the resource could have been made from."""
        self.spans: Mapping[str, Sequence[Span]] = {}
        """For each property, the places in the source that its functions have read."""
        self.after = [*map(stack.resources.__getitem__, stack.requires(name))]
        """The values of the resources that it requires."""
        self.follow([stack, *self.after])

    @property
    def certain(self) -> bool:
        return self.stack.address.certain and self.spec.certain

    def faults(self) -> Iterable[Fault]:
        """Yield the faults in the node's report, with secrets masked."""
        for fault in self.report.faults:
            message, hint = redact(fault.message, self.secrets), redact(fault.hint, self.secrets)
            yield fault._replace(message=message, hint=hint)


async def desired_state(
    goal: Goal,
    node: Node,
    resolved: ResolvedType,
    evaluated: EvaluatedSpec,
    lookups: ResourceLookups,
) -> Desired:
    """Work out what is desired. A fault goes to the node's report, and its value is `UNKNOWN`."""
    spec, report = node.spec, node.report
    properties, parameters, node.spans = evaluated.properties, None, evaluated.spans
    write_only: dict[str, Json] = {}
    if properties is UNKNOWN:
        names = (
            resolved.template.parameters
            if resolved.template
            else schema_of(resolved.cls).properties
        )
        properties = dict.fromkeys(names, UNKNOWN)
    if evaluated.secret:
        node.secrets.append(secret_parts(properties, evaluated.secret))

    if resolved.template:
        given = partial(spec.locate, "properties")
        parameters = await bind(
            goal, resolved.template, properties, given, node, lookups, evaluated
        )
        values, secret = parameters.values, parameters.secret
    else:
        prepared = await prepare(resolved.cls, properties, lookups, evaluated.secret)
        values = prepared.values
        secret = _secrecy_of(prepared, resolved, properties, evaluated.secret)
        if resolved.cls.traits.reads_stack:
            values, secret = await with_outputs(lookups.lookup_cache, values, secret)
        # Values that have gained only their type's defaults have been counted as they were written.
        if resolved.cls.traits.reads_stack or not properties.items() <= values.items():
            goal.budget.count(node.path, values, evaluated.metadata)
        if prepared.problems and spec.external_id is not None:  # nothing will be made from them
            values = {name: _known_or_null(value) for name, value in values.items()}
        elif (prepared.problems or prepared.texts) and spec.external_id is None:
            _add_problems(spec, report, "properties", prepared.problems)
            _check_texts(node, properties, prepared, goal.report)
        if secret:
            node.secrets.append([secret_parts(each, secret) for each in (values, properties)])
        if (schema := schema_of(resolved.cls)).write_only:
            write_only = {name: values[name] for name in schema.write_only}
            values = Shape("map", schema=schema).to_store(values)
    for name, miss in lookups.deferred:
        if not _is_planned_name(node, name):
            message = f"{miss}; it must exist by the time it is needed"
            report.warn(message, spec.locate("properties"))
    has_policy = evaluated.update_policy or resolved.cls.traits.update_policy
    return Desired(
        resolved,
        values,
        secret,
        lookups.results,
        evaluated.metadata,
        evaluated.secret_metadata,
        await _update_policy(node, resolved, evaluated.update_policy) if has_policy else None,
        evaluated.update_policy or {},
        spec.external_id,
        parameters,
        lookups.lookup_cache.run.id,
        evaluated.secret_policy,
        write_only=write_only,
    )


def _secrecy_of(
    prepared: Prepared, resolved: ResolvedType, written: Mapping[str, Json], secret: Secrets
) -> dict[str, Secrecy]:
    """Return the secrecy of prepared properties, given that of the written ones."""
    found: dict[str, Secrecy] = dict.fromkeys(prepared.secret, True)
    whole = {*schema_of(resolved.cls).secret, *prepared.moved} if secret else ()
    for name in secret:
        if name not in whole:
            found[name] = converted(secret[name], written.get(name), prepared.values.get(name))
    return found


def _is_planned_name(node: Node, name: Json) -> bool:
    """Whether the plan makes or changes something of that name before this resource."""
    planned = (each for each in node.after if isinstance(each, ObjectValue) and each.row is None)
    return any(each.values.get(each.cls.traits.reference or "name") == name for each in planned)


class Accepted(NamedTuple):
    """The parameters that a stack has already, whose constraints need no new look-up."""

    shown: Mapping[str, str] = {}
    secrets: Sequence[Json] = ()
    """The values that `shown` masks."""
    everything: bool = False
    """True in a rollback, whose values were accepted when the stack first had them."""

    def has(self, parameter: Parameter, item: Json) -> bool:
        """Whether a parameter has this value, or as a list has this item."""
        if self.everything or (before := self.shown.get(parameter.name)) is None:
            return self.everything
        is_list = parameter.type == "comma_delimited_list"
        if before == MASK:
            lists = (each for each in self.secrets if is_list and isinstance(each, list))
            return item in self.secrets or any(item in each for each in lists)
        return item in before.split(",") if is_list else parameter.show(item) == before


async def bind(
    goal: Goal,
    template: Template,
    given: Mapping[str, Json],
    locate: partial[Location],
    node: Node,
    lookups: ResourceLookups,
    evaluated: EvaluatedSpec,
    *,
    as_properties: bool = True,
    accepted: Accepted = Accepted(),  # noqa: B008
) -> Values:
    """Bind and check the parameters of a nested template."""
    defaults = goal.environment.parameter_defaults
    if goal.lenient:
        declared, is_deep = template.parameters, node.stack.address.depth > 0
        unset = (name for name, each in declared.items() if not each.has_default)
        given = {name: UNKNOWN for name in unset if name not in defaults} | {
            name: value for name, value in given.items() if name in declared or not is_deep
        }

    def spans(name: str, is_given: bool) -> Sequence[Span]:
        if not is_given:
            return goal.environment.spans.get(("parameter_defaults", name), ())
        if as_properties:
            return [node.spec.span("properties", name), *node.spans.get(name, ())]
        read = (span for each in node.spans.values() for span in each)
        return [node.spec.span("properties").under(name), *read]

    values = bind_parameters(
        template,
        given,
        defaults,
        node.report,
        locate=lambda name: (
            locate(name)
            if name in given or name not in defaults
            else goal.environment.locate("parameter_defaults", name)
        ),
        nested=as_properties,
        secret=evaluated.secret,
        spans=spans,
    )
    goal.budget.count(node.path, values.values, template.description, template.file)
    if values.secret:
        node.secrets.append(secret_parts(values.values, values.secret))
    await check_custom(values, lookups, node.report, accepted)
    return values


async def check_custom(
    values: Values, lookups: ResourceLookups, report: Report, accepted: Accepted
) -> None:
    """Report the parameters that do not meet their custom constraints."""
    for parameter, custom in values.custom:
        value = values.values[parameter.name]
        for item in value if parameter.type == "comma_delimited_list" else [value]:
            try:
                await lookups.check(custom.name, item, has_passed=accepted.has(parameter, item))
            except Refused as error:
                why = custom.description or str(error)
                why = redact(why, value) if parameter.name in values.secret else why
                message = f'the parameter "{parameter.name}" does not meet {custom.name}: {why}'
                report.error(message, parameter.location, getattr(error, "hint", ""))


def check_definition(node: Node, resolved: ResolvedType) -> None:
    """Check that a type supports what its definition asks for, apart from the properties."""
    spec, report = node.spec, node.report
    if resolved.deprecated:
        report.warn(f"{spec.type} is deprecated", spec.locate("type"), resolved.deprecated)
    if spec.deletion_policy == "Snapshot" and not resolved.cls.implements("handle_snapshot"):
        message = f"{spec.type} cannot take a snapshot"
        report.error(message, spec.locate("deletion_policy"), "use Delete or Retain")
    if spec.external_id is not None and resolved.nested:
        report.error("a nested stack cannot be external", spec.locate("external_id"))


def check_host_access(node: Node, resolved: ResolvedType) -> None:
    """Refuse a type that touches the host, in a template that was fetched by URL."""
    if resolved.cls.traits.touches_host and (url := node.stack.fetched_template()):
        raise EvaluationError(
            f'the type "{resolved.target.name}" acts on this machine, so a template that was '
            f"fetched by URL cannot use it, and {url} was",
            node.spec.locate("type"),
            "download the template, read it, and use that copy",
        )


def resource_lookups(lookup_cache: LookupCache, node: Node, allow_missing: bool) -> ResourceLookups:
    """Build a resource's look-ups, which start from the IDs that its rows remember."""
    state = lookup_cache.run.state
    remembered: dict[str, Json] = {}
    for row in state.named(node.stack.address.stack_id, node.name):
        if row.lookups:
            remembered = (
                {**row.lookups, **remembered} if row.retired else {**remembered, **row.lookups}
            )
    return ResourceLookups(lookup_cache, node.stack.address.stack_id, remembered, allow_missing)


async def _update_policy(node: Node, resolved: ResolvedType, evaluated: Json) -> Struct | None:
    cls = resolved.cls.traits.update_policy
    if cls is None:
        if evaluated and not resolved.template and not resolved.cls.traits.ignores_properties:
            location = node.spec.locate("update_policy")
            node.report.warn(f"{node.spec.type} has no use for an update_policy", location)
        return None
    if evaluated is UNKNOWN:
        return build(cls, dict.fromkeys(schema_of(cls).properties, UNKNOWN))
    prepared = await prepare(cls, evaluated or {}, None)
    _add_problems(node.spec, node.report, "update_policy", prepared.problems)
    return build(cls, prepared.values)


def _add_problems(spec: Spec, report: Report, section: str, problems: Iterable[Problem]) -> None:
    for path, message, hint, warning in problems:
        report.add(Fault(message, spec.locate(section, *path), hint, warning))


def _check_texts(node: Node, evaluated: Json, prepared: Prepared, report: Report) -> None:
    """Report the scalars that YAML read with loss, and that coercion has then turned into text."""
    refused = {problem.path for problem in prepared.problems if not problem.warning}
    texts: dict[str, list[Json]] = {}
    for path in prepared.texts:
        if isinstance(value := dig(evaluated, path), int | float) and path not in refused:
            name, own = str(path[0]), node.spec.span("properties", *path)
            check_text(value, [own], report, quote=True, secret=name in prepared.secret)
            texts.setdefault(name, []).append(value)
    for name, values in texts.items():
        check_text(values, node.spans.get(name, ()), report, secret=name in prepared.secret)


def _known_or_null(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _known_or_null(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_known_or_null(item) for item in value]
    return None if value is UNKNOWN else value
