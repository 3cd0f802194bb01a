"""Prints plans, drift, and the differences between two revisions."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, dropwhile
from typing import TYPE_CHECKING

import click

from stoker.advice import pair, words
from stoker.converge.plan import Difference, Op, Plan, Step
from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.render.folding import alike_faults, alike_steps, key_of, path_ranges
from stoker.render.text import (
    block,
    bold,
    clean,
    count,
    dim,
    indented,
    labelled,
    section,
    value_text,
)

if TYPE_CHECKING:
    from stoker.engine.views import RevisionDiff

_SIGNS = {
    Op.CREATE: ("+", "green"),
    Op.IMPORT: ("<", "cyan"),
    Op.RESTORE: ("<", "cyan"),
    Op.KEEP: (">", "cyan"),
    Op.UPDATE: ("~", "yellow"),
    Op.REPLACE: ("!", "red"),
    Op.DELETE: ("-", "red"),
    Op.RETAIN: ("/", "cyan"),
}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SHORT = 80
_NEW_TEXT_LINES = 12
_FOLDED_LINES = 4
"""A change that takes more lines than this is printed only once."""
_STRING = r'"(?:[^"\\]|\\.)*+"'
_TEXT_VALUE = re.compile(rf"(?P<indent> *)(?P<key>{_STRING}: )?(?P<text>{_STRING}),?")


def lines(plan: Plan, *, summary: bool = False) -> Iterator[str]:
    """Yield a plan's lines. A `summary` has every step, but none of their values."""
    steps = (step._replace(differences=()) for step in plan.steps) if summary else plan.steps
    shown: dict[bytes, str] = {}
    moves = (words("--move", pair(old, new)) for old, new in plan.suggested_moves.items())
    return _with_summary(
        f"{bold(clean(plan.stack))}: {_summary(plan)}",
        *(_step(step, others, shown) for step, others in alike_steps(steps)),
        section(
            "outputs",
            [clean(", ".join(each.name for each in plan.outputs))][: len(plan.outputs)]
            if summary
            else _differences(plan.outputs, new=plan.action == "CREATE"),
        ),
        section(
            "parameters that fall back to their defaults",
            _differences(plan.reverted),
        ),
        section("these look like renames; to keep the objects, add", moves),
    )


def drift_lines(drift: Mapping[str, Sequence[Difference]]) -> Iterator[str]:
    for path, differences in drift.items():
        yield f"{click.style('~', fg='yellow')} {bold(clean(path))} has drifted"
        for each in differences:
            name = clean(each.name)
            if each.old == each.new == MASK:
                yield f"    {name}: (a secret) is not what it should be"
            elif _needs_lines(each):
                yield f"    {name}: {dim('(- as it is, + as it should be)')}"
                yield from indented(_line_diff(each), 6)
            else:
                wanted = "its default" if each.new is None else value_text(each.new)
                yield f"    {name}: is {value_text(each.old)}, should be {wanted}"


def revision_lines(diff: RevisionDiff) -> Iterator[str]:
    changes = len(diff.parameters) + len(diff.environment) + len(diff.files)
    return _with_summary(
        f"{diff.old[:12]} -> {diff.new[:12]}: {count(changes, 'difference')}",
        section("parameters", _differences(diff.parameters)),
        section("environment", _differences(diff.environment)),
        *(["", *map(_coloured, block(text))] for text in diff.files.values()),
    )


def _with_summary(summary: str, *parts: Iterable[str]) -> Iterator[str]:
    return dropwhile(lambda line: not line, chain(*parts, ["", summary]))


def _word(step: Step) -> str:
    return "move" if step.op is Op.KEEP else step.op


def _summary(plan: Plan) -> str:
    if plan.empty:
        return "no changes"
    tally = Counter((not step.certain, _word(step)) for step in plan.steps)
    parts = [
        f"{number:,} that it may {word}" if uncertain else f"{number:,} to {word}"
        for (uncertain, word), number in sorted(tally.items())
    ]
    harms = Counter(step.harm for step in plan.destroys if step.harm != step.op)
    parts += [f"{number:,} to {harm}" for harm, number in sorted(harms.items())]
    return ", ".join(parts) or "no resource changes"


def _step(step: Step, others: Sequence[str], shown: dict[bytes, str]) -> Iterator[str]:
    """Yield a step's lines. `shown` has the line that refers to each long change printed so far."""
    sign, colour = _SIGNS[step.op]
    action = _word(step) if step.certain else f"may {_word(step)}"
    line = f"{click.style(f'{sign} {action}', fg=colour)} {bold(clean(step.path))}"
    line += f" {dim(f'({clean(step.type)})')}"
    if step.moved_from:
        line += f"{'' if step.op is Op.KEEP else ', moved'} from {clean(step.moved_from)}"
    yield f"{line}: {clean(step.reason)}" if step.reason else line
    for each in step.differences:
        if (key := key_of(each)) in shown:
            rows = [shown[key]]
        elif len(rows := list(_differences([each], new=step.op is Op.CREATE))) > _FOLDED_LINES:
            shown[key] = f"{rows[0]} as in {clean(step.path)}"
        yield from indented(rows, 4)
    verb = "is" if step.certain else "may be"
    warnings = (
        step.erases and f"{step.erases} {verb} erased",
        step.released_for and f"it {verb} released first, for {step.released_for}",
        step.deleted_for and f"it {verb} deleted first, for {step.deleted_for}",
    )
    for text in filter(None, warnings):
        own = text.removesuffix(f" {step.path}")
        said = text if own == text else f"{own} its successor"
        yield "    " + click.style(clean(said), fg="red")
    if step.open:
        yield "    its members are known only after apply"
    if others:
        yield f"    and the same for {len(others):,} more: {bold(clean(path_ranges(others)))}"


