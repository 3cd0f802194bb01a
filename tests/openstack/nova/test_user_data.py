"""The bundle that a guest gets, taken apart and run as cloud-init would."""

import base64
import email
import json
import subprocess
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from urllib.parse import unquote

import pytest
import yaml

from stoker.plugin import Refused
from stoker_openstack.nova.user_data import encode


def decoded(*arguments):
    return base64.b64decode(encode(*arguments)).decode()


def parts(*arguments):
    message = email.message_from_string(decoded(*arguments))
    return {
        each.get_filename(): (each.get_content_subtype(), each.get_payload(decode=True).decode())
        for each in message.get_payload()
    }


@pytest.mark.parametrize(("script", "status", "log"), [
    ("#!/bin/sh\necho é\n", 0, "é\n"),
    ("#!/bin/sh\necho no >&2\nexit 3\n", 3, "no\n"),
    ("", 0, None),
])  # fmt: skip
def test_the_script_is_stored_and_run(tmp_path, script, status, log):
    bundle = parts(script, "HEAT_CFNTOOLS", {"role": "web"}, "ec2-user")
    assert yaml.safe_load(bundle["cloud-config"][1])["user"] == "ec2-user"
    (tmp_path / "log").mkdir()

    def moved(name):
        return bundle[name][1].replace("/var/", f"{tmp_path}/")

    handler = {}
    exec(moved("part-handler.py"), handler)
    handler["handle_part"](None, "__begin__", None, None)
    for name, (kind, text) in bundle.items():
        if f"text/{kind}" in handler["list_types"]():
            handler["handle_part"](None, f"text/{kind}", name, text)
    folder = tmp_path / "lib/heat-cfntools"
    assert json.loads((folder / "cfn-init-data").read_text()) == {"role": "web"}

    assert subprocess.run(["sh", "-c", moved("run-userdata.sh")]).returncode == status
    assert (folder / "provision-finished").exists() == (status == 0)
    written = tmp_path / "log/heat-provision.log"
    assert (written.read_text() if written.exists() else None) == log


def test_a_software_config_keeps_its_parts_and_their_encoding():
    own = MIMEText("#cloud-config\nmotd: é\n", "cloud-config")
    own.add_header("Content-Disposition", "attachment", filename="own")
    bundle = parts(MIMEMultipart(_subparts=[own]).as_string(), "SOFTWARE_CONFIG", {})
    assert bundle["own"] == ("cloud-config", "#cloud-config\nmotd: é\n")
    assert parts("#!/bin/sh\n", "SOFTWARE_CONFIG", {})["userdata"] == ("plain", "#!/bin/sh\n")


def test_ignition_gets_the_metadata_as_files():
    config = '{"ignition": {"version": "3.0.0"}}'
    assert decoded(config, "SOFTWARE_CONFIG", {}) == config
    files = json.loads(decoded(config, "SOFTWARE_CONFIG", {"a": "b c"}))["storage"]["files"]
    assert files[0]["path"] == "/var/lib/heat-cfntools/cfn-init-data"
    assert unquote(files[0]["contents"]["source"]) == 'data:,{"a": "b c"}'


def test_too_much_is_refused_without_being_quoted():
    with pytest.raises(
        Refused, match=r"^the user data takes 80000 bytes in base64; Nova allows 65535$"
    ):
        encode("s3cret" * 10_000, "RAW", {})
