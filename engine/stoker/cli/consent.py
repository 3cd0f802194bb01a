"""Asks a person before something is destroyed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from stoker.advice import few
from stoker.cli.invocation import Invocation, echo
from stoker.errors import Rejected
from stoker.render import plans
from stoker.render.text import clean, count

if TYPE_CHECKING:
    from stoker import Plan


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
    steps = few([f"{step.harm} {step.path}" for step in plan.destroys])
    would = "would" if all(step.certain for step in plan.destroys) else "may"
    saved = ", or a plan that `stoker plan --out` saved" if can_be_saved else ""
    return Rejected(
        f"this {would} {steps}, and there is no terminal to ask on; "
        f"nothing was changed. To agree, give --yes{saved}"
    )
