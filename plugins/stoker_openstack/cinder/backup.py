"""The copy of a volume that a stack's snapshot holds."""

from __future__ import annotations

from stoker.plugin import Busy, Context, Json, prop
from stoker_openstack.apis.cinder import BACKUPS, VOLUMES, VolumeId
from stoker_openstack.listed import Listed
from stoker_openstack.marks import ByFields
from stoker_openstack.states import States


class Backup(Listed):
    """A backup of a volume, which outlives it. `stoker snapshot` makes one for each volume."""

    volume: VolumeId = prop("The volume, which may be in use.")

    collection = BACKUPS
    mark = ByFields(filters=("name",))
    states = States(
        ready=("available", "restoring"), failed=("error", "error_deleting"), reason="fail_reason"
    )
    api_names = {"volume": "volume_id"}
    whole_replies = False

    def body(self, ctx: Context) -> dict[str, Json]:
        return self.fields() | {"name": ctx.physical_name, "force": True}

    async def handle_create(self, ctx: Context) -> str:
        if (await VOLUMES.show(ctx, self.volume))["status"] == "backing-up":
            raise Busy("an earlier backup of the volume is still being made")
        return await super().handle_create(ctx)

    async def handle_delete(self, ctx: Context) -> None:
        if (status := (await self.read(ctx))["status"]) in ("creating", "restoring"):
            raise Busy(f"the backup is {status}")
        if status != "deleting":
            await super().handle_delete(ctx)
