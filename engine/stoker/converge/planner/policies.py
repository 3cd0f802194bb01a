"""Puts a plan before the plugins' policies. One that fails, or does not load, refuses the plan."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stoker.catalog.catalog import Catalog, Unavailable
from stoker.converge.plan import Plan
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.status import explain
from stoker.converge.walk.stacks import Spec
from stoker.errors import Fault, InvalidInput, Location


def policies_of(catalog: Catalog) -> list[tuple[str, Callable[..., Any]]]:
    try:
        return catalog.policies()
    except Unavailable as error:
        raise InvalidInput([Fault(str(error), hint="no plan passes without it")]) from None


async def check_policies(catalog: Catalog, plan: Plan, specs: Mapping[str, Spec]) -> None:
    """Raise `InvalidInput` with every refusal. `specs` has the definitions, by path."""
    faults = []
    for name, policy in policies_of(catalog):
        for path, message in await off_loop(True, partial(_refusals, name, policy, plan)):
            faults.append(Fault(message, specs[path].locate() if path in specs else Location()))
    if faults:
        raise InvalidInput(faults)


def _refusals(name: str, policy: Callable[..., Any], plan: Plan) -> list[tuple[str, str]]:
    try:
        # A plan shares its values with the rows, so a policy gets a copy.
        found = list(policy(copy.deepcopy(plan)) or ())
        if not all(isinstance(each, tuple | list) and len(each) == 2 for each in found):
            raise TypeError("a policy yields pairs of a path and a reason")
    except (Exception, SystemExit) as error:
        return [("", f'the policy "{name}" failed: {explain(error)}')]
    return [
        (str(path), f'the policy "{name}" refuses {path or "this plan"}: {reason}')
        for path, reason in found
    ]
