"""A wait condition and its handle, whose signals always go through the cloud's object store."""

from collections.abc import Mapping
from typing import Annotated

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    Mailboxes,
    NotFound,
    Range,
    Resource,
    Session,
    prop,
)
from stoker_core import mailboxes
from stoker_core.waiting import TOPIC, WaitCondition, adopt_mailbox, mailbox_url


class SwiftSignalHandle(Resource, reference="endpoint", create_grace=0):
    """A temporary URL of Swift that collects signals for a SwiftSignal. It needs no `stoker serve`.

    A signal is a PUT of a map whose keys are all optional: `status` (SUCCESS or FAILURE), `reason`,
    `data` and `id`. One with the `id` of an earlier one takes its place.
    """

    attributes = {
        "endpoint": Attribute("Where to PUT a signal. `get_resource` gives it too.", secret=True),
        "curl_cli": Attribute("A command that sends one.", secret=True),
        "token": Attribute("Empty text: the URL carries its own proof."),
    }

    def predict(self) -> Mapping[str, Json]:
        return {"token": ""}

    async def get_scope(self, ctx: Session) -> str:
        return await ctx.client(Mailboxes).scope()

    async def preflight(self, ctx: Session) -> None:
        await ctx.client(Mailboxes).scope()

    async def handle_create(self, ctx: Context) -> str:
        return f"stoker-{ctx.token}"

    async def find_created(self, ctx: Context) -> str | None:
        """Nothing is made until the resource has its ID."""
        return None

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            await mailboxes.open_own(ctx, keeps_all=True)
        return True

    async def handle_import(self, ctx: Context) -> None:
        if not await adopt_mailbox(ctx, ctx.data.get("endpoint") or ctx.attributes.get("endpoint")):
            await ctx.save(mailbox=await self._mailbox(ctx))
            await mailboxes.open_own(ctx, keeps_all=True)

    async def handle_delete(self, ctx: Context) -> None:
        await mailboxes.close_own(ctx)

    async def read(self, ctx: Context) -> Json:
        mailbox, topic = await self._mailbox(ctx), ctx.data.get("topic", TOPIC)
        return {"signals": len(await ctx.client(Mailboxes).read(mailbox, topic))}

    async def _mailbox(self, ctx: Context) -> Json:
        if mailbox := ctx.data.get("mailbox"):
            return mailbox
        if not ctx.id.startswith("stoker-"):  # its delete would empty any container
            raise NotFound(f'"{ctx.id}" is not the ID of a handle that stoker made')
        return {"name": ctx.id, "scope": await self.get_scope(ctx)}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        url = mailbox_url(ctx)
        return {"endpoint": url, "curl_cli": f"curl -i -X PUT '{url}'", "token": ""}


class SwiftSignal(WaitCondition):
    """Completes when its handle in Swift has had enough signals, and fails if one says so."""

    count: Annotated[int, Range(1, 1000)] = prop(
        "How many signals of success, each with its own ID, it waits for.",
        default=1,
        update_allowed=True,
    )
