"""From a definition to what is wanted of its resource: evaluate, coerce, translate, validate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter

from stoker.converge.runtime.secrets import redact
from stoker.converge.walk.decide import Wanted
from stoker.converge.walk.goal import Goal, Kind
from stoker.converge.walk.lookups import Oracle, Questions
from stoker.converge.walk.stacks import Level, Spec, Written
from stoker.converge.walk.values import Leaf
from stoker.errors import Fault, Location
from stoker.plugin import UNKNOWN, Json, Refused, Struct, dig
from stoker.plugin.struct import build, schema_of
from stoker.properties.pipeline import Prepared, Problem, prepare
from stoker.template import EvaluationError, Report, Template, Values, bind_parameters
from stoker.template.misreads import Span, check_text

_is_marked = attrgetter("marked")


class Node:
    """One resource, while a walk visits it."""

    __slots__ = (
        "after",
        "borrows",
        "level",
        "marked",
        "name",
        "path",
        "report",
        "secrets",
        "spans",
        "spec",
    )

    def __init__(self, level: Level, name: str) -> None:
        self.level, self.name, self.spec = level, name, level.specs[name]
        self.path = level.place.prefix + name
        self.report = Report()
        self.borrows = False
        """Its type has read a peer that holds a secret."""
        self.secrets: list[Json] = [level.secrets]
        """Every secret that it could have been made from."""
        self.spans: Mapping[str, Sequence[Span]] = {}
        """What the functions of each of its properties have read."""
        self.after = [level.subjects[each] for each in level.requires(name)]
        """What it requires."""
        self.marked = level.marked or any(map(_is_marked, self.after))

    @property
    def certain(self) -> bool:
        return self.level.place.certain and self.spec.certain

    def faults(self) -> Iterable[Fault]:
        for fault in self.report.faults:
            message, hint = redact(fault.message, self.secrets), redact(fault.hint, self.secrets)
            yield fault._replace(message=message, hint=hint)


async def want(
    goal: Goal, node: Node, kind: Kind, written: Written, questions: Questions
) -> Wanted:
    """The one pipeline, for every action. Faults go to the node's report, and become `UNKNOWN`."""
    spec, report = node.spec, node.report
    properties, parameters, node.spans = written.properties, None, written.spans
    if properties is UNKNOWN:
        names = kind.template.parameters if kind.template else schema_of(kind.cls).properties
        properties = dict.fromkeys(names, UNKNOWN)
    if written.secret:
        node.secrets.append([properties[name] for name in written.secret if name in properties])

    if kind.template:
        given = partial(spec.locate, "properties")
        parameters = await bind(goal, kind.template, properties, given, node, questions, written)
        values, secret = parameters.values, parameters.secret
    else:
        prepared = await prepare(kind.cls, properties, questions, written.secret)
        values, secret = prepared.values, prepared.secret
        if prepared.problems and spec.external_id is not None:  # nothing will be made from them
            values = {name: _known_or_null(value) for name, value in values.items()}
        elif (prepared.problems or prepared.texts) and spec.external_id is None:
            _add_problems(spec, report, "properties", prepared.problems)
            _check_texts(node, properties, prepared, goal.report)
        if secret:
            node.secrets.append([each.get(key) for each in (values, properties) for key in secret])
    for name, miss in questions.deferred:
        if not _will_be_named(node, name):
            message = f"{miss}; it must exist by the time it is needed"
            report.warn(message, spec.locate("properties"))
    has_policy = written.update_policy or kind.cls.traits.update_policy
    return Wanted(
        kind,
        values,
        secret,
        questions.answers,
        written.metadata,
        written.secret_metadata,
        await _update_policy(node, kind, written.update_policy) if has_policy else None,
        written.update_policy or {},
        spec.external_id,
        parameters,
        questions.oracle.run.id,
    )


def _will_be_named(node: Node, name: Json) -> bool:
    """Whether a plan makes or changes something of that name, before this resource."""
    planned = (each for each in node.after if isinstance(each, Leaf) and each.row is None)
    return any(each.values.get(each.cls.traits.reference or "name") == name for each in planned)


