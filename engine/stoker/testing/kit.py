"""`Kit`, which is the entry point of the test kit."""

from __future__ import annotations

import contextlib
import fnmatch
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Self, Unpack

from stoker import Clients
from stoker.catalog.catalog import Catalog, Unavailable
from stoker.engine.options import ApplyOptions
from stoker.engine.validation import Document
from stoker.plugin import Json, Resource
from stoker.template import Source
from stoker.testing.clock import VirtualClock
from stoker.testing.contract import Contract, Vanish
from stoker.testing.handles import ResourceHandle, StackHandle
from stoker.testing.harness import Harness, OnWait
from stoker.testing.http import watch_requests
from stoker.testing.internals import error_text
from stoker.testing.rules import Report, Rule, Violation
from stoker.testing.samples import Stored
from stoker.testing.scenario import ContractSetup
from stoker.testing.secrets import Secrets
from stoker.testing.tracker import Inventory, ObjectTracker

Sample = Resource | Mapping[str, Json]
"""An instance of a type, or a definition as a template has it: `type`, `properties` and so on."""


def _warn(report: Report) -> None:
    for line in report.exemptions():
        warnings.warn(line, stacklevel=3)


class Kit:
    """Drives the real engine. Leaving its `async with` deletes its stacks, and looks for leaks.

    Args:
        clients: What `ctx.client` gives, as for an `Engine`.
        settings: For plugins that make their own clients, by section.
        catalog: By default all installed plugins. The class of a sample need not be in it.
        inventory: Lists what exists in the service, sync or async, as IDs or other hashable
            values. It finds the leaks that no handler ever named.
        client_errors: What a client that does not use httpx raises when its service is down. The
            kit raises each in place of a call, as it does `ConnectionError`.
        real_time: Use the real clock, as a real socket or process needs.
        timeout: Seconds for one action, where its type sets no limit.
        secrets: Texts that must never be shown, besides those that the kit can tell.
        on_wait: `async (engine, call)`, awaited whenever a poll says "not yet", as to send the
            signal that a resource waits for.
        on_report: Is given each contract's report. By default, exemptions become warnings.
    """

    def __init__(
        self,
        *,
        clients: Clients = (),
        settings: Mapping[str, Mapping[str, str]] | None = None,
        catalog: Catalog | None = None,
        inventory: Inventory | None = None,
        client_errors: Sequence[Exception] = (),
        real_time: bool = False,
        timeout: float = 600.0,
        secrets: Iterable[str] = (),
        on_wait: OnWait | None = None,
        on_report: Callable[[Report], None] = _warn,
    ) -> None:
        self._virtual = None if real_time else VirtualClock()
        catalog = catalog or Catalog(host_access=True)
        self._harness = Harness(catalog, clients, settings or {}, self.now, timeout, on_wait)
        if self._virtual:
            self._harness.store.poll_interval = 60  # no other engine writes, so polls are wasted
        self._tracker = ObjectTracker(self._harness, inventory)
        self._secrets = Secrets(secrets, settings or {})
        self._on_report, self._client_errors = on_report, client_errors
        self._stacks: list[StackHandle] = []
        self._exits: contextlib.ExitStack | None = None

    async def __aenter__(self) -> Self:
        def add_secret(value: str) -> None:
            self._secrets.add_secret(value, "the credential in a request's header")

        around = VirtualClock.running()  # share another kit's clock: a loop can have only one
        if around and not self._virtual:
            raise RuntimeError("a kit with real_time cannot be used while a virtual clock runs")
        self._exits = contextlib.ExitStack()
        if self._virtual:
            self._virtual = around or self._exits.enter_context(self._virtual)
        self._exits.enter_context(watch_requests(self._harness.interceptor, add_secret))
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._entered():
            violation = await self._tear_down()
        self._exits = None
        if violation and error is None:
            raise violation

    def now(self) -> float:
        """The engine's clock, in seconds since the epoch."""
        return self._virtual() if self._virtual else time.time()

    def stand_in(self, name: str = "*", /, **attributes: Json) -> None:
        """Replace an installed type, or all that fit a pattern, with one that touches nothing.

        It has the same properties and checks, and leaves names as they are written. Its attributes
        are made up, except those given here, each as a value or a function of the resource's path.
        """
        if self._stacks:  # the stand-in would be asked to delete what the real type has made
            raise RuntimeError("call stand_in before the first apply or create")
        catalog = self._harness.catalog
        if "*" not in name:
            try:
                catalog.stand_ins.add_type(name, Catalog.find(catalog, name).cls, attributes)
            except Unavailable as error:
                raise ValueError(f"{error} ({error.hint})") from None
        elif attributes:
            raise ValueError("attributes are given for one type, and not for a pattern")
        elif fnmatch.filter(catalog.names(), name) or catalog.is_on_demand(name):
            catalog.stand_ins.add_pattern(name)
        else:
            raise ValueError(f'no installed type fits "{name}"')

    async def create(
        self, resource: Sample, *, beside: Mapping[str, Sample] | None = None
    ) -> ResourceHandle:
        """Make one resource, in a stack of its own along with those `beside` it."""
        self._entered()
        handle = ResourceHandle(self._harness, self._tracker, self._definitions(beside))
        self._stacks.append(handle.stack)
        await handle.update(resource)
        return handle

    async def apply(
        self, template: Source | Document, **options: Unpack[ApplyOptions]
    ) -> StackHandle:
        """Make a stack from a whole template. The options are those of `Engine.apply`."""
        self._entered()
        handle = StackHandle(self._harness, self._tracker)
        self._stacks.append(handle)
        await handle.update(template, **options)
        return handle

    async def check_contract(
        self,
        sample: Sample,
        then: Sample | Sequence[Sample] = (),
        *,
        beside: Mapping[str, Sample] | None = None,
        files: Mapping[str, Document] | None = None,
        older: Sequence[Stored] = (),
        released: Stored | None = None,
        vanish: Vanish | None = None,
        fail: Vanish | None = None,
        faults: int | None = None,
        exempt: Mapping[int, str] | None = None,
    ) -> Report:
        """Check a type against the numbered rules. Raises `Violation` for the first one broken.

        Args:
            then: What the sample is changed to, or several such in turn.
            beside: Resources that must be in the same stack, by name; see `get_resource`. They
                are made anew dozens of times, so prefer the ID of one that `create` made.
            files: Nested templates and other files that the samples name.
            older: The sample as each earlier schema version stored it.
            released: The sample as the plugin's last release stored it.
            fail: Has the service fail the new object with this ID, sync or async.
            vanish: Removes the object with this ID, sync or async. By default its own delete does.
            faults: Try only so many faults in each step, those most likely to find a bug first.
            exempt: By a rule's number, why the type cannot keep it.
        """
        __tracebackhide__ = True
        self._entered()
        harness = self._harness
        later = [then] if isinstance(then, Resource | Mapping) else then
        first, *others = map(harness.define, (sample, *later))
        definition = {**first, "properties": None}
        if any({**each, "properties": None} != definition for each in others):
            raise ValueError("the samples of one contract may differ only in their properties")
        if faults is not None and faults < 0:
            raise ValueError("faults cannot be negative")
        try:
            cls = harness.catalog.find(first["type"]).cls
        except Unavailable as error:
            raise Violation(Rule.LIFE_CYCLE, str(error), "loading the type") from None
        if cls.traits.keeps_state and not cls.implements("find_created"):
            exempt = {5: "it keeps state, so a person must find a lost create", **(exempt or {})}
        report = Report(cls.__name__, _exemptions(exempt or {}))
        self._on_report(report)
        setup = ContractSetup(
            harness,
            self._tracker,
            self._secrets,
            report,
            definition,
            self._definitions(beside),
            files or {},
            wait_seconds=300.0 if self._virtual else 15.0,
            client_errors=self._client_errors,
        )
        properties = [each.get("properties", {}) for each in (first, *others)]
        try:
            with self._secrets.reading_logs():
                await Contract(setup, cls, properties[0]).check(
                    properties[1:], older, released, vanish, fail, faults
                )
        except Violation as violation:
            raise violation.with_traceback(None) from None  # the kit's frames explain nothing
        return report

    def _entered(self) -> contextlib.ExitStack:
        if self._exits is None:
            raise RuntimeError("a Kit is used inside `async with`")
        return self._exits

    def _definitions(self, resources: Mapping[str, Sample] | None) -> dict[str, Json]:
        return {name: self._harness.define(each) for name, each in (resources or {}).items()}

    async def _tear_down(self) -> Violation | None:
        harness, tracker, violation = self._harness, self._tracker, None
        for stack in reversed(self._stacks):
            try:
                if await harness.rows(stack.name):
                    await stack.delete()
            except Exception as error:
                violation = violation or harness.violation_of(
                    Rule.LIFE_CYCLE, error_text(error), "teardown"
                )
            await tracker.delete_tracked(stack.name, stack.retained())
        try:
            left = ", ".join(await tracker.leftovers())
            violation = violation or (
                Violation(Rule.LEFTOVERS, f"still there: {left}", "teardown") if left else None
            )
        except Exception as error:
            what = f"reading an object that should be gone raised {error_text(error)}"
            violation = violation or Violation(Rule.VANISHED, what, "teardown")
        await tracker.delete_tracked()
        return violation


def _exemptions(given: Mapping[int, str]) -> dict[Rule, str]:
    exempt = {Rule(number): reason for number, reason in sorted(given.items())}
    for rule, reason in exempt.items():
        if rule in (Rule.LIFE_CYCLE, Rule.UPDATE):
            raise ValueError(f"no type is exempt from rule {rule.value}; choose other samples")
        if not reason.strip():
            raise ValueError(f"the exemption from rule {rule.value} needs a reason")
    return exempt
