"""Horizon's Orchestration pages, in Chromium. Screenshots are left in pytest's tmp_path."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.test_timeline_page import QUIET
from tests.moving import horizon
from tests.moving.support import demo, reaches, stack_url

TEMPLATE = """
heat_template_version: 2021-04-16
description: Networks in a group.
parameters:
  size: {type: number, default: 2}
resources:
  word: {type: OS::Heat::RandomString}
  networks:
    type: OS::Heat::ResourceGroup
    depends_on: word
    properties:
      count: {get_param: size}
      resource_def: {type: OS::Neutron::Net, properties: {name: from-horizon}}
outputs:
  names: {value: {get_attr: [networks, name]}}
"""


@pytest.fixture(scope="module")
def page(server, folder):
    """A page that is logged in as demo."""
    with horizon.running(folder) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(base_url=url, viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto("/auth/login/?next=/project/stacks/")
        page.fill("#id_username", "demo")
        page.fill("#id_password", os.environ["OS_PASSWORD"])
        page.click("#loginBtn")
        page.wait_for_url("**/project/stacks/")
        yield page
        browser.close()
    assert "Traceback" not in (folder / "horizon.log").read_text()


def shows(page, *words):
    for each in words:
        expect(page.locator("#content_body")).to_contain_text(each)
    expect(page.locator(".messages .alert-danger")).to_have_count(0)


def tab(page, name, *words):
    page.locator(".nav-tabs").get_by_text(name, exact=True).click()
    for each in words:
        expect(page.locator(".tab-pane.active")).to_contain_text(each)
    shows(page)


def submit_template(page, button, **fields):
    source = page.locator(".themable-select:has(#id_template_source)")
    source.get_by_role("button").click()
    source.get_by_text("Direct Input").first.click()
    page.fill("#id_template_data", TEMPLATE)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#id_timeout_mins")).to_be_visible()
    for name, value in fields.items():
        page.fill(f"#id_{name}", value)
    page.locator(".modal-footer").get_by_role("button", name=button).click()


def row_action(page, name):
    row = page.locator("tr[data-display=web]")
    row.locator(".dropdown-toggle").click()
    row.get_by_text(name).click()


def test_a_stack_with_a_group_is_launched_shown_updated_and_deleted(page, tmp_path):
    password = {"password": os.environ["OS_PASSWORD"]}
    page.click("#stacks__action_preview")
    submit_template(page, "Preview", stack_name="web")
    expect(page.locator(".modal-content").last).to_contain_text("OS::Heat::RandomString")

    page.goto("/project/stacks/")
    page.click("#stacks__action_launch")
    submit_template(page, "Launch", stack_name="web", **password)
    expect(page.locator("tr[data-display=web]")).to_contain_text("Create Complete")
    assert len(demo().networks("from-horizon")) == 2
    url = stack_url("web")

    page.get_by_role("link", name="web", exact=True).click()
    expect(page.locator("#heat_resource_topology g.node")).to_have_count(2)
    page.screenshot(path=tmp_path / "topology.png")
    tab(page, "Overview", "Networks in a group.", "from-horizon")
    tab(page, "Events", "Create Complete")
    tab(page, "Template", "OS::Heat::ResourceGroup")
    tab(page, "Resources", "OS::Heat::ResourceGroup")
    group = page.locator(".tab-pane.active tr", has_text="OS::Heat::ResourceGroup")
    members = group.get_by_role("link", name=re.compile("^[0-9a-f-]{36}$")).get_attribute("href")
    group.get_by_role("link", name="networks").click()
    shows(page, "OS::Heat::ResourceGroup", "Create")
    page.goto(members)
    tab(page, "Resources", "OS::Neutron::Net")
    tab(page, "Template", "from-horizon")

    page.goto("/project/stacks/")
    row_action(page, "Change Stack Template")
    submit_template(page, "Update", __param_size="3", **password)
    expect(page.locator("tr[data-display=web]")).to_contain_text("Update Complete")
    assert len(demo().networks("from-horizon")) == 3
    page.locator("tr[data-display=web]").get_by_text("Check Stack").click()
    expect(page.locator("tr[data-display=web]")).to_contain_text("Check Complete")
    for action in ("Suspend", "Resume"):
        row_action(page, f"{action} Stack")
        expect(page.locator("tr[data-display=web]")).to_contain_text(f"{action} Complete")
    page.screenshot(path=tmp_path / "list.png")

    row_action(page, "Delete Stack")
    page.locator(".modal-footer").get_by_text("Delete Stack").click()
    expect(page.locator("tr[data-display=web]")).to_have_count(0)
    reaches(url, "DELETE_COMPLETE")
    assert demo().networks("from-horizon") == []


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("resource_types/", "OS::Nova::Server"),
        ("resource_types/OS::Nova::Server/", "user_data_format"),
        ("template_versions/", "heat_template_version.2021-04-16"),
        ("template_versions/heat_template_version.2021-04-16/", "get_attr"),
        ("template_generator/", "Template Generator"),
    ],
)
def test_the_other_pages(page, path, words):
    assert page.goto(f"/project/{path}").ok
    shows(page, words)
