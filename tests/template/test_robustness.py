"""Whatever is put wherever, the result is a fault or a value, and never a traceback."""

import copy
import json
from contextlib import suppress

import pytest
import yaml

from stoker.template import EvaluationError
from tests.template.support import Stack

HOT = """
heat_template_version: wallaby
parameter_groups: [{parameters: [n]}]
parameters:
  n:
    {type: number, default: 1, tags: [],
     constraints: [{modulo: {step: 2, offset: 1}}, {range: {min: 1}}]}
  s: {type: string, default: a, constraints: [{allowed_values: [a]}, {allowed_pattern: a}]}
  j: {type: json, default: {}, constraints: [{length: {max: 3}}]}
conditions: {c: {and: [{not: false}, {equals: [1, 1]}]}}
resources:
  a: {type: A::B, condition: c, external_id: x, deletion_policy: {if: [c, Retain]}}
  b: {type: A::B, depends_on: [a], update_policy: {}, properties: {p: {get_attr: [a, x, 0]}}}
outputs: {o: {condition: c, value: [{get_param: [j, k]}, {get_resource: a}, {get_file: f}]}}
"""
CFN = """
AWSTemplateFormatVersion: '2010-09-09'
Parameters: {P: {Type: CommaDelimitedList, Default: a, MinLength: 1, AllowedValues: [a]}}
Mappings: {M: {a: {b: c}}}
Conditions: {C: {Fn::Not: [{Fn::Equals: [{Ref: P}, a]}]}}
Resources: {R: {Type: A::B, Condition: C}}
Outputs:
  o:
    Value:
      - Fn::FindInMap: [M, a, b]
      - Fn::GetAtt: [R, x]
      - Fn::Select: [0, {Fn::Split: [',', {Fn::Replace: [{a: b}, a]}]}]
      - Fn::MemberListToMap: [K, V, [.member.0.K=a]]
"""
ENVIRONMENT = """
parameters: {s: a}
parameter_defaults: {j: {a: [1]}}
parameter_merge_strategies: {j: deep_merge}
resource_registry: {base_url: d, A::*: C::*, resources: {a: {hooks: [pre-create], A::B: f.yaml}}}
"""
WRONG = [
    None,
    "",
    "x",
    0,
    1.5,
    True,
    [],
    [[1]],
    {},
    {"x": {}},
    {"if": [False, 1]},
    {"Fn::If": [False, 1, []]},
]


def mutations(data):
    """The data with each of its parts in turn replaced by each wrong value."""
    yield from WRONG
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            for changed in mutations(data[key]):
                mutant = copy.copy(data)
                mutant[key] = changed
                yield mutant


def exercise(template, environments=()):
    stack = Stack(json.dumps(template), environments=environments, files={"f": ""})
    if stack.template:
        registry = stack.environment.registry()
        for name, definition in stack.instance.resources.items():
            stack.instance.properties(definition, stack, stack.report)
            with suppress(EvaluationError):
                target = registry.resolve(definition.type, name, "", stack.files)
                registry.descend(name, target).hooks("x")
            registry.hooks(name)
        for name in stack.instance.outputs:
            with suppress(EvaluationError):
                stack.output(name)
    assert all(fault.location.file for fault in stack.report.faults)
    return stack.errors


@pytest.mark.parametrize("text", [HOT, CFN], ids=["HOT", "CloudFormation"])
def test_templates(text):
    template = yaml.safe_load(text)
    assert exercise(template) == []
    assert sum(bool(exercise(mutant)) for mutant in mutations(template)) > 100


def test_environments():
    template, environment = yaml.safe_load(HOT), yaml.safe_load(ENVIRONMENT)
    assert exercise(template, [environment, environment]) == []
    results = [exercise(template, [environment, json.dumps(m)]) for m in mutations(environment)]
    assert sum(map(bool, results)) > 50
