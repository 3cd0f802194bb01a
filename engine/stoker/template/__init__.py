"""The template language: text in, checked definitions out. Nothing here opens a file or a URL.

`parse_template` compiles a file once. `bind_parameters` and `instantiate` make one stack of it,
whose `Instance` evaluates properties and outputs as the resources' values become known.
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
