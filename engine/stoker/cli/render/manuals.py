"""Prints the manuals of resource types."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from stoker.catalog.manual import AttributeManual, PropertyManual, TypeManual, markdown
from stoker.render.text import block, bold, clean, dim, indented, section, table, value_text

_WIDTH = 80
_ON_CHANGE = {
    "in place": "updated in place",
    "replace": "a change replaces",
    "refused": "a change is refused",
    "as planned": "",
}


def listing(manuals: Iterable[TypeManual]) -> Iterator[str]:
    return table(["TYPE", "SUMMARY"], ([each["name"], each["summary"]] for each in manuals))


def page(manuals: Sequence[TypeManual]) -> Iterator[str]:
    """Yield a Markdown page with an index, and then each manual."""
    yield from ("# Resource types", "")
    yield from ("`stoker types --markdown` writes this page from the types' schemas.", "")
    yield from ("| Type | Summary |", "| --- | --- |")
    for each in manuals:
        name, summary = each["name"], each["summary"].replace("|", r"\|")
        yield clean(f"| [{name}](#{name.lower().replace(':', '')}) | {summary} |")
    for each in manuals:
        yield ""
        yield from as_markdown(each, level=2)


def as_markdown(manual: TypeManual, level: int = 1) -> list[str]:
    return block(markdown(manual, level=level))


def details(manual: TypeManual) -> Iterator[str]:
    """Yield a manual for a terminal, where Markdown's tables are too wide to read."""
    yield f"{bold(clean(manual['name']))}  {dim(clean('from ' + manual['provider']))}"
    yield ""
    yield from block(manual["description"])
    facts = _wrapped(
        manual["deprecated"] and f"Deprecated: {manual['deprecated']}",
        manual["aliases"] and f"Also named {', '.join(manual['aliases'])}",
        manual["touches_host"] and "It acts on the machine that runs the engine",
        manual["ignores_properties"] and "It accepts any properties, and has every attribute",
        manual["reference"] and f"get_resource gives its attribute {manual['reference']}",
    )
    if facts:
        yield from ("", *facts)
    yield from section("properties", _properties(manual["properties"]))
    yield from section("attributes", _attributes(manual["attributes"]))
    yield from section("update policy", _properties(manual["update_policy"]))


def _properties(properties: Iterable[PropertyManual]) -> Iterator[str]:
    for each in properties:
        default = each["default"] is not None and f"default {value_text(each['default'])}"
        yield _heading(
            each["name"],
            each["type"],
            "required" if each["required"] else default,
            each["secret"] and "secret",
            each["write_only"] and "not stored",
            each["update"] and not each["unsupported"] and _ON_CHANGE[each["update"]],
        )
        about = _wrapped(
            each["unsupported"] and f"Not supported: {each['unsupported']}",
            each["deprecated"] and f"Deprecated: {each['deprecated']}",
            each["description"],
            each["resolved"] and "It takes a name or an ID",
            *(text[0].upper() + text[1:] for text in each["constraints"]),
            each["formerly"] and f"Formerly {', '.join(each['formerly'])}",
        )
        yield from indented([*about, *_properties(each["properties"])], 4)


def _attributes(attributes: Iterable[AttributeManual]) -> Iterator[str]:
    for each in attributes:
        yield _heading(each["name"], each["secret"] and "secret", each["live"] and "read each run")
        deprecated = each["deprecated"] and f"Deprecated: {each['deprecated']}"
        yield from indented(_wrapped(deprecated, each["description"]), 4)


def _heading(name: str, *facts: object) -> str:
    text = clean(", ".join(str(fact) for fact in facts if fact))
    return f"{bold(clean(name))}  {dim(text)}" if text else bold(clean(name))


def _wrapped(*sentences: object) -> list[str]:
    text = " ".join(f"{str(each).rstrip('.')}." for each in sentences if each)
    return [clean(line) for line in textwrap.wrap(" ".join(text.split()), _WIDTH)]
