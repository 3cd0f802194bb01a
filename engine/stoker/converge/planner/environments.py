"""The checks of an environment that need the goal's templates or types."""

from collections.abc import Iterator
from contextlib import suppress

from stoker.catalog.catalog import Unavailable
from stoker.converge.walk.goal import Goal
from stoker.errors import Fault
from stoker.template import EvaluationError, Report, Template
from stoker.template.data import quote
from stoker.template.report import Mistake
from stoker.template.source import TEMPLATE_SUFFIXES, is_remote
from stoker.template.typos import TypoMatcher


def check_defaults(goal: Goal, root: Template, report: Report) -> None:
    """Report the keys of `parameter_defaults` that no template declares.

    An environment that several templates share has such keys. One is a mistake only if it is a typo
    for a parameter that then keeps its own default.
    """
    defaults = goal.environment.parameter_defaults
    templates = [each for each in goal.templates.values() if each]
    declared = dict.fromkeys(name for each in templates for name in each.parameters)
    pseudo = {name for each in templates for name in each.pseudo}
    if not (strays := [name for name in defaults if name not in declared and name not in pseudo]):
        return
    given = {**defaults, **goal.given}
    unset = TypoMatcher(name for name in declared if name not in given)
    for name in strays:
        message = f"no template in use has the parameter {quote(name)}"
        where = goal.environment.locate("parameter_defaults", name)
        if meant := unset.intended_name(name):
            fault = Fault(message, where, f"did you mean {quote(meant)}?")
            report.mistake(Mistake(fault, ("parameter_defaults", name)))
        else:
            report.warn(message, where, root.origin.suggest(name, declared))


def check_hook_targets(goal: Goal, root: Template, report: Report) -> None:
    """Report the hooks and restrictions that are set for a resource which the template lacks."""
    environment, names = goal.environment, root.definitions
    entries = environment.resource_registry.get("resources", {})
    origin = environment.origins.get(("resource_registry", "resources"))
    if origin is None:  # the request does not write them
        return
    unmarked = TypoMatcher(name for name in names if name not in entries)
    for name, entry in entries.items():
        is_pattern = not set(name).isdisjoint("*?[")
        if name in names or is_pattern or not entry.keys() & {"hooks", "restricted_actions"}:
            continue
        path = ("resource_registry", "resources", name)
        message = f"the template has no resource {quote(name)}, so this has no effect"
        if meant := unmarked.intended_name(name):
            fault = Fault(message, origin.locate(path), f"did you mean {quote(meant)}?")
            report.mistake(Mistake(fault, path))
        else:
            report.warn(message, origin.locate(path), root.origin.suggest(name, names))


def check_fetched_mappings(goal: Goal, report: Report) -> None:
    """Refuse a fetched environment that maps to a local template or to a type on the host.

    The ledger does not keep where a mapping came from, so it is refused even while it is unused.
    """
    for where, target in goal.environment.fetched:
        if local := next(_local_ends(goal, target), None):
            report.error(
                f"{quote(local)} is on this machine or acts on it, so an environment that was "
                "fetched by URL cannot map to it",
                where,
                "download the environment, read it, and use that copy",
            )


def _local_ends(goal: Goal, target: str) -> Iterator[str]:
    """Yield the local templates, and the types that touch the host, that a mapping leads to."""
    catalog, registry = goal.config.catalog, goal.environment.registry(goal.is_type)
    names = [target]
    if target.endswith("*"):
        known = (*catalog.names(), *goal.environment.resource_registry)
        names = [name for name in known if name.startswith(target[:-1])]
    for name in names:
        ends = [name]
        with suppress(EvaluationError):  # the walk reports it if the mapping is used
            ends.append(registry.resolve(name, "", "", goal.files).name)
        for end in ends:
            if end.endswith(TEMPLATE_SUFFIXES):
                if not is_remote(end):
                    yield end
                continue
            with suppress(Unavailable):
                if catalog.find(end).cls.traits.touches_host:
                    yield end
