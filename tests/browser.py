"""Headless Chromium, for tests of web pages. Ask for `page`."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

LOOPBACK = ("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
def chromium_flags():
    """A module may define its own."""
    return []


@pytest.fixture(scope="module")
def chromium(chromium_flags):
    """One for a module, since Playwright keeps the thread's event loop while it runs."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=chromium_flags)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A tab that reaches only files and the test's own servers.

    Any other request is blocked and fails the test, as does an error in a script.
    """
    faults = []

    def block(route):
        faults.append(f"requested {route.request.url}")
        route.abort()

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with chromium.new_context() as context:
        context.route(_is_remote, block)
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("console", note)
        yield tab
    assert faults == []


def _is_remote(url):
    parts = urlsplit(url)
    return parts.scheme not in ("file", "blob", "data") and parts.hostname not in LOOPBACK
