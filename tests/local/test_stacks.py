"""Files and directories in whole stacks: whose they are, and who may read them."""

# These tests look at a few small files.
# ruff: noqa: ASYNC240, PTH208

import contextlib
import hashlib
import os
import stat
from pathlib import Path

import pytest

from stoker import Catalog, Engine, InvalidInput, MemoryStore, StackFailed, plain
from stoker.plugin import Attribute, Resource, prop
from stoker_local.disk import LocalPath
from stoker_local.marks import mark_of, set_mark
from tests.engine.support import attr, hot, of, steps

SECRET = "winter24"
DIGEST = hashlib.sha256(SECRET.encode()).hexdigest()
IT = Path("it")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with umask(0o022):
        yield


@pytest.fixture
def marks(tmp_path):
    set_mark(str(tmp_path), "probe")
    if mark_of(str(tmp_path)) is None:
        pytest.skip("this file system has no extended attributes")


@contextlib.contextmanager
def umask(bits):
    before = os.umask(bits)
    try:
        yield
    finally:
        os.umask(before)


def mode_of(path="it"):
    return stat.S_IMODE(Path(path).stat().st_mode)


def file(content="one", hidden=False, extra=None, outputs=None, **properties):
    text = {"text": {"type": "string", "default": content, "hidden": hidden}}
    written = {"path": "it", "content": {"get_param": "text"}} | properties
    return hot(outputs, text, it=of("Local::File", extra, **written))


def directory(**properties):
    return hot(it=of("Local::Directory", path="it", **properties))


class Stacks:
    def __init__(self):
        self.store, self.catalog = MemoryStore(), Catalog(host_access=True)

    def engine(self):
        return Engine(self.store, catalog=self.catalog, resume=False)

    async def apply(self, template, name="s", **options):
        async with self.engine() as engine:
            return await (await engine.apply(name, template, **options)).outputs()

    async def plan(self, template=None, **options):
        async with self.engine() as engine:
            return await engine.plan("s", template, **options)

    async def delete(self):
        """Gives its warnings."""
        async with self.engine() as engine:
            run = await engine.delete("s")
            await run.outputs()
            return [each.reason async for each in run.events() if each.kind == "warning"]

    async def shown(self):
        async with self.engine() as engine:
            return repr(plain([await engine.resources("s"), [e async for e in engine.events("s")]]))


@pytest.fixture
def stacks():
    return Stacks()


# Whose it is


@pytest.mark.parametrize("refreshed", [False, True])
async def test_a_delete_leaves_an_edited_file(stacks, refreshed):
    await stacks.apply(file())
    IT.write_text("two")
    if refreshed:
        await stacks.apply(hot(), refresh=True)
    else:
        assert "left" in (await stacks.delete())[0]
    assert IT.read_text() == "two"


async def test_a_delete_takes_what_an_update_wrote(stacks):
    await stacks.apply(file())
    await stacks.apply(file("two"))
    IT.touch()
    assert (await stacks.delete(), os.listdir()) == ([], [])


async def test_a_replacement_leaves_an_edited_file(stacks):
    await stacks.apply(file())
    IT.write_text("two")
    await stacks.apply(file(path="other"))
    assert (IT.read_text(), Path("other").read_text()) == ("two", "one")


async def test_a_replacement_at_the_same_path_leaves_an_edited_file(stacks):
    await stacks.apply(file())
    IT.write_text("two")
    with pytest.raises(InvalidInput, match="already exists"):
        await stacks.apply(file(), replace=["it"])
    assert IT.read_text() == "two"


@pytest.mark.parametrize("theirs", ["one", "two"])
async def test_another_stacks_file_is_left_whatever_it_holds(stacks, marks, theirs):
    await stacks.apply(file())
    IT.unlink()
    await stacks.apply(file(theirs), "other")
    with pytest.raises(InvalidInput, match="another resource has written"):
        await stacks.apply(file("three"), refresh=True)
    await stacks.delete()
    assert IT.read_text() == theirs


