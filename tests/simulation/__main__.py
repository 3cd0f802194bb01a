"""The long simulation.

python -m tests.simulation 20000 [FIRST_SEED]    plays so many histories, and stops at a failure
python -m tests.simulation --replay 'JSON'       plays the history that a failure printed
"""

import asyncio
import gc
import json
import sys

from tests.simulation.history import check_seed, play


async def main(arguments):
    if arguments[0] == "--replay":
        await play(json.loads(arguments[1]))
        return
    count, first = int(arguments[0]), int(arguments[1]) if arguments[1:] else 0
    for seed in range(first, first + count):
        await check_seed(seed)
    print(f"{count} histories, from seed {first}: no leak, duplicate or stuck stack")


if __name__ == "__main__":
    gc.set_threshold(100_000, 20, 100)
    asyncio.run(main(sys.argv[1:]))
