"""The keyword arguments of `plan`, `start` and `apply`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from stoker.engine.validation import Document
from stoker.plugin import Json


class Refactors(TypedDict, total=False):
    """Moves, imports and retentions that may come with every request, and are each made once."""

    moves: Mapping[str, str]
    """A move to `/STACK/PATH` is that stack's to make. Until it has, this one's plan is refused."""
    imports: Mapping[str, str]
    retain: Sequence[str]


class PlanOptions(TypedDict, total=False):
    environments: Sequence[Document]
    files: Mapping[str, Document]
    """Nested templates and `get_file` targets. The engine reads nothing else."""
    parameters: Mapping[str, Json]
    secret_parameters: Sequence[str]
    """Parameters to keep secret from now on, whether or not the template hides them."""
    existing: bool
    """Keep the template, files, environment and parameters that this request does not name."""
    clear_parameters: Sequence[str]
    """Stored values to forget."""
    refuse_omitted: bool
    """Refuse a request that leaves out a parameter or an environment which the stack was given."""
    clear_environments: Sequence[str]
    """With `refuse_omitted`: the environments that may be left out, by name."""
    replace: Sequence[str]
    """Paths of resources to replace, whether or not they have changed."""
    moves: Mapping[str, str]
    """Old path to new path, for resources that have moved. `/STACK/PATH` is in another stack."""
    imports: Mapping[str, str]
    """Path to the ID of an existing object, to take over in place of a create."""
    retain: Sequence[str]
    """Paths of resources that the template no longer has, whose objects are to be left alone."""
    refactors: Refactors
    refresh: bool
    """Read the world first, to repair drift and to make again what has vanished."""


class StartOptions(TypedDict, total=False):
    rollback: bool
    """On failure, go back to the last good revision. Nothing is deleted until the goal is met."""
    timeout: float | None
    """Seconds after which the run stops and fails."""
    no_destroy: bool
    """Refuse to delete, replace, erase or release anything."""
    only_listed: bool
    """Destroy nothing that the plan did not list, even where the stack has changed since."""
    tags: Sequence[str] | None
    """The stack's tags from now on."""
    if_unchanged: bool
    """Refuse, with `StalePlan`, if anything at all has happened to the stack since the plan."""
    if_revision: str | None
    """Refuse, with `StalePlan`, unless this is the stack's goal. Empty text means a new stack."""


class ApplyOptions(PlanOptions, StartOptions, total=False):
    pass
