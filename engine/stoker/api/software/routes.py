"""The routes of software configs and deployments."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator

from starlette.responses import Response

from stoker import Conflict, Engine, Missing
from stoker.api import listing
from stoker.api.call import Call, Endpoint, timestamp
from stoker.api.errors import Refusal, not_found, unsupported
from stoker.api.software import inputs_outputs
from stoker.api.software.from_stacks import StackScanner, configs_to_run
from stoker.ledger.records import new_id
from stoker.ledger.software import SoftwareKind, SoftwareRecord
from stoker.plugin import Json

CONFIG, DEPLOYMENT = SoftwareKind.CONFIG, SoftwareKind.DEPLOYMENT

_SUMMARY = ("id", "name", "group", "creation_time")
_PROGRESS = {"input_values": dict, "action": str, "status": str, "status_reason": str}


class SoftwareRoutes:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._scanner = engine, StackScanner()

    def endpoints(self) -> tuple[Endpoint, ...]:
        """Return the routes. Readers are refused those that show secrets or a signal URL."""
        configs, deployments = "/software_configs", "/software_deployments"
        return (
            Endpoint("GET", configs, self._list_configs, (*listing.PAGING, "global_tenant")),
            Endpoint("POST", configs, self._create_config),
            Endpoint("GET", f"{configs}/{{id}}", self._show_config, for_readers=False),
            Endpoint("DELETE", f"{configs}/{{id}}", self._delete_config),
            Endpoint("GET", deployments, self._list_deployments, ("server_id",), False),
            Endpoint("POST", deployments, self._create_deployment),
            Endpoint("GET", f"{deployments}/metadata/{{server}}", self._metadata, (), False),
            Endpoint("GET", f"{deployments}/{{id}}", self._show_deployment, for_readers=False),
            Endpoint("PUT", f"{deployments}/{{id}}", self._update_deployment),
            Endpoint("DELETE", f"{deployments}/{{id}}", self._delete_deployment),
        )

    async def _all_records(self, call: Call) -> dict[SoftwareKind, list[SoftwareRecord]]:
        in_stacks, project = await self._scanner.scan(call), call.who.project
        return {
            CONFIG: in_stacks.configs + await self._engine.software.all(project, CONFIG),
            DEPLOYMENT: in_stacks.deployments
            + await self._engine.software.all(project, DEPLOYMENT),
        }

    async def _find(
        self, call: Call, kind: SoftwareKind, record_id: str, doing: str = ""
    ) -> SoftwareRecord:
        """Return a config or deployment. If `doing` names a change, refuse one of a stack."""
        if record := await self._engine.software.get(call.who.project, kind, record_id):
            return record
        in_stacks, noun = await self._scanner.scan(call), f"software {kind}"
        for record in in_stacks.configs if kind is CONFIG else in_stacks.deployments:
            if record["id"] == record_id and doing:
                raise unsupported(f"{doing} a {noun} of a stack", "update or signal its resource")
            if record["id"] == record_id:
                return record
        raise not_found(f"there is no {noun} {record_id}")

    async def _add(self, call: Call, kind: SoftwareKind, fields: SoftwareRecord) -> SoftwareRecord:
        now = time.time()
        record = {"id": new_id(), **fields, "creation_time": timestamp(now)}
        with _as_heat_errors():
            await self._engine.software.add(call.who.project, kind, record, now)
        return record

    async def _delete(self, call: Call, kind: SoftwareKind) -> Response:
        record = await self._find(call, kind, call.params["id"], "deleting")
        with _as_heat_errors():
            await self._engine.software.delete(call.who.project, kind, record["id"])
        return Response(status_code=204)

    # Configs

    async def _list_configs(self, call: Call) -> Json:
        configs = [
            {key: each[key] for key in _SUMMARY} | listing.owner(call.query, project.who.project)
            for project in await call.projects()
            for each in (await self._all_records(project))[CONFIG]
        ]
        newest = _by_age(configs)[::-1]
        shown = listing.page(newest, call.query, lambda each: each["id"], lambda each: True)
        return {"software_configs": shown}

    async def _create_config(self, call: Call) -> Json:
        body = await call.body(("name", "group", "config", "options", "inputs", "outputs"))
        config = {
            "name": body.get("name", str),
            "group": body.get("group", str),
            "config": body.get("config", (str, dict, list)),
            "options": body.get("options", dict, {}),
            "inputs": inputs_outputs.inputs(body),
            "outputs": inputs_outputs.outputs(body),
        }
        return {"software_config": await self._add(call, CONFIG, config)}

    async def _show_config(self, call: Call) -> Json:
        return {"software_config": await self._find(call, CONFIG, call.params["id"])}

    async def _delete_config(self, call: Call) -> Response:
        return await self._delete(call, CONFIG)

    # Deployments

    async def _list_deployments(self, call: Call) -> Json:
        fits = listing.matcher(call.query, {"server_id": lambda each: [each["server_id"]]})
        deployments = (await self._all_records(call))[DEPLOYMENT]
        return {"software_deployments": _by_age(filter(fits, deployments))}

    async def _metadata(self, call: Call) -> Json:
        server = call.params["server"]
        return {"metadata": await configs_to_run(self._engine, call.who.project, server)}

    async def _create_deployment(self, call: Call) -> Json:
        body = await call.body(("config_id", "server_id", *_PROGRESS))
        deployment = {
            "config_id": body.text("config_id"),
            "server_id": body.text("server_id"),
            **{name: body.get(name, kind) for name, kind in _PROGRESS.items()},
            "input_values": body.get("input_values", dict, {}),
            "output_values": None,
        }
        await self._find(call, CONFIG, deployment["config_id"], "deploying")
        if await self._engine.indexed(f"feed:{deployment['server_id']}", call.who.project):
            doing = "deploying through the API to a server that polls the object store"
            raise unsupported(doing, "put the deployment in a stack")
        return {"software_deployment": await self._add(call, DEPLOYMENT, deployment)}

    async def _show_deployment(self, call: Call) -> Json:
        return {"software_deployment": await self._find(call, DEPLOYMENT, call.params["id"])}

    async def _update_deployment(self, call: Call) -> Json:
        kinds = {**_PROGRESS, "output_values": dict}
        body = await call.body(("config_id", *kinds))
        changes = {name: body.get(name, kind) for name, kind in kinds.items() if name in body}
        changes["updated_time"] = timestamp(time.time())
        found = await self._find(call, DEPLOYMENT, call.params["id"], "changing")
        if "config_id" in body:
            changes["config_id"] = body.text("config_id")
            await self._find(call, CONFIG, changes["config_id"], "deploying")
        with _as_heat_errors():
            updated = await self._engine.software.update_deployment(
                call.who.project, found["id"], changes
            )
        return {"software_deployment": updated}

    async def _delete_deployment(self, call: Call) -> Response:
        return await self._delete(call, DEPLOYMENT)


@contextlib.contextmanager
def _as_heat_errors() -> Iterator[None]:
    """Give the ledger's refusals the status and the type that Heat has for them."""
    try:
        yield
    except Missing as error:
        raise not_found(str(error)) from None
    except Conflict as error:
        raise Refusal(409, str(error), "InvalidRestrictedAction") from None


def _by_age(records: Iterable[SoftwareRecord]) -> list[SoftwareRecord]:
    """Sort records oldest first. Those of the same second keep their order."""
    return sorted(records, key=lambda each: each["creation_time"])
