"""The page of `stoker timeline --html`, in chromium. Screenshots are left in pytest's tmp_path."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cli.conftest import stoker  # noqa: F401
from tests.cli.templates import group, resource, thing, write

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MARKUP = ["<script>", "<img src=x onerror=alert(1)>", "<!--"]


@pytest.fixture
def visit(tmp_path):
    """Opens run.html, and afterwards holds it to no error, no dialog and no request."""
    trouble, url = [], (tmp_path / "run.html").as_uri()
    program = shutil.which("chromium")
    assert program, "chromium is not on the PATH"

    def visit():
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.goto(url)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield visit
        browser.close()
    assert trouble == []


@pytest.fixture
def small(stoker):  # noqa: F811
    script, image, comment = MARKUP
    write(
        **{
            script: thing(wait_secs=0.4),
            image: thing(),
            comment: thing(fail=True) | {"depends_on": image},
            "web": group(3, thing(wait_secs=0.1)) | {"depends_on": [script, image]},
            "dns": thing(wait_secs=0.1) | {"depends_on": "web"},
        }
    )
    stoker("apply shop -t main.yaml", 1)
    stoker("timeline shop --html run.html")


@pytest.fixture
def large(stoker):  # noqa: F811
    write(many=group(10_000, resource("OS::Heat::Value", value=1)))
    stoker("apply shop -t main.yaml")
    stoker("timeline shop --html run.html")


def test_a_small_stack(small, visit):
    page = visit()
    names = page.locator("#rows bdi")
    assert sorted(names.all_inner_texts()) == sorted([*MARKUP, "web", "0", "1", "2", "dns"])
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    expect(page.locator(".node.critical title")).to_have_text(["<script>", "web", "dns"])
    expect(page.locator(".edge.critical")).to_have_count(2)
    expect(page.locator(".name.failed bdi")).to_have_text(["<!--"])

    expect(page.locator("#notes")).to_contain_text("critical path: 3 steps")

    first, last = (
        page.locator(f'.row[title="{name}"] .bar.critical').bounding_box()
        for name in ("<script>", "dns")
    )
    assert first["width"] > 20
    assert first["x"] + first["width"] < last["x"]

    page.locator(".node", has_text="dns").click()
    expect(page.locator("#detail")).to_contain_text("after web")
    page.locator("#scroller").press("ArrowUp")
    expect(page.locator("#caption")).to_have_text("Dependencies in web")
    page.locator('.row[title="<script>"]').click()

    papers = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.screenshot(path=f"{scheme}.png")
    assert len(papers) == 2
    page.get_by_label("Critical path only").check()
    expect(names).to_have_count(4)


def test_ten_thousand_resources(large, visit):
    page = visit()
    page.locator('.row[title="many"]').click()
    page.locator("#scroller").evaluate("e => e.scrollTop = e.scrollHeight")
    expect(page.locator('.row[title="many/9999"]')).to_be_in_viewport()
    assert page.locator("*").count() < 1000
    page.screenshot(path="large.png")
    page.get_by_label("Filter").fill("many/4242")
    expect(page.locator("#rows bdi")).to_have_text(["many/4242"])
