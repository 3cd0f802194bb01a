"""What the plan of a stack of local objects lists, and what it refuses."""

# These tests look at a few small files.
# ruff: noqa: ASYNC240, PTH208

import os
from pathlib import Path

import psutil
import pytest

from stoker import InvalidInput
from tests.engine.support import attr, hot, of, ref, steps
from tests.local.test_stacks import IT, directory, earlier, file, here, stacks

__all__ = ["earlier", "here", "stacks"]


@pytest.fixture
def link(tmp_path):
    """Another path to the working directory."""
    (tmp_path / "link").symlink_to(".")
    return tmp_path / "link"


@pytest.mark.parametrize("template", [file, directory])
async def test_a_symbolic_link_gives_an_entry_no_second_owner(stacks, link, template):
    await stacks.apply(template())
    twin = template()
    twin["resources"]["it"]["properties"]["path"] = str(link / "it")
    with pytest.raises(InvalidInput, match='belongs to the stack "s"'):
        await stacks.apply(twin, "other", imports={"it": str(link / "it")})


async def test_an_earlier_rows_id_may_have_a_link_and_is_still_its_own(stacks, earlier, link):
    await earlier(template := file(path="link/it"))
    with pytest.raises(InvalidInput, match='belongs to the stack "s"'):
        await stacks.apply(template, "other", imports={"it": str(link / "it")})


async def test_a_path_through_a_symbolic_link_is_the_same_file(stacks, link):
    await stacks.apply(file())
    respelt = file(path="link/it", outputs={"path": attr("it", "path")})
    assert not (await stacks.plan(respelt)).destroys
    assert await stacks.apply(respelt) == {"path": str(link / "it")}
    assert (await stacks.plan(respelt, refresh=True)).empty
    assert (await stacks.delete(), os.listdir()) == ([], ["link"])


@pytest.mark.parametrize(("found", "erases"), [("one", False), ("theirs", True)])
async def test_an_import_that_writes_over_other_content_destroys(stacks, found, erases):
    IT.write_text(found)
    plan = await stacks.plan(file(), imports={"it": os.path.realpath(IT)})
    assert bool(plan.destroys) is erases


def folder(name):
    inside = {"list_join": ["/", [attr("d", "path"), "f"]]}
    return hot(d=of("Local::Directory", path=name), f=of("Local::File", path=inside))


@pytest.mark.parametrize(("name", "replace"), [("b", []), ("a", ["d"])])
async def test_a_directory_is_replaced_with_its_own_files_but_no_others(stacks, name, replace):
    await stacks.apply(folder("a"))
    Path("a/theirs").touch()
    with pytest.raises(InvalidInput, match="a/theirs"):
        await stacks.plan(folder(name), replace=replace)
    Path("a/theirs").unlink()
    await stacks.apply(folder(name), replace=replace)
    assert (os.listdir(), os.listdir(name)) == ([name], ["f"])


def process(*argv):
    return hot(
        {"id": ref("it")},
        it=of("Local::Process", argv=argv or ["sleep", "60"], log="log"),
        after=of("Local::File", {"depends_on": "it"}, path="after"),
    )


@pytest.fixture
async def running(stacks):
    """The ID of a stack's process."""
    yield (await stacks.apply(process()))["id"]
    await stacks.delete()


async def test_a_bare_pid_gives_a_process_no_second_owner(stacks, running):
    twin = hot(it=of("Local::Process", argv=["sleep", "60"]))
    with pytest.raises(InvalidInput, match='belongs to the stack "s"'):
        await stacks.apply(twin, "other", imports={"it": running.split("-")[0]})


async def test_nothing_stands_on_a_process(stacks, running):
    assert steps(await stacks.plan(process("sleep", "61"))) == [("it", "replace")]


async def test_a_process_is_not_stopped_for_a_program_that_is_missing(stacks, running):
    with pytest.raises(InvalidInput, match='no program "slepe"'):
        await stacks.apply(process("slepe", "60"))
    assert psutil.Process(int(running.split("-")[0])).status() != psutil.STATUS_ZOMBIE
