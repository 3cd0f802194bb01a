"""Plays pairs of designs with both tools, and compares their plans resource by resource.

Terraform takes long to start, so many pairs share one stack. Each has objects of its own.
"""

import asyncio
import contextlib
import tempfile
from collections import Counter
from pathlib import Path

from tests.store.server import Postgres
from tests.terraform.real.parity.pairs import as_configuration, as_template, draw_pair, requirements
from tests.terraform.real.parity.terraform import Terraform
from tests.terraform.real.services import PROVIDERS, json_api, moto, postgres_settings
from tests.terraform.real.support import event_count, open_stack, order_of

ALL = ("random", "tls", "time", "local", "restapi", "postgresql", "aws")


async def compare(seeds, providers=ALL):
    """Return how often each outcome was found, and a line for each disagreement."""
    pairs = [draw_pair(seed, providers) for seed in seeds]
    a, b = ({name: each for pair in pairs for name, each in pair[at].items()} for at in (0, 1))
    with contextlib.ExitStack() as held:
        held.enter_context(contextlib.chdir(held.enter_context(tempfile.TemporaryDirectory())))
        configurations = {
            "restapi": held.enter_context(json_api()).settings,
            "postgresql": postgres_settings(held.enter_context(Postgres(tcp=True))),
            **({"aws": moto()} if "aws" in providers else {}),
        }
        theirs, (steps, replaced) = await asyncio.gather(
            asyncio.to_thread(_terraform, a, b, configurations, providers),
            _stoker(a, b, configurations),
        )
    outcomes, disagreements = Counter(), []
    for name in a | b:
        action, step = theirs.get(name, "keep"), steps.get(name)
        outcome = _judge(action, step, _is_on_replaced(b, name, theirs), name in replaced)
        outcomes[outcome or "disagreements"] += 1
        if not outcome:
            disagreements.append(
                f"{name}: Terraform would {action}; {step}\n{a.get(name)}\n{b.get(name)}"
            )
    return outcomes, disagreements


def _judge(action, step, is_on_replaced, was_replaced):
    if was_replaced and action != "replace" and not is_on_replaced:
        return ""
    if action == (step.op if step else "keep"):
        return f"the same: {action}" + (', as a "may"' if step and not step.certain else "")
    # Terraform does not look whether a dependant went with the object that it stood on.
    if step and not step.certain and is_on_replaced:
        return f"read again where Terraform would {action}, and " + (
            "found gone" if was_replaced else "found whole"
        )
    return ""


def _is_on_replaced(design, name, actions):
    earlier = requirements(design, name) if name in design else ()
    return any(actions.get(e) == "replace" or _is_on_replaced(design, e, actions) for e in earlier)


def _terraform(a, b, configurations, providers):
    sources = dict.fromkeys({*providers, *configurations}, "registry.terraform.io/hashicorp")
    terraform = Terraform(Path("terraform").absolute(), PROVIDERS, sources)
    terraform.write(as_configuration(a, configurations))
    terraform.run("apply", "-auto-approve", "-parallelism=30")
    terraform.write(as_configuration(b, configurations))
    return terraform.plan()


async def _stoker(a, b, configurations):
    """Return the steps of the plan, and the resources that its run gave a new object."""
    async with open_stack() as stack:
        await stack.apply(as_template(a, configurations))
        before, plan = stack.ids, await stack.plan(wanted := as_template(b, configurations))
        since = await event_count(stack)
        await (await stack.engine.start(plan)).outputs()
        await stack.apply(wanted)
        done = await order_of(stack, since)
        replaced = {name for name in before if f"CREATE {name}" in done}
        return {step.path: step for step in plan.steps}, replaced
