"""A fleet of stoker engines. Temporal assigns stacks to workers, and PostgreSQL holds the state.

Start with `client`, which submits requests, and `worker`, which carries them out. `workflows` has
the Temporal workflows, and `command` is `stoker-temporal worker`.
"""

from stoker_temporal.client import Fleet
from stoker_temporal.worker import working

__all__ = ["Fleet", "working"]
