"""A real Chromium. A conftest imports the fixtures."""

import pytest
from playwright.sync_api import expect, sync_playwright
from services import program

PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """For one module, since Playwright keeps an event loop running that other tests would meet."""
    # The shell opens a page in a quarter of the time that the whole browser takes.
    chromium = program("chromium-headless-shell", "chromium-browser", "google-chrome", "chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, or on a request for anything but the server."""
    with browser.new_context(viewport=LAPTOP) as context:
        problems = []
        context.on("weberror", lambda each: problems.append(each.error))
        context.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        context.on("request", lambda r: "//127.0.0.1:" in r.url or problems.append(r.url))
        yield context.new_page()
    assert problems == []


def press(page, *keys):
    page.wait_for_load_state()
    for key in keys:
        page.keyboard.press(key)


def overflowing(page, selector="body"):
    """The classes or tags of these elements that reach past the window's right edge."""
    return page.locator(selector).evaluate_all(
        """all => all.filter(e => e.getBoundingClientRect().left + e.scrollWidth > innerWidth + 1)
                     .map(e => e.className || e.tagName)"""
    )
