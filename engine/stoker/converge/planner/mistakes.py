"""Tells the mistakes that are new in a goal from those that the stack already has.

Only new ones are refused, so a stack can always be applied again from the files that made it.
"""

import json
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cache

from stoker.converge.runtime.fairness import off_loop
from stoker.converge.walk.goal import Goal
from stoker.ledger.records import Revision
from stoker.plugin import Json
from stoker.template import EvaluationError
from stoker.template.document import Document
from stoker.template.paths import Path
from stoker.template.report import Mistake

_ABSENT = object()


async def new_mistakes(
    goal: Goal,
    mistakes: Sequence[Mistake],
    walk: Callable[[Goal], Awaitable[object]],
    *,
    idle: bool,
) -> Sequence[Mistake]:
    """Return the mistakes that are not in effect in the goal before this one.

    A mistake that was written but unused, as under a false condition, is new when it comes into
    use. `walk` adds a goal's mistakes to its report. `idle` says that the plan has no steps.
    """
    last = goal.last
    if last is None or not mistakes:
        return mistakes
    if last.has_same_content(goal.revision):
        return ()
    previous = Goal(last, goal.config)
    # The ledger keeps no environment's text, so its values are looked for in the new text.
    previous.environment = replace(previous.environment, spans=goal.environment.spans)
    await walk(previous)
    known = _PreviousMistakes(goal, last, previous.report.mistakes, idle)
    return await off_loop(True, lambda: [each for each in mistakes if not known.has(each)])


class _PreviousMistakes:
    """The mistakes of the last goal, against which those of the new goal are matched."""

    def __init__(self, goal: Goal, last: Revision, found: Sequence[Mistake], idle: bool) -> None:
        self._goal, self._last, self._new = goal, last, goal.revision
        self._found = {_identity(each, each.fault.location.file) for each in found}
        # A goal that was adopted, or sent by Heat's client, has other names for the same files.
        self._is_renamed = idle and last.template[0] == "<" and last.template != self._new.template
        self._document = cache(self._parse)
        self._counterparts = cache(self._find_counterparts)

    def has(self, mistake: Mistake) -> bool:
        file = mistake.fault.location.file
        if file not in self._new.files:
            return _identity(mistake, file) in self._found or self._is_in_environment(mistake)
        return any(
            _identity(mistake, name) in self._found or self._is_in_rewritten(mistake, name)
            for name in self._counterparts(file)
        )

    def _is_in_environment(self, mistake: Mistake) -> bool:
        if mistake.is_repeat or not mistake.path:
            return self._is_renamed  # merged values cannot show that it was there
        old = _at(self._last.environment, mistake.path)
        if mistake.value is ...:
            return old is not _ABSENT or self._has_same(mistake.path[:2])
        if isinstance(old, int | float):
            return False  # the walk would have found it in use
        # Heat, or a merge strategy, has made text of it already.
        return old == str(mistake.value) or self._has_same(mistake.path[:2])

    def _has_same(self, path: Path) -> bool:
        old, new = (_at(each.environment, path) for each in (self._last, self._new))
        return old is not _ABSENT and old == new

    def _find_counterparts(self, file: str) -> list[str]:
        """Name the stored files that this one may be a later version of."""
        if file == self._new.template:
            return [self._last.template]
        if file in self._last.files:
            return [file]
        base = posixpath.basename(file)
        gone = self._last.files.keys() - self._new.files.keys()
        return [name for name in gone if posixpath.basename(name) == base]

    def _is_in_rewritten(self, mistake: Mistake, name: str) -> bool:
        """Whether a file that Heat or its client rewrote as JSON has the mistake's value."""
        file = mistake.fault.location.file
        document, template = self._document(name), self._goal.templates[file]
        if document is None or not document.origin.is_json:
            return False
        if name == file and template and template.origin.is_json:
            return False
        old = _at(document.data, mistake.path)
        if old is _ABSENT or mistake.value is ...:
            return old is not _ABSENT
        return json.dumps(old) == json.dumps(mistake.value)

    def _parse(self, name: str) -> Document | None:
        try:
            return Document(name, self._last.files[name], self._goal.config.limits)
        except EvaluationError:
            return None


def _identity(mistake: Mistake, file: str) -> tuple[str, Path, str, bool]:
    return file, mistake.path, repr(mistake.value), mistake.is_repeat


def _at(data: Json, path: Path) -> Json:
    for step in path:
        steps = range(len(data)) if isinstance(data, list) else data
        if not isinstance(data, list | dict) or step not in steps:
            return _ABSENT
        data = data[step]  # type: ignore[index]
    return data
