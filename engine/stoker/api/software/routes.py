"""The routes of software configs and deployments."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterable

import anyio
from starlette.responses import Response

from stoker import Engine
from stoker.api import listing
from stoker.api.call import Call, Endpoint, timestamp
from stoker.api.faults import Refusal, not_found, unsupported
from stoker.api.software import ports
from stoker.api.software.shelf import CONFIG, DEPLOYMENT, Record, Shelf
from stoker.api.software.stacked import Survey
from stoker.plugin import Json

_SUMMARY = ("id", "name", "group", "creation_time")
_PROGRESS = {"input_values": dict, "action": str, "status": str, "status_reason": str}


class Software:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._survey = engine, Survey()
        self._locks = weakref.WeakValueDictionary[str, anyio.Lock]()

    def endpoints(self) -> tuple[Endpoint, ...]:
        """What a server is handed holds secrets and a signal URL, so it is not for readers."""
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

    def _shelf(self, call: Call, kind: str) -> Shelf:
        return Shelf(self._engine, call.who.project, kind)

    def _lock(self, call: Call) -> anyio.Lock:
        """Keeps a config from going while a deployment of it is made."""
        return self._locks.setdefault(call.who.project, anyio.Lock())

    async def _everything(self, call: Call) -> dict[str, list[Record]]:
        stacked = await self._survey.holdings(call)
        return {
            CONFIG: stacked.configs + await self._shelf(call, CONFIG).all(),
            DEPLOYMENT: stacked.deployments + await self._shelf(call, DEPLOYMENT).all(),
        }

    async def _find(self, call: Call, kind: str, record_id: str, doing: str = "") -> Record:
        """With `doing`, one that belongs to a stack is refused."""
        if record := await self._shelf(call, kind).get(record_id):
            return record
        stacked, noun = await self._survey.holdings(call), kind.replace("_", " ")
        for record in stacked.configs if kind == CONFIG else stacked.deployments:
            if record["id"] == record_id and doing:
                raise unsupported(f"{doing} a {noun} of a stack", "update or signal its resource")
            if record["id"] == record_id:
                return record
        raise not_found(f"there is no {noun} {record_id}")

    # Configs

    async def _list_configs(self, call: Call) -> Json:
        configs = [
            {key: each[key] for key in _SUMMARY} | listing.owner(call.query, project.who.project)
            for project in await call.projects()
            for each in (await self._everything(project))[CONFIG]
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
            "inputs": ports.inputs(body),
            "outputs": ports.outputs(body),
            "creation_time": timestamp(time.time()),
        }
        return {CONFIG: await self._shelf(call, CONFIG).add(config)}

    async def _show_config(self, call: Call) -> Json:
        return {CONFIG: await self._find(call, CONFIG, call.params["id"])}

    async def _delete_config(self, call: Call) -> Response:
        async with self._lock(call):
            config_id = (await self._find(call, CONFIG, call.params["id"], "deleting"))["id"]
            for each in await self._shelf(call, DEPLOYMENT).all():
                if each["config_id"] == config_id:
                    message = f"the software deployment {each['id']} still uses this config"
                    raise Refusal(409, message, "InvalidRestrictedAction")
            await self._shelf(call, CONFIG).remove(config_id)
        return Response(status_code=204)

    # Deployments

    async def _list_deployments(self, call: Call) -> Json:
        fits = listing.matcher(call.query, {"server_id": lambda each: [each["server_id"]]})
        deployments = (await self._everything(call))[DEPLOYMENT]
        return {"software_deployments": _by_age(filter(fits, deployments))}

    async def _metadata(self, call: Call) -> Json:
        """The configs that a server is to run, in order."""
        known = await self._everything(call)
        server = call.params["server"]
        wanted = {each["config_id"] for each in known[DEPLOYMENT] if each["server_id"] == server}
        configs = [each for each in known[CONFIG] if each["id"] in wanted]
        return {"metadata": sorted(configs, key=lambda each: each["name"] or "")}

    async def _create_deployment(self, call: Call) -> Json:
        body = await call.body(("config_id", "server_id", *_PROGRESS))
        deployment = {
            "config_id": body.text("config_id"),
            "server_id": body.text("server_id"),
            **{name: body.get(name, kind) for name, kind in _PROGRESS.items()},
            "input_values": body.get("input_values", dict, {}),
            "output_values": None,
            "creation_time": timestamp(time.time()),
        }
        async with self._lock(call):
            await self._find(call, CONFIG, deployment["config_id"], "deploying")
            return {DEPLOYMENT: await self._shelf(call, DEPLOYMENT).add(deployment)}

    async def _show_deployment(self, call: Call) -> Json:
        return {DEPLOYMENT: await self._find(call, DEPLOYMENT, call.params["id"])}

    async def _update_deployment(self, call: Call) -> Json:
        kinds = {**_PROGRESS, "output_values": dict}
        body = await call.body(("config_id", *kinds))
        changes = {name: body.get(name, kind) for name, kind in kinds.items() if name in body}
        changes["updated_time"] = timestamp(time.time())
        async with self._lock(call):
            found = await self._find(call, DEPLOYMENT, call.params["id"], "changing")
            if "config_id" in body:
                changes["config_id"] = body.text("config_id")
                await self._find(call, CONFIG, changes["config_id"], "deploying")
            shelf = self._shelf(call, DEPLOYMENT)
            return {DEPLOYMENT: await shelf.change(found["id"], lambda old: old | changes)}

    async def _delete_deployment(self, call: Call) -> Response:
        async with self._lock(call):
            found = await self._find(call, DEPLOYMENT, call.params["id"], "deleting")
            await self._shelf(call, DEPLOYMENT).remove(found["id"])
        return Response(status_code=204)


def _by_age(records: Iterable[Record]) -> list[Record]:
    """Oldest first. Within one second, they keep the order in which they were read."""
    return sorted(records, key=lambda each: each["creation_time"])
