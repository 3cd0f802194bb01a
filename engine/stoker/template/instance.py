"""Applies parameters to a template, to find which resources exist and what each depends on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.secrecy import Secrecy, Secrets, by_name
from stoker.template import graph
from stoker.template.binding import Values
from stoker.template.data import kind_of, quote, suggest
from stoker.template.definitions import DeferredParts, Definition, Output, deletion_policy
from stoker.template.dialects import OUTPUT_KEYS
from stoker.template.document import Checker
from stoker.template.evaluation import Evaluation
from stoker.template.expressions import (
    DROPPED,
    Call,
    Conditional,
    Expr,
    ListExpr,
    MalformedCall,
    MapExpr,
)
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.paths import Path
from stoker.template.report import EvaluationError, FunctionError, Report
from stoker.template.scope import Evaluated, Facade, Resources, Scope
from stoker.template.source import Files
from stoker.template.template import Template

_LONGEST_ID = 4096

REGION = "ap-southeast-1"
"""What Heat gives for `AWS::Region`."""


class Identity(NamedTuple):
    """The values of a stack's pseudo-parameters. Any of them may be `UNKNOWN`."""

    stack_name: Json
    stack_id: Json
    project: str
    arn: Json


@dataclass(slots=True, eq=False, repr=False)
class Instance:
    """One stack of a template."""

    resources: Mapping[str, Definition]
    """Those whose condition is true or `UNKNOWN`, in the template's order. They form no cycle."""
    disabled: Mapping[str, str]
    """The deletion policy of each resource whose condition is false."""
    outputs: Mapping[str, Output]
    _scope: Scope

    def evaluate(self, expr: Expr, resources: Resources) -> Evaluated:
        """Raises `EvaluationError`."""
        evaluation = Evaluation(self._scope, resources)
        return Evaluated(evaluation.result(expr), evaluation.secrecy)

    def properties(
        self, definition: Definition, resources: Resources, report: Report
    ) -> tuple[dict[str, Json], Secrets, Mapping[str, Sequence[Span]]]:
        """A resource's properties, their secrecy, and the spans that each has read.

        One that fails is reported, and is `UNKNOWN`. So may the whole map be.
        """
        expr = definition.properties
        if not isinstance(expr, dict):
            return self._computed_properties(definition, resources, report)
        values: dict[str, Json] = {}
        secret: dict[str, Secrecy] = {}
        spans: dict[str, Sequence[Span]] = {}
        limits, produced = self._scope.limits, 0
        if type(expr) is dict:  # it holds no call
            return dict(expr), secret, spans
        for name, each in expr.items():
            if produced > limits.stack_size:
                message = f"the properties grow {limits.past('stack_size')} bytes"
                report.error(message, definition.locate("properties"))
                return dict.fromkeys(expr, UNKNOWN) | values, secret, spans
            evaluation = Evaluation(self._scope, resources)
            try:
                value = evaluation.value(each)
            except EvaluationError as error:
                report.add(error.fault)
                value, evaluation.secrecy = UNKNOWN, evaluation.secret
            produced += limits.value_size - evaluation.bytes_left
            if value is not DROPPED:
                values[name] = value
                if evaluation.secrecy:
                    secret[name] = evaluation.secrecy
                if evaluation.spans:
                    spans[name] = evaluation.spans
        return values, secret, spans

    def _computed_properties(
        self, definition: Definition, resources: Resources, report: Report
    ) -> tuple[Json, Secrets, Mapping[str, Sequence[Span]]]:
        evaluation = Evaluation(self._scope, resources)
        try:
            values = evaluation.result(definition.properties)
        except EvaluationError as error:
            report.add(error.fault)
            return UNKNOWN, {}, {}
        if values is None or isinstance(values, dict):
            values = dict(values or {})
            return (
                values,
                by_name(evaluation.secrecy, values),
                dict.fromkeys(values, evaluation.spans),
            )
        if values is not UNKNOWN:
            message = f"the properties must be a map, not {kind_of(values)}"
            report.error(message, definition.locate("properties"))
        return UNKNOWN, {}, {}


def instantiate(
    template: Template,
    values: Values,
    identity: Identity,
    facade: Facade | None,
    files: Files,
    limits: Limits,
    report: Report,
) -> Instance:
    """Evaluate the conditions and the dependencies, and report what Heat's validation refuses."""
    name, stack_id, project, arn = identity
    pseudo = (name, stack_id, project) if template.dialect.is_hot else (name, arn, REGION)
    scope = Scope(
        template.origin,
        limits,
        files,
        facade,
        {**dict(zip(template.pseudo, pseudo, strict=True)), **values.pseudo, **values.values},
        values.secret,
        template.mappings,
        template.conditions,
        template.dialect.keywords.get("conditions", ""),
        declared=template.definitions,
        present=template.definitions,
        spans=values.spans,
        report=template.report,
        unreadable=template.unusable,
    )
    instantiator = _Instantiator(template, scope, report)
    resources = template.definitions if template.is_static else instantiator.resources()
    return Instance(resources, instantiator.disabled, instantiator.outputs(), scope)


