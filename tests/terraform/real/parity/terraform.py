"""The real `terraform`, in a folder of its own and with providers that are on this machine."""

import json
import os
import subprocess
import tempfile
from pathlib import Path


class Terraform:
    def __init__(self, folder, providers, sources):
        """`sources` has each provider's host and namespace, which is asked without `providers`."""
        self.folder, self._options = Path(folder), []
        if providers:
            within = Path(providers, "plugins")
            self._options = [f"-plugin-dir={within if within.exists() else providers}"]
        self.folder.mkdir(parents=True)
        required = {name: {"source": f"{each}/{name}"} for name, each in sources.items()}
        self._header = {"terraform": {"required_providers": required}}
        self.variables = os.environ | {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.devnull}
        self.variables.setdefault("TMPDIR", tempfile.gettempdir())

    def write(self, configuration):
        (self.folder / "main.tf.json").write_text(json.dumps(self._header | configuration))
        if not (self.folder / ".terraform").exists():
            self.run("init", *self._options)

    def run(self, *words):
        done = subprocess.run(
            ["terraform", words[0], "-no-color", *words[1:]],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout

    def plan(self):
        """By each resource's name, what the plan does to it."""
        lines = map(json.loads, self.run("plan", "-json").splitlines())
        changes = (each["change"] for each in lines if each["type"] == "planned_change")
        return {each["resource"]["resource_name"]: each["action"] for each in changes}
