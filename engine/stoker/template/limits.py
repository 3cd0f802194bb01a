"""The limits on the size of input."""

from __future__ import annotations

from dataclasses import dataclass, fields

MIB = 1024 * 1024

# Values are walked by recursion, here, in `json` and in plugins, and must fit Python's stack.
_DEEPEST = 128


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits on one request. The error for input past a limit names the field to increase."""

    file_size: int = 16 * MIB
    """Bytes in one file."""
    files: int = 10_000
    """Files that the loader gathers."""
    total_size: int = 128 * MIB
    """Bytes in all of those files."""
    nesting: int = 32
    """Levels of nested stacks."""
    resources: int = 200_000
    """Resources in a root stack, those of its nested stacks included."""
    depth: int = 64
    """Levels of lists and maps in a file or a value, and of conditions that name conditions."""
    alias_size: int = 16 * MIB
    """Bytes that the YAML aliases of one file stand for."""
    value_size: int = 32 * MIB
    """Bytes that the functions of one property or output produce between them."""
    stack_size: int = 64 * MIB
    """Bytes in all of a root stack's values, and again in all that its resources store."""
    signal_size: int = 4 * MIB
    """Bytes in one signal, and in all that one resource keeps of its signals."""
    repeat: int = 100_000
    """Copies that one `repeat` makes."""
    yaql_length: int = 20_000
    """Characters in a yaql expression."""
    yaql_iterations: int = 10_000
    """Items in one collection of a yaql expression."""
    yaql_memory: int = 16 * MIB
    """Bytes that one yaql expression reads and produces."""
    yaql_ms: int = 1000
    """Milliseconds of processor time for one yaql expression."""
    saved_size: int = 512 * MIB
    """Bytes in a saved plan or an exported stack, when it is written and when it is read."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if getattr(self, field.name) < 0:
                raise ValueError(f'the limit "{field.name}" must not be negative')
        if self.depth > _DEEPEST:
            raise ValueError(f'the limit "depth" must be at most {_DEEPEST}')

    def past(self, name: str) -> str:
        """The end of a sentence that refuses: `past the limit "repeat" of 100,000`."""
        return f'past the limit "{name}" of {getattr(self, name):,}'
