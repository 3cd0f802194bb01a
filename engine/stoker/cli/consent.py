"""Asks a person before something is destroyed."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal

from stoker.cli.invocation import Invocation, echo
from stoker.errors import Rejected, StalePlan
from stoker.render import plans
from stoker.render.text import clean, count

if TYPE_CHECKING:
    from stoker import Engine, Plan, Run

_NAMED = 5


def has_terminal(cli: Invocation) -> bool:
    with cli.terminal() as terminal:
        return terminal is not None


def question(plan: Plan) -> str:
    others = [each for each in ("erase", "release") if any(s.harm == each for s in plan.steps)]
    *first, last = ("delete", "replace", *others)
    return f"{', '.join(first)} or {last} {count(len(plan.destroys), 'resource')}?"


def confirm_if_terminal(cli: Invocation, text: str, plan: Plan | None = None) -> bool:
    """Ask on the terminal, and return whether there is one. Raises `Rejected` unless told yes."""
    with cli.terminal() as terminal:
        if terminal is None:
            return False
        answers, questions = terminal
        if plan:
            echo([*plans.lines(plan), ""], questions)
        print(f"{clean(text)} [y/N]: ", end="", file=questions, flush=True)
        if not (answer := answers.readline()):
            print(file=questions)
    if answer.strip().lower() not in ("y", "yes"):
        raise Rejected("not confirmed; nothing was changed")
    return True


async def start_with_consent(
    cli: Invocation,
    engine: Engine,
    make_plan: Callable[[], Awaitable[Plan]],
    keeps_existing: bool,
    **options: Any,
) -> Awaitable[Run]:
    """Make a plan, and get consent to what it destroys.

    Awaiting the result starts a run that may destroy nothing else.
    """
    plan = await make_plan()
    if plan.destroys:
        require(cli, plan, can_be_saved=plan.action != "ROLLBACK")

    async def start() -> Run:
        # A stack at rest must still be as the person saw it. One in progress changes too fast to be
        # held to that.
        if plan.destroys and not (await engine.stack(plan.stack_id)).status.endswith("_PROGRESS"):
            return await engine.start(plan, exact=True, **options)
        # With --existing, the stack must not have a new revision, or that change would be undone.
        base = (plan.base_revision or None) if keeps_existing else None
        with contextlib.suppress(StalePlan):
            return await engine.start(
                plan, exact=False, only_listed=True, if_revision=base, **options
            )
        return await (await start_with_consent(cli, engine, make_plan, keeps_existing, **options))

    return start()


def require(cli: Invocation, plan: Plan, *, can_be_saved: bool = False) -> Literal[True]:
    """Get consent to what a plan destroys, or raise `Rejected`."""
    drain, cli.drain = cli.drain, None  # at a question, Ctrl-C leaves at once
    try:
        if confirm_if_terminal(cli, question(plan), plan):
            return True
    finally:
        cli.drain = drain
    raise _no_consent(cli, plan, can_be_saved)


def _no_consent(cli: Invocation, plan: Plan, can_be_saved: bool) -> Rejected:
    if not cli.json:
        cli.print_stderr([*plans.lines(plan), ""])
    steps = [f"{step.harm} {step.path}" for step in plan.destroys[:_NAMED]]
    more = f" and {len(plan.destroys) - _NAMED} more" if len(plan.destroys) > _NAMED else ""
    would = "would" if all(step.certain for step in plan.destroys) else "may"
    saved = ", or a plan that `stoker plan --out` saved" if can_be_saved else ""
    return Rejected(
        f"this {would} {', '.join(steps)}{more}, and there is no terminal to ask on; "
        f"nothing was changed. To agree, give --yes{saved}"
    )
