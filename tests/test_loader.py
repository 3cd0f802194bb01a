import base64
import os
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from stoker import Catalog, Engine, MemoryStore, validate
from stoker.errors import InvalidInput
from stoker.loader import load
from stoker.template import EvaluationError, Files, Limits
from tests.template.support import hot


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def reading(*names):
    return hot(
        "outputs:\n"
        + "".join(f"  o{n}: {{value: {{get_file: '{name}'}}}}\n" for n, name in enumerate(names))
    )


def test_gathers_by_relative_path_wherever_the_checkout_is(tmp_path):
    files = {
        "app/main.yaml": hot("""
            resources:
              group: {type: G::G, properties: {resource_def: {type: lib/member.yaml}}}
              chain: {type: C::C, properties: {resources: [step.yaml, A::B]}}
              stack: {type: S::S, properties: {TemplateURL: ./child.json}}
        """),
        "app/lib/member.yaml": hot(
            "resources: {r: {type: ../main.yaml, metadata: {get_file: boot.sh}}}"
        ),
        "app/lib/boot.sh": "echo {get_file: not-a-reference}",
        "app/step.yaml": hot(""),
        "app/child.json": "{}",
        "env/site.yaml": "resource_registry:\n"
        "  A::B: b.yaml\n"
        "  resources: {r: {base_url: x, s: {C::D: d.yaml}}}",
        "env/b.yaml": hot(""),
        "env/x/d.yaml": hot(""),
    }
    source = load(write(tmp_path / "here", files), [tmp_path / "here/env/site.yaml"])
    assert (source.template, source.environments) == ("main.yaml", ("../env/site.yaml",))
    assert source.files == {os.path.relpath(name, "app"): text for name, text in files.items()}
    assert source.missing == {}
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert (
        load(tmp_path / "there/app/main.yaml", [tmp_path / "there/env/site.yaml"]).files
        == source.files
    )


def test_get_file_is_exact_or_else_base64(tmp_path):
    files = {"t.yaml": reading("text", "binary"), "text": "\ufeffé\r\n", "binary": b"\xff\x00"}
    source = load(write(tmp_path, files))
    assert source.files["text"] == "\ufeffé\r\n"
    assert base64.b64decode(source.files["binary"]) == b"\xff\x00"


def test_absolute_paths_and_file_urls(tmp_path):
    target = write(tmp_path, {"a b.txt": "found"})
    source = load(write(tmp_path, {"sub/t.yaml": reading(target, target.as_uri())}), root=tmp_path)
    files = Files(source.files)
    assert [files.texts[files.locate(n, "t.yaml")] for n in (str(target), target.as_uri())] == [
        "found"
    ] * 2


