"""How records are spelt in the ledger. No other module knows a stored name or position.

A name in the code can change freely, as long as its entry here keeps the stored spelling.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import TypeVar

from stoker import errors
from stoker.errors import Failure, Rejected
from stoker.ledger.records import Event, Record, Request, Revision, Row, Stack
from stoker.plugin.values import Json

R = TypeVar("R", bound=Record)
P = TypeVar("P", Event, Failure, Revision)


class Spelling:
    """The stored keys of one kind of map. An entry is `key`, or `key=name` where the two differ."""

    def __init__(self, entries: str) -> None:
        pairs = (entry.partition("=") for entry in entries.split())
        self.names = {key: sys.intern(name or key) for key, _, name in pairs}
        """The name in the code, by stored key."""
        self._keys = {name: key for key, name in self.names.items()}

    def dump(self, fields: Mapping[str, Json]) -> dict[str, Json]:
        return dict(zip(map(self._keys.get, fields, fields), fields.values(), strict=True))

    def load(self, stored: Mapping[str, Json]) -> dict[str, Json]:
        return dict(zip(map(self.names.get, stored, stored), stored.values(), strict=True))


RECORDS: Mapping[type[Record], Spelling] = {
    Row: Spelling("""
        id stack_id name type retired hidden requires plugin provider schema_version scope
        physical_id physical_name token signal_key holds data properties attempted unsure lookups
        secret borrowed metadata secret_metadata attributes secret_attributes reference drift
        observed pending=_pending called=_called failed=_failed doubt=_doubt started
        deletion_policy hooks adopted external
        protected unhealthy vanished released lent=reclaimable suspended snapshot_taken nested exit
        earlier_data stack=stack_info action state=action_state reason progress run created
        updated stale signalled explicit secret_parts signal_url index_keys ready restored restoring
        restored_by
    """),
    Stack: Spelling("""
        id namespace name goal good fallback reached run signals rescale waiting cleared moved
        marked=to_replace imported suspended protected deleted action state=action_state
        reason description parameters secrets outputs tags actor timeout rollback created updated
        last_event defaults heat_id refactors pending_refactors moved_out arrived before_check
    """),
    Request: Spelling("""
        id stack_id verb revision options actor number phase stopped prepared status reason refusal
        failures first_event last_event created ended attempts fingerprint span message commit
        inconclusive
    """),
}
"""These are stored as a map of the fields that were set, so a default may never change."""

OPTIONS = Spelling("""
    edits allowed cursor if_revision rollback timeout tags path data hook unhealthy reason protected
    found absent physical_id row undoing key outputs
""")
"""The options of a request, whatever its verb."""
EDITS = Spelling("moves imports replace refresh undo adopt retain refactors restore")
ALLOWANCE = Spelling("replace delete why erase release cursor")
OUTPUT = Spelling("value description error secret secret_parts")
EXPORTED_ROW = Spelling("""
    plugin schema_version scope token physical_name signal_key data properties lookups
    borrowed protected signal_url index_keys restored
""")
"""The fields of a row that an export holds. `Row.adopted` stores them under the same keys."""

ARRIVED_ROW = Spelling("""
    deletion_policy hooks secret secret_parts secret_metadata secret_attributes
""")
"""The fields of a row that `Stack.arrived` holds."""

_REFUSALS: Mapping[str, type[Rejected]] = {
    "StalePlan": errors.StalePlan,
    "Conflict": errors.Conflict,
    "Missing": errors.Missing,
}


def dump(record: Record) -> dict[str, Json]:
    if isinstance(record, Request) and record.failures:
        record = record.copy(failures=[dump_list(each) for each in record.failures])
    return RECORDS[type(record)].dump(vars(record))


def load(kind: type[R], body: Mapping[str, Json]) -> R:
    record = kind.of(RECORDS[kind].load(body))
    if isinstance(record, Request) and record.failures:
        record.failures = [load_list(Failure, each) for each in record.failures]
    return record


def dump_list(record: Event | Failure | Revision) -> list[Json]:
    """Spell a record as the list of its fields. So a new one goes at the end, with a default."""
    return list(record)


def load_list(kind: type[P], body: Sequence[Json]) -> P:
    return kind(*body[: len(kind._fields)])


def revision_id(revision: Revision) -> str:
    """A hash of the revision's content, with its salt if it has one."""
    import hashlib  # it loads OpenSSL, which only a command that stores a goal needs
    import json

    content = json.dumps(dump_list(revision)[: 5 if revision.salt else 4], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def dump_refusal(error: Rejected) -> str:
    return next((name for name, kind in _REFUSALS.items() if isinstance(error, kind)), "Rejected")


def load_refusal(request: Request) -> Rejected:
    return _REFUSALS.get(request.refusal, Rejected)(request.reason)
