"""The copy of a server's disk that a stack's snapshot holds."""

from __future__ import annotations

from stoker.plugin import Action, Context, Json, OutcomeUnknown, ResourceError, prop
from stoker_openstack import server_states
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import SERVERS, ServerId, act
from stoker_openstack.listed import Listed
from stoker_openstack.marks import ByFields
from stoker_openstack.states import States


class Image(Listed):
    """An image of a server's root disk. `stoker snapshot` makes one for each server."""

    server: ServerId = prop("The server, which must boot from an image.")

    collection = IMAGES
    mark = ByFields(filters=("name",))
    states = States(ready=("active",), failed=("killed", "deleted"))
    api_names = {"server": "instance_uuid"}
    deletes_at_once = True

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": ctx.physical_name}

    async def handle_create(self, ctx: Context) -> str:
        await act(ctx, self.server, "createImage", self.body(ctx))
        try:  # only a newer Nova answers with the image's ID
            if id := await self.find_created(ctx):
                return id
        except ResourceError as error:  # as it is, it could say that nothing was made
            raise OutcomeUnknown(str(error)) from None
        raise OutcomeUnknown("Glance does not list the new image yet")

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is not Action.CREATE:
            return await super().check_complete(ctx)
        if server_states.task(await SERVERS.watch(ctx, self.server)):
            return False
        if (await self.read(ctx))["status"] == "queued":  # Nova has finished, so no data will come
            raise ResourceError(f"Nova could not make an image of the server {self.server}")
        return await super().check_complete(ctx)
