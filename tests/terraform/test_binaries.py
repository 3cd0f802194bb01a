"""Finding providers in the layouts that people have."""

import zipfile

import pytest

from stoker import Catalog, Missing
from stoker.plugin import Refused
from stoker_terraform.binaries import PLATFORM, choose, find_binaries, runnable

MIRROR = (
    "registry.terraform.io/hashicorp/random/{0}/" + PLATFORM + "/terraform-provider-random_v{0}"
)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def found(*folders):
    return choose(find_binaries(folders)["random"])


@pytest.mark.parametrize(
    "layout",
    [
        MIRROR,
        f"providers/{MIRROR}_x5",
        f"plugins/{MIRROR}",
        "bin/terraform-provider-random_v{0}",
        PLATFORM + "/terraform-provider-random_v{0}_x4",
    ],
)
def test_the_newest_release_is_chosen(tmp_path, layout):
    paths = [touch(tmp_path / layout.format(each)) for each in ("3.9.0", "3.10.0", "4.0.0-beta1")]
    assert found(tmp_path)[:3] == ("random", "3.10.0", paths[1])


def test_a_link_into_the_plugin_cache_is_followed(tmp_path):
    cached = touch(tmp_path / "cache" / MIRROR.format("3.9.0")).parent
    link = (tmp_path / ".terraform/providers" / MIRROR.format("3.9.0")).parent
    link.parent.mkdir(parents=True)
    link.symlink_to(cached)
    assert found(tmp_path / ".terraform").path.resolve().parent == cached


def test_the_first_folder_that_has_a_provider_decides(tmp_path):
    touch(tmp_path / "pinned" / MIRROR.format("3.1.0"))
    touch(tmp_path / "all" / MIRROR.format("3.9.0"))
    assert found(tmp_path / "none", tmp_path / "pinned", tmp_path / "all").version == "3.1.0"


def test_two_authors_of_one_name_are_refused(tmp_path):
    touch(tmp_path / MIRROR.format("3.1.0"))
    touch(tmp_path / MIRROR.format("9.0.0").replace("hashicorp", "acme"))
    with pytest.raises(Refused, match="acme, hashicorp"):
        found(tmp_path)


def test_a_packed_mirror_is_unpacked_into_the_cache(tmp_path):
    name = f"terraform-provider-random_3.9.0_{PLATFORM}.zip"
    with zipfile.ZipFile(touch(tmp_path / "mirror/a.test/acme/random" / name), "w") as package:
        package.writestr("terraform-provider-random_v3.9.0_x5", "a program")
        package.writestr("../../outside", "a stray file")
    program = runnable(found(tmp_path / "mirror"), tmp_path / "cache").path
    assert program.read_text() == "a program" and program.stat().st_mode & 0o100
    assert [each.parent for each in tmp_path.rglob("outside")] == [program.parent]


@pytest.mark.parametrize(
    ("name", "more", "said"),
    [
        ("TF::randm_id", {}, 'did you mean "random"'),
        ("TF::aws_vpc", {}, "stoker-terraform fetch"),
        ("TF::random_id", {}, "did not start as a provider"),
        ("TF::Resource::random_id", {}, "write TF::NAME"),
        ("TF::../bin/sh_x", {}, "is not installed"),
        ("TF::random_id", {"provider": "x"}, 'did you mean "providers"'),
        ("TF::random_id", {"providers": "absent"}, "which is no folder"),
    ],
)
def test_a_type_that_cannot_be_made_says_why(tmp_path, monkeypatch, name, more, said):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    touch(tmp_path / MIRROR.format("3.9.0"))
    settings = {"providers": str(tmp_path), "cache": str(tmp_path / "cache")} | more
    with pytest.raises(Missing, match=said):
        Catalog(host_access=True).with_settings({"terraform": settings}).manual(name)


def test_a_host_must_turn_the_types_on():
    with pytest.raises(Missing, match="is turned off"):
        Catalog().manual("TF::random_id")
