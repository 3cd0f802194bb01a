"""Finds the edges that types add between one template's resources, by `provides` and `needs`."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import Read, Reader, ResourceValue, Trace
from stoker.plugin import Nested, NotYetKnown, Resource
from stoker.plugin.struct import build
from stoker.properties.pipeline import prepare
from stoker.template import Report


class _Symbol(ResourceValue):
    """The value of a resource that has no ID yet. Two references to one resource are equal."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def reference(self, trace: Trace) -> Read:
        return f"<{self._name}>", False


def may_add_edges(cls: type[Resource]) -> bool:
    return issubclass(cls, Nested) or any(map(cls.implements, ("provides", "needs", "completes")))


async def implied_edges(
    stack: StackContext, classes: Mapping[str, type[Resource]], pause: Callable[[], Awaitable[None]]
) -> dict[str, list[str]]:
    """Return, for each name, the others that it must come after. No edge closes a cycle."""
    symbols = {name: _Symbol(name) for name in stack.specs}
    providers: dict[str, list[str]] = {}
    needs: dict[str, list[str]] = {}
    for name, cls in classes.items():
        if issubclass(cls, Nested):
            needs[name] = [f"all of <{each}>" for each in stack.specs[name].requires]
            continue
        reader = Reader(symbols, symbols)
        evaluated = stack.evaluate(stack.specs[name], reader, Report(), lenient=False)
        if not isinstance(evaluated.properties, Mapping):
            continue
        resource = build(cls, (await prepare(cls, evaluated.properties, None)).values)
        completed = (f"all of {each}" for each in _keys(resource.completes))
        for key in (*_keys(resource.provides), *completed, f"type:{stack.specs[name].type}"):
            providers.setdefault(key, []).append(name)
        needs[name] = _keys(resource.needs)
        await pause()

    edges = {name: list(spec.requires) for name, spec in stack.specs.items()}
    added: dict[str, list[str]] = {}
    for name, keys in needs.items():
        found = dict.fromkeys(each for key in keys for each in providers.get(key, ()))
        if extra := [each for each in found if each != name and each not in edges[name]]:
            added[name] = extra
    return _without_cycles(edges, added)


def _keys(hook: Callable[[], Iterable[str]]) -> list[str]:
    """Collect the keys that a hook yields, up to the first that needs an unknown value."""
    keys: list[str] = []
    with contextlib.suppress(NotYetKnown):
        for key in hook():
            keys.append(key)
    return keys


def _without_cycles(
    edges: dict[str, list[str]], added: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Drop the added edges that would close a cycle. Only blocked names need to be searched."""
    combined = {name: [*written, *added.get(name, ())] for name, written in edges.items()}
    blocked = _blocked_by_cycles(combined)
    for name in [each for each in added if each in blocked]:
        kept = []
        for target in added[name]:
            if target not in blocked or not _reaches(edges, target, name):
                edges[name].append(target)
                kept.append(target)
        added[name] = kept
    return added


def _blocked_by_cycles(edges: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the names that are in a cycle or require one. There are nearly always none."""
    unmet = {name: len(needed) for name, needed in edges.items()}
    dependants: dict[str, list[str]] = {}
    for name, needed in edges.items():
        for each in needed:
            dependants.setdefault(each, []).append(name)
    free = [name for name, count in unmet.items() if not count]
    for name in free:
        for dependant in dependants.get(name, ()):
            unmet[dependant] -= 1
            if not unmet[dependant]:
                free.append(dependant)
    return edges.keys() - free


def _reaches(edges: Mapping[str, Sequence[str]], start: str, end: str) -> bool:
    seen, todo = {start}, [start]
    while todo:
        for each in edges[todo.pop()]:
            if each not in seen:
                seen.add(each)
                todo.append(each)
    return end in seen
