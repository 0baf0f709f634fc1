"""Real headless Chromium."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# The short pauses between drawings and retries pass ten times as fast. The long waits for a gateway do not, or a busy
# machine would pass for a silent one: a test that needs those moves `page.clock`.
_HASTE = "{ const wait = setTimeout; setTimeout = (call, ms) => wait(call, ms <= 2000 ? ms / 10 : ms); }"
expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        async with await playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
            yield browser


@asynccontextmanager
async def page_in(browser):
    """It shares no storage with another. A script error or a breach of a Content-Security-Policy fails the test."""
    faults = []
    async with await browser.new_page() as opened:
        await opened.add_init_script(_HASTE)
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield opened
    assert faults == []
