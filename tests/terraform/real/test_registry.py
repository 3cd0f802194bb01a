"""`stoker-terraform fetch`, from a registry on loopback that the real Terraform uses too."""

import hashlib
import json
import ssl
import subprocess
import sys
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stoker_terraform.binaries import MACHINE, PLATFORM, SYSTEM, choose, find_binaries
from tests.terraform.real.parity.terraform import Terraform
from tests.terraform.real.services import PROVIDERS
from tests.terraform.real.support import document, open_stack

PACKAGE = f"terraform-provider-random_3.9.0_{PLATFORM}.zip"
ABOUT = f"v1/acme/random/3.9.0/download/{SYSTEM}/{MACHINE}"


def run(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def publish(site):
    """Write a registry's files, for the real random provider."""
    program = choose(find_binaries([Path(PROVIDERS)])["random"]).path
    with zipfile.ZipFile(site / PACKAGE, "w") as package:
        package.write(program, program.name)
    digest = hashlib.sha256((site / PACKAGE).read_bytes()).hexdigest()
    (site / "SUMS").write_text(f"{digest}  {PACKAGE}\n")
    with tempfile.TemporaryDirectory() as home:
        gpg = partial(run, "gpg", "--homedir", home, "--batch", "--passphrase=", cwd=site)
        gpg("--quick-generate-key", "tests", "rsa2048", "sign")
        gpg("--detach-sign", "SUMS")
        keys = {"gpg_public_keys": [{"key_id": "A", "ascii_armor": gpg("--export", "--armor")}]}
        run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    platform = {"os": SYSTEM, "arch": MACHINE}
    versions = [{"version": v, "platforms": [platform]} for v in ("3.9.0", "3.2.0", "4.0.0-rc1")]
    urls = {
        "download_url": f"/{PACKAGE}",
        "shasums_url": "/SUMS",
        "shasums_signature_url": "/SUMS.sig",
    }
    about = {"protocols": ["5.0"], "filename": PACKAGE, "shasum": digest, "signing_keys": keys}
    for path, content in {
        ".well-known/terraform.json": {"providers.v1": "/v1/"},
        "v1/acme/random/versions": {"versions": versions},
        ABOUT: about | urls | platform,
    }.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(json.dumps(content))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    publish(site := tmp_path_factory.mktemp("registry"))
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=localhost"
    )
    run("openssl", *certificate.split(), "-addext", "subjectAltName=DNS:localhost", cwd=site)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "certificate", site / "key")
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield site, f"localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture
def registry(served, monkeypatch, folder):
    site, host = served
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(site / "certificate"))
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "data"))
    about = (site / ABOUT).read_text()
    yield site, host
    (site / ABOUT).write_text(about)


def fetch(*words):
    command = [Path(sys.executable).with_name("stoker-terraform"), "fetch", *words]
    return subprocess.run(command, capture_output=True, text=True)


async def test_a_fetched_provider_is_what_terraform_installs_and_needs_no_setting(registry, folder):
    _, host = registry
    fetched = Path(fetch(f"{host}/acme/random").stdout.strip())
    assert fetch(f"{host}/acme/random", "3.9.0").stdout.strip() == str(fetched)
    Terraform(folder / "terraform", None, {"random": f"{host}/acme"}).write({})
    theirs = folder / "terraform/.terraform"
    own, other = (choose(find_binaries([e])["random"]) for e in (fetched.parents[4], theirs))
    assert own.path.read_bytes() == other.path.read_bytes()
    for providers in ("", str(theirs)):
        async with open_stack(providers=providers, cache=str(folder / "cache")) as stack:
            pet = document("pet: {type: TF::random_pet}", outputs={"name": ["pet", "id"]})
            assert "-" in (await stack.apply(pet))["name"]


@pytest.mark.parametrize(
    ("words", "changes", "said"),
    [
        (["random"], {"shasum": "0" * 64}, "does not have its published checksum"),
        (["random"], {"filename": "other.zip"}, "does not have its published checksum"),
        (["random"], {"download_url": "http://localhost:1/a.zip"}, "without TLS"),
        (["random"], {"protocols": ["4.0"]}, "neither protocol 5 nor 6"),
        (["random"], {"shasums_url": None, "protocols": 5}, "does not answer as a registry"),
        (["random", "3.2.0"], {}, f"has no package for {PLATFORM}"),
        (["random", "../1"], {}, "its newest are 3.9.0, 3.2.0"),
        (["absent"], {}, "there is no provider"),
        (["../random"], {}, "not a provider's source"),
    ],
)
def test_a_fetch_that_is_refused_installs_nothing(registry, folder, words, changes, said):
    site, host = registry
    (site / ABOUT).write_text(json.dumps(json.loads((site / ABOUT).read_text()) | changes))
    done = fetch(f"{host}/acme/{words[0]}", *words[1:])
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert not (folder / "data").exists()
