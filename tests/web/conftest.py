"""Real Chromium against a real server. A test fails on any console error, or any request to another host."""

import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from faqserve.service.access import create_token
from faqserve.store.schema import open_database
from tests.server.quick_server import QuickServer
from tests.web.world import add_banks, add_runs

# Only a failing test waits this long. On a loaded machine, a job that draws a report takes over 10 s.
PATIENCE_MS = 45_000
expect.set_options(timeout=PATIENCE_MS)
DESKTOP = {"width": 1280, "height": 720}

# Walks Preact's own tree, and gives the elements whose children stand in another order on the page.
MISPLACED = """() => {
  const found = [];
  const drawn = (node) => (node.__k ?? []).filter(Boolean)
    .flatMap((child) => (typeof child.type === "function" ? drawn(child) : [child]));
  function check(node, element) {
    const [children, real] = [drawn(node), [...element.childNodes]];
    const places = children.map((child) => real.indexOf(child.__e));
    if (places.some((place, at) => place < places[at - 1])) found.push(element.outerHTML.slice(0, 200));
    for (const child of children) if (child.type) check(child, child.__e);
  }
  const root = document.getElementById("app");
  if (root?.__k) check(root.__k, root);
  return found;
}"""


@pytest.fixture(scope="package")
def tab():
    """One for all the tests, since a new window costs Chromium more than most tests do."""
    found = os.environ.get("FAQSERVE_CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH, or FAQSERVE_CHROMIUM")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    # Debian's Chromium would draw on an emulated GPU, at several times the cost.
    plain = ["--disable-gpu", "--disable-gpu-rasterization", "--disable-software-rasterizer"]
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=found, args=[*quiet, *plain])
        opened = running.new_page(viewport=DESKTOP)
        opened.set_default_timeout(PATIENCE_MS)
        yield opened
        running.close()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Tests may run on the banks of `add_banks`. To change a bank, they make their own."""
    with QuickServer(tmp_path_factory.mktemp("site")) as server:
        with server.client() as client:
            add_banks(client)
        yield server


@pytest.fixture(scope="session")
def runs(site):
    """To be read only."""
    with site.client() as client:
        return add_runs(client)


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server that needs tokens, with one for each role in `tokens`."""
    server = QuickServer(tmp_path_factory.mktemp("guarded"))
    with closing(open_database(server.database)) as database:
        server.tokens = {role: create_token(database, role, role) for role in ("read", "evaluate", "admin")}
    with server:
        yield server


@pytest.fixture
def client(site):
    with site.client() as connected:
        yield connected


@pytest.fixture
def page(tab):
    """A test that makes requests fail sets `page.expects_failures`, since Chromium logs each as an error."""
    tab.expects_failures, tab.sent = False, []
    errors = []
    listeners = {
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
        "request": lambda request: tab.sent.append(request),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    misplaced = tab.evaluate(MISPLACED)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    # A page that asks for nothing, and from which the next test need not load the scripts again.
    tab.evaluate("location.hash = '#/between-tests'")
    if tab.url.startswith("http") and tab.locator("#app").count():
        tab.locator("h2, h1", has_text=re.compile("^(There is no such page|Sign in)$")).wait_for()
    tab.unroute_all(behavior="ignoreErrors")
    tab.context.clear_cookies()
    tab.set_viewport_size(DESKTOP)
    tab.emulate_media(color_scheme="light")
    assert misplaced == []
    assert [error for error in errors if not (tab.expects_failures and "Failed to load" in error)] == []
    assert [request.url for request in tab.sent if not request.url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def visit(page, site):
    return lambda address: page.goto(f"{site.url}/#/{address}")


def figure(page, name):
    return page.locator("dt", has_text=re.compile(f"^{name}$")).locator("+ dd").first


def calls(page):
    """The number alone, without its note."""
    return figure(page, "Calls").locator("> span")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def rows_of(page, table):
    return page.get_by_role("group", name=table, exact=True).locator("tbody tr")


def cell(row, name):
    return row.locator(f'td[data-name="{name}"]')


def confirm(page, opener, confirmation):
    button(page, opener).click()
    button(page.get_by_role("dialog"), confirmation).click()


def exported(page, label):
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page.get_by_role("dialog"), label).click()
    page.keyboard.press("Escape")
    return Path(download.value.path()).read_bytes()


def sign_in(page, server, role, address=""):
    page.context.add_cookies([{"name": "faqserve_token", "value": server.tokens[role], "url": server.url}])
    page.goto("about:blank")
    page.goto(f"{server.url}/#/{address}")


def expect_whole_charts(report):
    """Each text of each chart lies inside the frame, and is still large enough to read."""
    plots = report.locator("svg:visible")
    expect(plots.first).to_be_visible()
    cut = """(plots) => plots.flatMap((plot) => [...plot.querySelectorAll("text")]).filter((text) => {
      const box = text.getBoundingClientRect();
      const size = parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a;
      return box.left < 0 || box.right > innerWidth || size < 9;
    }).map((text) => text.textContent)"""
    assert plots.evaluate_all(cut) == []
