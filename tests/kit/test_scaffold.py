"""`stoker plugin new`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from stoker import Rejected
from stoker.cli.root import stoker
from stoker.scaffold import write_plugin


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(stoker, ["plugin", "new", *words])


@pytest.mark.parametrize(
    "name", ["", "Acme", "a b", "../up", "1st", "a--b", "a\n", "x" * 31, "core"]
)
def test_a_bad_name_is_refused(new, tmp_path, name):
    result = new(name)
    assert result.exit_code == 2
    assert "name" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_an_existing_folder_is_left_alone(new, tmp_path):
    (tmp_path / "stoker-acme").mkdir()
    result = new("acme")
    assert (result.exit_code, "exists already" in result.stderr) == (2, True)
    assert list((tmp_path / "stoker-acme").iterdir()) == []


def test_python_can_write_one_too(tmp_path):
    made = write_plugin("acme", str(tmp_path))
    assert (made.folder, made.type) == (str(tmp_path / "stoker-acme"), "Acme::Widget")
    assert "pyproject.toml" in made.files
    assert all(Path(made.folder, name).is_file() for name in made.files)
    with pytest.raises(Rejected, match="cannot write"):
        write_plugin("acme", tmp_path / "absent")


def test_the_name_is_spelt_for_each_use(new, tmp_path):
    assert "MyCloud::Widget" in new("stoker-my-cloud").stdout
    folder = tmp_path / "stoker-my-cloud"
    assert "STOKER_MY_CLOUD__URL" in (folder / "README.md").read_text()
    assert 'SECTION = "my_cloud"' in (folder / "src/stoker_my_cloud/api.py").read_text()
    assert (folder / ".gitignore").exists()
