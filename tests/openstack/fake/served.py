"""A fake cloud on a loopback port, for a command in another process."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.openstack.fake.cloud import PASSWORD, FakeIdentity, _entry


@contextlib.contextmanager
def served(fake):
    """Gives its entry for clouds.yaml."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            service, _, path = self.path[1:].partition("/")
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = f"https://{service}.cloud.test/{path}"
            with lock:
                reply = fake.handle(
                    httpx.Request(self.command, url, headers=dict(self.headers), content=content)
                )
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for name, service in fake.services.items():
            service.url = f"http://127.0.0.1:{server.server_port}/{name}"
        fake.catalog = [_entry(each) for each in fake.services.values()]
        threading.Thread(target=server.serve_forever).start()
        login = {"username": "demo", "password": PASSWORD, "project_name": "demo"}
        domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
        try:
            yield {"auth": {"auth_url": f"{fake[FakeIdentity].url}/v3", **login, **domains}}
        finally:
            server.shutdown()
