"""The examples and figures in docs/templates.md are true."""

import dataclasses
import re
from pathlib import Path

import pytest
import yaml

from stoker.template import Limits
from stoker.template.dialects import DIALECTS
from tests.template.support import Stack, hot, value_of

PAGE = (Path(__file__).parents[2] / "docs" / "templates.md").read_text(encoding="utf-8")


def rows(heading):
    table = PAGE[PAGE.index(heading) :].split("\n\n")[0]
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_the_template_and_the_environment():
    template, environment = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    alone, together = Stack(template), Stack(template, environments=[environment])
    assert alone.report.faults == together.report.faults == []
    assert (alone.output("greeting").value, list(alone.requires)) == ("hello world", [])
    assert (together.output("greeting").value, list(together.requires)) == (
        "hello everyone",
        ["token"],
    )


@pytest.mark.parametrize("row", rows("| Example | Result |"), ids=lambda row: row[0].split(":")[0])
def test_the_examples_of_functions(row):
    assert value_of(yaml.safe_load(row[0])) == yaml.safe_load(row[1])


def test_the_examples_of_lossy_scalars():
    cells = rows("| Written | What Heat does |")[0]
    written, texts = (re.findall(r"`([^`]+)`", f"`{cells[0]}"), re.findall(r"`([^`]+)`", cells[1]))
    for scalar, text in zip(written, texts, strict=True):
        stack = Stack(hot(f"parameters: {{p: {{type: string, default: {scalar}}}}}"))
        assert (stack.bound.values["p"], len(stack.report.mistakes)) == (text, 1)


def test_every_version_and_function_is_named():
    for versions in DIALECTS.values():
        for version, dialect in versions.items():
            names = (version, *dialect.functions, *dialect.condition_functions)
            assert [name for name in names if f"{name}`" not in PAGE] == []


def test_the_limits():
    stated = {
        name: int(figure.removesuffix(" MiB").replace(",", "")) * (2**20 if "MiB" in figure else 1)
        for name, figure, _ in rows("| Limit | Default |")
    }
    assert stated == dataclasses.asdict(Limits())
