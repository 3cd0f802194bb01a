"""Hunts for updates that do not give what a fresh create would.

Each seed gives a pair of templates, A and B. A is created and updated to B in one project, B is
created afresh in another, and the services are asked whether the two are alike. The first case of
each kind of fault is shrunk and printed, and a tally ends the run. The status is 1 if there was a
fault.
"""

import argparse
import asyncio
import gc
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.openstack.fuzz.changes import SIZE, draw_case
from tests.openstack.fuzz.kinds import FAMILIES
from tests.openstack.fuzz.projects import kinds_not_offered
from tests.openstack.fuzz.reporting import Tally, describe_case
from tests.openstack.fuzz.shrinking import shrink
from tests.openstack.fuzz.trial import play


def _parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.openstack.fuzz", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("pairs", metavar="PAIRS", type=int, nargs="?", help="how many seeds to play")
    parser.add_argument("first", metavar="FIRST_SEED", type=int, nargs="?", default=0)
    what.add_argument(
        "--replay", metavar="CASE", type=json.loads, help="play a printed case, or a seed's case"
    )
    parser.add_argument(
        "--live", action="store_true", help="use the cloud of the OS_* variables, as its `admin`"
    )
    parser.add_argument(
        "--only",
        metavar="FAMILY",
        action="append",
        choices=FAMILIES,
        default=[],
        help="draw from this family, and what it refers to; it may be repeated: %(choices)s",
    )
    parser.add_argument("--jobs", metavar="N", type=int, default=1, help="pairs to play at once")
    parser.add_argument(
        "--size", metavar="N", type=int, default=SIZE, help="the most resources to aim at, from 4"
    )
    parser.add_argument(
        "--shrink",
        metavar="N",
        type=int,
        help="the most plays that shrinking one case takes; by default 400, and 10 with --live",
    )
    options = parser.parse_args(arguments)
    if options.jobs < 1 or options.size < 4:
        parser.error("--jobs must be at least 1, and --size at least 4")
    if options.shrink is None:
        options.shrink = 10 if options.live else 400
    return options


def _draw(options, seed):
    return draw_case(seed, options.size, options.left_out, options.only)


def _play_seed(options, seed):
    try:
        return asyncio.run(play(_draw(options, seed), options.live))
    except Exception as error:
        error.add_note(f"The seed was {seed}.")
        raise


def _shrink_seed(options, seed, outcome):
    case, live = _draw(options, seed), options.live
    case, outcome = asyncio.run(shrink(case, outcome, live, options.shrink))
    return f"=== Seed {seed}\n{describe_case(case, outcome, live)}\n"


def main(arguments):
    options = _parse(arguments)
    options.left_out = asyncio.run(kinds_not_offered()) if options.live else []
    if options.left_out:
        print(f"Left out, since this cloud cannot have them: {', '.join(options.left_out)}")
    for name in options.only:
        if FAMILIES[name].kinds.keys() <= {*options.left_out}:
            sys.exit(f"Every kind of {name} is left out.")
    if options.replay is not None:
        case = options.replay
        case = _draw(options, case) if isinstance(case, int) else case
        outcome = asyncio.run(play(case, options.live))
        print(describe_case(case, outcome, options.live))
        return int(bool(outcome.fault))

    tally, seeds = Tally(), range(options.first, options.first + options.pairs)
    first_of_kind = []
    with ProcessPoolExecutor(
        options.jobs, initializer=gc.set_threshold, initargs=(100_000, 20, 100)
    ) as pool:
        outcomes = pool.map(partial(_play_seed, options), seeds)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            if outcome.fault and outcome.fault.kind not in tally.faults:
                print(f"Seed {seed}: {outcome.fault.kind}", flush=True)
                first_of_kind.append((seed, outcome))
            tally.add(seed, outcome)
            if not (played := seed - options.first + 1) % (10 if options.live else 500):
                print(f"{played} of {options.pairs} are played", file=sys.stderr, flush=True)
        shrink_seed = partial(_shrink_seed, options)
        for text in pool.map(shrink_seed, *zip(*first_of_kind, strict=True)):
            print(text, flush=True)
    print(tally)
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
