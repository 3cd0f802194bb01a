"""What a server reads at its first boot, in the forms that images built for Heat expect."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Final, Literal
from urllib.parse import quote, urlsplit

from stoker.plugin import Json, Refused

if TYPE_CHECKING:
    from email.message import Message

Format = Literal["HEAT_CFNTOOLS", "RAW", "SOFTWARE_CONFIG"]

_LIMIT: Final = 65535
_FOLDERS: Final = ("/var/lib/heat-cfntools", "/var/lib/cloud/data")
_STORED: Final = "x-cfninitdata"

_STORE_PARTS: Final = f"""\
#part-handler
import os


def list_types():
    return ["text/{_STORED}"]


def handle_part(data, ctype, filename, payload):
    if ctype not in list_types():
        return
    for folder in {_FOLDERS}:
        if not os.path.isdir(folder):
            os.makedirs(folder, 0o700)
        path = os.path.join(folder, os.path.basename(filename))
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(payload if isinstance(payload, bytes) else payload.encode("utf-8"))
"""
_LINK_TOOLS: Final = """\
#!/bin/sh
if command -v cfn-create-aws-symlinks >/dev/null; then cfn-create-aws-symlinks; fi
exit 0
"""
_RUN_SCRIPT: Final = f"""\
#!/bin/sh
script={_FOLDERS[0]}/cfn-userdata
if [ "$(head -c 2 "$script")" = '#!' ]; then
    (umask 077 && : >>/var/log/heat-provision.log)
    chmod 700 "$script"
    "$script" >>/var/log/heat-provision.log 2>&1 || exit
fi
touch {_FOLDERS[0]}/provision-finished
"""


def encode(
    text: str, format: Format, metadata: Mapping[str, Json], user: str = "", api: str | None = None
) -> str:
    """As Nova takes it. `metadata` is the resource's, and `user` an account to make.

    `api` is the URL of `stoker serve`, which cfn-hup and cfn-init ask for later metadata.
    """
    if format == "SOFTWARE_CONFIG" and (ignition := _as_ignition(text)):
        text = _with_metadata(ignition, metadata) if metadata else text
    elif format != "RAW":
        text = _bundle(text, format, metadata, user, api)
    encoded = base64.b64encode(text.encode()).decode()
    if len(encoded) > _LIMIT:  # Nova's refusal would quote it, secrets and all
        raise Refused(f"the user data takes {len(encoded)} bytes in base64; Nova allows {_LIMIT}")
    return encoded


def _bundle(
    text: str, format: Format, metadata: Mapping[str, Json], user: str, api: str | None
) -> str:
    from email.mime.multipart import MIMEMultipart

    settings = {"output": {"all": "| tee -a /var/log/cloud-init-output.log"}}
    account = {"user": user} if user else {}
    parts = [
        _part(json.dumps(settings | account), "cloud-config", "cloud-config"),
        _part(_LINK_TOOLS, "boothook.sh", "cloud-boothook"),
        _part(_STORE_PARTS, "part-handler.py", "part-handler"),
    ]
    if format == "HEAT_CFNTOOLS":
        parts.append(_part(text, "cfn-userdata", _STORED))
        parts.append(_part(_RUN_SCRIPT, "run-userdata.sh", "x-shellscript"))
        parts += _api_parts(api) if api else ()
    else:
        parts += _users_parts(text)
    if metadata:
        parts.append(_part(json.dumps(metadata), "cfn-init-data", _STORED))
    return MIMEMultipart(_subparts=parts).as_string()


def _api_parts(api: str) -> Iterator[Message]:
    """The tools take the port from the end of one file, and the host from the other."""
    url = urlsplit(api)
    is_secure = url.scheme == "https"
    port = url.port or (443 if is_secure else 80)
    yield _part(f"{url.scheme}://{url.hostname}:{port}", "cfn-metadata-server", _STORED)
    lines = ["[Boto]", f"is_secure = {is_secure}", "https_validate_certificates = True"]
    lines += ["cfn_region_name = stoker", f"cfn_region_endpoint = {url.hostname}"]
    yield _part("\n".join(lines), "cfn-boto-cfg", _STORED)


def _users_parts(text: str) -> Iterator[Message]:
    from email import message_from_string

    message = message_from_string(text)
    if message.is_multipart():
        yield from (each for each in message.walk() if not each.is_multipart())
    elif text:
        yield _part(text, "userdata", "plain")  # cloud-init tells the type from the first line


def _part(text: str, filename: str, subtype: str) -> Message:
    from email.mime.text import MIMEText

    part = MIMEText(text, subtype)
    part.add_header("Content-Disposition", "attachment", filename=filename)
    return part


def _as_ignition(text: str) -> Json:
    try:
        config = json.loads(text)
        return config if config["ignition"]["version"] else None
    except (ValueError, LookupError, TypeError):
        return None


def _with_metadata(ignition: Json, metadata: Mapping[str, Json]) -> str:
    file = {"mode": 0o640, "contents": {"source": f"data:,{quote(json.dumps(metadata))}"}}
    if str(ignition["ignition"]["version"]).startswith("2."):
        file["filesystem"] = "root"
    try:
        files = ignition.setdefault("storage", {}).setdefault("files", [])
        files.extend({"path": f"{folder}/cfn-init-data", **file} for folder in _FOLDERS)
    except AttributeError:
        raise Refused(
            "in the Ignition config, storage must be a map, and its files a list"
        ) from None
    return json.dumps(ignition)
