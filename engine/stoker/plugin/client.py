"""The base class of a plugin's connection to a service."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar, Self

from stoker.plugin.errors import Refused
from stoker.plugin.session import Session
from stoker.plugin.values import Json


class Client:
    """A connection to a service, which a handler gets from `ctx.client`.

    The engine creates one for each run that needs it, unless the host supplies an instance.
    """

    needs_credentials: ClassVar[bool] = True
    """Whether this client logs in anywhere. Set it to False in one that does not, such as a cache.

    If it is True, a tenant gets the client only when `create` built it from that tenant's own
    settings or clients.
    """

    @classmethod
    def create(cls, session: Session) -> Self:
        """Build a client from `session.settings(...)` or from other clients, without connecting.

        If a setting is missing, raise `Refused` and name it. Read the process's environment
        variables and files only if `session.may_use_host_credentials` is true.
        """
        return cls()

    async def aclose(self) -> None:
        """Close any connections. At the end of a run, this is called on clients from `create`."""


class LastingClient(Client):
    """A client that serves many runs, such as a pool of processes.

    The engine makes one for each namespace, and closes it when the engine closes. It is made with
    no arguments, since the runs that share it may have different settings.
    """

    needs_credentials = False


class SoftwareConfigs(Client):
    """Gives access to the software configs that were created through Heat's API.

    The API server supplies its own instance. Anywhere else, this class finds no config.
    """

    needs_credentials = False

    async def get(self, config_id: str) -> dict[str, Json] | None:
        """Return a config's `group`, `config`, `options`, `inputs` and `outputs`, or None."""
        return None


class HeatStacks(Client):
    """Reaches the stacks of a running Heat. The OpenStack plugin supplies it."""

    async def export(self, name: str) -> dict[str, Json]:
        """Return a stack in Heat's export format, with a mask for each value that stays hidden."""
        raise NotImplementedError

    async def let_go(self, stack_id: str, is_adopted: Callable[[str], bool]) -> str:
        """Make Heat give up a stack, if each of its objects' IDs `is_adopted`. Say what is left."""
        raise NotImplementedError


class Mailboxes(Client):
    """Reaches guests through a cloud's object store. The OpenStack plugin supplies it.

    A *mailbox* takes signals at secret URLs, one for each topic. A *feed* is the document that a
    server's agent polls. Both are described by JSON that is as secret as those URLs.
    """

    async def scope(self) -> str:
        """Say where new mailboxes would be, or raise `Refused` if this run can have none."""
        raise Refused("no plugin supplies an object store")

    async def open(self, mailbox: Json, *, keeps_all: bool) -> Json:
        """Make the mailbox of a unique `name` in a `scope`, unless it exists, and describe it.

        Without `keeps_all`, a topic has only its last signal.
        """
        raise NotImplementedError

    async def adopt(self, url: str) -> tuple[Json, str]:
        """Return the mailbox and the topic of a URL that Heat made."""
        raise NotImplementedError

    def address(self, mailbox: Json, topic: str) -> str:
        """Return the URL at which a PUT leaves a signal."""
        raise NotImplementedError

    async def read(self, mailbox: Json, topic: str) -> list[bytes]:
        """Return a topic's signals, oldest first. Raise `NotFound` if the mailbox is gone."""
        raise NotImplementedError

    async def close(self, mailbox: Json) -> None:
        """Delete a mailbox, if it exists. It may be described as it was to `open`."""
        raise NotImplementedError

    async def deploy(self, feed: Json, deployment_id: str, config: Json) -> None:
        """Make `config` the one that a feed has of a deployment. None takes it out."""
        raise NotImplementedError


class Trustee(Client):
    """Lets a server act for users who are no longer there. The OpenStack plugin supplies it.

    `caller` has the `connection` settings and, if a user is there, a `token` and its `token_info`.
    """

    async def accept(self, caller: Mapping[str, Json], earlier: Json) -> Json:
        """Return a record of the user's trust, which is the earlier one if that still serves."""
        raise NotImplementedError

    async def client(self, caller: Mapping[str, Json], trust: Json) -> Client | None:
        """Return a client that uses the token while it lasts and then the trust, if it may."""
        raise NotImplementedError

    async def release(self, caller: Mapping[str, Json], trust: Json) -> None:
        """Give a trust up."""
        raise NotImplementedError
