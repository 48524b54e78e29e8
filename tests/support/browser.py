"""Playwright fixtures and page assertions. All page tests of a process share one Chromium.

The fixtures use Playwright's sync API, so a test that takes a page must not be `async`.
"""

import asyncio
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.resources import files

import pytest

from tests.support.programs import find_program

PHONE = {"viewport": {"width": 375, "height": 740}}
DESKTOP = {"viewport": {"width": 1360, "height": 900}}
PAGE_TIMEOUT_MS = 30_000


@contextmanager
def _set_running_loop(loop):
    """Marks `loop` as running, then clears the mark, which Playwright leaves set and which breaks later async tests."""
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def _chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PAGE_TIMEOUT_MS)
    path = find_program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with _set_running_loop(None):
        playwright = sync_playwright().start()
        browser = playwright.chromium.launch(executable_path=path)
        loop = asyncio.get_running_loop()
    yield browser, loop
    with _set_running_loop(loop):
        browser.close()
        playwright.stop()


@pytest.fixture
def new_page(_chromium):
    """Returns a function that opens a page with the options of Playwright's `new_context`, such as `**PHONE`."""
    browser, loop = _chromium
    errors = []

    def open_page(**options):
        context = contexts.enter_context(browser.new_context(**{**DESKTOP, "reduced_motion": "reduce", **options}))
        context.set_default_timeout(PAGE_TIMEOUT_MS)
        page = context.new_page()
        page.errors = errors
        page.on("pageerror", lambda error: errors.append(str(error)))
        return page

    with _set_running_loop(loop), ExitStack() as contexts:
        yield open_page
    assert errors == []


@pytest.fixture
def page(new_page):
    """A page in a new browser context. An uncaught script error in it fails the test."""
    return new_page()


def find_page_problems(page):
    """Expands all <details>, and returns accessibility violations, horizontal overflow and injected #planted markup."""
    page.evaluate("document.querySelectorAll('main details:not(.menu)').forEach(details => details.open = true)")
    problems = find_accessibility_violations(page)
    page.set_viewport_size(PHONE["viewport"])
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        problems.append("the page overflows horizontally in the phone viewport")
    page.set_viewport_size(DESKTOP["viewport"])
    if page.locator("#planted").count():
        problems.append("unescaped markup created the element #planted")
    return problems


def find_accessibility_violations(page):
    """Returns the serious and critical axe-core violations in the dark and light themes."""
    page.evaluate(_load_axe_script())
    messages = []
    # Only colours differ between the themes.
    for theme, axe_options in (("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {})):
        page.emulate_media(color_scheme=theme)
        violations = page.evaluate(
            "options => axe.run(options).then(results => results.violations)",
            {"resultTypes": ["violations"], "iframes": False, "preload": False, **axe_options},
        )
        messages += [
            f"{theme}: {violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
            for violation in violations
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
    return messages


@cache
def _load_axe_script():
    return files("axe_playwright_python").joinpath("axe.min.js").read_text(encoding="utf-8")
