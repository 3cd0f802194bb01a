"""`stoker snapshot` and `stoker restore`. tests/openstack/snapshots has those that copy data."""

from tests.cli.templates import thing, write


def test_a_restore_needs_consent_to_destroy_and_outlasts_the_stack(stoker):
    write(old=thing())
    stoker("apply s -t main.yaml")
    assert "before" in stoker("snapshot s --name before").output
    write(new=thing())
    stoker("apply s -t main.yaml --yes")
    assert "--yes" in stoker.refusal("restore s before")
    stoker("restore s before --yes")
    assert "old" in stoker("resources s").stdout
    stoker("delete s")
    stoker("restore s before")
    assert "old" in stoker("resources s").stdout
    assert "already" in stoker.refusal("snapshot s --name before")
