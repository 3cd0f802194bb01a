"""The names that the packages export, each of which is imported on first use."""

import importlib
import subprocess
import sys

import pytest

WITHOUT_PSYCOPG = """
import sys
sys.modules["psycopg"] = None  # which makes its import fail

from stoker import *

print(Engine.__name__)
try:
    PostgresStore("postgresql://localhost/stoker")
except StoreError as error:
    print(error)
"""


@pytest.mark.parametrize("name", ["stoker", "stoker.plugin", "stoker.testing", "stoker_openstack"])
def test_every_exported_name_can_be_imported(name):
    package = importlib.import_module(name)
    assert package.__all__
    assert [each for each in package.__all__ if not hasattr(package, each)] == []
    assert not hasattr(package, "no_such_name")


def test_without_the_postgres_extra_only_its_store_fails():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PSYCOPG], text=True)
    assert printed.splitlines() == ["Engine", "PostgreSQL needs psycopg; install stoker[postgres]"]
