"""The texts that the fuzzer prints: a failing case, and the tally of a run."""

import difflib
import json
import shlex
from collections import Counter, defaultdict

import yaml

from tests.openstack.fuzz.changes import CHANGES
from tests.openstack.fuzz.design import moves
from tests.openstack.fuzz.rendering import render


def _templates(design):
    # The copy through JSON keeps YAML from writing anchors.
    files = json.loads(json.dumps(render(design)))
    return "".join(
        f"# {name}\n{yaml.safe_dump(each, sort_keys=False, default_flow_style=None, width=100)}"
        for name, each in files.items()
    )


def _step(step):
    notes = [step.reason, *(each.name for each in step.differences)]
    for field in ("moved_from", "erases", "released_for", "deleted_for"):
        notes += [f"{field} {getattr(step, field)}"] * bool(getattr(step, field))
    return (
        f"  {'' if step.certain else 'may '}{step.op} {step.path}: {'; '.join(filter(None, notes))}"
    )


def describe_case(case, outcome, live):
    a, b = _templates(case["a"]), _templates(case["b"])
    diff = list(difflib.unified_diff(a.splitlines(), b.splitlines(), n=1, lineterm=""))[2:]
    lines = ["--- Template A", a, "--- Template B", b, "--- From A to B", *diff, "--- The trial"]
    lines.append(f"drift: {case['drift']}, refresh: {case['refresh']}, ending: {case['ending']}")
    if case["move"]:
        lines.append(f"moves: {moves(case['a'], case['b'])}")
    for stage, plan in outcome.plans:
        lines += [f"plan ({stage}):", *map(_step, plan.steps)]
    lines += [f"refused ({stage}): {kind}" for stage, kind in outcome.refusals.items()]
    if outcome.not_created:
        lines.append(outcome.not_created)
    if outcome.fault:
        lines += [f"--- Fault: {outcome.fault.kind}", outcome.fault.particulars]
    text = shlex.quote(json.dumps(case, separators=(",", ":")))
    lines.append(f"python -m tests.openstack.fuzz{' --live' * live} --replay {text}")
    return "\n".join(lines)


class Tally:
    def __init__(self):
        self.pairs, self.changes = 0, Counter()
        self.faults, self.not_created = defaultdict(list), defaultdict(list)
        self.refusals = {"update": defaultdict(list), "back": defaultdict(list)}

    def add(self, seed, outcome):
        if outcome.not_created:
            self.not_created[outcome.not_created].append(seed)
            return
        self.pairs += 1
        self.changes.update(outcome.changes)
        if outcome.fault:
            self.faults[outcome.fault.kind].append(seed)
        for stage in self.refusals.keys() & outcome.refusals.keys():
            self.refusals[stage][outcome.refusals[stage]].append(seed)

    def __str__(self):
        lines = [f"{self.pairs} pairs, with {self.changes.total()} changes:"]
        lines += [
            f"  {self.changes[name] / max(1, self.changes.total()):6.1%}  {name}"
            for name in CHANGES
        ]
        for title, kinds in (
            ("Not counted, since a template does not create", self.not_created),
            ("Refused", self.refusals["update"]),
            ("Refused on the way back to A", self.refusals["back"]),
            ("Faults", self.faults),
        ):
            count = sum(map(len, kinds.values()))
            lines.append(f"{title}: {count} ({count / max(1, self.pairs):.1%})")
            for kind, seeds in sorted(kinds.items(), key=lambda each: (-len(each[1]), each[0])):
                lines.append(f"  {len(seeds):4}  {kind} [seeds {' '.join(map(str, seeds[:4]))}]")
        return "\n".join(lines)
