import os
import pwd
import stat

import pytest

from stoker.plugin import UNKNOWN, Action, Invalid, NotFound, Proposal, Refused, dump
from stoker_local.directory import Directory
from stoker_local.file import File
from stoker_local.modes import normalize_mode
from tests.core.stubs import make, problems
from tests.local.actions import Context, create, delete

both = pytest.mark.parametrize("cls", [File, Directory])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def names(folder):
    return sorted(each.name for each in folder.iterdir())


USUAL = ["400", "440", "444", "500", "550", "555", "600", "640", "644", "660", "664", "666"]
USUAL += ["700", "711", "750", "755", "770", "775", "1777", "2755", "2775", "4755"]


@pytest.mark.parametrize("digits", USUAL)
def test_no_spelling_of_a_mode_is_misread(digits):
    number = int(digits, 8)
    for clear in (f"0{digits}", f"0o{digits}", digits, number):
        assert normalize_mode(clear) == f"0{digits}"
    for mistake in (int(digits), str(number)):  # no leading zero; passed through a string parameter
        with pytest.raises(Invalid):
            normalize_mode(mistake)


@pytest.mark.parametrize("mode", [0o777, 777, True, -1, 6.44, "rw-", "", "64", "0644\n", [420]])
def test_a_doubtful_mode_is_refused(mode):
    with pytest.raises(Invalid):
        normalize_mode(mode)


@both
async def test_life_cycle_from_another_directory(cls, here, monkeypatch):
    old, new = await make(cls, path="it", mode=0o750), await make(cls, path="./it", mode="0700")
    ctx = await create(old)
    assert ctx.id == new.path == str(here / "it")
    monkeypatch.chdir("/")
    assert (await old.observe(ctx)).items() <= dump(old).items()
    await new.handle_update(ctx, old)
    assert stat.S_IMODE((here / "it").stat().st_mode) == 0o700
    assert (await old.observe(ctx))["mode"] == "0700"
    await delete(new, ctx)
    assert names(here) == []
    with pytest.raises(NotFound):
        await new.read(ctx)


@both
@pytest.mark.parametrize("obstacle", ["file", "directory", "dangling link"])
async def test_what_is_there_is_never_taken_over(cls, obstacle, here):
    path = here / "it"
    {"file": path.touch, "directory": path.mkdir}.get(obstacle, lambda: path.symlink_to("x"))()
    resource, ctx, inode = await make(cls, path="it"), Context(), path.lstat().st_ino
    with pytest.raises(Refused, match="already exists"):
        await resource.preflight(ctx, Proposal(Action.CREATE, dump(resource)))
    with pytest.raises(Refused, match="already exists"):
        await resource.handle_create(ctx)
    assert await resource.find_created(ctx) is None
    if ctx.data:
        await delete(resource, ctx)
    assert (names(here), path.lstat().st_ino) == (["it"], inode)


@both
async def test_anothers_twin_is_not_recognized(cls):
    resource = await make(cls, path="it")
    ctx = await create(resource)
    assert await resource.find_created(ctx) == ctx.id
    assert await resource.find_created(Context()) is None


@both
async def test_a_missing_parent_is_named(cls, here):
    with pytest.raises(Refused, match=f"{here}/absent does not exist"):
        await create(await make(cls, path="absent/it"))


async def test_an_editors_copy_is_drift_that_shows_no_content(here):
    file = await make(File, path="it", content="é\r\n")
    ctx = await create(file)
    (here / "copy").write_text("made-up secret")
    (here / "copy").replace(here / "it")
    seen = await file.observe(ctx)
    assert seen["content"] == "(14 other bytes)"
    await file.handle_update(ctx, File(**seen))
    assert (here / "it").read_bytes() == "é\r\n".encode()


@pytest.mark.parametrize("repair", [True, False])
async def test_a_link_in_place_of_a_file_is_not_followed(repair, here):
    file, target = await make(File, path="it", content="ours"), here / "target"
    ctx = await create(file)
    target.write_text("theirs")
    (here / "it").unlink()
    (here / "it").symlink_to(target)
    assert (await file.observe(ctx))["content"] == "(not a regular file)"
    if repair:
        await file.handle_update(ctx, File(**await file.observe(ctx)))
        assert (await file.observe(ctx))["content"] == "ours"
    await delete(file, ctx)
    assert (names(here), target.read_text()) == (["it"] * (not repair) + ["target"], "theirs")


async def test_a_link_in_place_of_a_directory_is_not_followed(here):
    directory, target = await make(Directory, path="it", mode="0777"), here / "target"
    ctx = await create(directory)
    target.mkdir(0o700)
    (here / "it").rmdir()
    (here / "it").symlink_to(target)
    with pytest.raises(NotFound):
        await directory.handle_update(ctx, directory)
    assert stat.S_IMODE(target.stat().st_mode) == 0o700


async def test_a_directory_that_holds_something_stays(here):
    directory = await make(Directory, path="it")
    ctx = await create(directory)
    (here / "it/notes").touch()
    with pytest.raises(Refused, match="holds 'notes'"):
        await delete(directory, ctx)


async def test_a_file_waits_for_its_directory_and_its_path_is_always_predicted(here):
    file = File(path="site/index.html")
    assert set(file.needs()) == set(Directory(path=f"{here}/site/").provides())
    assert (await make(File, path="a", content=UNKNOWN)).predict() == {"path": f"{here}/a"}


async def test_an_owners_name_becomes_a_uid():
    assert (await make(File, path="it", owner=pwd.getpwuid(0).pw_name)).owner == "0"
    assert "no user" in await problems(File, path="it", owner="no-such-user")


@both
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
async def test_an_owner_is_set_and_taken_back(cls, here):
    given = await make(cls, path="it", owner=4321, mode="04755")
    ctx = await create(given)
    assert (await given.observe(ctx)).items() >= {"owner": "4321", "mode": "04755"}.items()
    await (await make(cls, path="it")).handle_update(ctx, given)
    assert (here / "it").stat().st_uid == 0


@both
async def test_import(cls, here):
    resource, ctx = await make(cls, path="it"), Context()
    ctx.id = resource.path
    with pytest.raises(NotFound):
        await resource.handle_import(ctx)
    await create(resource)
    await resource.handle_import(ctx)
    await delete(resource, ctx)
    assert names(here) == []
