import pytest

from tests.store.server import Postgres
from tests.terraform.real import fake_provider
from tests.terraform.real.services import json_api


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def api():
    with json_api() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres(tcp=True) as server:
        yield server


@pytest.fixture(scope="session")
def other_postgres():
    with Postgres(tcp=True) as server:
        yield server


@pytest.fixture(scope="session")
def fakes(tmp_path_factory):
    """The settings under which the fake provider is installed."""
    folder = tmp_path_factory.mktemp("providers")
    fake_provider.install(folder)
    return {"providers": str(folder), "cache": str(folder / "cache")}
