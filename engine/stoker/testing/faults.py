"""Rules 5 to 7: the same life over and over, each time with another fault in each step."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import anyio

from stoker.converge.runtime.status import explain
from stoker.testing.bench import Start, Stopped
from stoker.testing.life import Life, Properties, Trial
from stoker.testing.probe import Mishap, Point
from stoker.testing.rules import Rule

_STOPS = (Mishap.STOP_BEFORE, Mishap.STOP_AFTER)
_RETRIES = 2
"""A client may remember a failure for a while."""


class Stage(NamedTuple):
    name: str
    properties: Properties | None
    """None for the delete."""

    def start(self, life: Life) -> Start:
        return life.remove() if self.properties is None else life.apply(self.properties)


async def check_faults(trial: Trial, stages: Sequence[Stage], most: int | None) -> None:
    points: list[list[Point]] = []
    extents: list[int] = []
    async with trial.life() as life:
        for stage in stages:
            rule = Rule.UPDATE if stage.name in ("update", "replacement") else Rule.LIFE_CYCLE
            trace = await life.must(rule, stage.name, stage.start(life))
            telling = _telling(stage, trace.points)
            points.append([each for each in telling if _holds(trial, stage, each)])
            extents.append(await life.extent())
        await life.expect_gone("delete")

    for stage, found in zip(stages, points, strict=True):
        for point in () if most is None else found[most:]:
            trial.report.unchecked[_rule(stage, point)] = f"only {most} of the faults in each step"
    if not any(each.mishap not in _STOPS for found in points for each in found):
        trial.report.unchecked.setdefault(Rule.REQUESTS, "it sent no request with httpx")

    for faults in itertools.islice(itertools.zip_longest(*points), most):
        last = max(index for index, fault in enumerate(faults) if fault)
        async with trial.life() as life:
            for index, (stage, fault) in enumerate(zip(stages, faults, strict=True)):
                if fault:
                    await _survive(life, stage, fault, extents[index])
                elif index < last or stage.properties is None:
                    await life.must(Rule.LIFE_CYCLE, stage.name, stage.start(life))
            if not faults[-1]:  # what a fault made may be unknown to the delete
                when = f"the delete after a fault in the {stages[last].name} ({faults[last].site})"
                await life.expect_gone(when, _rule(stages[last], faults[last]))


def _rule(stage: Stage, point: Point) -> Rule:
    if point.mishap not in _STOPS:
        return Rule.REQUESTS
    return Rule.CREATE_ONCE if _creates(stage, point) else Rule.REPEATABLE


def _creates(stage: Stage, point: Point) -> bool:
    return stage.name == "create" or "handle_create" in point.site


def _holds(trial: Trial, stage: Stage, point: Point) -> bool:
    # A type that cannot find what it made is in doubt after any fault in `handle_create`.
    excused = "handle_create" in point.site and not trial.holds(Rule.CREATE_ONCE)
    return trial.holds(_rule(stage, point)) and not excused


def _telling(stage: Stage, points: Sequence[Point]) -> list[Point]:
    """Those most likely to find a bug first, so that a thinned matrix keeps them.

    Whatever may change something meets every fault. A read that is repeated, such as a poll, is
    the same each time; and a replacement's reads are those of the create and the delete.
    """
    last = {(each.mishap, each.site): each.number for each in points}

    def tells(point: Point) -> bool:
        if point.changes or stage.name == "replacement":
            return point.changes
        if point.mishap is Mishap.STOP_AFTER:
            return point.number == last[point.mishap, point.site]
        return point.number == 1 and point.mishap is not Mishap.UNREACHABLE

    def rank(point: Point) -> tuple[bool, bool, bool]:
        after_handler = point.mishap is Mishap.STOP_AFTER and " in " not in point.site
        took_effect = point.mishap in (Mishap.STOP_AFTER, Mishap.LOST)
        return not point.changes, not after_handler, not took_effect

    return sorted(filter(tells, points), key=rank)


async def _survive(life: Life, stage: Stage, fault: Point, extent: int) -> None:
    bench, rule = life.bench, _rule(stage, fault)
    trace = bench.begin(life.stack, fault)
    try:
        await life.attempt(stage.start(life))
    except Stopped:
        try:
            await life.attempt(lambda engine: engine.recover(life.stack))
        except Exception as error:
            raise bench.blame(rule, f"on restart: {explain(error)}", stage.name) from None
    except Exception:
        await _try_again(life, stage, rule)
    if trace.injected:
        life.trial.report.faults.append(f"{stage.name}: {trace.injected}")
    if stage.properties is None:
        await life.expect_gone(stage.name, rule)
    else:
        await life.expect_cleared(stage.name, rule, extent)
        await life.expect_settled(rule, stage.name)


async def _try_again(life: Life, stage: Stage, rule: Rule) -> None:
    """A fault may fail a run, so long as the same command then succeeds."""
    for left in reversed(range(_RETRIES)):
        try:
            await life.attempt(stage.start(life))
            return
        except Exception as error:
            if not left:
                what = f"the run failed, and so did the next: {explain(error)}"
                raise life.bench.blame(rule, what, stage.name) from None
        await anyio.sleep(life.trial.patience)
