import subprocess
import sys

import pytest


@pytest.mark.parametrize("case", ["file", "file update", "directory", "process"])
def test_a_kill_at_any_step_leaks_and_doubles_nothing(case, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "tests.local.crashing", case, str(tmp_path)]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) >= 8
