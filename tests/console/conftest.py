import re

import pytest
from browsing import installed
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed("CHROMIUM", "chromium"), args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails the test if a script throws or the page breaks its own security policy."""
    faults = []
    context = browser.new_context()
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda note: re.search("Security Policy|Trusted", note.text) and faults.append(note.text))
    yield context.new_page()
    context.close()
    assert faults == []