def _differences(differences: Iterable[Difference], *, new: bool = False) -> Iterator[str]:
    """Yield the lines for each difference. With `new`, there is no old value to show."""
    for each in differences:
        name, notes = clean(each.name), _notes(each)
        if not _needs_lines(each):
            was = "" if new else f"{_short(each.old, True)} -> "
            yield f"{name}: {_with_names(was + _short(each.new, each.known), each)}{notes}"
        elif each.new == UNKNOWN.value and not each.known:
            yield f"{name}: (a long value) -> {UNKNOWN.value}{notes}"
        else:
            yield f"{name}:{notes}"
            text = _new_text(each.new) if new else _line_diff(each)
            yield from indented(_with_names(line, each) for line in text)


def _with_names(line: str, difference: Difference) -> str:
    for id, name in difference.names.items():
        line = line.replace(value_text(id), f"{value_text(id)} ({clean(name)})")
    return line


def _notes(difference: Difference) -> str:
    notes = click.style("  (drifted)", fg="yellow") if difference.drifted else ""
    if difference.forces_replacement:
        force = "forces" if difference.known else "may force"
        notes += click.style(f"  ({force} replacement)", fg="red")
    return notes


def _short(value: Json, known: bool) -> str:
    return value if value == MASK or (value == UNKNOWN.value and not known) else value_text(value)


def _needs_lines(difference: Difference) -> bool:
    old, new = difference.old, difference.new
    both_compound = isinstance(old, list | dict) and isinstance(new, list | dict)
    return _is_long([old, new]) if both_compound else _is_long(old) or _is_long(new)


def _is_long(value: Json) -> bool:
    if isinstance(value, str):
        return "\n" in value.removesuffix("\n") or len(value) > _SHORT
    text = value_text(value)
    return len(text) > _SHORT or bool(re.search(r'\\n(?!")', text))


def _as_lines(value: Json) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        return value.removesuffix("\n").split("\n")
    text = json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True)
    return [each for line in text.split("\n") for each in _unfolded(line)]


def _unfolded(line: str) -> list[str]:
    """Spread a line of JSON whose value is a script over that script's lines, as YAML would."""
    found = _TEXT_VALUE.fullmatch(line) if "\\n" in line else None
    if not found or "\n" not in (text := json.loads(found["text"])).removesuffix("\n"):
        return [line]
    opening = f"{found['indent']}{found['key'] or ''}{'|' if text.endswith(chr(10)) else '|-'}"
    return [opening, *(f"{found['indent']}  {each}" for each in _as_lines(text))]


def _new_text(value: Json) -> Iterator[str]:
    text = _as_lines(value)
    yield from (_coloured(f"+ {block(line)[0]}".rstrip()) for line in text[:_NEW_TEXT_LINES])
    if len(text) > _NEW_TEXT_LINES:
        yield dim(f"... and {count(len(text) - _NEW_TEXT_LINES, 'more line')}")


def _line_diff(difference: Difference) -> Iterator[str]:
    from stoker.line_diff import hunks

    old, new = _as_lines(difference.old), _as_lines(difference.new)
    if old == new:  # they differ in a last newline, or in kind
        old, new = [value_text(difference.old)], [value_text(difference.new)]
    for line in hunks(old, new, context=2):
        yield _coloured(line if line[0] == "@" else f"{line[0]} {block(line[1:])[0]}")


def _coloured(line: str) -> str:
    colour = _DIFF_COLOURS.get(line[:1])
    return click.style(line, fg=colour) if colour else line


def plan_text(plan: Plan, *, summary: bool = False) -> str:
    """Return a plan as the command prints it, with its warnings and without colour."""
    warnings = (
        line
        for each, others in alike_faults(plan.warnings)
        for line in labelled("warning", f"{each}\n{others}")
    )
    return "".join(f"{click.unstyle(e)}\n" for e in (*warnings, *lines(plan, summary=summary)))


def plan_markdown(plan: Plan, *, summary: bool = False) -> str:
    """Return a plan as Markdown, as for a comment on a pull request."""
    text, name = (
        plan_text(plan, summary=summary),
        re.sub(r"([^\w ])", r"\\\1", clean(plan.stack)).replace("_", r"\_"),
    )
    parts = [f"**{name}**: {_summary(plan)}"]
    if destroying := len(plan.destroys):
        parts.append(f"> **Warning:** it may destroy something, in {count(destroying, 'step')}.")
    if plan.warnings or not plan.empty:
        # No text of a template can close a fence that is longer than any of its own.
        fence = "`" * max(3, *(len(each) + 1 for each in re.findall("`*", text)))
        parts.append(f"{fence}diff\n{text}{fence}")
    return "\n\n".join(parts) + "\n"
