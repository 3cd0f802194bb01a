"""Runs one conformance case on an engine. README.md describes a case."""

import re
import uuid
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import anyio
import yaml

from stoker import Rejected, Source

CASES = [
    case
    for file in sorted(Path(__file__).with_name("cases").rglob("*.yaml"))
    for case in yaml.load(file.read_bytes(), yaml.CSafeLoader)
]


class Plain(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def text(document):
    if isinstance(document, str):
        return document
    return yaml.dump(document, Dumper=Plain, sort_keys=False)


def same(expected_value, got):
    if isinstance(expected_value, dict) and list(expected_value) == ["$matches"]:
        return (
            isinstance(got, str) and re.fullmatch(expected_value["$matches"], got, re.S) is not None
        )
    if isinstance(expected_value, dict) and list(expected_value) == ["$any_order"]:
        expected_value = sorted(expected_value["$any_order"], key=repr)
        return isinstance(got, list) and same(expected_value, sorted(got, key=repr))
    if isinstance(expected_value, dict):
        fits = isinstance(got, dict) and expected_value.keys() == got.keys()
        return fits and all(same(expected_value[key], got[key]) for key in expected_value)
    if isinstance(expected_value, list):
        return (
            isinstance(got, list)
            and len(expected_value) == len(got)
            and all(map(same, expected_value, got))
        )
    return isinstance(expected_value, bool) == isinstance(got, bool) and expected_value == got


class CaseRunner:
    def __init__(self, engine, from_heat_api=False):
        self.engine, self.from_heat_api = engine, from_heat_api
        self.name = f"case-{uuid.uuid4().hex[:12]}"
        self.stack = None
        self.ids = {}
        self.nested = {}

    async def run(self, case):
        for number, step in enumerate(case["steps"], 1):
            seen = await self.observe(step)
            for key, expected_value in step["expect"].items():
                detail = f"{seen['status']}: {seen['reason']}"
                assert holds(key, expected_value, seen), (
                    f"step {number}, {key}: {seen.get(key)} ({detail})"
                )

    async def send(self, step):
        engine, name, verb = self.engine, self.name, step["do"]
        match verb:
            case "create" | "update" | "patch":
                source = Source.of(
                    text(step["template"]) if "template" in step else None,
                    environments=[text(step["environment"])] if "environment" in step else [],
                    files={key: text(file) for key, file in step.get("files", {}).items()},
                )
                return await engine.apply(
                    name,
                    replace(source, from_heat_api=self.from_heat_api),
                    parameters=step.get("parameters", {}),
                    existing=verb == "patch",
                    clear_parameters=step.get("clear_parameters", ()),
                    rollback=step.get("rollback", False),
                )
            case "cancel_update" | "cancel_without_rollback":
                return await engine.cancel(name, rollback=verb == "cancel_update")
            case "signal":
                return await engine.signal(name, step["resource"], step.get("data"))
            case "mark_unhealthy":
                return await engine.mark_unhealthy(name, step["resource"], step.get("data", True))
        return await getattr(engine, verb)(name)

    async def resources(self):
        """By path; of two at one path, the current one."""
        found = {each.path: each for each in reversed(await self.engine.resources(self.stack))}
        self.nested |= {each.physical_id: path for path, each in found.items() if each.nested}
        return found

    async def observe(self, step):
        await anyio.sleep(step.get("pause", 0))
        cursor = (await self.engine.stack(self.stack)).cursor if self.stack else 0
        try:
            run = await self.send(step)
        except Rejected as refusal:
            return {"status": "rejected", "reason": str(refusal)}
        self.stack = self.stack or run.stack_id
        with anyio.fail_after(60):
            for pattern, status in step.get("until", {}).items():
                while not any(  # noqa: ASYNC110
                    fnmatchcase(path, pattern) and each.status == status
                    for path, each in (await self.resources()).items()
                ):
                    await anyio.sleep(0.1)
            if run and "until" not in step:
                await run.wait()
        seen, ids = await self.look(step, cursor)
        self.ids = ids | self.ids if "until" in step else self.ids | ids
        return seen

    async def look(self, step, cursor):
        engine = self.engine
        stack, resources = await engine.stack(self.stack), await self.resources()
        errors = {name: each.error for name, each in stack.outputs.items() if each.error}
        ids = {path: each.physical_id for path, each in resources.items() if each.physical_id}
        both = ids.keys() & self.ids.keys()
        events = [each async for each in engine.events(self.stack, after=cursor)]
        held = {each.physical_id for each in resources.values()}
        store = engine._dispatcher.store
        return {
            "status": stack.status,
            "reason": " ".join([stack.reason, *errors.values()]),
            "outputs": {name: each.value for name, each in stack.outputs.items()},
            "output_errors": list(errors),
            "parameters": stack.parameters,
            "resources": {path: each.status for path, each in resources.items()},
            "kept": [path for path in both if ids[path] == self.ids[path]],
            "replaced": [path for path in both if ids[path] != self.ids[path]],
            "order": [f"{each.resource} {each.status}" for each in events if each.kind == "status"],
            "metadata": {
                path: await engine.metadata(self.stack, path)
                for path in step["expect"].get("metadata", ())
            },
            "orphans": [
                path
                for stack_id, path in self.nested.items()
                if stack_id not in held
                and (await store.stack(stack_id) or await store.locate(stack_id))
            ],
        }, ids


def holds(key, expected_value, seen):
    got = seen.get(key)
    if key == "status" and expected_value == "fails":
        return got == "rejected" or got.endswith("FAILED") or bool(seen["output_errors"])
    if key == "mentions":
        return all(word in seen["reason"] for word in expected_value)
    if got is None:
        return False
    if key in ("kept", "replaced", "output_errors"):
        return set(expected_value) <= set(got)
    if key == "order":
        rest = iter(got)
        return all(event in rest for event in expected_value)
    if key in ("status", "resources", "orphans"):
        return same(expected_value, got)
    return all(name in got and same(value, got[name]) for name, value in expected_value.items())
