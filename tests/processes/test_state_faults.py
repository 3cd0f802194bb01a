"""A state file that cannot be used gives a clear error, and loses no row."""

import contextlib
import os
import resource
import sqlite3

import pytest

# Root may write to a read-only file, unless it gives that power up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def test_a_disk_that_fills_in_the_middle_of_a_run(workspace):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    status, output = workspace.run(workspace.apply(300, "text"), preexec_fn=limit_file_size)
    assert status == 1 and "cannot use the state file" in output and "space" in output, output
    assert 0 < len(list(workspace.folder.iterdir())) < 300
    assert workspace.run(["delete", "s"])[0] == 0
    workspace.assert_empty()


def read_only(state):
    state.chmod(0o400)


def damaged(state):
    content = state.read_bytes()
    state.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


def not_a_database(state):
    state.write_text("heat_template_version: wallaby\n" * 50)


def newer(state):
    with contextlib.closing(sqlite3.connect(state)) as db, db:
        db.execute("UPDATE stoker_format SET version = 99")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (read_only, "writable"),
        (damaged, "backup"),
        (not_a_database, "backup"),
        (newer, "format 99"),
    ],
)
def test_a_state_file_that_cannot_be_used_is_left_as_it_is(workspace, damage, words):
    assert workspace.run(workspace.apply(1, "one"))[0] == 0
    intact_bytes = workspace.state.read_bytes()
    damage(workspace.state)
    damaged_bytes = workspace.state.read_bytes()
    status, output = workspace.run(workspace.apply(2, "two"), prefix=AS_A_USER)
    assert status == 2 and words in output, output
    assert workspace.state.read_bytes() == damaged_bytes
    workspace.assert_holds(1, "one")

    workspace.state.chmod(0o600)
    workspace.state.write_bytes(intact_bytes)
    assert workspace.run(["delete", "s"])[0] == 0
    workspace.assert_empty()
