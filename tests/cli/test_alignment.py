"""Text lines up by the cells that it fills in a terminal, and not by its number of characters."""

import click

from stoker import Fault, Location, Source
from stoker.cli.render import faults
from stoker.render.text import table


def test_a_table_aligns_wide_and_combining_characters():
    rows = [["数据库", "CREATE_FAILED", "a"], ["cafe\u0301", "INIT", "b"], ["web", "INIT", "c"]]
    assert [click.unstyle(line) for line in table(["NAME", "STATUS", "ID"], rows)] == [
        "NAME    STATUS         ID",
        "数据库  CREATE_FAILED  a",
        "cafe\u0301    INIT           b",
        "web     INIT           c",
    ]


def test_the_caret_of_a_fault_points_past_wide_characters():
    source = Source("main.yaml", {"main.yaml": "数据: oops"})
    fault = Fault("it is wrong", Location("main.yaml", 1, 5, "resources"))
    excerpt = [click.unstyle(line) for line in faults.lines([fault], source)][1:]
    assert excerpt == ["  1 | 数据: oops", "    |       ^"]
