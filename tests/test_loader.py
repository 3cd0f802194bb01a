import base64
import os
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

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
    source = load(write(tmp_path, {"sub/t.yaml": reading(target, target.as_uri())}))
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


@pytest.fixture
def site(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=tmp_path / "site")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_fetched_template_reads_from_its_site_and_never_from_disk(tmp_path, site):
    private = write(tmp_path, {"private": "secret"})
    write(
        tmp_path,
        {"site/a/t.yaml": reading("../b.sh", private, private.as_uri()), "site/b.sh": "found"},
    )
    source = load(f"{site}/a/t.yaml", allow_urls=True)
    assert set(source.files) == {f"{site}/a/t.yaml", f"{site}/b.sh"}
    assert source.missing == {f"{site}{private}": "the server answered 404"}
    with pytest.raises(InvalidInput, match="--allow-urls"):
        load(f"{site}/a/t.yaml")
    with pytest.raises(InvalidInput, match="file_size"):
        load(f"{site}/a/t.yaml", allow_urls=True, limits=Limits(file_size=10))
