"""OS::Heat::Stack."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Self
from urllib.parse import unquote

from stoker.plugin import (
    Action,
    After,
    Attribute,
    Before,
    Child,
    Json,
    Member,
    Nested,
    NotFound,
    Range,
    Refused,
    Resolve,
    Session,
    Struct,
    dig,
    dump,
    is_known,
    prop,
)
from stoker_openstack.apis import barbican
from stoker_openstack.client import Cloud
from stoker_openstack.client.config import Config
from stoker_openstack.client.remote import RemoteCloud, is_keystone_of, parse_credential


async def _find_credential(session: Session, value: str) -> str:
    """Find a secret, and refuse one that holds no login before anything is made with it."""
    secret = await barbican.SECRETS.find(session, value)
    await _read_credential(session, secret)
    return secret


async def _read_credential(session: Session, secret: str) -> Config:
    """Return a secret's login. Only the host's own user may send the host to any address."""
    try:
        text = await barbican.payload(session, await barbican.SECRETS.show(session, secret))
    except NotFound as error:  # as it is, a member's delete would take this for success
        raise Refused(f"cannot read the credential: {error}") from None
    given = parse_credential(text or b"")
    if session.settings("caller") and not await is_keystone_of(session.client(Cloud), given):
        raise Refused("a tenant's credential may have only this cloud's own Keystone as auth_url")
    return given


class Access(Struct):
    """Where a stack's resources are made, and by whom."""

    region_name: str | None = prop("The region; by default that of the run.", default=None)
    credential_secret_id: Annotated[str, Resolve(_find_credential)] | None = prop(
        'A Barbican secret with a login as JSON: {"auth_type": ..., "auth": {"auth_url": ...}}.',
        default=None,
    )
    ca_cert: str | None = prop("The PEM text of an authority to trust there.", default=None)
    insecure: bool = prop("Whether to skip the check of certificates there.", default=False)


class Stack(Nested):
    """A nested stack in another region, or under other credentials. That region needs no Heat."""

    context: Access | None = prop("Where it is.", default=None, update_allowed=True)
    template: str = prop("The text of its template.", update_allowed=True)
    parameters: dict[str, Json] = prop(
        "Values for its parameters.", default={}, update_allowed=True, partial=True
    )
    timeout: Annotated[int, Range(min=0)] | None = prop(
        "Minutes that a create or an update may take.", default=None, update_allowed=True
    )

    attributes = {
        "stack_name": Attribute("The nested stack's name."),
        "outputs": Attribute("Its outputs, by name."),
    }

    def child(self, before: Before) -> Child:
        return Child(template_text=self.template, parameters=self.parameters)

    def member_access(self) -> Json:
        access = dump(self.context) if self.context else {}
        return {name: value for name, value in access.items() if value} or None

    def member_clients(self, session: Session) -> Iterable[object]:
        access = self.context or Access()
        secret = access.credential_secret_id
        yield RemoteCloud(
            session.client(Cloud),
            region=access.region_name or None,
            authority=access.ca_cert or None,
            verify=not access.insecure,
            credential=partial(_read_credential, session, secret) if secret else None,
        )

    def snapshot_holder(self, template_text: str) -> Member:
        if self.context and self.context.credential_secret_id:
            raise Refused("it is under other credentials, whose secret a snapshot may outlast")
        return Member(
            "OS::Heat::Stack", {"context": self.member_access(), "template": template_text}
        )

    def needs_replacement(self, old: Self) -> str | None:
        """A region that is newly named may be the run's. If not, each member's scope refuses."""
        regions = {(each.context and each.context.region_name) or None for each in (self, old)}
        return "its region changes" if len(regions - {None}) > 1 else None

    def time_limit(self, action: Action) -> float | None:
        limited = action in (Action.CREATE, Action.UPDATE)
        return self.timeout * 60 if limited and self.timeout else None

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        if name == "stack_name":
            return unquote(stack.arn.split("/")[1]) if is_known(stack.arn) else stack.arn
        if name != "outputs":
            raise NotFound(f'it has no attribute "{name}"; it has: outputs, stack_name')
        wanted = [each for each in stack.outputs if not path or each == path[0]]
        return dig({each: stack.outputs[each] for each in wanted}, path)
