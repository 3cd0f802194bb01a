"""Describes what a goal would do. A plan is data with no secret, so it can be shown and stored."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple, Self, TypeVar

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
    """An object that an earlier run retired becomes current again."""
    DELETE = "delete"
    RETAIN = "retain"
    """The object leaves the stack, and is not deleted."""


class Difference(NamedTuple):
    """One property, output or parameter, before and after. Secrets are masked."""

    name: str
    old: Json
    new: Json
    known: bool = True
    """False if part of `new` is unknown. That part reads `(known after apply)`."""
    forces_replacement: bool = False
    drifted: bool = False
    """True if `old` is the value that was found on the object, and not the one that stoker set."""
    names: Mapping[str, str] = {}
    """For each ID in `old` and `new` that the template gave as a name, that name."""


class Step(NamedTuple):
    """What happens at one path. A resource that stays as it is has no step, unless it moves."""

    path: str
    type: str
    op: Op
    certain: bool = True
    """False if the step depends on an unknown value. `op` is then the most that may happen."""
    reason: str = ""
    differences: tuple[Difference, ...] = ()
    moved_from: str = ""
    nested: bool = False
    open: bool = False
    """True for a nested stack whose members are not known yet, so that any may be created."""
    nothing_lost: bool = False
    """True if the object to delete or replace has vanished, or was never finished."""
    erases: str = ""
    """The data that an update in place loses, such as a server's root disk.

    An uncertain replacement has it too, since that may turn out to be an update.
    """
    released_for: str = ""
    """The path of a resource for whose sake the object first lets go of something."""
    deleted_for: str = ""
    """The path of a resource that cannot go ahead until the object has been deleted."""
    resolved_type: str = ""
    """The plugin's own name for the type, whatever alias or mapping led to it, or a file's name."""
    id: str = ""
    """The ID of the object that is there now."""
    before: Mapping[str, Json] | None = None
    """All the properties that it has now, with secrets masked. None if there is no object."""
    after: Mapping[str, Json] | None = None
    """All that it will have, with `(known after apply)` for unknown parts. None if it leaves."""
    unknown: tuple[str, ...] = ()
    """The properties in `after` that have an unknown part."""

    @property
    def harm(self) -> Literal["delete", "replace", "erase", "release", ""]:
        """The verb for what the step destroys or interrupts. It is empty for a harmless step."""
        if self.op in (Op.REPLACE, Op.RESTORE, Op.DELETE) and not self.nothing_lost:
            return "delete" if self.op is Op.DELETE else "replace"
        return "erase" if self.erases else "release" if self.released_for else ""

    @property
    def destroys(self) -> bool:
        return bool(self.harm)


class Edits(NamedTuple):
    """What a request changes in the ledger before it converges."""

    moves: Mapping[str, str] = {}
    """The new path for each old path, which is `/STACK/PATH` if it is in another stack."""
    imports: Mapping[str, str] = {}
    """The ID of the existing object to import at each path."""
    replace: tuple[str, ...] = ()
    refresh: bool = False
    undo: bool = False
    """Whether to first undo the edits that were made since the last good goal."""
    adopt: Json = None
    """The resources of an exported stack."""
    retain: tuple[str, ...] = ()
    """The paths of the resources that leave the stack, and whose objects are left as they are."""
    refactors: tuple[str, ...] = ()
    """The keys of the refactors that are done once the goal is reached."""
    restore: Mapping[str, Mapping[str, str]] = {}
    """For each path, the property that is to name a snapshot's copy, with that copy's ID."""


def is_elsewhere(path: str) -> bool:
    """Whether a path leads into another stack."""
    return path.startswith("/")


def split_path(path: str) -> tuple[str, str]:
    """Return the stack and the path in `/STACK/PATH`. A plain path has an empty stack."""
    stack, _, rest = path[1:].partition("/")
    return (stack, rest) if is_elsewhere(path) else ("", path)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The steps from a stack as it is to a goal. `Engine.start` carries it out."""

    stack: str
    namespace: str
    action: str
    """One of `CREATE`, `UPDATE`, `ADOPT`, `ROLLBACK` and `DELETE`."""
    steps: tuple[Step, ...] = ()
    outputs: tuple[Difference, ...] = ()
    reverted: tuple[Difference, ...] = ()
    """Parameters that had been given a value, and would fall back to their defaults."""
    suggested_moves: Mapping[str, str] = field(default_factory=dict)
    """For each path that would be deleted, the path of an equal resource that would be created."""
    warnings: tuple[Fault, ...] = ()
    edits: Edits = field(default_factory=Edits)
    revision: str = ""
    stack_id: str = ""
    """The stack's ID. It is empty if the stack does not exist yet."""
    base_revision: str = ""
    """The stack's goal when the plan was made."""
    cursor: int = 0
    """The stack's last event when the plan was made."""
    basis: str = ""
    """A salted hash of the objects and the unmasked values in its steps."""
    commit: str = ""
    """The version of the files that it was made from, which its run records."""
    id: str = field(default="", compare=False)
    """The ID by which `saved_plan` finds it. It is empty if the plan was not saved."""

    @property
    def empty(self) -> bool:
        """Whether the plan would change nothing and create nothing."""
        return self.action in ("UPDATE", "ROLLBACK") and not self.steps and not self.outputs

    @property
    def destroys(self) -> tuple[Step, ...]:
        """The steps that delete, replace, erase or release something, or may."""
        return tuple(step for step in self.steps if step.destroys)

    def to_json(self) -> dict[str, Json]:
        return {"format": _FORMAT} | {name: plain(getattr(self, name)) for name in _SAVED}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Read a plan that `to_json` wrote, and raise `InvalidInput` for anything else."""
        try:
            given = {"id": "", "basis": "", "commit": "", **data}
            if given.pop("format") != _FORMAT:
                raise InvalidInput([Fault("the plan is from a newer stoker", hint="plan again")])
            given["steps"] = tuple(map(_step, given["steps"]))
            given["warnings"] = tuple(map(_fault, given["warnings"]))
            for name in ("outputs", "reverted"):
                given[name] = tuple(_checked(Difference, each) for each in given[name])
            edits = _checked(Edits, given["edits"])
            given["edits"] = edits._replace(
                replace=tuple(edits.replace),
                retain=tuple(edits.retain),
                refactors=tuple(edits.refactors),
            )
            maps = edits.moves, edits.imports, given["suggested_moves"], *edits.restore.values()
            texts = [*edits.replace, *edits.retain, *edits.refactors]
            texts += (text for each in maps for text in each.values())
            if {*map(type, texts)} - {str} or edits.adopt or given.keys() != set(_SAVED):
                raise TypeError
            return _checked(cls, given)
        except (AttributeError, KeyError, TypeError, ValueError):
            hint = "save one with `stoker plan --out`"
            raise InvalidInput([Fault("this is not a saved plan", hint=hint)]) from None


_SAVED = [each.name for each in fields(Plan)]


def plain(value: object) -> Json:
    """Convert a view to JSON data, with a map for each named tuple and with secrets masked."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = (value.__plain__() if hasattr(value, "__plain__") else value)._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, enum.StrEnum) else value


def _checked(kind: type[T], data: dict[str, Json]) -> T:
    """Build a record, and raise `TypeError` if a field of a simple type has another."""
    for name, declared in kind.__annotations__.items():
        if declared in (str, bool, int) and name in data and type(data[name]) is not declared:
            raise TypeError
        if declared == Mapping[str, str] and {*map(type, data.get(name, {}).values())} - {str}:
            raise TypeError
    return kind(**data)


def _step(data: dict[str, Json]) -> Step:
    differences = tuple(_checked(Difference, each) for each in data["differences"])
    step = _checked(Step, data)
    sides = step.before, step.after
    if {*map(type, step.unknown)} - {str} or not all(isinstance(e, dict | None) for e in sides):
        raise TypeError
    return step._replace(op=Op(step.op), differences=differences, unknown=tuple(step.unknown))


def _fault(data: dict[str, Json]) -> Fault:
    return _checked(Fault, data)._replace(location=_checked(Location, data["location"]))
