"""The template language: it turns text into checked definitions, and never opens a file or a URL.

Start with `template`, whose `parse_template` compiles a file once. Then `binding` gives the
parameters their values, and `instance` makes one stack of the template. Its `Instance` evaluates
properties and outputs as the resources' values become known.

Beneath those, `document` parses YAML and JSON, `dialects` lists what each version has, `compiler`
and `evaluation` handle expressions, and `functions` implements the functions. `environment` and
`registry` handle environments, and `report` collects the errors.
"""

from stoker.template.binding import Values, bind_parameters
from stoker.template.definitions import Definition, Output
from stoker.template.environment import Environment, read_environments
from stoker.template.expressions import Expr
from stoker.template.instance import Identity, Instance, instantiate
from stoker.template.limits import Limits
from stoker.template.parameters import Parameter
from stoker.template.registry import Registry, Target
from stoker.template.report import EvaluationError, Report
from stoker.template.scope import Evaluated, Facade, Resources
from stoker.template.source import Files, Source
from stoker.template.template import Template, parse_template

__all__ = [
    "Definition",
    "Environment",
    "Evaluated",
    "EvaluationError",
    "Expr",
    "Facade",
    "Files",
    "Identity",
    "Instance",
    "Limits",
    "Output",
    "Parameter",
    "Registry",
    "Report",
    "Resources",
    "Source",
    "Target",
    "Template",
    "Values",
    "bind_parameters",
    "instantiate",
    "parse_template",
    "read_environments",
]
