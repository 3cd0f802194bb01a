"""The verbs that export, abandon and adopt a stack, in the format of Heat's export."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.advice import command
from stoker.cli import consent, inputs, options, runs, setup
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.verbs import verb
from stoker.engine.transfer import read_export
from stoker.errors import Rejected
from stoker.plugin.values import Json
from stoker.render import plans
from stoker.render.text import clean, labelled

if TYPE_CHECKING:
    from stoker import Engine


@verb("adopt")
@options.stack
@click.argument("file", type=options.FILE, required=False)
@click.option("--from-heat", is_flag=True, help="Read STACK through the API of the cloud's Heat.")
@click.option(
    "--let-go",
    is_flag=True,
    help="Make Heat give the stack up: after the adoption, or later as the only flag.",
)
@click.option(
    "--yes",
    is_flag=True,
    help="With --from-heat, adopt even if the next apply would destroy something.",
)
@click.option(
    "-e",
    "--environment",
    "environments",
    type=options.FILE,
    multiple=True,
    help="An environment file that overrides the exported one. A later one wins.",
)
@inputs.parameter_flags
@inputs.root_flag
@options.timeout
@options.running
async def adopt(
    cli: Invocation,
    stack: str,
    file: str | None,
    from_heat: bool,
    let_go: bool,
    yes: bool,
    timeout: float | None,
    **given: Any,
) -> Exit:
    """Take over a stack from the cloud's Heat, or from FILE. No object is touched.

    FILE is JSON or YAML; - is stdin.
    """
    more = inputs.Inputs(template=None, allow_urls=False, **given)
    if file is not None:
        inputs.refuse_together("FILE", "from_heat", "yes")
    elif not from_heat:
        if not let_go:
            raise click.UsageError("give a FILE, or --from-heat")
        inputs.refuse_together("--let-go alone", "yes", "timeout", *given)
        async with setup.open_engine(cli) as engine:
            left = await _let_go(cli, engine, stack)
        cli.answer({"stack": stack, "left_in_heat": left}, [])
        return Exit.DONE
    if file == "-" and "-" in more.value_files.values():
        raise click.UsageError("FILE and --parameter-file cannot both read stdin")
    limits = setup.limits(cli)
    data = file and await read_export(file, inputs.read_text(cli, file, "saved_size"), limits)
    environments, parameters = more.load(cli), more.parameters(cli)
    async with setup.open_engine(cli, needs_plugins=True) as engine:
        data = await engine.export_from_heat(stack) if from_heat else data
        starting = engine.adopt(
            stack, data, environments=environments, parameters=parameters, timeout=timeout
        )
        info = await runs.watch(cli, stack, starting)
        if info.phase == "succeeded" and from_heat:
            await _check_next_plan(cli, engine, stack, yes)
        elif info.phase == "failed" and from_heat:
            await engine.forget(stack)  # or a delete here would take objects that are Heat's
            cli.print_stderr([clean(f"{stack} was not adopted, and is still Heat's")])
        if info.phase == "succeeded" and let_go:
            await _let_go(cli, engine, stack)
        elif info.phase == "succeeded" and from_heat:
            advice = f"change it in neither until {command('adopt', stack, flags=['--let-go'])}"
            cli.print_stderr(labelled("warning", f"Heat owns the stack too; {advice}"))
        return runs.report_result(cli, stack, info)


async def _check_next_plan(cli: Invocation, engine: Engine, stack: str, yes: bool) -> None:
    """Undo an adoption after which an apply with no change would be refused, or would destroy."""
    try:
        plan = await engine.plan(stack, existing=True, save=False)
    except Rejected:
        await engine.forget(stack)
        raise
    cli.print_stderr(plans.lines(plan))
    if plan.destroys and not yes:
        await engine.forget(stack)
        raise Rejected(
            "the next apply would destroy something, so the stack was not adopted, and is still "
            "Heat's; mend it there, or give --yes"
        )


async def _let_go(cli: Invocation, engine: Engine, stack: str) -> str:
    left = await engine.let_go_in_heat(stack)
    cli.print_stderr([clean(f"Heat has let go of {stack}"), *filter(None, [clean(left)])])
    return left


@verb("export")
@options.stack
@click.option(
    "--out", type=options.FILE, help="Write to FILE, which must not exist, instead of stdout."
)
@options.limits
@options.message
async def export(cli: Invocation, stack: str, out: str | None) -> None:
    """Write all that `adopt` needs to take STACK over, its secrets included."""
    async with setup.open_engine(cli) as engine:
        data = await engine.export(stack)
    if out is None:
        cli.print_json(data)
    else:
        _save(cli, Path(out), data)
        cli.answer({"stack": stack, "file": out}, [clean(f"exported {stack} to {out}")])


@verb("abandon")
@options.stack
@click.option(
    "--out",
    type=options.FILE,
    required=True,
    help="Write the export to FILE, which must not exist.",
)
@options.yes
@options.limits
@options.message
async def abandon(cli: Invocation, stack: str, out: str, yes: bool) -> None:
    """Export STACK to a file, and then forget it. No object is touched.

    On a terminal, it asks first.
    """
    async with setup.open_engine(cli) as engine:
        if not yes:
            await engine.stack(stack)
            consent.confirm_if_terminal(
                cli, f'abandon the stack "{stack}", and leave {out} as its only record?'
            )
        await engine.abandon(stack, save=lambda data: _save(cli, Path(out), data))
    line = f"abandoned {stack}; no object was touched, and {out} is its only record"
    cli.answer({"stack": stack, "file": out}, [clean(line)])


def _save(cli: Invocation, path: Path, data: Json) -> None:
    """Write an export to a new file. An existing file may be another stack's only record."""
    text = json.dumps(data, indent=2)
    if len(text) >= setup.limits(cli).saved_size:  # the engine has checked that this form fits
        text = json.dumps(data)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "w") as file:
                print(text, file=file)
                file.flush()
                os.fsync(descriptor)
            _sync_folder(path.parent)
        except OSError:
            path.unlink()
            raise
    except OSError as error:
        raise Rejected(f"cannot write {path}: {error.strerror}") from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