@pytest.mark.parametrize("change", [{"content": "two"}, {"mode": "0666"}, {"hidden": True}])
async def test_an_update_writes_over_an_edit_only_with_refresh(stacks, change):
    await stacks.apply(file())
    IT.write_text("edited")
    with pytest.raises(InvalidInput, match=r"6 other bytes.*--refresh"):
        await stacks.apply(file(**change))
    assert (IT.read_text(), mode_of()) == ("edited", 0o644)
    assert (await stacks.plan(file(**change), refresh=True)).destroys
    await stacks.apply(file(**change), refresh=True)
    assert IT.read_text() == change.get("content", "one")


class Editor(Resource):
    async def handle_create(self, ctx):
        IT.write_text("edited")


async def test_an_edit_during_the_run_fails_the_update_and_outlasts_its_rollback(stacks):
    stacks.catalog.add_type("Test::Editor", Editor)
    await stacks.apply(file())
    template = file("two", extra={"depends_on": "editor"})
    template["resources"]["editor"] = of("Test::Editor")
    with pytest.raises(StackFailed) as failure:
        await stacks.apply(template, rollback=True)
    assert (failure.value.status, IT.read_text()) == ("ROLLBACK_COMPLETE", "edited")


async def test_new_metadata_leaves_an_edit_alone(stacks):
    await stacks.apply(file())
    IT.write_text("edited")
    await stacks.apply(file(extra={"metadata": {"a": 1}}))
    assert IT.read_text() == "edited"


async def test_an_edit_that_the_template_takes_up_needs_no_refresh(stacks):
    await stacks.apply(file())
    IT.write_text("two")
    await stacks.apply(file("two"))
    assert (await stacks.delete(), os.listdir()) == ([], [])


@pytest.mark.parametrize("template", [file(), file("two"), directory()])
async def test_what_is_imported_from_another_ledger_is_its_own(stacks, template):
    await Stacks().apply(directory() if template == directory() else file())
    await stacks.apply(template, imports={"it": os.path.realpath(IT)})
    assert (await stacks.delete(), os.listdir()) == ([], [])


@pytest.mark.parametrize("maker", ["a person", "a stack"])
async def test_another_directory_is_neither_opened_nor_deleted(stacks, marks, maker):
    await stacks.apply(directory())
    IT.rmdir()
    if maker == "a stack":
        await stacks.apply(directory(mode="0700"), "other")
    else:
        IT.mkdir(0o700)
    with pytest.raises(InvalidInput, match="not the directory"):
        await stacks.apply(directory(mode="0777"))
    assert "left" in (await stacks.delete())[0]
    assert mode_of() == 0o700


# Who may read it


@pytest.mark.parametrize(
    ("template", "mask", "expected"),
    [
        (file(), 0o022, 0o644),
        (file(), 0o000, 0o644),
        (file(), 0o027, 0o640),
        (file(hidden=True), 0o000, 0o600),
        (file(hidden=True, mode="0644"), 0o077, 0o644),
        (directory(), 0o000, 0o755),
        (directory(), 0o077, 0o700),
        (directory(mode="0755"), 0o077, 0o755),
    ],
)
async def test_the_mode_of_a_new_entry(stacks, template, mask, expected):
    with umask(mask):
        await stacks.apply(template)
    assert mode_of() == expected
    assert (await stacks.plan(template, refresh=True)).empty


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (file(), file("two", hidden=True), 0o600),
        (file(), file(hidden=True), 0o600),
        (file(mode="0644"), file(hidden=True, mode="0644"), 0o644),
        (file(hidden=True, mode="0644"), file(hidden=True), 0o600),
        (file(hidden=True), file(hidden=True, mode="0644"), 0o644),
        (file(hidden=True), file("two"), 0o600),
        (file(mode="0600"), file(), 0o644),
        (directory(mode="0700"), directory(), 0o755),
    ],
)
async def test_the_mode_after_an_update(stacks, before, after, expected):
    await stacks.apply(before)
    await stacks.apply(after)
    assert (mode_of(), os.listdir()) == (expected, ["it"])
    assert (await stacks.plan(after, refresh=True)).empty


@pytest.mark.parametrize(
    ("template", "changed"), [(file(hidden=True), 0o640), (file(), 0o600), (directory(), 0o700)]
)
async def test_a_mode_that_was_changed_by_hand_is_drift(stacks, template, changed):
    await stacks.apply(template)
    before = mode_of()
    IT.chmod(changed)
    await stacks.apply(template, refresh=True)
    assert mode_of() == before


