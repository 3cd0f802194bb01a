"""An async, in-process orchestration engine for Heat templates."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.catalog.catalog import Catalog
    from stoker.converge.plan import Difference, Op, Plan, Step, plain
    from stoker.converge.runtime.session import Caller, Clients
    from stoker.engine.engine import Engine, Tenant
    from stoker.engine.graph import Graph
    from stoker.engine.options import PlanOptions, StartOptions
    from stoker.engine.run import Run
    from stoker.engine.timeline.model import Lane, Span, Timeline
    from stoker.engine.validation import validate
    from stoker.engine.views import (
        Definition,
        Output,
        ResourceInfo,
        RevisionDiff,
        RunInfo,
        StackInfo,
        Validation,
        Wait,
    )
    from stoker.errors import (
        Conflict,
        Failure,
        Fault,
        Interrupted,
        InvalidInput,
        Location,
        Missing,
        Rejected,
        StackFailed,
        StalePlan,
        StokerError,
        StoreError,
        Superseded,
    )
    from stoker.ledger.cipher import new_key
    from stoker.ledger.copying import copy_ledger
    from stoker.ledger.postgres import PostgresStore
    from stoker.ledger.records import Event
    from stoker.ledger.sqlite import MemoryStore, SQLiteStore
    from stoker.ledger.store import Retention
    from stoker.loader import load
    from stoker.template import Limits, Source
    from stoker.variables import keys_from_env, limits_from_env, settings_from_env

# Imported on first use, so that `stoker --help` and a plugin's own import stay quick.
_HOMES = {
    "converge.plan": "Difference Op Plan Step plain",
    "converge.runtime.session": "Caller Clients",
    "engine.engine": "Engine Tenant",
    "engine.graph": "Graph",
    "engine.options": "PlanOptions StartOptions",
    "engine.run": "Run",
    "engine.timeline.model": "Lane Span Timeline",
    "engine.validation": "validate",
    "engine.views": "Definition Output ResourceInfo RevisionDiff RunInfo StackInfo Validation Wait",
    "errors": "Conflict Failure Fault Interrupted InvalidInput Location Missing Rejected "
    "StackFailed StalePlan StokerError StoreError Superseded",
    "ledger.cipher": "new_key",
    "ledger.copying": "copy_ledger",
    "ledger.postgres": "PostgresStore",
    "ledger.records": "Event",
    "ledger.sqlite": "MemoryStore SQLiteStore",
    "ledger.store": "Retention",
    "loader": "load",
    "catalog.catalog": "Catalog",
    "template": "Limits Source",
    "variables": "keys_from_env limits_from_env settings_from_env",
}

__all__ = [
    "Caller",
    "Catalog",
    "Clients",
    "Conflict",
    "Definition",
    "Difference",
    "Engine",
    "Event",
    "Failure",
    "Fault",
    "Graph",
    "Interrupted",
    "InvalidInput",
    "Lane",
    "Limits",
    "Location",
    "MemoryStore",
    "Missing",
    "Op",
    "Output",
    "Plan",
    "PlanOptions",
    "PostgresStore",
    "Rejected",
    "ResourceInfo",
    "Retention",
    "RevisionDiff",
    "Run",
    "RunInfo",
    "SQLiteStore",
    "Source",
    "Span",
    "StackFailed",
    "StackInfo",
    "StalePlan",
    "StartOptions",
    "Step",
    "StokerError",
    "StoreError",
    "Superseded",
    "Tenant",
    "Timeline",
    "Validation",
    "Wait",
    "copy_ledger",
    "keys_from_env",
    "limits_from_env",
    "load",
    "new_key",
    "plain",
    "settings_from_env",
    "validate",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"stoker.{module}"), name)
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")

    def __dir__():
        return __all__
