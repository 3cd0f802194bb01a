"""Glance's resource types and custom constraints, each imported on first use."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {}
CONSTRAINTS: dict[str, str] = {"glance.image": f"{__name__}.api:IMAGES.find"}
