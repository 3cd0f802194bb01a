"""The calls of Terraform's provider protocol, versions 5 and 6, in terms of states and schemas."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Final, NamedTuple

from stoker.plugin import UNKNOWN, Json, NotFound, dig, is_known
from stoker_terraform.diagnostics import Path, ProviderError, decode_path, raise_errors
from stoker_terraform.proposed import proposed_state
from stoker_terraform.protobuf import Message, encode
from stoker_terraform.schema import Schema
from stoker_terraform.values import pack, unpack

APPLY: Final = "ApplyResourceChange"
"""The one call that changes anything."""
_TERRAFORM_VERSION: Final = "1.11.0"
"""The first with write-only attributes. Providers put it in their requests, and may check it."""
_CAPABILITIES: Final = encode({2: True})
"""This client takes write-only attributes, and no deferred answers."""


class Instance(NamedTuple):
    """All that a provider knows of one object."""

    state: Json = None
    private: bytes = b""
    identity: bytes = b""

    def __repr__(self) -> str:
        return "Instance(...)"


class Change(NamedTuple):
    """A provider's plan for one object."""

    prior: Instance
    planned: Instance
    config: Json
    forcing: list[Path]
    """The paths whose change takes a new object."""

    def __repr__(self) -> str:
        return "Change(...)"

    @property
    def differing(self) -> list[str]:
        """The fields of an existing object that it changes, or may."""
        prior, planned = self.prior.state, self.planned.state
        return [name for name in planned if planned[name] != prior[name]]


class Api:
    """The calls to one provider. Each raises `ProviderError` for the errors that it reports."""

    def __init__(
        self,
        send: Callable[[str, bytes], Awaitable[bytes]],
        warn: Callable[[str], object] | None = None,
    ) -> None:
        self._send, self._warn = send, warn

    async def check_configuration(self, schema: Schema, config: Json) -> None:
        await self._call("ValidateProviderConfig", {1: _packed(schema, config)}, 2)

    async def configure(self, schema: Schema, config: Json) -> None:
        request = {1: _TERRAFORM_VERSION, 2: _packed(schema, config), 3: _CAPABILITIES}
        await self._call("ConfigureProvider", request, 1)

    async def check_data_source(self, schema: Schema, config: Json) -> None:
        request = {1: schema.name, 2: _packed(schema, config)}
        await self._call("ValidateDataResourceConfig", request, 1)

    async def read_data_source(self, schema: Schema, config: Json) -> Json:
        request = {1: schema.name, 2: _packed(schema, config), 4: _CAPABILITIES}
        if (state := _state(schema, await self._call("ReadDataSource", request, 2))) is None:
            raise ProviderError("its provider gave no result")
        return state

    async def check(self, schema: Schema, config: Json) -> None:
        request = {1: schema.name, 2: _packed(schema, config), 3: _CAPABILITIES}
        await self._call("ValidateResourceConfig", request, 1)

    async def upgrade(self, schema: Schema, version: int, state: Json) -> Json:
        request = {1: schema.name, 2: version, 3: encode({1: json.dumps(state)})}
        return _state(schema, await self._call("UpgradeResourceState", request, 2))

    async def start_import(self, schema: Schema, id: str) -> Instance:
        """Return enough of an object's state to read it by."""
        request = {1: schema.name, 2: id, 3: _CAPABILITIES}
        for each in (await self._call("ImportResourceState", request, 2)).messages(1):
            if each.text(1) in (schema.name, ""):
                return Instance(_state(schema, each, 2), each.data(3), each.data(4))
        raise NotFound(f"its provider found no {schema.name} to import")

    async def read(self, schema: Schema, known: Instance) -> Instance | None:
        request = {1: schema.name, 2: _packed(schema, known.state), 3: known.private}
        more = {5: _CAPABILITIES, 6: known.identity or None}
        reply = await self._call("ReadResource", request | more, 2)
        state = _state(schema, reply)
        return None if state is None else Instance(state, reply.data(3), reply.data(5))

    async def plan(self, schema: Schema, prior: Instance, config: Json) -> Change:
        """Plan a create if the prior state is null, a delete if `config` is, or else an update."""
        request = {
            1: schema.name,
            2: _packed(schema, prior.state),
            3: _packed(schema, proposed_state(schema.type, prior.state, config)),
            4: _packed(schema, config),
            5: prior.private,
            7: _CAPABILITIES,
            8: prior.identity or None,
        }
        reply = await self._call("PlanResourceChange", request, 4)
        planned = Instance(_state(schema, reply, unknown=UNKNOWN), reply.data(3), reply.data(7))
        # A provider also names paths that have not changed, and names them for a create too.
        paths = map(decode_path, reply.messages(2) if prior.state and config else ())
        forcing = [each for each in paths if _differ(prior.state, planned.state, each)]
        return Change(prior, planned, config, forcing)

    async def apply(self, schema: Schema, change: Change) -> tuple[Instance, ProviderError | None]:
        """Carry a plan out. An error is returned, since a state may come with it."""
        request = {
            1: schema.name,
            2: _packed(schema, change.prior.state),
            3: _packed(schema, change.planned.state),
            4: _packed(schema, change.config),
            5: change.planned.private,
            7: change.planned.identity or None,
        }
        reply = Message(await self._send(APPLY, encode(request)))
        result = Instance(_state(schema, reply), reply.data(2), reply.data(5))
        try:
            raise_errors(reply.messages(3), self._warn)
        except ProviderError as error:
            return result, error
        return result, None

    async def _call(self, method: str, request: Mapping[int, Json], diagnostics: int) -> Message:
        reply = Message(await self._send(method, encode(request)))
        raise_errors(reply.messages(diagnostics), self._warn)
        return reply


def _packed(schema: Schema, value: Json) -> bytes:
    return encode({1: pack(schema.type, value)})


def _state(schema: Schema, reply: Message, number: int = 1, unknown: Json = None) -> Json:
    """Only a plan may leave a value unknown. Older providers do so elsewhere too, for null."""
    packed = reply.message(number).data(1)
    return unpack(schema.type, packed, unknown) if packed else None


def _differ(prior: Json, planned: Json, path: Path) -> bool:
    before, after = dig(prior, path), dig(planned, path)
    return bool(before != after or not is_known(after))
