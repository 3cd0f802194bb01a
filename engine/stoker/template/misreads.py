"""Scalars that YAML or JSON read as a number or a boolean, and that lose their spelling by it."""

from __future__ import annotations

from stoker.plugin.values import Json
from stoker.template.data import kind_of


def is_trap(text: str, value: Json) -> bool:
    """Whether a scalar became a number or boolean that does not turn back into its text."""
    return isinstance(value, int | float) and str(value) != text


def trap_warning(text: str, value: Json, *, secret: bool) -> str:
    if secret:
        return f"this is read as {kind_of(value)}, which changes its text; put it in quotes"
    return f'{text} is read as {kind_of(value)}, and becomes the text "{value}"; write "{text}"'
