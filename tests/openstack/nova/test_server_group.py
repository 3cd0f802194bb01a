"""A server group with a name has no place for a token."""

import httpx
import pytest

from stoker import StackFailed
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import part
from tests.openstack.stacks import template

GROUP = template(part("group", "OS::Nova::ServerGroup", name="web"))


async def test_a_lost_create_stays_in_doubt_while_two_groups_fit(stack, fake):
    def handle(request):
        if (request.method, request.url.path) != ("POST", "/v2.1/os-server-groups"):
            return type(fake).handle(fake, request)
        del fake.handle
        for _ in "theirs", "ours":
            fake.handle(request)
        raise httpx.ReadTimeout("no answer", request=request)

    fake.handle, groups = handle, fake[FakeNova].groups
    assert "no answer" in await stack.failure(GROUP)
    theirs, ours = groups
    with pytest.raises(StackFailed, match=f"{theirs}, {ours}"):
        await stack.delete()
    del groups[theirs]
    assert [*groups] == [ours]
    await stack.delete()
    assert not groups
