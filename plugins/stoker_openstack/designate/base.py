"""What zones and record sets share."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Length, Range, prop
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InDescription
from stoker_openstack.states import States

_LONGEST_DESCRIPTION: Final = 160

Ttl = Annotated[int, Range(1, 2**31 - 1)]


class DnsResource(Listed):
    """An object that is pending until the name servers have it."""

    description: Annotated[str, Length(max=_LONGEST_DESCRIPTION)] | None = prop(
        "What it is for.", default=None, update_allowed=True
    )

    mark = InDescription(_LONGEST_DESCRIPTION)
    states = States(busy=("PENDING",), failed=("ERROR",), gone=("DELETED",))
