"""Runs the real command on real files and a real process, and looks at what is there."""

import os
import subprocess
import sys

import psutil

TEMPLATE = """\
heat_template_version: wallaby
parameters:
  folder: {type: string}
  count: {type: number}
  text: {type: string}
resources:
  root:
    type: Local::Directory
    properties: {path: {get_param: folder}}
  files:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def:
        type: Local::File
        properties:
          path: {list_join: [/, [{get_attr: [root, path]}, "%index%.txt"]]}
          content: {get_param: text}
  sleeper:
    type: Local::Process
    depends_on: root
    properties:
      argv: [sh, -c, "sleep 600; true", {get_param: folder}, {get_param: text}]
      log: {list_join: ["", [{get_param: folder}, .log]]}
"""


class Workspace:
    def __init__(self, path):
        self.folder, self.state = path / "made", path / "state" / "state.db"
        self._template = path / "stack.yaml"
        self._template.write_text(TEMPLATE)

    def apply(self, count, text):
        given = {"folder": self.folder, "count": count, "text": text}
        return [
            "apply",
            "s",
            "-y",
            "-t",
            str(self._template),
            *(f"-P{k}={v}" for k, v in given.items()),
        ]

    def start(self, words, prefix=(), **options):
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", "stoker", *words],
            env=os.environ | {"STOKER_STATE": str(self.state)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, words, **options):
        """The exit status, and all that was printed."""
        process = self.start(words, **options)
        output = "".join(process.communicate(timeout=120))
        assert "Traceback" not in output, output
        return process.returncode, output

    def running_processes(self):
        lines = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
        return [line[-1] for line in lines if line[:1] == ["sh"] and str(self.folder) in line]

    def assert_holds(self, count, text):
        files = {each.name: each.read_text() for each in self.folder.iterdir()}
        assert files == {f"{number}.txt": text for number in range(count)}
        assert self.running_processes() == [text]

    def assert_empty(self):
        assert sorted(each.name for each in self.folder.parent.iterdir()) == ["stack.yaml", "state"]
        assert not self.running_processes()
