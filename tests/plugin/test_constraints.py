from typing import Annotated

import pytest

from stoker.plugin import UNKNOWN, AllowedPattern, AllowedValues, Length, Modulo, Range


@pytest.mark.parametrize(
    ("constraint", "good", "bad", "problem"),
    [
        (Range(max=5), 5, 5.5, "must be at most 5"),
        (Range(min=0), 0, -1, "must be at least 0"),
        (Range(1, 3), 1, 4, "must be from 1 to 3"),
        (Length(2, 2), "éa", [1], "must be exactly 2 in length"),
        (Modulo(2, 1), -3, 4, "must be a multiple of 2, plus 1"),
        (Modulo(8, 0), 16, 4, "must be a multiple of 8"),
        (AllowedValues("a", 1), ["a", UNKNOWN], ["a", "b"], 'must be one of "a", 1'),
        (AllowedPattern("a|ab"), "ab", "ab\n", "must be a match for a|ab"),
        (Range(max=5, description="five at most"), 5, 6, "five at most"),
    ],
)
def test_problem(constraint, good, bad, problem):
    assert constraint.problem(good) is None
    assert constraint.problem(bad) == problem


def test_typing_does_not_confuse_constraints_with_equal_bounds():
    assert Annotated[int, Range(1, 2)] != Annotated[int, Length(1, 2)]
