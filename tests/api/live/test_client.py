"""The real `openstack stack` client, against `stoker serve`."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.api.serving import serving

FILES = {
    "site.yaml": """
heat_template_version: wallaby
parameters:
  word: {type: string}
  fail: {type: boolean, default: false}
resources:
  part:
    type: Site::Part
    properties: {word: {get_param: word}, fail: {get_param: fail}}
  group:
    type: OS::Heat::AutoScalingGroup
    properties: {min_size: 1, max_size: 3, resource: {type: OS::Heat::RandomString}}
  grow:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: group}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
outputs:
  said: {value: {get_attr: [part, said]}}
""",
    "env.yaml": "resource_registry: {Site::Part: parts/part.yaml}\nparameters: {word: one}\n",
    "hook.yaml": "resource_registry: {resources: {part: {hooks: pre-update}}}\n",
    "unhook.yaml": "resource_registry: {resources: {part: {hooks: []}}}\n",
    "parts/part.yaml": """
heat_template_version: wallaby
parameters:
  word: {type: string}
  fail: {type: boolean}
resources:
  leaf:
    type: OS::Heat::TestResource
    properties:
      value: {str_replace: {template: {get_file: line.txt}, params: {WORD: {get_param: word}}}}
      fail: {get_param: fail}
outputs:
  said: {value: {get_attr: [leaf, output]}}
""",
    "parts/line.txt": "it says WORD",
}


# The client takes seconds to import, so one process of it runs every command.
CLIENT = """
import contextlib, io, json, sys
from openstackclient.shell import main

for line in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        code = main(["stack", *line.split()])
    print(json.dumps([code, printed.getvalue()]), flush=True)
"""


@pytest.fixture
def stack(shared, tmp_path):
    """Runs `openstack stack ...`, as the peer installs it."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    exports = subprocess.check_output([sys.executable, shared / "peers/heat", "env"], text=True)
    python = shlex.split(exports.rpartition('"$PATH":')[2])[0] + "/python"
    env = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with serving(tmp_path) as url:
        env |= {"OS_AUTH_TYPE": "none", "OS_ENDPOINT": f"{url}/v1/demo"}
        with subprocess.Popen([python, "-c", CLIENT], env=env, cwd=tmp_path, **pipes) as client:

            def stack(line, code=0):
                print(line, file=client.stdin, flush=True)
                ended, printed = json.loads(client.stdout.readline())
                assert ended == code, printed
                return json.loads(printed) if line.endswith("-f json") else printed

            yield stack
            client.kill()


def test_a_stacks_whole_life(stack):
    assert "CREATE_COMPLETE" in stack(
        "create web -t site.yaml -e env.yaml --tags a --wait --poll 1"
    )
    assert stack("output show web said -f json")["output_value"] == "it says one"

    changes = stack("update web --existing --parameter word=two --dry-run --show-nested -f json")
    assert {"part", "leaf"} == {each["resource_name"] for each in changes["updated"]}
    stack("update web --existing --parameter word=two -e hook.yaml")
    assert "paused until Hook pre-update" in stack("hook poll web")
    stack("hook clear web part --pre-update")
    stack("update web --existing -e unhook.yaml --wait")
    stack("resource signal web grow")
    while "PROGRESS" in stack("resource show web group -f json")["resource_status"]:
        pass
    assert "[web.part.leaf]: UPDATE_COMPLETE" in stack("event list web --nested-depth 2")
    assert [each["output_key"] for each in stack("output list web -f json")] == ["said"]
    assert stack("output show web said -f json")["output_value"] == "it says two"

    stack("abandon web --output-file web.json")
    assert "ADOPT_COMPLETE" in stack("adopt web --adopt-file web.json --timeout 5 --wait")

    stack("update web -t site.yaml -e env.yaml --parameter fail=true --tags b --wait", code=1)
    assert len(stack("resource list web -n 2 --filter type=OS::Heat::RandomString -f json")) == 2
    assert "web.part.leaf" in stack("failures list web")
    assert [each["Stack Status"] for each in stack("list --tags b -f json")] == ["UPDATE_FAILED"]
    assert [each["Project"] for each in stack("list --long -f json")] == ["demo"]

    stack("delete web --yes --wait")
    assert stack("list -f json") == []
