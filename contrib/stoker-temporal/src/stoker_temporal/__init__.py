"""A fleet of stoker engines: Temporal says who works on which stack, and PostgreSQL knows all."""

from stoker_temporal.client import Fleet
from stoker_temporal.worker import working

__all__ = ["Fleet", "working"]
