"""The base classes of the types that are made from a provider's schemas."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar

from stoker.plugin import (
    UNKNOWN,
    Invalid,
    Json,
    NotYetKnown,
    Peer,
    Proposal,
    Relatives,
    Resource,
    Session,
    dump,
    is_known,
)
from stoker_terraform.diagnostics import ProviderError
from stoker_terraform.pool import Setup
from stoker_terraform.schema import Schema
from stoker_terraform.schema_cache import Provider
from stoker_terraform.values import from_template


class ProviderType(Resource, touches_host=True):
    """The base class of every such type. `classes` adds the properties and the attributes."""

    provider: ClassVar[Provider]
    schema: ClassVar[Schema]

    def config(self, values: Mapping[str, Json] | None = None) -> Json:
        """Return these properties, or else its own, as the provider takes them."""
        return from_template(self.schema.type, dump(self) if values is None else values)


class BaseConfiguration(ProviderType):
    """The base class of what a property `provider` refers to."""


class Configured(ProviderType):
    """The base class of resources and data sources, which have a property `provider`."""

    def setup(
        self,
        session: Session,
        reference: Json,
        peer: Callable[[str], Peer | None],
        relatives: Relatives = Relatives(),  # noqa: B008
    ) -> Setup:
        """Return the setup that a value of `provider` means. In a plan, it may have no `config`."""
        properties: Json = {} if reference is None else UNKNOWN
        if reference is not None and (found := self._configuration(reference, peer, relatives)):
            properties = dump(found.resource)
        return Setup.of(session, self.provider, properties if is_known(properties) else None)

    def proposed_setup(self, session: Session, proposal: Proposal) -> Setup:
        return self.setup(session, proposal.values["provider"], proposal.peer, proposal.relatives)

    def _configuration(
        self, reference: Json, peer: Callable[[str], Peer | None], relatives: Relatives
    ) -> Peer | None:
        if reference is not UNKNOWN:
            with contextlib.suppress(NotYetKnown):
                if (found := peer(reference)) and self._is_own(found):
                    return found
                raise Invalid(
                    f"its provider must be a TF::Provider::{self.provider.binary.name} of this "
                    "stack, given by get_resource",
                    "provider",
                )
        # The plan makes or changes the configuration first.
        earlier = filter(self._is_own, relatives.earlier(BaseConfiguration))
        fitting = [each for each in earlier if reference in (UNKNOWN, each.id)]
        return fitting[0] if len(fitting) == 1 else None

    def _is_own(self, peer: Peer) -> bool:
        other = peer.resource
        return isinstance(other, BaseConfiguration) and other.provider is self.provider


@contextlib.contextmanager
def refusing(*, unless: bool = False) -> Iterator[None]:
    """Turn a provider's error into a refusal, for calls that change nothing.

    In a plan, any other error is only a warning. That suits one which an earlier create may cure.
    """
    try:
        yield
    except ProviderError as error:
        raise (error if unless else error.as_refusal()) from None
