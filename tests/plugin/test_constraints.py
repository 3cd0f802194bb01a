import random
import re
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


@pytest.mark.parametrize(("pattern", "text"), [("(a+)+$", "a" * 40), ("(a|aa)+$", "a" * 90)])
def test_a_pattern_that_backtracks_for_ever_is_stopped(pattern, text):
    assert AllowedPattern(pattern).accepts(text)
    assert not AllowedPattern(pattern).accepts(f"{text}b")


def test_running_out_of_time_is_not_called_a_mismatch():
    problem = AllowedPattern("(a|aa)+$", "only a").problem("a" * 90 + "b")
    assert problem.startswith("takes too long to check against (a|aa)+$")


@pytest.mark.parametrize(
    "pattern",
    [
        "a" * 10_001,
        r"\b" * 5000,
        "((a{999}){999}){999}",
        "(" * 40 + "a" + ")+" * 40,
        "[" + "abc" * 99 + "]{999}",
        # A bracket that is not a group's must not hide one.
        r"(a{999}\()(?#(){999}",
        "(a{999}[(]){999}",
        "(?x)(a{999} # (\n) {999}",
        "(?x:a)#(a{999}){999}",
    ],
    ids=range(9),
)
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
def test_a_pattern_means_what_it_does_to_re(pattern):
    texts = [*"ak&ßé 7", "a]", "aa", "ab", "a\n", "a\nb", "\na"]
    wanted = [text for text in texts if re.fullmatch(pattern, text)]
    assert list(filter(AllowedPattern(pattern).accepts, texts)) == wanted


@pytest.mark.parametrize("flags", ["", "(?a)"])
@pytest.mark.parametrize(
    "pattern",
    [r"\w", r"\W", r"\s", r"\S", r"[\w-]", r"[^\W\d]", r"[^\s]", r"\b.", r".\B", r"(?a:)\w"],
)
def test_classes_hold_the_characters_that_they_do_in_re(pattern, flags):
    texts = "a_7- é²½Ⅳ€‿\x1c\u0301\u093e\u200d"
    wanted = [text for text in texts if re.fullmatch(flags + pattern, text)]
    assert list(filter(AllowedPattern(flags + pattern).accepts, texts)) == wanted


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_random_patterns_mean_what_they_do_to_re():
    parts = [*"ab[]{}()|*+?^$#-, \n1.\\", "(?x)", "(?x:", "(?-x:", "(?#", "{2}", "{e}", "[:alpha:]"]
    rng, compared = random.Random(1), 0
    for _ in range(4000):
        pattern = "".join(rng.choices(parts, k=rng.randint(1, 6)))
        try:
            reference = re.compile(pattern)
        except re.error:
            continue
        texts = ["", "aa", "a]", *"ab[{ #\n", pattern, pattern.replace(" ", "")]
        accepted = list(filter(AllowedPattern(pattern).accepts, texts))
        assert accepted == list(filter(reference.fullmatch, texts)), pattern
        compared += 1
    assert compared > 500


@pytest.mark.parametrize(
    "pattern", ["[a-", "(a", "a)", "a{2,1}", "(?f)a", "(?V1)a", "(" * 4000], ids=range(7)
)
def test_a_pattern_that_is_not_valid_is_refused(pattern):
    with pytest.raises(ValueError, match="is not a regular expression"):
        AllowedPattern(pattern)


def test_typing_does_not_confuse_constraints_with_equal_bounds():
    assert Annotated[int, Range(1, 2)] != Annotated[int, Length(1, 2)]
