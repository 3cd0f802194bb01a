"""How long the command takes to start, beside the bare loop's no-op on 100 resources.

python -m tests.benchmarks.startup BENCH [STOKER]

BENCH is the path of the `bench` script that holds the bare loop. The commands take turns, so that
a busy moment falls on all of them alike.
"""

import contextlib
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 80


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def main(bench, stoker):
    templates = bench["hot"]("wide", 100, "v1")
    bench["write"](bench["as_yaml"](templates))
    bench["write"](bench["as_yaml"]({"small.yaml": bench["hot"]("layers", 10, "v1")["main.yaml"]}))
    seconds(bench["program"](bench["bare_loop"], "create", "FULL", "yaml"))
    commands = {
        "floor": bench["program"](bench["bare_loop"], "noop", "FULL", "yaml"),
        "stoker --help": [stoker, "--help"],
        "stoker validate": [stoker, "validate", "-t", "small.yaml"],
    }
    rounds = [[seconds(each) for each in commands.values()] for _ in range(ROUNDS)]
    for place, name in enumerate(commands):
        own = statistics.median(each[place] for each in rounds)
        ratio = statistics.median(each[place] / each[0] for each in rounds)
        print(f"{name:16} {own * 1000:4.0f} ms  {ratio:.2f} times the floor")


if __name__ == "__main__":
    script = runpy.run_path(str(Path(sys.argv[1]).absolute()))
    command = Path(sys.argv[2] if sys.argv[2:] else Path(sys.executable).with_name("stoker"))
    command = str(command.absolute())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(script, command)
