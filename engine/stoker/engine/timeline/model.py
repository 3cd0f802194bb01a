"""Builds a run's timeline from its events: the actions, their order, and the critical path."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import graphlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.engine.views import ResourceInfo, RunInfo
    from stoker.ledger.records import Event
    from stoker.plugin.values import Json


@dataclasses.dataclass(slots=True, eq=False)
class Span:
    """One action on one resource."""

    path: str
    status: str
    reason: str
    start: float
    end: float
    opened: int
    closed: float = math.inf
    """`opened` and `closed` are cursors, which order events even if clocks tie or step back."""

    @property
    def action(self) -> str:
        return self.status.partition("_")[0]

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclasses.dataclass(slots=True, eq=False)
class Lane:
    """The actions at one path. It has no spans if the run left it alone, and two if replaced."""

    path: str
    type: str
    spans: list[Span] = dataclasses.field(default_factory=list)
    members: list[Lane] = dataclasses.field(default_factory=list)
    after: Sequence[str] = ()
    """The paths in its own stack that it came after, with the critical ones first."""
    inferred: bool = False
    """True if `after` was inferred from the times, since the ledger no longer has the order."""
    critical: bool = False
    """True if it is on the critical path, or holds something that is."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def walk(self) -> Iterator[Lane]:
        yield self
        for member in self.members:
            yield from member.walk()


class Timeline:
    """The actions of a run, or those at and under a path. Times are seconds since the epoch."""

    critical_path: list[Span]
    """The actions that decided the run's length, in order."""
    inferred: bool
    """True if part of that path was inferred from the times, and not read from the ledger."""
    pruned: bool
    """True if the run's first events are no longer in the ledger."""

    def __init__(
        self,
        stack: str,
        run: RunInfo,
        events: Sequence[Event],
        resources: Iterable[ResourceInfo],
        *,
        path: str = "",
        now: float = 0.0,
    ) -> None:
        """Build the timeline. `now` is given only while the run is in progress.

        The order comes from `resources`, so pass none if they have changed since the run.
        """
        self.stack, self.run, self.path = stack, run, path
        own = [each for each in events if not each.resource and each.kind == "status"]
        self.status = run.status or (own[-1].status if own else run.phase)
        # Every run that sets the stack's status begins by doing so.
        self.pruned = bool(own) and not own[0].status.endswith("_IN_PROGRESS")
        events = [each for each in events if self._shows(each.resource)]
        times = [each.time for each in events] or [run.created]
        self.start, self.end = min(times), max(*times, now)

        self._root = Lane("", "")
        self._lanes = {"": self._root}
        self._read(events)
        parents = {_parent(each) for each in self._lanes}
        self._work = sorted(
            (s for lane in self._lanes.values() if lane.path not in parents for s in lane.spans),
            key=lambda span: (span.closed, span.opened),
        )
        recorded = self._copy_order(resources)
        self._infer_order(recorded)
        self.critical_path, self.inferred = self._find_critical_path(recorded)
        for span in self.critical_path:
            path = span.path
            while path:
                self._lanes[path].critical, path = True, _parent(path)
        for lane in self._lanes.values():
            lane.after = sorted(lane.after, key=lambda each: not self._lanes[each].critical)

    @property
    def top(self) -> list[Lane]:
        """The outermost lanes, in the order in which they began."""
        lane = self._lanes.get(self.path, self._root)
        return lane.members if lane is self._root else [lane]

    @property
    def lanes(self) -> list[Lane]:
        """All the lanes, each before its own members."""
        return [lane for each in self.top for lane in each.walk()]

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def _shows(self, path: str) -> bool:
        return not self.path or f"{path}/".startswith(f"{self.path}/")

    def _lane(self, path: str, kind: str = "") -> Lane:
        if (lane := self._lanes.get(path)) is None:
            lane = self._lanes[path] = Lane(path, kind)
            self._lane(_parent(path)).members.append(lane)
        lane.type = lane.type or kind
        return lane

    def _read(self, events: Iterable[Event]) -> None:
        begun: dict[tuple[str, ...], Span] = {}
        for event in events:
            if not event.resource or event.kind != "status":
                continue
            action, _, state = event.status.partition("_")
            # Several objects at one path may be deleted at once, but only one is ever made.
            key = event.stack_id, event.resource, action, event.physical_id * (action == "DELETE")
            if (span := begun.get(key)) is None:
                span = begun[key] = Span(event.resource, "", "", event.time, 0.0, event.cursor)
                self._lane(event.resource, event.type).spans.append(span)
            span.status, span.reason, span.end = event.status, event.reason, self.end
            if state != "IN_PROGRESS":
                span.end, span.closed = max(event.time, span.start), event.cursor
                del begun[key]

    def _copy_order(self, resources: Iterable[ResourceInfo]) -> set[str]:
        """Copy the ledger's edges to the lanes, and return the paths that the ledger has."""
        current = [each for each in resources if not each.retired and self._shows(each.path)]
        recorded = {each.path for each in current}
        after: defaultdict[str, list[str]] = defaultdict(list)
        for each in current if self.run.verb != "check" else ():  # a check reads all at once
            for required in recorded.intersection(each.requires) - {each.path}:
                if self.run.verb == "suspend":
                    after[required].append(each.path)
                else:
                    after[each.path].append(required)
        for each in current:
            self._lane(each.path, each.type).after = sorted(after[each.path])
        return recorded

    def _infer_order(self, recorded: set[str]) -> None:
        """Assume that a lane with no recorded order waited for whatever ended just before it."""
        for parent in self._lanes.values():
            spans = sorted((s for lane in parent.members for s in lane.spans), key=_closed)
            for lane in parent.members:
                if lane.spans and lane.path not in recorded:
                    before = _last_before(spans, lane.spans[0])
                    lane.after, lane.inferred = [before.path] if before else [], True

    def _find_critical_path(self, recorded: set[str]) -> tuple[list[Span], bool]:
        """Go back from the last action to end, each time to the one that it waited for."""
        blocker_of = _blocker_finder({path: self._lanes[path] for path in recorded}, self._work)
        chain, inferred = self._work[-1:], False
        while chain:
            span = chain[-1]
            if span.path in recorded and span.action != "DELETE":
                before = blocker_of(span)
            else:
                before, inferred = _last_before(self._work, span), True
            if before is None:
                break
            chain.append(before)
        return chain[::-1], inferred

    def caveats(self) -> list[str]:
        """List the warnings that a drawing must show about its own accuracy."""
        notes = []
        if self.inferred or any(lane.inferred for lane in self.lanes):
            notes += [
                "~ marks an order that is inferred from the times: the state no longer has it"
            ]
        if self.pruned:
            notes += ["the run's first events have been pruned from the state"]
        return notes

    def html(self) -> str:
        """Render the chart and the dependency graph as one self-contained page."""
        from stoker.engine.timeline.page import html

        return html({**self.to_json(), "caveats": self.caveats()})

    def to_json(self) -> dict[str, Json]:
        """Return the data that `stoker timeline --json` prints."""
        steps = set(self.critical_path)

        def action(span: Span) -> dict[str, Json]:
            times = {"start": span.start, "end": span.end}
            return {
                "status": span.status,
                "reason": span.reason,
                **times,
                "critical": span in steps,
            }

        return {
            "stack": self.stack,
            "path": self.path,
            "run": self.run.id,
            "verb": self.run.verb,
            "status": self.status,
            "start": self.start,
            "end": self.end,
            "pruned": self.pruned,
            "inferred": self.inferred,
            "critical_path": [span.path for span in self.critical_path],
            "resources": [
                {
                    "path": lane.path,
                    "type": lane.type,
                    "after": lane.after,
                    "inferred": lane.inferred,
                    "critical": lane.critical,
                    "actions": [action(span) for span in lane.spans],
                }
                for lane in self.lanes
            ],
        }


