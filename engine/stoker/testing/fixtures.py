"""The pytest plugin. Every pytest run loads it, so it imports the kit only when a test asks."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import pytest

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:  # stoker is installed without its extra `testing`
    from pytest import fixture as async_fixture  # type: ignore[no-redef]

if TYPE_CHECKING:
    from stoker.testing.kit import Kit
    from stoker.testing.rules import Report

_EXEMPTION = "exemptions from stoker's contract"
_UNCHECKED = "what stoker's contract could not check"


@pytest.fixture
def kit_options() -> dict[str, Any]:
    """The keyword arguments of `Kit`. Override it to give clients, settings or an inventory."""
    return {}


@async_fixture
async def kit(kit_options: dict[str, Any], request: pytest.FixtureRequest) -> AsyncIterator[Kit]:
    """A `Kit`, which deletes what the test made and looks for leftovers."""
    from stoker.testing.kit import Kit

    reports: list[Report] = []

    def record(report: Report) -> None:
        reports.append(report)
        request.node.user_properties += [(_EXEMPTION, line) for line in report.exemptions()]

    options: dict[str, Any] = {"on_report": record, **kit_options}
    async with Kit(**options) as kit:
        yield kit
    request.node.user_properties += [
        (_UNCHECKED, f"rule {rule.value} ({reason}): {report.type}")
        for report in reports
        for rule, reason in report.unchecked.items()
    ]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    notes = {
        (title, line)
        for outcome in ("passed", "failed", "")  # a teardown has none
        for report in terminalreporter.getreports(outcome)
        for title, line in getattr(report, "user_properties", ())
        if title in (_EXEMPTION, _UNCHECKED)
    }
    for section in sorted({title for title, _ in notes}):
        terminalreporter.section(section)
        lines = sorted(line for title, line in notes if title == section)
        for line in _with_types_joined(lines) if section == _UNCHECKED else lines:
            terminalreporter.line(line)


def _with_types_joined(lines: list[str]) -> list[str]:
    """Give each rule and reason one line, which names all the types that have it."""
    types: dict[str, list[str]] = {}
    for what, _, name in (line.rpartition(": ") for line in lines):
        types.setdefault(what, []).append(name)
    in_order = sorted(types, key=lambda what: int(what.split()[1]))
    return [f"{what}: {', '.join(types[what])}" for what in in_order]
