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

_EXEMPTION = "stoker exemption"


@pytest.fixture
def kit_options() -> dict[str, Any]:
    """The keyword arguments of `Kit`. Override it to give clients, settings or an inventory."""
    return {}


@async_fixture
async def kit(kit_options: dict[str, Any], request: pytest.FixtureRequest) -> AsyncIterator[Kit]:
    """A `Kit`, which deletes what the test made and looks for leftovers."""
    from stoker.testing.kit import Kit

    def record(report: Report) -> None:
        request.node.user_properties += [(_EXEMPTION, line) for line in report.exemptions()]

    options: dict[str, Any] = {"on_report": record, **kit_options}
    async with Kit(**options) as kit:
        yield kit


def pytest_terminal_summary(terminalreporter: Any) -> None:
    lines = {
        line
        for outcome in ("passed", "failed")
        for report in terminalreporter.getreports(outcome)
        for name, line in getattr(report, "user_properties", ())
        if name == _EXEMPTION
    }
    if lines:
        terminalreporter.section("exemptions from stoker's contract")
        for line in sorted(lines):
            terminalreporter.line(line)