def _blocker_finder(
    lanes: Mapping[str, Lane], work: Sequence[Span]
) -> Callable[[Span], Span | None]:
    """Return a function that finds, among the actions that one required, the last to end.

    The edges lead through resources that the run left alone, and into and out of nested stacks.
    """
    needs: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for path, lane in lanes.items():
        needs["start", path] += [("start", _parent(path)), *(("end", e) for e in lane.after)]
        needs["end", path].append(("start", path))
        needs["end", _parent(path)].append(("end", path))
    latest = {("end", span.path): span for span in work if span.action != "DELETE"}
    sorter = graphlib.TopologicalSorter(needs)
    # A failed update keeps its old edges beside its new ones, which may close a cycle of names.
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        for point in ready:
            if found := [latest[e] for e in (point, *needs.get(point, ())) if e in latest]:
                latest[point] = max(found, key=_closed)
        sorter.done(*ready)

    def blocker_of(span: Span) -> Span | None:
        before = latest.get(("start", span.path))
        return before if before and before.closed < span.opened else None

    return blocker_of


def _last_before(by_end: Sequence[Span], span: Span) -> Span | None:
    count = bisect.bisect_left(by_end, float(span.opened), key=_closed)
    return by_end[count - 1] if count else None


def _closed(span: Span) -> float:
    return span.closed


def _parent(path: str) -> str:
    return path.rpartition("/")[0]
