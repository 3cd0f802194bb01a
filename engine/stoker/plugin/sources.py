"""`TypeSource`, by which a plugin makes its types when they are first named."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from stoker.plugin.resource import Resource


class TypeSource:
    """The base class of what answers for a prefix in `stoker_type_prefixes`.

    A catalog makes one instance, on first use. Its types are the same for all tenants, so it gets
    the operator's settings and never a tenant's. Its methods may block, since an engine calls them
    on a thread, one at a time.
    """

    touches_host: ClassVar[bool] = False
    """The source runs programs or reads files that templates choose, so a host must enable it."""

    def __init__(self, settings: Mapping[str, Mapping[str, str]]) -> None:
        self.settings = settings
        """The operator's settings, by section."""

    def find(self, name: str) -> type[Resource] | None:
        """Return the type of that whole name, or None. Raise `Refused` to say why there is none.

        The ledger identifies the type by this name. A type that is found is kept.
        """
        raise NotImplementedError

    def names(self) -> Iterable[str]:
        """Return the names that it has, for listings and for hints at a misspelt one."""
        return ()