class _Instantiator:
    """Evaluates the parts of a template that depend on one stack's parameters."""

    def __init__(self, template: Template, scope: Scope, report: Report) -> None:
        self.template, self.scope, self.report = template, scope, report
        self.check = Checker(template.origin, report)
        self.disabled: dict[str, str] = {}
        self.soft_edges: dict[str, list[str]] = {}
        """The dependencies that are dropped if they close a cycle, such as uncertain ones."""

    def resources(self) -> Mapping[str, Definition]:
        template, errors = self.template, self.report.errors
        for expr in template.conditions.values():
            for call, _ in self._calls(expr, certain=True):
                self._verify(call)
        present = self._present()
        self.scope.present = present
        for name, definition in present.items():
            if "/" in name or not name:
                message = f"{quote(name)} cannot be a resource's name"
                self.check.error(definition.path(), message, 'use a name with no "/" in it')
            elif name in self.scope.parameters:
                message = f"a parameter and a resource are both named {quote(name)}"
                self.check.error(definition.path(), message, "rename one of them")
            if definition.deferred or not all(map(present.__contains__, definition.requires)):
                present[name] = self._resolved(definition)
        self._break_cycles(present)
        fixed = not template.unusable and not any(d.deferred for d in template.definitions.values())
        if fixed and self.report.errors == errors:
            template.is_static = True
            return template.definitions
        return present

    def _present(self) -> dict[str, Definition]:
        present = {}
        for name, definition in self.template.definitions.items():
            if definition.deferred and definition.deferred.condition is not None:
                truth = self._decide(definition.deferred.condition, definition.path("condition"))
                if truth is False:
                    policy = self._policy(definition, Report())
                    # Nothing is deleted on the strength of a policy that cannot be read.
                    self.disabled[name] = "Retain" if policy is UNKNOWN else policy
                    continue
                if truth is UNKNOWN:
                    definition = replace(definition, certain=False)
            present[name] = definition
        return present

    def _decide(self, condition: Expr, path: Path, *, certain: bool = True) -> Json:
        try:
            return Evaluation(self.scope).decide(condition, path)
        except EvaluationError as error:
            if certain:
                self.report.add(error.fault)
            return UNKNOWN

    def _policy(self, definition: Definition, report: Report) -> Json:
        _, expr, external_id = definition.deferred or DeferredParts()
        policy = definition.deletion_policy
        if expr is not None:
            evaluation = Evaluation(self.scope)
            try:
                if (policy := evaluation.result(expr)) is not UNKNOWN:
                    policy = deletion_policy(
                        policy, definition.dialect, MASK if evaluation.secret else ""
                    )
            except FunctionError as error:
                report.error(error.message, definition.locate("deletion_policy"), error.hint)
                policy = UNKNOWN
            except EvaluationError as error:
                report.add(error.fault)
                policy = UNKNOWN
        if external_id is not None and self._external_id(definition, report) is not None:
            return "Retain"
        return policy

    def _external_id(self, definition: Definition, report: Report) -> Json:
        evaluation = Evaluation(self.scope)
        try:
            value = evaluation.result((definition.deferred or DeferredParts()).external_id)
        except EvaluationError as error:
            report.add(error.fault)
            return UNKNOWN
        if isinstance(value, list | dict):
            message = f"external_id must be text, not {kind_of(value)}"
            report.error(message, definition.locate("external_id"))
            return UNKNOWN
        if isinstance(value, str) and len(value) > _LONGEST_ID:
            message = f"external_id must be at most {_LONGEST_ID:,} characters long"
            report.error(message, definition.locate("external_id"))
            return UNKNOWN
        if isinstance(value, int | float):
            check_text(
                value, [definition.span("external_id"), *evaluation.spans], self.scope.report
            )
        return value if value is None or value is UNKNOWN else str(value)

    def _resolved(self, definition: Definition) -> Definition:
        external_id = self._external_id(definition, self.report)
        if definition.depends_on and external_id and external_id is not UNKNOWN:
            message = "a resource with an external_id cannot depend on another"
            self.check.error(definition.path("depends_on"), message)
        hard_edges: list[str] = []
        soft_edges: list[str] = []
        for index, name in enumerate(definition.depends_on):
            if name in self.scope.present:
                (hard_edges if definition.certain else soft_edges).append(name)
            elif name not in self.disabled and name not in self.template.unusable:
                self.check.error(
                    definition.path("depends_on", index),
                    f"there is no resource {quote(name)}",
                    self.scope.origin.suggest(name, self.template.definitions),
                )
        # Heat follows no reference of an external resource, and none in an update policy.
        for expr, follow in (
            (definition.properties, not external_id),
            (definition.metadata, not external_id),
            (definition.update_policy, False),
        ):
            for call, certain in self._calls(expr, certain=definition.certain):
                if call.function.reads and (read := self._read_by(call, follow and certain)):
                    (hard_edges if follow and certain else soft_edges).append(read)
        if soft_edges:
            self.soft_edges[definition.name] = soft_edges
        return replace(
            definition,
            requires=tuple(dict.fromkeys(hard_edges)),
            deletion_policy=self._policy(definition, self.report),
            external_id=external_id,
        )

    def _calls(self, expr: Expr, *, certain: bool) -> Iterator[tuple[Call, bool]]:
        """The calls that an evaluation may reach, and whether it is sure to."""
        kind = type(expr)
        if kind is Call:
            yield expr, certain
            yield from self._calls(expr.args, certain=certain)
        elif kind is ListExpr or kind is MapExpr:
            for each in expr if kind is ListExpr else expr.values():
                yield from self._calls(each, certain=certain)
        elif kind is Conditional:
            yield from self._calls(expr.condition, certain=certain)
            truth = self._decide(expr.condition, (*expr.path, 0), certain=certain)
            for branch, taken_if in ((expr.then, True), (expr.otherwise, False)):
                if truth is UNKNOWN or truth is taken_if:
                    yield from self._calls(branch, certain=certain and truth is taken_if)
        elif kind is MalformedCall and certain:
            self.report.error(expr.message, self.scope.origin.locate_call(expr.path), expr.hint)

    def _read_by(self, call: Call, must_exist: bool) -> str | None:
        evaluation = Evaluation(self.scope)
        try:
            name = evaluation.result(call.resource)
            if must_exist:
                return name if evaluation.can_read(name) else None
            return name if isinstance(name, str) and name in self.scope.present else None
        except FunctionError as error:
            self.report.add(evaluation.error_at(call, error).fault)
        except EvaluationError as error:
            if must_exist:
                self.report.add(error.fault)
        return None

    def _verify(self, call: Call) -> None:
        if call.function.verify:
            evaluation = Evaluation(self.scope)
            try:
                call.function.verify(evaluation, call.args)
            except FunctionError as error:
                self.report.add(evaluation.error_at(call, error).fault)

    def _break_cycles(self, present: dict[str, Definition]) -> None:
        hard_edges = {name: definition.requires for name, definition in present.items()}
        ranks, closing = graph.topological_ranks(hard_edges)
        cut: dict[str, set[str]] = {}
        reported = set()
        for name, required, cycle in closing:
            if required not in reported:
                reported.add(required)
                message = f"the resources depend on each other in a circle: {cycle}"
                self.check.error(present[required].path(), message, "remove one of these links")
            cut.setdefault(name, set()).add(required)
        if self.soft_edges:
            every = {
                name: (*edges, *self.soft_edges.get(name, ())) for name, edges in hard_edges.items()
            }
            if graph.topological_ranks(every)[1]:
                for name, edges in self.soft_edges.items():
                    cut.setdefault(name, set()).update(e for e in edges if ranks[e] >= ranks[name])
        for name in {*cut, *self.soft_edges}:
            every_edge = dict.fromkeys((*hard_edges[name], *self.soft_edges.get(name, ())))
            requires = tuple(edge for edge in every_edge if edge not in cut.get(name, ()))
            present[name] = replace(present[name], requires=requires)
        if closing:
            self.scope.unreadable = {*self.scope.unreadable, *(edge[1] for edge in closing)}

    def outputs(self) -> Mapping[str, Output]:
        template = self.template
        for path in template.unknown_output_keys:
            message = f"{quote(path[-1])} is not a key of an output"
            hint = suggest(path[-1], template.dialect.spell(*OUTPUT_KEYS))
            if self.scope.facade is not None and template.dialect.is_hot:
                self.check.error(path, message, hint)
            else:
                self.check.warn(path, f"{message}, and has no effect", hint)
        changed = {}
        for name, output in template.outputs.items():
            if output.condition is not None:
                path = (*output.path, template.dialect.keywords["condition"])
                if (truth := self._decide(output.condition, path)) is not True:
                    changed[name] = replace(output, value=None if truth is False else UNKNOWN)
                    continue
            for call, certain in self._calls(output.value, certain=True):
                if certain:
                    self._verify(call)
                    # Heat meets a `get_resource` of nothing only when the output is read.
                    if call.function.reads == "attribute":
                        self._read_by(call, must_exist=True)
        return {**template.outputs, **changed} if changed else template.outputs
