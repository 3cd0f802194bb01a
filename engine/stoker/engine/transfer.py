"""The verbs that hand a stack over, and those that a server needs to speak for one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from stoker.converge.adoption import check_shape, export_resources
from stoker.converge.edits import row_at
from stoker.converge.goal import off_loop
from stoker.converge.plan import Edits
from stoker.converge.site import storable
from stoker.engine.acting import Acting
from stoker.engine.revisions import compose, hidden_names
from stoker.engine.run import Run
from stoker.engine.validation import Document
from stoker.engine.views import Definition
from stoker.errors import Conflict, Fault, InvalidInput, Missing
from stoker.ledger.book import Book
from stoker.ledger.records import Revision, State
from stoker.plugin import Action, Json, ResourceError
from stoker.plugin.values import MASK
from stoker.template import Report, Source
from stoker.template.document import Document as Parsed


class Transfer(Acting):
    async def export(self, name: str) -> dict[str, Json]:
        """All that `adopt` needs, in the format of Heat's export. It holds the stack's secrets."""
        return await self._export(await self._book(name))

    async def abandon(self, name: str) -> dict[str, Json]:
        """Export a stack, and drop it from the ledger. No object is touched, at any depth."""
        book = await self._book(name)
        data = await self._export(book)
        cursor = book.stack.last_event
        await self._ask(book.stack.id, "forget", path="", physical_id=None, cursor=cursor)
        return data

    async def _export(self, book: Book) -> dict[str, Json]:
        stack = book.stack
        revision = await self._last_revision(stack)
        if revision is None or stack.state == State.IN_PROGRESS:
            raise Conflict(f'the stack "{stack.name}" is {stack.status}, and cannot be exported')
        return {
            "name": stack.name,
            "id": stack.id,
            "project_id": stack.namespace,
            "action": str(stack.action),
            "status": str(stack.state),
            "tags": list(stack.tags),
            "template": await self._parsed(revision, revision.template),
            "files": _other_files(revision),
            "environment": _whole_environment(revision),
            "resources": export_resources(book, stack.id),
        }

    async def adopt(
        self,
        name: str,
        data: Json,
        *,
        environments: Sequence[Document] = (),
        files: Mapping[str, Document] | None = None,
        parameters: Mapping[str, Json] | None = None,
        timeout: float | None = None,
    ) -> Run:
        """Take over a stack that Heat, or another stoker, exported. No object is touched."""
        try:
            data = storable(data, "the data")
            template, resources = data["template"], data["resources"]
            source = Source.of(
                template,
                environments=[data.get("environment") or {}, *environments],
                files={**(data.get("files") or {}), **(files or {})},
            )
        except (ResourceError, KeyError, TypeError):
            fault = Fault('the data to adopt must be a map with a "template" and "resources"')
            raise InvalidInput([fault]) from None
        check_shape(resources, self._setup.limits.nesting)
        if await self._desk.store.find(self._setup.namespace, name):
            raise Conflict(f'there is a stack "{name}" already')
        book, report = self._new_book(name), Report()
        goal = await compose(source, parameters or {}, self._setup, report)
        plan = await self._plan(
            book, goal, report, Edits(adopt=resources), Action.ADOPT, None, False
        )
        tags = data.get("tags") if isinstance(data.get("tags"), list) else None
        run = await self.start(plan, exact=False, timeout=timeout, if_revision="", tags=tags)
        run.plan = None  # it holds the data
        return run

    async def locate(self, stack_id: str) -> tuple[str, str]:
        """For a root or a nested stack: its root stack's ID, and its path within that."""
        store, namespace = self._desk.store, self._setup.namespace
        if stack := await store.find(namespace, stack_id):
            return stack.id, ""
        root = await store.root_of(stack_id)
        if root and root.namespace == namespace:
            book = await self._load(root)
            if entry := book.entry(stack_id):
                return root.id, book.path(entry)
        # A nested stack's name starts with its root's.
        for root in await store.stacks(namespace):
            if stack_id.startswith(f"{root.name}-"):
                book = await self._load(root)
                for row in book.rows.values():
                    if row.nested and row.physical_name == stack_id:
                        return root.id, book.path(row)
        raise Missing(f'there is no stack "{stack_id}"')

    async def definition(self, name: str, path: str = "") -> Definition:
        """What a root or nested stack was made from. Hidden parameters' values are masked."""
        stack = await self._find(name)
        revision = await self._last_revision(stack)
        file = revision.template if revision else None
        given: Json = None
        if path:
            shown = row_at(await self._load(stack), path).stack
            file, given = shown.get("file"), shown.get("parameters", {})
            if "revision" in shown:
                revision = await self._desk.store.revision(stack.id, shown["revision"])
        if revision is None:
            return Definition(None, {}, {})
        hidden = await off_loop(True, lambda: hidden_names(revision, self._setup))
        environment = _whole_environment(revision)
        for section in ("parameters", "parameter_defaults"):
            values = environment.get(section, {})
            environment[section] = {k: MASK if k in hidden else v for k, v in values.items()}
        if given is not None:
            environment["parameters"] = given
        template = await self._parsed(revision, file) if file else None
        return Definition(template, _other_files(revision), environment)

    async def _parsed(self, revision: Revision, file: str) -> Json:
        limits = self._setup.limits
        return await off_loop(True, lambda: Parsed(file, revision.files[file], limits).data)


def _other_files(revision: Revision) -> dict[str, str]:
    """The root template is among them only if a template could name it."""
    return {name: text for name, text in revision.files.items() if not name.startswith("<")}


def _whole_environment(revision: Revision) -> dict[str, Json]:
    asked = {name: value for name, value in revision.parameters.items() if value is not None}
    parameters = {**revision.environment.get("parameters", {}), **asked}
    return {**revision.environment, "parameters": parameters}
