"""One stack with no engine: each resource's attributes are whatever the test says."""

import textwrap

from stoker.errors import Location
from stoker.plugin.values import UNKNOWN, dig
from stoker.template import (
    EvaluationError,
    Files,
    Identity,
    Limits,
    Report,
    Source,
    bind_parameters,
    instantiate,
    parse_template,
    read_environments,
)

HEADER = "heat_template_version: wallaby\n"
IDENTITY = Identity("name", "id", "project", "arn")


def hot(body):
    """A template whose body starts on line 2."""
    if isinstance(body, dict):
        return {"heat_template_version": "wallaby", **body}
    return HEADER + textwrap.dedent(body).lstrip("\n")


class Stack:
    def __init__(self, template, given=None, *, environments=(), files=None, limits=None, **more):
        limits = limits or Limits()
        source = Source.of(template, environments=environments, files=files or {})
        self.values, self.secret = more.get("attributes", {}), more.get("secret", ())
        self.files, self.report = Files(source.files), Report()
        text, functions = source.files[source.template], more.get("functions", {})
        self.template = parse_template("t.yaml", text, limits, self.report, functions)
        self.environment = environment = read_environments(
            source, limits, self.report, template=self.template, base=more.get("base")
        )
        if self.template:
            self.bound = bind_parameters(
                self.template,
                {**environment.parameters, **(given or {})},
                environment.parameter_defaults,
                self.report,
                locate=lambda name: Location(),
                nested=more.get("nested", False),
            )
            self.instance = instantiate(
                self.template,
                self.bound,
                IDENTITY,
                more.get("facade"),
                self.files,
                limits,
                self.report,
            )

    @property
    def errors(self):
        return [fault for fault in self.report.faults if not fault.warning]

    @property
    def warnings(self):
        return [fault for fault in self.report.faults if fault.warning]

    @property
    def requires(self):
        return {name: each.requires for name, each in self.instance.resources.items()}

    def output(self, name="o"):
        return self.instance.evaluate(self.instance.outputs[name].value, self)

    def reference(self, name):
        return f"id of {name}", False

    def attribute(self, name, attribute, path):
        return dig(self.values.get(name, UNKNOWN), [attribute, *path]), name in self.secret

    def attributes(self, name):
        return self.values.get(name, UNKNOWN), name in self.secret


def holding(expression, version="wallaby", **more):
    """A stack with a resource `r`, a hidden parameter `key`, and the expression as output `o`."""
    template = {
        "heat_template_version": version,
        "parameters": {"key": {"type": "string", "hidden": True, "default": "hunter2"}},
        "resources": {"r": {"type": "Some::Type"}},
        "outputs": {"o": {"value": expression}},
    }
    return Stack(template, **more)


def value_of(expression, version="wallaby", **more):
    stack = holding(expression, version, **more)
    assert stack.errors == []
    return stack.output().value


def fault_of(expression, version="wallaby", **more):
    """The fault, whether it is found by checking or by evaluating."""
    stack = holding(expression, version, **more)
    if stack.errors:
        return stack.errors[0]
    try:
        value = stack.output().value
    except EvaluationError as error:
        return error.fault
    raise AssertionError(f"it gave {value!r}")
