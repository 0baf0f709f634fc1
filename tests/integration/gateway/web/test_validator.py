"""The validator in a real browser, on a real check of a loopback server."""

import asyncio
import gzip

import pytest
from playwright.async_api import expect

from tests.integration.gateway.harness import TOKEN, serving, status_after
from tests.integration.gateway.web.register import dump
from tests.support.events import NT
from tests.support.samples import BAD_LINE, LARGE, SMALL
from tests.support.site import Page
from tests.support.system import System, catalogue

DROP = """(area, text) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], "catalog.ttl"));
  area.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


async def check(page, outcome, text=None):
    if text is not None:
        await page.get_by_label("Description, or its URL").fill(text)
    await page.get_by_role("button", name="Check", exact=True).press("Enter")
    await expect(headline(page)).to_contain_text(outcome)


def headline(page):
    return page.locator("main").get_by_role("status").locator(".notice")


@pytest.fixture
def system(tmp_path, site):
    site.pages |= {"/good": Page(SMALL, NT), "/late": Page(LARGE + BAD_LINE, NT), "/vague": Page(SMALL, "text/plain")}
    with System(tmp_path, (f"{site.url}/good", NT), public_check="true", interval="1h") as started:
        yield started


async def test_a_publisher_checks_a_description_in_every_way_and_loses_nothing(system, site, page):
    def about(*names):
        return catalogue(*((name if ":" in name else f"{site.url}/{name}", NT) for name in names))

    text, token = page.get_by_label("Description, or its URL"), page.get_by_label("Access token")
    site.pages["/catalog.ttl"] = Page(about("good").encode(), "text/turtle")
    await page.goto(f"{system.url}/#/validator")
    await check(page, "No errors found", f"{site.url}/catalog.ttl")
    await expect(headline(page)).to_have_class("notice good")
    await text.fill(about("good", "vague"))
    await expect(headline(page)).to_have_class("notice unchecked")
    await check(page, "1 of 2 distributions has warnings")
    await expect(headline(page)).to_have_class("notice warn")
    await expect(headline(page)).to_be_in_viewport()
    await check(page, "Nothing to check", "<urn:set> a <http://www.w3.org/ns/dcat#Dataset> .")
    await check(page, "1 of 2 distributions could not be checked", about("good", "ftp://127.0.0.1/dump"))

    await check(page, "line 124", about("good") + "# A note.\n" * 120 + "oops\n" + "# More.\n" * 40)
    await page.get_by_role("button", name="Go to line 124").press("Enter")
    assert await text.evaluate("(area) => area.value.slice(area.selectionStart, area.selectionEnd)") == "oops"
    await expect(page.locator(".gutter")).to_contain_text("123 124 125")

    packed = {"name": "catalog.ttl.gz", "mimeType": "application/gzip", "buffer": gzip.compress(about("gone").encode())}
    await page.get_by_label("Or choose a file").set_input_files(packed)
    await expect(page.locator("form")).to_contain_text("It will be checked as it is.")
    await check(page, "1 of 1 distribution cannot be used")
    await text.evaluate(DROP, about("good", "late"))
    await expect(text).to_have_value(about("good", "late"))
    await check(page, "No errors found")

    await page.get_by_label("Parse whole files").check()
    await check(page, "Enter this gateway's access token.")
    await token.fill("wrong")
    await check(page, "This access token is wrong.")
    await token.fill(TOKEN)
    await check(page, "1 of 2 distributions cannot be used")

    await page.get_by_role("link", name="Hosts").click()
    for come_back in (page.go_back, page.reload):
        await come_back()
        await expect(page.locator(".results li").first).to_contain_text("What to do")
        assert (await text.input_value(), await token.input_value()) == (about("good", "late"), TOKEN)


async def test_a_gateway_that_stops_in_the_middle_does_not_blame_the_description(bus, page):
    async def one_of_two(*_, **__):
        yield 2
        yield status_after(dump(1))
        await asyncio.Event().wait()

    async with serving(bus, check=one_of_two, public_check=True) as client:
        await page.goto(f"{client.base_url}/#/validator")
        await page.get_by_label("Description, or its URL").fill("text")
        await page.get_by_role("button", name="Check", exact=True).click()
        await expect(page.locator(".results li")).to_have_count(1)
    await expect(headline(page)).to_contain_text("stopped answering after 1 of 2 distributions")
