"""The numbered rules of the contract, and what the kit says about them."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self


class Rule(enum.IntEnum):
    """A rule of the contract. Its number never changes, because exemptions refer to it."""

    statement: str
    fix: str

    def __new__(cls, number: int, statement: str = "", fix: str = "") -> Self:
        rule = int.__new__(cls, number)
        rule._value_, rule.statement, rule.fix = number, statement, fix
        return rule

    LIFE_CYCLE = (
        1,
        "a sample can be created, suspended, resumed and deleted",
        "mend the handler, or the sample; against a real socket or process, set real_time=True",
    )
    SETTLED = (
        2,
        "a finished step leaves nothing to do",
        "have `observe` give each property as a template spells it, or `Normalize` the property",
    )
    UPDATE = (
        3,
        "a changed property reaches the object, in place or by replacement",
        "send each updatable property in `handle_update`, even as None; return the reason from "
        "`needs_replacement` for what the service cannot change; name what is unique in `holds`",
    )
    NAMES = (
        4,
        "a name resolved on create is resolved on update",
        "look names up with `Annotated[str, Resolve(find)]`, never in a handler, and have `find` "
        "accept an ID too",
    )
    CREATE_ONCE = (
        5,
        "an interrupted create makes exactly one object",
        "put `ctx.token` in the one request that makes the object, and search for it in "
        "`find_created`; take further steps in `check_complete`",
    )
    REPEATABLE = (
        6,
        "an interrupted update or delete can be repeated",
        "compare with what `read` gives, not with `old`, and skip a step that has been taken",
    )
    REQUESTS = (
        7,
        "a failed request or a lost reply causes no leak and no duplicate",
        "raise `Busy` or `Refused` only if nothing can have happened, `NotFound` only for a 404, "
        "and otherwise `OutcomeUnknown`; never send a create twice, or ignore a status",
    )
    OWN_OBJECT = (
        8,
        "`find_created` finds only the object of its own create",
        "match on `ctx.token`, not on a name that another object may have",
    )
    VANISHED = (
        9,
        "an object that has vanished is noticed, and made again",
        "raise `NotFound` from `read` when the object is gone",
    )
    DELETE_TWICE = (
        10,
        "deleting what is gone succeeds",
        "raise `NotFound`, or just return, when the service says that there is no such object",
    )
    GONE = (
        11,
        "a delete ends only when the object is gone",
        "during a delete, have `check_complete` return False until `read` raises `NotFound`",
    )
    LEFTOVERS = (
        12,
        "a delete removes all that was made, and nothing else",
        "remember each further object with `ctx.save`, and remove it in `handle_delete`; "
        "`read` must then raise `NotFound`",
    )
    IMPORT = (
        13,
        "an imported object plans no change, and can be deleted",
        "have `handle_import` save the data that `handle_create` would have saved; `observe` is "
        "asked before it, and must manage with the ID alone",
    )
    OLD_ROWS = (
        14,
        "a row of an older schema version still deletes",
        "have `upgrade` bring properties and data from each version to the next, and pass a "
        "`Stored` for each in `older`",
    )
    SECRETS = (
        15,
        "no secret reaches an event, an error, an ID or a log",
        "keep headers, settings and request bodies out of messages, and secrets out of URLs",
    )
    BLOCKING = (
        16,
        "nothing blocks the event loop",
        "await an async client, or put the call on a thread with `anyio.to_thread.run_sync`",
    )
    SAME_KEYS = (
        17,
        "a replacement with the same keys works, and can be rolled back",
        "name in `holds` all that two objects cannot share, and end a delete only when that is "
        "free again",
    )
    RELEASE = (
        18,
        "a release frees the object's keys, even if it is repeated",
        "have `handle_release` free all that `holds` names before it returns, and skip what is "
        "free already; return False from `can_release` where it cannot",
    )
    RECLAIM = (
        19,
        "a reclaim restores what was released, even if it is interrupted",
        "have `handle_reclaim` take back all that `handle_release` gave up, judging by the "
        "properties and by what `read` gives",
    )
    LET_GO = (
        20,
        "an object can be updated to what `without` gives, and back, in place",
        "return from `without` only changes that `handle_update` can make and undo, or else None",
    )
    LOOKS_ONLY = (
        21,
        "`preflight` changes nothing",
        "only read in `preflight`, and leave every change to a handler",
    )
    UNKNOWN = (
        22,
        "`preflight` copes with unknown values",
        "test each part of `proposal.values` with `is_known` before you use it, or read the "
        "property from `self`",
    )
    AGREES = (
        23,
        "`preflight` tells a plan all that it tells the run",
        "judge by the proposal and the object alone, and for an unknown value give the most that "
        "may happen, with `certain=False`",
    )
    OUTAGE = (
        24,
        "an outage is never taken for absence",
        "raise `NotFound` from `read`, and return None from `find_created`, only when the service "
        "has said so; let every other error through",
    )
    READY = (
        25,
        "a create or an update ends only when the object is ready",
        "have `check_complete` return False until `read` shows that the service has finished",
    )
    FAILED = (
        26,
        "an object that fails ends its action with an error, and can be deleted",
        "raise `ResourceError` from `check_complete` for a state of failure, except in a delete",
    )
    ATTRIBUTES = (
        27,
        "every attribute has its value, also after a fault",
        "give each `Attribute` the `key` under which `read` returns it, and take no value from "
        "the reply to a create, which may be lost",
    )
    SCOPE = (
        28,
        "a type that calls a service says where its objects are",
        "have `get_scope` return the service's address and the account",
    )
    READ_MANY = (
        29,
        "`read_many` agrees with `read`",
        "give for each ID just what `read` would, and leave out an object that is gone",
    )
    RELEASED = (
        30,
        "a row that the last release stored plans no change",
        "give a renamed property `formerly`, or raise `schema_version` and convert the row in "
        "`upgrade`",
    )


class Violation(AssertionError):
    """A plugin broke a rule."""

    def __init__(self, rule: Rule, what: str, where: str = "") -> None:
        self.rule, self.what, self.where = rule, what, where
        lines = (
            f"rule {rule.value} is broken: {rule.statement}",
            where and f"  where: {where}",
            f"  what:  {what}",
            f"  fix:   {rule.fix}",
        )
        super().__init__("\n".join(filter(None, lines)))


@dataclass
class Report:
    """What one `check_contract` did, and what it left out."""

    type: str
    exempt: Mapping[Rule, str]
    """The author's reason for each rule that the type need not keep."""
    unchecked: dict[Rule, str] = field(default_factory=dict)
    """Why a rule did not apply, or was checked only in part."""
    faults: list[str] = field(default_factory=list)
    """Each stop and each failure of a request or a call that was injected."""
    unobserved: set[str] = field(default_factory=set)
    """Properties that were updated in place, but that `observe` does not show."""

    def unobserved_warning(self) -> str:
        names = ", ".join(sorted(self.unobserved))
        return names and (
            f"an update of {names} may never reach the object; override `observe` to show it"
        )

    def exemptions(self) -> list[str]:
        return [
            f"{self.type} is exempt from rule {rule.value}: {reason}"
            for rule, reason in self.exempt.items()
        ]
