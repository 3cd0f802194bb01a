"""The conformance runner and OpenStack's own Heat tests, against `stoker serve` on each store."""

import re
import subprocess
import sys

import pytest

from tests.api.serving import serving
from tests.store.server import WANTED, postgres, postgres_url  # noqa: F401

# Each of these compares a sentence with Heat's. The default suite tests their behaviour.
NEED_HEATS_WORDING = {
    "api.templates.list_template_functions": "A function for including a file inline.",
    "functional.StackOutputsTest.test_output_error_nested": "Error in parent output",
    "functional.StackTemplateValidateTest.test_template_validate_fail_version": (
        "The template version is invalid"
    ),
}


@pytest.fixture(params=["sqlite", "postgres"] if WANTED else ["sqlite"])
def url(request, tmp_path):
    state = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with serving(tmp_path, "--quiet", state=state) as url:
        yield f"{url}/v1/admin"


def run(script, *arguments):
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    print(done.stdout, done.stderr)
    return done.stdout


def test_every_conformance_case_holds(shared, url):
    report = run(shared / "conformance/run", url, "--jobs", "8")
    assert re.fullmatch(r"([1-9][0-9]*) of \1 cases hold\n", report)


def test_tempest_passes_but_for_heats_wording(shared, url):
    report = run(shared / "peers/tempest", url, "--jobs", "12", "--lines", "40")
    failures = dict(re.findall(r"^FAIL (\S+)\n((?:    .*\n)*)", report, re.M))
    assert failures.keys() == NEED_HEATS_WORDING.keys()
    for name, sentence in NEED_HEATS_WORDING.items():
        assert sentence in failures[name]
    assert report.endswith(f"{82 - len(failures)} of 82 pass\n")