async def bind(
    goal: Goal,
    template: Template,
    given: Mapping[str, Json],
    locate: partial[Location],
    node: Node,
    questions: Questions,
    written: Written,
    *,
    as_properties: bool = True,
) -> Values:
    """A nested template's parameters."""
    defaults = goal.environment.parameter_defaults
    if goal.lenient:
        declared, is_deep = template.parameters, node.level.place.depth > 0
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
        secret=written.secret,
        spans=spans,
    )
    if values.secret:
        node.secrets.append([values.values.get(name) for name in values.secret])
    await check_custom(values, questions, node.report)
    return values


async def check_custom(values: Values, questions: Questions, report: Report) -> None:
    for parameter, custom in values.custom:
        value = values.values[parameter.name]
        for item in value if parameter.type == "comma_delimited_list" else [value]:
            try:
                await questions.check(custom.name, item)
            except Refused as error:
                why = custom.description or str(error)
                why = redact(why, value) if parameter.name in values.secret else why
                message = f'the parameter "{parameter.name}" does not meet {custom.name}: {why}'
                report.error(message, parameter.location, getattr(error, "hint", ""))


def check_definition(node: Node, kind: Kind) -> None:
    """What a definition asks of its type, apart from its properties."""
    spec, report = node.spec, node.report
    if kind.deprecated:
        report.warn(f"{spec.type} is deprecated", spec.locate("type"), kind.deprecated)
    if spec.deletion_policy == "Snapshot" and not kind.cls.implements("handle_snapshot"):
        message = f"{spec.type} cannot take a snapshot"
        report.error(message, spec.locate("deletion_policy"), "use Delete or Retain")
    if spec.external_id is not None and kind.nested:
        report.error("a nested stack cannot be external", spec.locate("external_id"))


def check_host_access(node: Node, kind: Kind) -> None:
    """Raises `EvaluationError` for a type that touches the host, in a template that was fetched."""
    if kind.cls.traits.touches_host and (url := node.level.fetched_template()):
        raise EvaluationError(
            f'the type "{kind.target.name}" acts on this machine, so a template that was fetched '
            f"by URL cannot use it, and {url} was",
            node.spec.locate("type"),
            "download the template, read it, and use that copy",
        )


def first_questions(oracle: Oracle, node: Node, patient: bool) -> Questions:
    """Questions that recall what this resource's rows were told, unless that may be out of date."""
    state = oracle.run.state
    remembered: dict[str, Json] = {}
    for row in state.named(node.level.place.stack_id, node.name):
        if row.lookups:
            remembered = (
                {**row.lookups, **remembered} if row.retired else {**remembered, **row.lookups}
            )
    return Questions(oracle, remembered, patient)


async def _update_policy(node: Node, kind: Kind, written: Json) -> Struct | None:
    cls = kind.cls.traits.update_policy
    if cls is None:
        if written and not kind.template and not kind.cls.traits.ignores_properties:
            location = node.spec.locate("update_policy")
            node.report.warn(f"{node.spec.type} has no use for an update_policy", location)
        return None
    if written is UNKNOWN:
        return build(cls, dict.fromkeys(schema_of(cls).properties, UNKNOWN))
    prepared = await prepare(cls, written or {}, None)
    _add_problems(node.spec, node.report, "update_policy", prepared.problems)
    return build(cls, prepared.values)


def _add_problems(spec: Spec, report: Report, section: str, problems: Iterable[Problem]) -> None:
    for path, message, hint, warning in problems:
        report.add(Fault(message, spec.locate(section, *path), hint, warning))


def _check_texts(node: Node, written: Json, prepared: Prepared, report: Report) -> None:
    """Report the misread scalars that the properties' pipeline has made text of."""
    refused = {problem.path for problem in prepared.problems if not problem.warning}
    texts: dict[str, list[Json]] = {}
    for path in prepared.texts:
        if isinstance(value := dig(written, path), int | float) and path not in refused:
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
