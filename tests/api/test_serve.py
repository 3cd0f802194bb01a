import shutil
import socket
import time

import certifi
import httpx
import pytest
from click.testing import CliRunner

from stoker.cli.root import stoker as root
from tests.api.serving import serving
from tests.api.support import hot, refusal, thing

TOKEN = "a-token-of-some-length"


def refused(tmp_path, *flags):
    result = CliRunner().invoke(root, ["serve", "--state", str(tmp_path / "state.db"), *flags])
    assert result.exit_code == 2, result.output
    assert not (tmp_path / "state.db").exists()
    return result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--host 0.0.0.0", "needs --token-file or --keystone"),
        ("--host 192.0.2.1", "needs --token-file or --keystone"),
        ("--host-access", "--host-access needs --token-file"),
        ("--host-access --keystone https://keystone.invalid", "cannot be given with --keystone"),
        ("--host 0.0.0.0 --keystone https://keystone.invalid", "needs --url"),
        ("--keystone https://keystone.invalid --set openstack.cacert=~no-one/ca", "~no-one/ca"),
        (f"--token-file {__file__} --os-cloud a", "--os-cloud needs --own-credentials"),
        ("--keystone https://keystone.invalid --set acme.key=k", "needs --own-credentials"),
        (f"--token-file {__file__} --set acme.url=u", "--set acme.url needs --own-credentials"),
        ("--allow OS::Heat::* --allow OS::Noav::*", '"OS::Noav::*" fits no type'),
        ("--allow Local::*", "fits no type that is on"),
        ("--url heat.invalid", "https://HOST"),
        (f"--token-file {__file__} --keystone https://keystone.invalid", "not both"),
        (f"--port 0 --tls-cert {__file__}", "--tls-cert"),
    ],
)
def test_flags_that_are_refused(tmp_path, flags, words):
    assert words in refused(tmp_path, *flags.split())


@pytest.mark.parametrize("text", ["", TOKEN, "demo short", f"a {TOKEN}\na {TOKEN}2"])
def test_a_faulty_token_file_is_refused_and_not_quoted(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    message = refused(tmp_path, "--token-file", str(tmp_path / "tokens"))
    assert "tokens: " in message and TOKEN not in message


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (0o600, 0o600, "needs --url"),
        (0o644, 0o600, "had mode 0644, and is now private"),
        (0o440, 0o400, "had mode 0440, and is now private"),
        (0o666, 0o666, "give it mode 0600"),
    ],
)
def test_a_token_file_is_kept_from_other_users(tmp_path, before, after, words):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"demo {TOKEN}")
    tokens.chmod(before)
    assert words in refused(tmp_path, "--token-file", str(tokens), "--host", "0.0.0.0")
    assert tokens.stat().st_mode & 0o777 == after


@pytest.mark.parametrize(("mode", "words"), [(0o640, "needs --url"), (0o644, "give it mode 0600")])
def test_another_users_token_file_is_left_as_it_is(tmp_path, monkeypatch, mode, words):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"demo {TOKEN}")
    tokens.chmod(mode)
    monkeypatch.setattr("os.geteuid", lambda: tokens.stat().st_uid + 1)
    assert words in refused(tmp_path, "--token-file", str(tokens), "--host", "0.0.0.0")
    assert tokens.stat().st_mode & 0o777 == mode


def test_a_cacert_is_found_under_the_home_folder_or_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    flags = "--host 0.0.0.0 --keystone https://keystone.invalid --set openstack.cacert=~/ca.pem"
    assert "~/ca.pem: No such file" in refused(tmp_path, *flags.split())
    (tmp_path / "ca.pem").write_text("not a certificate")
    assert "certificates in ~/ca.pem" in refused(tmp_path, *flags.split())
    shutil.copy(certifi.where(), tmp_path / "ca.pem")
    assert "needs --url" in refused(tmp_path, *flags.split())  # the next check


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refused(tmp_path, "--port", str(taken.getsockname()[1]))


def eventually(look):
    deadline = time.monotonic() + 20
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_wait_outlasts_a_restart_and_no_secret_is_logged(tmp_path):
    (tmp_path / "tokens").write_bytes(f"\ufeff# projects\r\n\r\ndemo {TOKEN}\r\n".encode())
    flags = "--token-file", str(tmp_path / "tokens"), "--url", "https://heat.invalid/"
    waiting = thing("OS::Heat::WaitCondition", handle={"get_resource": "handle"}, timeout=600)
    waiting["metadata"] = {"url": {"get_attr": ["handle", "endpoint"]}}
    template = hot({"handle": thing("OS::Heat::WaitConditionHandle"), "wait": waiting})

    with httpx.Client(headers={"X-Auth-Token": TOKEN}, follow_redirects=True) as http:
        with serving(tmp_path, *flags) as url:
            stacks, local = f"{url}/v1/demo/stacks", hot({"f": thing("Local::File", path="f")})
            reply = http.post(stacks, json={"stack_name": "web", "template": local})
            assert "turned off" in refusal(reply, 400)
            made = http.post(stacks, json={"stack_name": "web", "template": template})
            metadata = made.headers["location"] + "/resources/wait/metadata"
            signal = eventually(lambda: http.get(metadata).json().get("metadata"))["url"]

        with serving(tmp_path, *flags) as url:
            stack = f"{url}/v1/demo/stacks/web"
            assert http.get(stack).json()["stack"]["stack_status"] == "CREATE_IN_PROGRESS"
            assert httpx.post(signal.replace("https://heat.invalid", url)).status_code == 200
            eventually(lambda: http.get(stack).json()["stack"]["stack_status"] == "CREATE_COMPLETE")

    log = (tmp_path / "serve.log").read_text()
    assert "POST /signals/" in log
    assert TOKEN not in log and signal.rpartition("/")[2] not in log