@pytest.mark.parametrize(("hidden", "found"), [(False, 0o600), (True, 0o644)])
async def test_an_import_never_widens_a_file_and_tightens_a_secret_one(stacks, hidden, found):
    IT.write_text("one")
    IT.chmod(found)
    await stacks.apply(file(hidden=hidden), imports={"it": os.path.realpath(IT)})
    assert mode_of() == 0o600


# Its hash


def with_a_user(template):
    template["resources"]["user"] = of("Local::File", path="user", content=attr("it", "sha256"))
    return template


async def test_the_hash_of_a_secret_is_secret(stacks):
    template = with_a_user(file(SECRET, hidden=True, outputs={"hash": attr("it", "sha256")}))
    plan = await stacks.plan(template)
    assert await stacks.apply(template) == {"hash": DIGEST}
    assert DIGEST not in repr(plan.to_json()) + await stacks.shown()
    assert mode_of("user") == 0o600


async def test_the_hash_of_an_edit_is_not_given(stacks):
    await stacks.apply(file())
    IT.write_text(SECRET)
    assert DIGEST not in repr(await stacks.apply(file(outputs={"all": attr("it", "show")})))


# Rows of schema version 1


class DirectoryOne(Resource):
    """Stores what version 1 did."""

    path: LocalPath = prop("Where it is.")
    mode: str = prop("Its permissions.", default="0755")
    owner: str | None = prop("Its owner.", default=None)

    attributes = {"path": Attribute("Its path.")}

    async def handle_create(self, ctx):
        await ctx.save(inode=self.make(Path(self.path)))
        return self.path

    def make(self, path):
        path.mkdir()
        return path.stat().st_ino

    def predict(self):
        return {"path": self.path}


class FileOne(DirectoryOne):
    content: str = prop("Its text.", default="")
    mode: str = prop("Its permissions.", default="0644")

    attributes = DirectoryOne.attributes | {"sha256": Attribute("Its hash.")}

    def make(self, path):
        path.write_text(self.content)

    def predict(self):
        return {"path": self.path, "sha256": hashlib.sha256(self.content.encode()).hexdigest()}


@pytest.fixture
def earlier(stacks, monkeypatch):
    """Applies a template as version 1 did, under which no hash was secret."""

    async def earlier(template):
        catalog, stacks.catalog = stacks.catalog, Catalog(installed=False)
        stacks.catalog.add_type("Local::File", FileOne)
        stacks.catalog.add_type("Local::Directory", DirectoryOne)
        with monkeypatch.context() as patch:
            patch.setattr("stoker.converge.runtime.secrets._HASHES", ())
            patch.setattr("stoker.converge.runtime.secrets._predicted_from", lambda *_: ())
            await stacks.apply(template)
        stacks.catalog = catalog

    return earlier


@pytest.mark.parametrize(
    "template",
    [
        file(),
        file(mode="0644"),
        file(hidden=True),
        with_a_user(file(hidden=True)),
        directory(),
        directory(mode="0755"),
    ],
)
async def test_an_earlier_stack_plans_no_change_and_deletes(stacks, earlier, template):
    await earlier(template)
    with umask(0o077):
        for refresh in (False, True, False):
            assert steps(await stacks.plan(template, refresh=refresh)) == []
            await stacks.apply(template, refresh=refresh)
    assert (await stacks.delete(), os.listdir()) == ([], [])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (file(), file("two"), 0o644),
        (file(), file(hidden=True), 0o600),
        (file(hidden=True), file("two", hidden=True), 0o600),
        (file(hidden=True, mode="0644"), file("two", hidden=True, mode="0644"), 0o644),
    ],
)
async def test_the_first_update_of_an_earlier_file(stacks, earlier, before, after, expected):
    await earlier(before)
    await stacks.apply(after)
    assert mode_of() == expected


async def test_an_earlier_row_leaves_an_edit_and_shows_no_hash(stacks, earlier):
    await earlier(file(SECRET, hidden=True))
    assert DIGEST not in await stacks.shown()
    IT.write_text("edited")
    await stacks.delete()
    assert IT.read_text() == "edited"