def test_what_cannot_be_read_is_noted_with_its_reason(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    url = "https://templates.invalid/a.sh"
    files = {"t.yaml": reading("bot.sh", "pipe", ".", "big", url), "boot.sh": "", "big": "x" * 1001}
    source = load(write(tmp_path, files), limits=Limits(file_size=1000))
    assert source.missing == {
        "bot.sh": 'there is no such file; did you mean "boot.sh"?',
        "pipe": "it is not a regular file",
        ".": "it is not a regular file",
        "big": 'it is past the limit "file_size" of 1,000 bytes',
        url: "a URL is fetched only with --allow-urls",
    }


def test_a_missing_file_is_not_taken_from_another_folder(tmp_path):
    root = hot("resources: {r: {type: sub/c.yaml, metadata: {get_file: a.sh}}}")
    source = load(write(tmp_path, {"t.yaml": root, "a.sh": "", "sub/c.yaml": reading("a.sh")}))
    with pytest.raises(EvaluationError, match="no such file"):
        Files(source.files, source.missing).locate("a.sh", "sub/c.yaml")


def test_every_named_file_that_cannot_be_read_is_refused_at_once(tmp_path):
    template = write(tmp_path, {"t.yaml": b"a: 1\nb: caf\xe9\n"})
    with pytest.raises(InvalidInput) as caught:
        load(template, [tmp_path / "absent", tmp_path])
    assert [fault.message for fault in caught.value.faults] == [
        "cannot read the template: line 2 is not UTF-8; save the file as UTF-8",
        "cannot read the environment: there is no such file",
        "cannot read the environment: is a directory",
    ]


@pytest.mark.parametrize("limit", [{"files": 2}, {"total_size": 1500}])
def test_limits_on_all_the_files(tmp_path, limit):
    template = write(tmp_path, {"t.yaml": reading("a", "b"), "a": "x" * 1000, "b": "x" * 1000})
    with pytest.raises(InvalidInput, match=f'"{next(iter(limit))}"'):
        load(template, limits=Limits(**limit))


def test_a_piped_template_and_a_lone_environment_are_relative_to_the_folder(tmp_path):
    write(tmp_path, {"a.sh": "found", "env/e.yaml": ""})
    out, into = os.pipe()
    os.write(into, reading("a.sh").encode())
    os.close(into)
    source = load(f"/dev/fd/{out}", folder=tmp_path)
    os.close(out)
    files = Files(source.files, source.missing)
    assert files.texts[files.locate("a.sh", source.template)] == "found"
    assert load(None, [tmp_path / "env/e.yaml"], folder=tmp_path).environments == ("env/e.yaml",)


def test_only_a_file_that_may_name_another_is_parsed(tmp_path):
    files = {"t.yaml": hot("resources: {r: {type: leaf.yaml}}"), "leaf.yaml": hot("resources: {}")}
    assert list(load(write(tmp_path, files)).documents) == ["t.yaml"]


@pytest.mark.parametrize("way", ["dots", "absolute", "url", "link", "linked folder", "absent"])
def test_nothing_outside_the_root_is_read(tmp_path, way):
    private = write(tmp_path, {"upload-private/key": "secret", "upload/own": "found"})
    (tmp_path / "upload/link").symlink_to(private)
    (tmp_path / "upload/folder").symlink_to(private.parent)
    (tmp_path / "upload/inner").symlink_to("own")
    name = {
        "dots": "../upload-private/key",
        "absolute": str(private),
        "url": private.as_uri(),
        "link": "link",
        "linked folder": "folder/key",
        "absent": "../upload-private/kez",
    }[way]
    template = write(tmp_path, {"upload/t.yaml": reading(name, "inner")})
    source = load(template)
    assert (source.files.keys(), source.files["inner"]) == ({"t.yaml", "inner"}, "found")
    assert "outside" in source.missing[name]
    assert "root=" in source.missing[name]
    assert load(template, root=private.parent).files.get(name) == (
        None if way == "absent" else "secret"
    )


def test_a_given_file_that_is_a_link_stays_inside_the_root_too(tmp_path):
    other = write(tmp_path, {"other/t.yaml": hot(""), "upload/own": ""})
    (link := tmp_path / "upload/t.yaml").symlink_to(other)
    for arguments in ([link], [None, [link]]):
        with pytest.raises(InvalidInput, match="through a link"):
            load(*arguments)
    (tmp_path / "current").symlink_to("other")
    assert load(tmp_path / "current/t.yaml").files == load(link, root=[other.parent]).files


def test_an_environment_reaches_its_own_folder_and_lends_it_to_no_template(tmp_path):
    files = {
        "host/upload/t.yaml": reading("../key", "../lib.yaml"),
        "host/upload/mapped.yaml": reading("../key"),
        "host/env.yaml": "resource_registry:\n  A::A: lib.yaml\n  A::B: upload/mapped.yaml\n"
        "  A::C: ../far.yaml\n  resources: {r: {base_url: .., A::D: farther.yaml}}",
        "host/lib.yaml": reading("boot.sh"),
        **dict.fromkeys(["host/boot.sh", "host/key", "far.yaml", "farther.yaml"], ""),
    }
    source = load(write(tmp_path, files), [tmp_path / "host/env.yaml"])
    assert source.missing.keys() == {"../key", "../../far.yaml", "../../farther.yaml"}
    assert {"../lib.yaml", "../boot.sh", "../upload/mapped.yaml"} <= source.files.keys()


def test_a_root_does_not_open_the_places_where_credentials_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    private = [".ssh/id_rsa", ".netrc", "app/.git/config", "app/.stoker/state.db"]
    files = dict.fromkeys([*private, "app/.bashrc"], "")
    template = write(tmp_path, {"t.yaml": reading(*files), **files})
    assert list(load(template).missing) == private
    assert list(load(template, root=tmp_path / ".ssh").missing) == private[1:]


def test_an_empty_pipe_is_no_environment(tmp_path):
    out, into = os.pipe()
    os.close(into)
    with pytest.raises(InvalidInput, match="environment: it is empty"):
        load(None, [f"/dev/fd/{out}"])
    os.close(out)
    assert len(load(None, [os.devnull, write(tmp_path, {"e.yaml": ""})]).environments) == 2


def test_a_source_shows_no_content(tmp_path):
    files = {"t.yaml": reading("a", "https://u:hunter2@host.invalid/a"), "a": "hunter2"}
    environment = write(tmp_path, {"e.yaml": "parameters: {a: hunter2} # a.yaml"})
    shown = repr(load(write(tmp_path, files), [environment]))
    assert "t.yaml" in shown
    assert "hunter2" not in shown


@pytest.fixture
def web_server(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=tmp_path / "site")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_fetched_template_reads_from_its_site_and_never_from_disk(tmp_path, web_server):
    private = write(tmp_path, {"private": "secret"})
    write(
        tmp_path,
        {"site/a/t.yaml": reading("../b.sh", private, private.as_uri()), "site/b.sh": "found"},
    )
    source = load(f"{web_server}/a/t.yaml", allow_urls=True)
    assert set(source.files) == {f"{web_server}/a/t.yaml", f"{web_server}/b.sh"}
    assert source.missing == {f"{web_server}{private}": "the server answered 404"}
    with pytest.raises(InvalidInput, match="--allow-urls"):
        load(f"{web_server}/a/t.yaml")
    with pytest.raises(InvalidInput, match="file_size"):
        load(f"{web_server}/a/t.yaml", allow_urls=True, limits=Limits(file_size=10))


ON_HOST = "{type: Local::File, properties: {path: made, content: x}}"
HOST = Catalog(host_access=True)


def holding(resource):
    return hot(f"resources: {{r: {resource}}}")


@pytest.mark.parametrize(
    ("template", "environment"),
    [
        (holding("{type: SITE/host.yaml}"), ""),
        (holding("{type: SITE/outer.yaml}"), ""),
        (holding("{type: SITE/group.yaml}"), ""),
        (
            holding(
                "{type: AWS::CloudFormation::Stack, properties: {TemplateURL: SITE/host.yaml}}"
            ),
            "",
        ),
        (holding("{type: A::B}"), "resource_registry: {base_url: SITE, A::B: host.yaml}"),
        (holding("{type: SITE/mapped.yaml}"), "resource_registry: {A::B: own.yaml}"),
        (holding("{type: SITE/mapped.yaml}"), "resource_registry: {A::B: Local::File}"),
    ],
)
async def test_a_fetched_template_gets_no_type_that_touches_the_host(
    tmp_path, web_server, template, environment
):
    files = {
        "t.yaml": template.replace("SITE", web_server),
        "e.yaml": environment.replace("SITE", web_server),
        "own.yaml": holding(ON_HOST),
        "site/host.yaml": holding(ON_HOST),
        "site/outer.yaml": holding("{type: host.yaml}"),
        "site/mapped.yaml": holding("{type: A::B}"),
        "site/group.yaml": holding(
            f"{{type: OS::Heat::ResourceGroup, properties: {{resource_def: {ON_HOST}}}}}"
        ),
    }
    source = load(write(tmp_path, files), [tmp_path / "e.yaml"], allow_urls=True)
    async with Engine(MemoryStore(), catalog=HOST) as engine:
        for each in (source, load(f"{web_server}/host.yaml", allow_urls=True)):
            with pytest.raises(InvalidInput, match=r'"Local::File" acts on this machine.*by URL'):
                await engine.plan("s", each)


@pytest.mark.parametrize(
    ("mapping", "refused"),
    [
        ("A::B: Local::File", "Local::File"),
        ("A::*: Local::F*", "Local::File"),
        ("resources: {r: {A::B: Local::File}}", "Local::File"),
        ("A::B: Own::Type", "own.yaml"),
        ("A::B: leaf.yaml", None),
        ("A::B: OS::Heat::None", None),
    ],
)
async def test_a_fetched_environment_maps_to_nothing_on_the_host(
    tmp_path, web_server, mapping, refused
):
    files = {
        "t.yaml": hot(f"resources: {{r: {{type: A::B}}, own: {ON_HOST}}}"),
        "e.yaml": "resource_registry: {Own::Type: own.yaml}",
        "own.yaml": hot(""),
        "site/leaf.yaml": hot(""),
        "site/e.yaml": f"resource_registry:\n  {mapping}",
    }
    source = load(
        write(tmp_path, files), [tmp_path / "e.yaml", f"{web_server}/e.yaml"], allow_urls=True
    )
    if refused is None:
        assert len((await validate(source, catalog=HOST)).resources) == 2
    else:
        with pytest.raises(InvalidInput, match=f'"{refused}" is on this machine or acts on it'):
            await validate(source, catalog=HOST)


async def test_what_a_fetched_template_has_on_the_host_may_stay_but_not_change(
    tmp_path, web_server, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    template = write(tmp_path, {"site/t.yaml": holding(ON_HOST)})
    async with Engine(MemoryStore(), catalog=HOST) as engine:
        await (await engine.apply("s", load(template))).outputs()
        assert (await engine.plan("s", load(f"{web_server}/t.yaml", allow_urls=True))).empty
        write(tmp_path, {"site/t.yaml": holding(ON_HOST.replace("x}", "y}"))})
        with pytest.raises(InvalidInput, match="by URL"):
            await engine.plan("s", load(f"{web_server}/t.yaml", allow_urls=True))


def test_a_name_is_read_as_a_url_unless_a_file_has_it_as_written(tmp_path):
    main = hot("resources: {r: {type: my%20lib/inner.yaml}}")
    files = {
        "main.yaml": main,
        "my lib/inner.yaml": reading("my%20boot.sh", "a%20b", "100%.txt", "c%20d/e%20f"),
        "my lib/my boot.sh": "decoded",
        "my lib/a%20b": "as written",
        "my lib/a b": "passed over",
        "my lib/100%.txt": "no escape",
        "my lib/c%20d/e f": "each its own way",
    }
    texts = load(write(tmp_path, files)).files
    assert {name.removeprefix("my%20lib/"): text for name, text in texts.items()} == {
        "main.yaml": main,
        "inner.yaml": files["my lib/inner.yaml"],
        "my%20boot.sh": "decoded",
        "a%20b": "as written",
        "100%.txt": "no escape",
        "c%20d/e%20f": "each its own way",
    }


@pytest.mark.parametrize("name", ["%2e%2e/private", "..%2Fprivate"])
def test_an_escaped_name_stays_in_the_folders_that_may_be_read(tmp_path, name):
    source = load(write(tmp_path, {"app/main.yaml": reading(name), "private": "no"}))
    assert "outside the folders" in source.missing[name]
