"""Debian's Chromium, driven by Playwright, with no way to any host but the one under test."""

import shutil
from contextlib import contextmanager

import pytest

PATIENCE_MS = 60_000
_KEEP_TO_ITSELF = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
]


def require_chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("did not run: chromium is not installed")
    return path


@contextmanager
def chromium():
    """Gives a browser. Playwright's own flags turn off its updates and its other background requests."""
    path = require_chromium()
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_KEEP_TO_ITSELF)


@contextmanager
def tab(browser, expected_errors=(), **options):
    """Gives a page in a profile of its own. An error on its console, or a dialog, fails the test."""
    context = browser.new_context(**{"viewport": {"width": 1300, "height": 800}} | options)
    context.set_default_timeout(PATIENCE_MS)
    page, errors = context.new_page(), []

    def note(message):
        if message.type == "error" and not any(text in message.text for text in expected_errors):
            errors.append(f"{message.text} at {message.location['url']}")

    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    try:
        yield page
    except BaseException:
        print(page.url, page.inner_text("body"), *errors, sep="\n")
        raise
    finally:
        context.close()
    assert not errors, errors


def settled(page):
    """Waits until the page is drawn, and no section is loading."""
    page.wait_for_selector("main h1, main [role=alert]")
    page.wait_for_selector("[aria-busy=true], p:text-is('Loading…')", state="detached")
    return page


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def drag_across(page, chart, from_share, to_share):
    ground = chart.locator(".ground")
    ground.scroll_into_view_if_needed()
    box = ground.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * from_share, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * to_share, middle, steps=3)
    page.mouse.up()
