"""What the real providers are pointed at: a JSON API, PostgreSQL and moto, all on this machine."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.store.server import PASSWORD

PROVIDERS = os.environ.get("STOKER_TEST_PROVIDERS", "")
SETTINGS = {"terraform": {"providers": PROVIDERS, "environment": "AWS_*"}}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        objects = self.server.objects
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path = f"{self.path}/{body['id']}" if self.command == "POST" else self.path
        status = 409 if path in objects else 201
        if self.command != "POST":
            status = 200 if path in objects else 404
        if status < 300 and self.command in ("POST", "PUT"):
            objects[path] = body
            self.server.on_write()
        answer = json.dumps(objects.get(path, {})).encode()
        if self.command == "DELETE":
            objects.pop(path, None)
        with contextlib.suppress(ConnectionError):  # some tests kill the caller
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *words):
        pass


@contextlib.contextmanager
def json_api():
    """A server whose `objects` are by path. `on_write` is called before a write is answered."""
    with type("Server", (ThreadingHTTPServer,), {"request_queue_size": 128})(
        ("127.0.0.1", 0), _Handler
    ) as server:
        server.objects, server.on_write = {}, lambda: None
        server.settings = {"uri": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def postgres_settings(server):
    login = {"username": "admin", "password": PASSWORD}
    return {"host": server.address, "port": server.port, "sslmode": "disable", **login}


def moto():
    """Return the aws provider's settings. It gets AWS_ENDPOINT_URL, which must lead to moto."""
    url = httpx.URL(os.environ["AWS_ENDPOINT_URL"])
    assert url.host == "127.0.0.1" and os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    httpx.get(url.join("/moto-api/data.json"), trust_env=False).raise_for_status()
    return {
        "region": "us-east-1",
        "s3_use_path_style": True,
        "skip_credentials_validation": True,
        "skip_metadata_api_check": "true",
        "skip_requesting_account_id": True,
    }


def ask_moto(service, method="POST", path="/", **options):
    """moto tells its services apart by the scope of a request's signature."""
    scope = f"Credential=testing/20300101/us-east-1/{service}/aws4_request"
    headers = {"Authorization": f"AWS4-HMAC-SHA256 {scope}", **options.pop("headers", {})}
    url = os.environ["AWS_ENDPOINT_URL"] + path
    return httpx.request(method, url, headers=headers, trust_env=False, **options)
