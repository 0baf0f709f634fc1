"""Real headless Chromium."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=20_000)


@asynccontextmanager
async def browser_page():
    """A script error or a breach of a Content-Security-Policy fails the test."""
    faults = []
    async with async_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        opened = await browser.new_page()
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield opened
        await browser.close()
    assert faults == []
