"""The table of verbs. A verb's module is imported only when that verb is named."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click

from stoker.cli import options
from stoker.cli.invocation import Exit, Invocation

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SECTIONS = {
    "Change a stack": {
        "apply": ("goals", "Create or update a stack, and wait."),
        "plan": ("plans", "Show what apply would do."),
        "show-plan": ("plans", "Show a saved plan again."),
        "validate": ("templates", "Find every fault in a template."),
        "rollback": ("goals", "Go back to an earlier revision."),
        "snapshot": ("snapshots", "Copy a stack's revision and data."),
        "restore": ("snapshots", "Go back to a snapshot."),
        "delete": ("goals", "Delete a stack and all that it made."),
    },
    "Look at a stack": {
        "list": ("reading", "List the stacks."),
        "show": ("reading", "Show a stack or one resource."),
        "outputs": ("reading", "Print a stack's outputs."),
        "resources": ("reading", "List a stack's resources, at every depth."),
        "events": ("reading", "Print what has happened, or follow it."),
        "graph": ("templates", "Draw the dependencies, as Mermaid or DOT."),
        "history": ("reading", "List what was asked of a stack."),
        "timeline": ("timeline", "Show where a run's time went."),
        "diff": ("reading", "Compare two revisions."),
        "check": ("check", "Compare a stack with its real objects."),
    },
    "Steer a stack": {
        "signal": ("operations", "Send a signal to a resource."),
        "cancel": ("operations", "Stop the work in progress."),
        "suspend": ("operations", "Suspend a stack's resources."),
        "resume": ("operations", "Resume a suspended stack."),
        "recover": ("operations", "Finish an interrupted run, or retry a failed one."),
        "clear-hook": ("marks", "Let a resource past its hook."),
        "mark-unhealthy": ("marks", "Have the next apply replace a resource."),
        "protect": ("marks", "Forbid a delete or a replacement."),
        "forget": ("marks", "Drop records, and leave their objects alone."),
    },
    "Hand a stack over": {
        "adopt": ("transfer", "Take over a stack from Heat, or from an export."),
        "export": ("transfer", "Write a stack out, for adopt."),
        "abandon": ("transfer", "Export a stack and forget it; touch no object."),
    },
    "Serve": {
        "serve": ("serve", "Serve Heat's HTTP API."),
    },
    "The state": {
        "state": ("state", "Encrypt the state, or copy it to another store."),
    },
    "Plugins": {
        "types": ("types", "List the resource types, or explain one."),
        "plugin": ("plugin", "List the plugins, or start a new one."),
    },
}
_VERBS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}


class Root(click.Group):
    """Loads verbs lazily, and turns every way of ending into an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _VERBS:
            return None
        module, summary = _VERBS[cmd_name]
        members = vars(importlib.import_module(f"stoker.cli.verbs.{module}")).values()
        command = next(c for c in members if isinstance(c, click.Command) and c.name == cmd_name)
        command.short_help = summary
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for number, word in enumerate(args, 1):
            if word.encode(errors="replace").decode() != word and not ctx.resilient_parsing:
                ctx.fail(f"argument {number} is not UTF-8 text")
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _VERBS and not ctx.resilient_parsing:
            from stoker.plugin import did_you_mean

            hint = did_you_mean(args[0], _VERBS)
            ctx.fail(f'there is no verb "{args[0]}"' + (f" ({hint})" if hint else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _VERBS))
        for title, verbs in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), verbs[name][1]) for name in verbs])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        names = [name for name in _VERBS if name.startswith(incomplete)]
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=_VERBS[name][1]) for name in names] + flags

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # caught here, or click would give it a failure's exit code
            return Exit.BROKEN_PIPE

    def main(self, args: Sequence[str] | None = None, **extra: Any) -> NoReturn:  # type: ignore[override]
        args = sys.argv[1:] if args is None else args
        cli = Invocation()
        if "_STOKER_COMPLETE" in os.environ:
            from stoker.cli.completion import mend_bash

            mend_bash()
        try:
            code = super().main(args, standalone_mode=False, obj=cli, **extra)
        except Exception as error:
            from stoker.cli.failure import report

            if isinstance(error, click.UsageError):  # parsing may have ended before the flag
                cli.json = "--json" in args
            code = report(cli, error)
        sys.exit(int(code or Exit.DONE))


@click.group(
    cls=Root,
    subcommand_metavar="VERB [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 done; 1 the run failed; 2 refused, and nothing changed. "
    "`plan --exit-code` and `check` have more.",
)
@options.common
@options.settings
@click.version_option(package_name="stoker", message="%(prog)s %(version)s")
def stoker() -> None:
    """Create, update and delete the stacks that Heat templates describe."""
