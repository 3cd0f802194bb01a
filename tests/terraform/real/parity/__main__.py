"""python -m tests.terraform.real.parity PAIRS [FIRST_SEED]

Compares stoker's plans with Terraform's, and exits with 1 if any disagree.
"""

import asyncio
import sys
from collections import Counter

from tests.terraform.real.parity.comparing import compare

AT_ONCE = 100

count, first = [*map(int, sys.argv[1:]), 0][:2]
seeds, total = range(first, first + count), Counter(disagreements=0)
for start in range(0, count, AT_ONCE):
    outcomes, disagreements = asyncio.run(compare(seeds[start : start + AT_ONCE]))
    total.update(outcomes)
    print(*disagreements, sep="\n\n")
print(f"{count} pairs, with {total.total()} resources")
print(*(f"{number:6} {outcome}" for outcome, number in sorted(total.items())), sep="\n")
sys.exit(bool(total["disagreements"]))
