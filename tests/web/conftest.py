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

PATIENCE_MS = 10_000
expect.set_options(timeout=PATIENCE_MS)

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


@pytest.fixture(scope="module")
def browser():
    found = os.environ.get("FAQSERVE_CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH, or FAQSERVE_CHROMIUM")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=found, args=quiet)
        yield running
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
def page(browser):
    """A test that makes requests fail sets `page.expects_failures`, since Chromium logs each as an error."""
    opened = browser.new_page()
    opened.set_default_timeout(PATIENCE_MS)
    opened.expects_failures, opened.sent = False, []
    errors = []
    opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
    opened.on("pageerror", lambda error: errors.append(str(error)))
    opened.on("request", lambda request: opened.sent.append(request))
    yield opened
    misplaced = opened.evaluate(MISPLACED)
    opened.close()
    assert misplaced == []
    assert [error for error in errors if not (opened.expects_failures and "Failed to load" in error)] == []
    assert [request.url for request in opened.sent if not request.url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def visit(page, site):
    return lambda address: page.goto(f"{site.url}/#/{address}")


def figure(page, name):
    return page.locator("dt", has_text=re.compile(f"^{name}$")).locator("+ dd").first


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
