"""What a goal would do, as data. A plan holds no secret, so it can be shown and stored."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self, TypeVar

from stoker.errors import Fault, InvalidInput, Location
from stoker.plugin.values import Json

T = TypeVar("T")

_FORMAT = 1


class Op(enum.StrEnum):
    """What happens to one resource."""

    KEEP = "keep"
    CREATE = "create"
    IMPORT = "import"
    UPDATE = "update"
    REPLACE = "replace"
    RESTORE = "restore"
    """An object that an earlier run had set aside is taken up again."""
    DELETE = "delete"
    RETAIN = "retain"
    """The object leaves the stack, and is not deleted."""


class Difference(NamedTuple):
    """One property, output or parameter, before and after. Secrets are masked."""

    name: str
    old: Json
    new: Json
    known: bool = True
    """If not, `new` has the text `(known after apply)` where a resource is yet to give a value."""
    forces_replacement: bool = False
    drifted: bool = False
    """`old` is what was found in the world, and not what stoker had set."""


class Step(NamedTuple):
    """What happens at one path. A resource that stays as it is has no step, unless it moves."""

    path: str
    type: str
    op: Op
    certain: bool = True
    """If not, this is the most that may happen; that depends on values yet to be known."""
    reason: str = ""
    differences: tuple[Difference, ...] = ()
    moved_from: str = ""
    nested: bool = False
    open: bool = False
    """It is a nested stack whose members cannot be told yet, so any may be created."""
    nothing_lost: bool = False
    """What it would delete or replace has vanished, or was never finished."""

    @property
    def destroys(self) -> bool:
        return self.op in (Op.REPLACE, Op.DELETE) and not self.nothing_lost


class Edits(NamedTuple):
    """What a request changes in the ledger before it converges."""

    moves: Mapping[str, str] = {}
    """Old path to new path."""
    imports: Mapping[str, str] = {}
    """Path to the ID of an existing object."""
    replace: tuple[str, ...] = ()
    refresh: bool = False
    undo: bool = False
    """First take back what was done to the ledger since the last good goal."""
    adopt: Json = None
    """The resources of an exported stack."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The steps from a stack as it is to a goal. `Engine.start` carries it out."""

    stack: str
    namespace: str
    action: str
    """`CREATE`, `UPDATE`, `ROLLBACK` or `DELETE`."""
    steps: tuple[Step, ...] = ()
    outputs: tuple[Difference, ...] = ()
    reverted: tuple[Difference, ...] = ()
    """Parameters that had been given a value, and would fall back to their defaults."""
    suggested_moves: Mapping[str, str] = field(default_factory=dict)
    """Resources that would be deleted, each with the path of a twin that would be created."""
    warnings: tuple[Fault, ...] = ()
    edits: Edits = field(default_factory=Edits)
    revision: str = ""
    stack_id: str = ""
    """Empty where the stack does not exist yet."""
    base_revision: str = ""
    """The stack's goal when the plan was made."""
    cursor: int = 0
    """The stack's last event when the plan was made."""

    @property
    def empty(self) -> bool:
        """Nothing that exists would change, and nothing new would exist."""
        return self.action in ("UPDATE", "ROLLBACK") and not self.steps and not self.outputs

    @property
    def destroys(self) -> tuple[Step, ...]:
        """The steps that delete or replace something, or may."""
        return tuple(step for step in self.steps if step.destroys)

    def to_json(self) -> dict[str, Json]:
        return {"format": _FORMAT} | {name: plain(getattr(self, name)) for name in _SAVED}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """The reverse of `to_json`. Raises `InvalidInput` for anything else."""
        try:
            given = dict(data)
            if given.pop("format") != _FORMAT:
                raise InvalidInput([Fault("the plan is from a newer stoker", hint="plan again")])
            given["steps"] = tuple(map(_step, given["steps"]))
            given["warnings"] = tuple(map(_fault, given["warnings"]))
            for name in ("outputs", "reverted"):
                given[name] = tuple(_checked(Difference, each) for each in given[name])
            edits = _checked(Edits, given["edits"])
            given["edits"] = edits._replace(replace=tuple(edits.replace))
            maps = edits.moves, edits.imports, given["suggested_moves"]
            texts = [*edits.replace, *(text for each in maps for text in each.values())]
            if {*map(type, texts)} - {str} or edits.adopt or given.keys() != set(_SAVED):
                raise TypeError
            return _checked(cls, given)
        except (AttributeError, KeyError, TypeError, ValueError):
            hint = "save one with `stoker plan --out`"
            raise InvalidInput([Fault("this is not a saved plan", hint=hint)]) from None


_SAVED = [each.name for each in fields(Plan)]


def plain(value: object) -> Json:
    """A view as JSON data, with a map for each named tuple. A stack's secrets are masked."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = (value.__plain__() if hasattr(value, "__plain__") else value)._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, enum.StrEnum) else value


def _checked(kind: type[T], data: dict[str, Json]) -> T:
    """Raises `TypeError` where a field that is text, a flag or a count holds something else."""
    for name, declared in kind.__annotations__.items():
        if declared in (str, bool, int) and name in data and type(data[name]) is not declared:
            raise TypeError
    return kind(**data)


def _step(data: dict[str, Json]) -> Step:
    differences = tuple(_checked(Difference, each) for each in data["differences"])
    return _checked(Step, data)._replace(op=Op(data["op"]), differences=differences)


def _fault(data: dict[str, Json]) -> Fault:
    return _checked(Fault, data)._replace(location=_checked(Location, data["location"]))
