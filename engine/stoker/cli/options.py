"""The arguments and flags that several verbs share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from stoker.advice import split_pair

F = TypeVar("F", bound=Callable[..., Any])

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

FILE = click.Path(readable=False)  # the code that opens the file reports any error
FILE.name = "file"  # in help, PATH means a resource's path


class Duration(click.ParamType):  # type: ignore[type-arg]
    """Converts `90s`, `10m` or `1h30m` to seconds. A bare number is seconds."""

    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = value if re.search("[smhd]", value) else f"{value}s"
        parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])", text)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        if "".join(map("".join, parts)) != text or not seconds:
            self.fail(f'"{value}" is not a time such as 90s, 10m or 1h30m', param, ctx)
        return seconds


def combine(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several decorators into one."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def pairs(*flags: str, metavar: str, help: str, **more: Any) -> Callable[[F], F]:
    """Make a flag that takes `KEY=VALUE` any number of times, and gives the verb a dict."""
    more.setdefault("callback", lambda ctx, param, given: _parse_pairs({}, param, given))
    return click.option(*flags, metavar=metavar, multiple=True, help=help, **more)


def paths(flag: str, *, help: str) -> Callable[[F], F]:
    """Make a flag that takes a resource's path any number of times."""
    return click.option(
        flag, metavar="PATH", multiple=True, shell_complete=resource_paths, help=help
    )


def _parse_pairs(
    into: dict[str, str], param: click.Parameter, given: Iterable[str]
) -> dict[str, str]:
    # No message repeats a value, which may be a secret.
    for each in given:
        key, value = split_pair(each) or ("", "")
        if not key:
            raise click.BadParameter(f"write it as {param.metavar}")
        if into.setdefault(key, value) != value:
            raise click.BadParameter(f'"{key}" is given twice, with different values')
    return into


def _stored_on_invocation(store: Callable[[Any, click.Parameter, Any], object]) -> dict[str, Any]:
    """Return the keywords for a flag whose value goes to the `Invocation`, and not to the verb."""

    def callback(ctx: click.Context, param: click.Parameter, value: Any) -> None:
        if value is not None and value is not False:
            store(ctx.obj, param, value)

    return {"callback": callback, "expose_value": False}


def _store_state(cli: Any, param: click.Parameter, value: str) -> None:
    if not value:
        raise click.BadParameter("it is empty")
    if cli.state not in (None, value):
        raise click.BadParameter("it is given twice, with different values")
    cli.state = value


def _store_settings(cli: Any, param: click.Parameter, given: Iterable[str]) -> None:
    if not all(re.fullmatch(r"[^.]+\..+", key) for key in _parse_pairs(cli.settings, param, given)):
        raise click.BadParameter(f"write it as {param.metavar}")


def _completer(name: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
        from stoker.cli import completion

        return [each for each in getattr(completion, name)(ctx) if each.startswith(incomplete)]

    return complete


stack_names = _completer("stack_names")
resource_paths = _completer("resource_paths")
type_names = _completer("type_names")

_switch = _stored_on_invocation(lambda cli, param, value: setattr(cli, param.name or "", value))
_engine_option = _stored_on_invocation(
    lambda cli, param, value: cli.engine_options.update({param.name: value})
)

stack = click.argument("stack", shell_complete=stack_names)
optional_stack = click.argument("stack", required=False, shell_complete=stack_names)
path = click.argument("path", shell_complete=resource_paths)
optional_path = click.argument("path", default="", shell_complete=resource_paths)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
moves_back = pairs(
    "--move",
    "moves",
    metavar="OLD=NEW",
    help="Give a resource its earlier path, and keep its object.",
)
timeout = click.option(
    "--timeout",
    type=Duration(),
    help="Fail if the run takes longer than TIME, such as 90s, 10m or 1h30m. "
    "A bare number is seconds.",
)

message = click.option(
    "-m",
    "--message",
    metavar="TEXT",
    default="",
    help="Record a reason in the stack's history.",
    **_switch,
)

common = combine(
    click.option(
        "--state",
        type=FILE,
        help="Where stacks are recorded: a file or a postgresql:// URL.  "
        "[default: $STOKER_STATE, that of stoker.toml, or the nearest .stoker/state.db]",
        **_stored_on_invocation(_store_state),
    ),
    click.option(
        "--json", is_flag=True, help="Print the result, or the error, as JSON.", **_switch
    ),
)
settings = combine(
    pairs(
        "--set",
        metavar="SECTION.KEY=VALUE",
        help="Give a plugin a setting. It overrides $STOKER_<SECTION>__<KEY>.",
        **_stored_on_invocation(_store_settings),
    ),
    click.option(
        "--os-cloud",
        metavar="NAME",
        help="Short for --set openstack.cloud=NAME.",
        **_stored_on_invocation(
            lambda cli, param, name: _store_settings(cli, param, [f"openstack.cloud={name}"])
        ),
    ),
)
limits = pairs(
    "--limit",
    metavar="NAME=VALUE",
    help="Change a limit on input. It overrides $STOKER_LIMIT_<NAME>.",
    **_stored_on_invocation(lambda cli, param, given: _parse_pairs(cli.limits, param, given)),
)
planning = combine(
    click.option(
        "--concurrency",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most calls to plugins at one time.  [default: 64]",
        **_engine_option,
    ),
    settings,
    limits,
)
working = combine(
    click.option(
        "--resource-timeout",
        type=Duration(),
        help="Fail a resource whose action takes longer than TIME. A bare number is seconds.  "
        "[default: 1h]",
        **_engine_option,
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress.", **_switch),
    planning,
)
running = combine(message, working)
