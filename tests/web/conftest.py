"""Real Chromium against a real server. A test fails on any console error, or any request to another host."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.samples import add_sample_bank
from tests.servers import Server

expect.set_options(timeout=60_000)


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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("site")) as server:
        with server.client() as client:
            add_sample_bank(client)
        yield server


@pytest.fixture
def client(site):
    with site.client() as connected:
        yield connected


@pytest.fixture
def page(browser):
    """A test that makes requests fail sets `page.expects_failures`, since Chromium logs each as an error."""
    opened = browser.new_page()
    opened.set_default_timeout(60_000)
    opened.expects_failures = False
    errors, addresses = [], []
    opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
    opened.on("pageerror", lambda error: errors.append(str(error)))
    opened.on("request", lambda request: addresses.append(request.url))
    yield opened
    opened.close()
    assert [error for error in errors if not (opened.expects_failures and "Failed to load" in error)] == []
    assert [address for address in addresses if not address.startswith("http://127.0.0.1:")] == []
