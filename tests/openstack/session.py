"""A `Session` with no engine behind it, for tests that ask the services themselves."""

from contextlib import nullcontext

from stoker_openstack import Cloud


class BareSession:
    def __init__(self, cloud):
        self._clients = {Cloud: cloud}

    def lock(self, key):
        return nullcontext()

    def limit(self, key, calls):
        return nullcontext()

    def client(self, kind):
        if kind not in self._clients:
            self._clients[kind] = kind.create(self)
        return self._clients[kind]
