import difflib
import random
import re

import pytest

from stoker.line_diff import hunks


def patched(old, diff):
    new, position = [], 0
    for line in diff:
        if found := re.fullmatch(r"@@ -(\d+)(,\d+)? .* @@", line):
            start = int(found[1]) - (found[2] != ",0")
            new, position = new + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[position:]


@pytest.mark.parametrize("words", [2, 20, 2000])
def test_a_diff_leads_from_the_old_text_to_the_new(words):
    draw = random.Random(words)
    for _ in range(100):
        old = [str(draw.randrange(words)) for _ in range(draw.randrange(200))]
        new = list(old)
        for _ in range(draw.randrange(12)):
            at, added = draw.randint(0, len(new)), draw.randrange(4)
            new[at : at + draw.randrange(4)] = [str(draw.randrange(words)) for _ in range(added)]
        assert patched(old, hunks(old, new)) == new


def test_scattered_changes_are_shown_as_difflib_shows_them():
    old = [line for n in range(100) for line in (f"r{n}:", "  type: T", f"  size: {n % 3}")]
    new = ["first", *old[:50], "  size: 9", *old[51:201], *old[207:]]
    assert list(hunks(old, new)) == list(difflib.unified_diff(old, new, lineterm=""))[2:]


class Line(str):
    """Counts how often lines are looked up or compared."""

    uses = 0

    def __hash__(self):
        Line.uses += 1
        return super().__hash__()

    def __eq__(self, other):
        Line.uses += 1
        return super().__eq__(other)


SHAPES = {
    "every third line changes": lambda n, x: [f"r{n}", "the same", f"{x}{n}"],
    "no line is unique": lambda n, x: ["a", "b", x],
    "neighbours change places": lambda n, x: [f"p{n}", f"q{n}"][:: 1 if x == "old" else -1],
    "the order is reversed": lambda n, x: [str(n if x == "old" else 1999 - n)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_for_each_line_is_bounded(shape):
    old, new = ([Line(e) for n in range(2000) for e in SHAPES[shape](n, x)] for x in ("old", "new"))
    Line.uses = 0
    diff = list(hunks(old, new))
    assert Line.uses < 30 * len(old)
    assert patched(old, diff) == new
    assert sum(line[0] == "-" for line in diff) <= 2000
