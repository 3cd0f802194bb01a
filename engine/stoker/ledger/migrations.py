"""The ledger's format. Step N takes version N to N + 1; a released step never changes."""

from __future__ import annotations

import re
from collections.abc import Sequence

STEPS: Sequence[Sequence[str]] = (
    (
        "CREATE TABLE stoker_format (version INTEGER NOT NULL, seal TEXT)",
        "INSERT INTO stoker_format VALUES (0, NULL)",
        """CREATE TABLE stacks (
            id TEXT PRIMARY KEY,
            namespace TEXT NOT NULL,
            name TEXT NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            deleted DOUBLE PRECISION,
            generation BIGINT NOT NULL DEFAULT 0,
            mail BIGINT NOT NULL DEFAULT 0,
            last_event BIGINT NOT NULL DEFAULT 0)""",
        "CREATE UNIQUE INDEX live_stacks ON stacks (namespace, name) WHERE deleted IS NULL",
        "CREATE INDEX deleted_stacks ON stacks (deleted) WHERE deleted IS NOT NULL",
        # Apart from its counters, so that a commit does not rewrite a stack's outputs.
        "CREATE TABLE stack_bodies (stack_id TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE resources (
            stack_id TEXT NOT NULL,
            id TEXT NOT NULL,
            nested_id TEXT,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, id))""",
        "CREATE INDEX nested_stacks ON resources (nested_id) WHERE nested_id IS NOT NULL",
        """CREATE TABLE revisions (
            stack_id TEXT NOT NULL,
            id TEXT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, id))""",
        """CREATE TABLE drafts (
            namespace TEXT NOT NULL,
            id TEXT NOT NULL,
            saved DOUBLE PRECISION NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (namespace, id))""",
        """CREATE TABLE requests (
            id TEXT PRIMARY KEY,
            stack_id TEXT NOT NULL,
            number BIGINT NOT NULL,
            revision TEXT NOT NULL,
            is_open INTEGER NOT NULL,
            body TEXT NOT NULL)""",
        "CREATE INDEX requests_of_stack ON requests (stack_id, is_open, number)",
        "CREATE INDEX open_requests ON requests (stack_id) WHERE is_open = 1",
        """CREATE TABLE events (
            stack_id TEXT NOT NULL,
            cursor BIGINT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (stack_id, cursor))""",
    ),
    (
        "ALTER TABLE requests ADD COLUMN stopped INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE resources ADD COLUMN object BIGINT",
        "CREATE INDEX objects ON resources (object) WHERE object IS NOT NULL",
        """CREATE TABLE software (
            namespace TEXT NOT NULL,
            kind TEXT NOT NULL,
            id TEXT NOT NULL,
            config_id TEXT,
            created DOUBLE PRECISION NOT NULL,
            body TEXT NOT NULL,
            server TEXT,
            PRIMARY KEY (namespace, kind, id))""",
        "CREATE INDEX deployed ON software (namespace, server) WHERE server IS NOT NULL",
        "CREATE INDEX deployments ON software (namespace, config_id) WHERE config_id IS NOT NULL",
        """CREATE TABLE plans (
            namespace TEXT NOT NULL,
            id TEXT NOT NULL,
            saved DOUBLE PRECISION NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (namespace, id))""",
        """CREATE TABLE feed (
            place BIGINT PRIMARY KEY,
            stack_id TEXT NOT NULL,
            cursor BIGINT NOT NULL)""",
        "CREATE INDEX feed_of_stack ON feed (stack_id, cursor)",
        """CREATE TABLE readers (
            name TEXT PRIMARY KEY,
            place BIGINT NOT NULL,
            holder TEXT NOT NULL,
            seen DOUBLE PRECISION NOT NULL)""",
        """CREATE TABLE row_keys (
            stack_id TEXT NOT NULL,
            id TEXT NOT NULL,
            digest TEXT NOT NULL,
            PRIMARY KEY (stack_id, id, digest))""",
        "CREATE INDEX rows_by_key ON row_keys (digest)",
        """CREATE TABLE server (
            namespace TEXT NOT NULL,
            name TEXT NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (namespace, name))""",
    ),
    (
        "ALTER TABLE resources ADD COLUMN member BIGINT",
        "CREATE INDEX members ON resources (member)",
    ),
)

VERSION = len(STEPS)


def table_names(version: int) -> list[str]:
    """Name the tables in which a format keeps its records."""
    statements = " ".join(statement for step in STEPS[:version] for statement in step)
    return re.findall(r"CREATE TABLE (?!stoker_format)(\w+)", statements)
