import pytest

from tests.processes.workshop import Workshop


@pytest.fixture
def workshop(tmp_path):
    workshop = Workshop(tmp_path)
    yield workshop
    if workshop.sleepers():
        workshop.run(["delete", "s"])
