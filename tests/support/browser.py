"""Headless Chromium for tests of HTML pages. Import `open_page` into the test module."""

import os
import shutil
from importlib.util import find_spec

import pytest

# Without these, Chromium itself calls home at every start.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None or find_spec("playwright") is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs chromium on PATH and the browser-test extra")
    return path


def settle(page):
    """Waits for the charts, which are drawn a frame after their width is known."""
    page.evaluate("async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); }")


@pytest.fixture
def open_page(tmp_path):
    """`open_page(html, width=1280, **context_options)` opens the HTML from a file and returns Playwright's page.

    A console error, an uncaught exception, a dialog or a request for anything but that file fails the test.
    """
    executable = find_chromium()
    from playwright.sync_api import sync_playwright

    problems = []
    # One browser a test: while Playwright is running, no async test can use this thread.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)

        def open_html(html, width=1280, **context_options):
            file = tmp_path / f"page-{len(browser.contexts)}.html"
            file.write_text(html, encoding="utf-8")
            page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **context_options)
            page.set_default_timeout(15_000)

            def on_console(message):
                if message.type == "error":
                    problems.append(f"console error: {message.text}")

            def on_request(request):
                if request.url != file.as_uri():
                    problems.append(f"request: {request.url}")

            def on_dialog(dialog):
                problems.append(f"dialog: {dialog.message}")
                dialog.dismiss()

            page.on("console", on_console)
            page.on("request", on_request)
            page.on("dialog", on_dialog)
            page.on("pageerror", lambda error: problems.append(f"page error: {error.stack or error}"))
            page.goto(file.as_uri())
            settle(page)
            return page

        yield open_html
        for context in browser.contexts:
            for page in context.pages:
                settle(page)
        browser.close()
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
