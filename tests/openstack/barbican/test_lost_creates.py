"""A create that got no answer, of an object that has no room for a token."""

import httpx

from stoker_openstack.apis.barbican import SECRETS
from tests.openstack.fake.barbican import FakeBarbican
from tests.openstack.stacks import template


async def test_another_users_identical_secret_is_not_taken(stack, fake, session, monkeypatch):
    handle, theirs = fake.handle, []

    def let_another_user_win(request):
        reply = handle(request)
        if (request.method, request.url.path) == ("POST", "/v1/secrets") and not theirs:
            [made] = fake[FakeBarbican].stored["/secrets"].values()
            made["creator_id"] = "another-user"
            theirs.append(made["secret_ref"])
            raise httpx.ReadTimeout("no answer", request=request)
        return reply

    monkeypatch.setattr(fake, "handle", let_another_user_win)
    await stack.apply(
        template("secret: {type: OS::Barbican::Secret, properties: {name: key, payload: one}}")
    )
    await stack.delete()
    assert [each["secret_ref"] for each in await SECRETS.list(session)] == theirs
