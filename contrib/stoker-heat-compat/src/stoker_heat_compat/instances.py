"""Builds Heat's object for a resource, with stoker's ledger in place of Heat's database."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from heat.common import context
from heat.engine import resource, rsrc_defn, stack, template
from heat.engine.resources import signal_responder
from stoker.plugin import Client, Json, Refused, Session
from stoker_openstack import Cloud

ID_KEY: Final = "stoker:id"
"""The key of the private data that has, in a list, the ID that the plugin has set."""
METADATA_KEY: Final = "stoker:metadata"


@dataclass
class State:
    """What Heat would have in its database for one resource."""

    name: str = "resource"
    stack_name: str = "stack"
    stack_id: str | None = None
    id: str = ""
    """The ID in the ledger, which stands for the plugin's until that sets one."""
    token: str = ""
    physical_name: str = ""
    action: str = "INIT"
    metadata: Mapping[str, Json] = field(default_factory=dict)
    data: dict[str, Json] = field(default_factory=dict)
    signal_url: str | None = None
    write: Callable[[str, Json], object] = lambda key, value: None
    """Stores one key of the data, and returns once it is on disk."""

    def save(self, key: str, value: Json) -> None:
        self.data[key] = value
        self.write(key, value)


class _InLedger(resource.Resource):  # type: ignore[misc]
    """Comes between a plugin's class and Heat's, in place of each method that uses the database."""

    stoker: State

    def resource_id_set(self, id: str | None) -> None:
        self.resource_id = id
        self.stoker.save(ID_KEY, [id and str(id)])

    def data(self) -> dict[str, Json]:
        held = self.stoker.data.items()
        return {k: v for k, v in held if v is not None and not k.startswith("stoker:")}

    def data_set(self, key: str, value: Json, redact: bool = False) -> None:
        self.stoker.save(key, value)

    def data_delete(self, key: str) -> bool:
        if was_there := key in self.data():
            self.stoker.save(key, None)
        return was_there

    def metadata_get(self, refresh: bool = False) -> Json:
        return dict(self.stoker.data.get(METADATA_KEY) or self.stoker.metadata)

    def metadata_set(self, metadata: Json, merge_metadata: Any = None) -> None:
        merged = merge_metadata(metadata, self.metadata_get()) if merge_metadata else metadata
        self.stoker.save(METADATA_KEY, merged)

    def physical_resource_name(self) -> str | None:
        name, limit = self.stoker.physical_name, self.physical_resource_name_limit
        return (self.reduce_physical_resource_name(name, limit) if limit else name) or None

    def store(self, *arguments: object, **options: object) -> None:
        """The engine records each status itself."""

    def _add_event(self, *arguments: object) -> None:
        """The engine records each event itself."""


class _WithoutUser(signal_responder.SignalResponder):  # type: ignore[misc]
    """Comes between a plugin's class and Heat's. stoker's signal URLs need no user in Keystone."""

    def _get_ec2_signed_url(self, *arguments: object, **options: object) -> str | None:
        url: str | None = self.stoker.signal_url
        return url

    _get_heat_signal_url = _get_ec2_signed_url

    def _do_nothing(self) -> None:
        pass

    _create_user = _create_keypair = _delete_user = _delete_keypair = _do_nothing
    _delete_signals = _register_access_key = handle_suspend = handle_resume = _do_nothing


def without_engine(heat_class: Any) -> Any:
    """Return a subclass that needs neither Heat's database nor its Keystone domain."""
    takes_signals = issubclass(heat_class, signal_responder.SignalResponder)
    return type(heat_class.__name__, (heat_class, *[_WithoutUser] * takes_signals, _InLedger), {})


def build(cls: Any, type_name: str, given: Json, state: State, login: Any = None) -> Any:
    """Return Heat's object, alone in a stack. With a `login`, its properties resolve names."""
    request = login or context.RequestContext(is_admin=False, overwrite=False)
    empty = template.Template({"heat_template_version": "2021-04-16"})
    alone = stack.Stack(request, "stack", empty)
    definition = rsrc_defn.ResourceDefinition(
        state.name, type_name, properties=given, metadata=dict(state.metadata)
    )
    made = cls(state.name, definition, alone)
    made.stoker, made.own_stack = state, alone  # Heat refers to a resource's stack only weakly
    alone.name, alone.id, alone._resources = state.stack_name, state.stack_id, {state.name: made}
    [made.resource_id] = state.data.get(ID_KEY, [state.id or None])
    made.id, made.uuid, made.action = state.token or None, state.token or None, state.action
    made.properties = definition.properties(made.properties_schema, request)
    # A name that no longer leads anywhere must not keep an object from being deleted.
    made.translate_properties(made.properties, bool(login), state.action == "DELETE")
    return made


class Logins(Client):
    """The run's login as Heat takes it. Heat keeps its clients in that, so all calls share one."""

    needs_credentials = False

    def __init__(self) -> None:
        self._by_token: dict[str, Any] = {}
        self._files = ExitStack()

    async def aclose(self) -> None:
        self._files.close()

    def _trusted(self, cloud: Cloud) -> str | bool:
        """Heat's clients take authorities only as a file, and a remote stack gives text."""
        config = cloud.config
        if not (config.verify and config.authority):
            return config.verify and (
                str(Path(config.cacert).expanduser()) if config.cacert else True
            )
        path = Path(self._files.enter_context(TemporaryDirectory()), "authority.pem")
        path.write_text(config.authority)
        return str(path)

    async def get(self, session: Session, *, is_needed: bool) -> Any:
        """Return Heat's context for the current token, or None if the run has no cloud."""
        try:
            token = await (cloud := session.client(Cloud)).token()
        except Refused:
            if is_needed:
                raise
            return None
        if token.value not in self._by_token:
            made = await _context(cloud)
            made.keystone_session.verify = self._trusted(cloud)
            self._by_token[token.value] = made
        return self._by_token[token.value]


async def _context(cloud: Cloud) -> Any:
    """Build a context whose catalog has only the endpoints that stoker would use."""
    token = await cloud.token()
    region, catalog = token.region(cloud.config.region), []
    for service in token.catalog:
        with suppress(Refused):  # it is not in this region
            point = {"url": await cloud.endpoint([service["type"]]), "region": region}
            points = [point | {"interface": each} for each in ("public", "internal", "admin")]
            catalog.append({**service, "endpoints": points})
    expires = datetime.now(UTC) + timedelta(days=365)  # stoker renews the token, and Heat cannot
    about: Json = {"catalog": catalog, "expires_at": expires.isoformat(), "methods": ["token"]}
    about |= {"project": {"id": token.project_id}, "user": {"id": token.user_id}}
    return context.RequestContext(
        is_admin=False,
        overwrite=False,
        auth_token=token.value,
        auth_token_info={"token": about},
        auth_url=await cloud.endpoint(["identity"]),
        project_id=token.project_id,
        user_id=token.user_id,
        region_name=region or None,
    )
