import re
import subprocess
import sys
from typing import Annotated

import pytest

from stoker.plugin import UNKNOWN, AllowedPattern, AllowedValues, Length, Modulo, Range, patterns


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


@pytest.mark.parametrize(("pattern", "text"), [("(a+)+$", "a" * 40), ("(a|aa)+$", "a" * 90)])
def test_a_pattern_that_backtracks_for_ever_is_stopped(pattern, text):
    assert AllowedPattern(pattern).accepts(text)
    assert not AllowedPattern(pattern).accepts(f"{text}b")


def test_running_out_of_time_is_not_called_a_mismatch():
    problem = AllowedPattern("(a|aa)+$", "only a").problem("a" * 90 + "b")
    assert problem.startswith("takes too long to check against (a|aa)+$")


@pytest.mark.parametrize("pattern", ["((a{999}){999}){999}", "a" * 10_001, "[\0-\uffff]" * 99])
def test_a_pattern_that_would_take_long_to_compile_is_refused(pattern):
    with pytest.raises(ValueError, match="too large"):
        AllowedPattern(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\w+", r"[^\W\d]", r"\s", r"(?a)\w", r".\b.", r".\B."),
        *("(?i)[h-k]", "(?i)ss", "(?i)[^k]", r"(a|b)\1", "(a)?(?(1)b|k)", "(?x) a b # c", "a*+a"),
        *("a$\n", "(?m)a$\n^b", r"a\Z\n", "(?s:.).", "a(?<!b)(?=b).", "(?>a|ab)", "a{,2}?"),
    ],
)
def test_a_timed_match_means_what_it_does_to_re(pattern, monkeypatch):
    monkeypatch.setattr(patterns, "_ways", lambda tree, length: patterns._FEW_STEPS)
    texts = [*"ak&ßé 7", "a]", "aa", "ab", "a\n", "a\nb", "\na"]
    wanted = [text for text in texts if re.fullmatch(pattern, text)]
    assert list(filter(AllowedPattern(pattern).accepts, texts)) == wanted


def test_an_ordinary_pattern_costs_no_import():
    code = "from stoker.plugin import AllowedPattern as P; import sys; "
    code += "assert P('[a-z][a-z0-9-]*').accepts('web-1') and 'regex' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_typing_does_not_confuse_constraints_with_equal_bounds():
    assert Annotated[int, Range(1, 2)] != Annotated[int, Length(1, 2)]
