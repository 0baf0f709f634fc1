"""The validator in a real browser, on a real check of a loopback server."""

import asyncio
import gzip

from playwright.async_api import expect

from disthealth.errors import SourceError
from disthealth_gateway.routes import check as route
from tests.integration.gateway.harness import TOKEN, in_shared_loop, serving, status_after, validating
from tests.integration.gateway.web.register import dump
from tests.support.events import NT, probed
from tests.support.samples import BAD_LINE, LARGE, SMALL
from tests.support.site import Page
from tests.support.system import catalogue

ONE_LEFT = "Of 2 distributions, 1 was checked and 1 was not."
NEXT_LINE = """async () => {
  const { checks } = await import("./web/validation.js");
  await new Promise((resolve) => checks.addEventListener("progress", () => resolve(), { once: true }));
}"""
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


async def start(page, client):
    await page.goto(f"{client.base_url}/#/validator")
    await page.get_by_label("Description, or its URL").fill("text")
    await page.get_by_role("button", name="Check", exact=True).click()


class Checker:
    """Finds one good distribution and a second when it may go on. It can hold back the description too."""

    def __init__(self, *, goes_on=False, reads=True):
        self.given, self.go_on, self.read = [], asyncio.Event(), asyncio.Event()
        for event, is_set in ((self.go_on, goes_on), (self.read, reads)):
            if is_set:
                event.set()

    async def __call__(self, subject, deep, has_token):
        self.given.append(subject)
        await self.read.wait()
        if subject == b"nonsense":
            raise SourceError("The description has a syntax error on line 1.")
        yield [dump(1).url, dump(2).url]
        yield status_after(dump(1), probed(dump(1), valid=True))
        await self.go_on.wait()
        yield status_after(dump(2), probed(dump(2), valid=True))


@in_shared_loop
async def system(bus, tmp_path, site):
    site.pages |= {"/good": Page(SMALL, NT), "/late": Page(LARGE + BAD_LINE, NT), "/vague": Page(SMALL, "text/plain")}
    async with validating(bus, tmp_path, allow_private=True) as started:
        yield started


async def test_a_publisher_checks_a_description_in_every_way_and_loses_nothing(system, site, page):
    def about(*names):
        return catalogue(*((name if ":" in name else f"{site.url}/{name}", NT) for name in names))

    text, token = page.get_by_label("Description, or its URL"), page.get_by_label("Access token")
    site.pages["/catalog.ttl"] = Page(about("good").encode(), "text/turtle")
    await page.goto(f"{system.base_url}/#/validator")
    await check(page, "A check without the token never requests one.", f"{site.url}/catalog.ttl")
    await token.fill(TOKEN)
    await check(page, "No errors found", f"{site.url}/catalog.ttl")
    await expect(headline(page)).to_have_class("notice good")
    await expect(page.locator("main")).not_to_contain_text("quick look")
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
    await check(page, "No errors found in what was read")
    await expect(headline(page)).to_contain_text("1 of 2 distributions got only a quick look.")

    await page.get_by_label("Parse whole files").check()
    await token.fill("")
    await check(page, "Enter this gateway's access token.")
    await token.fill("wrong")
    await check(page, "This access token is wrong.")
    await token.fill(TOKEN)
    without_url = "@prefix dcat: <http://www.w3.org/ns/dcat#> . <urn:set> a dcat:Dataset; dcat:distribution [] ."
    await check(page, "1 of 1 distribution cannot be used", without_url)
    shown = await page.locator(".results li").inner_text()
    assert ("urn:disthealth" in shown, shown.count("dcat:downloadURL"), "urn:set" in shown) == (False, 1, True)
    await check(page, "1 of 2 distributions cannot be used", about("good", "late"))
    await expect(headline(page)).not_to_contain_text("quick look")

    await page.get_by_role("link", name="Hosts").click()
    for come_back in (page.go_back, page.reload):
        await come_back()
        await expect(page.locator(".results li").first).to_contain_text("What to do")
        assert (await text.input_value(), await token.input_value()) == (about("good", "late"), TOKEN)


async def test_a_gateway_that_stops_in_the_middle_does_not_blame_the_description(bus, page):
    async with serving(bus, check=Checker(), public_check=True) as client:
        await start(page, client)
        await expect(page.locator(".results li")).to_have_count(1)
    await expect(headline(page)).to_contain_text("The gateway stopped answering. That says nothing about your")
    await expect(headline(page)).to_contain_text(ONE_LEFT)


async def test_a_file_that_is_mended_and_chosen_again_is_read_again(bus, page, tmp_path):
    checker, path = Checker(goes_on=True), tmp_path / "catalog.ttl"
    async with serving(bus, check=checker, public_check=True) as client:
        await page.goto(f"{client.base_url}/#/validator")
        for text, outcome in (("nonsense", "syntax error"), ("mended", "No errors found")):
            path.write_text(text)
            await page.get_by_label("Or choose a file").set_input_files(path)
            await expect(page.get_by_label("Description, or its URL")).to_have_value(text)
            # A real file dialog fires no event for the file that the control still holds.
            await expect(page.get_by_label("Or choose a file")).to_have_value("")
            await check(page, outcome)
    assert checker.given == [b"nonsense", b"mended"]


async def test_a_file_over_the_public_limit_is_never_called_good_and_the_token_lets_it_in(bus, page):
    checker, large = Checker(goes_on=True), (b"#" * 999 + b"\n") * 1100
    async with serving(bus, check=checker, public_check=True) as client:
        await start(page, client)
        await expect(headline(page)).to_contain_text("No errors found")
        file = {"name": "large.ttl", "mimeType": "text/turtle", "buffer": large}
        await page.get_by_label("Or choose a file").set_input_files(file)
        refusal, token = page.locator("form .notice"), page.get_by_label("Access token")
        await expect(refusal).to_contain_text("large.ttl has 1.1 MB, and the limit is 1 MB. The access token lifts it.")
        await token.fill("wrong")
        await token.press("Enter")
        await expect(refusal).to_contain_text("this one is wrong")
        await expect(headline(page)).to_have_count(0)
        await expect(page.get_by_label("Description, or its URL")).to_have_value("text")
        await page.get_by_role("button", name="Discard this file").press("Enter")
        await expect(page.locator("form")).not_to_contain_text("large.ttl")
        await page.get_by_label("Or choose a file").set_input_files(file)
        await expect(refusal).to_be_visible()

        await token.fill(TOKEN)
        await check(page, "No errors found")
        assert checker.given == [b"text", large]
        await token.fill("")
        await check(page, "The access token lifts this limit to 10 MB.")
        await expect(headline(page).locator("code")).to_have_text("disthealth check")
        await expect(headline(page)).not_to_contain_text("`")


async def test_a_check_outlasts_the_view_and_one_that_is_stopped_says_what_was_left(bus, page):
    checker, results = Checker(), page.locator(".results li")
    async with serving(bus, check=checker, public_check=True) as client:
        for interrupt in (page.get_by_role("button", name="Stop").click, page.reload):
            await start(page, client)
            await expect(results).to_have_count(1)
            await page.get_by_role("link", name="Validator").click()
            await interrupt()
            await expect(headline(page).locator("strong")).to_have_text("Stopped")
            await expect(headline(page)).to_contain_text(ONE_LEFT)
            await expect(headline(page).get_by_role("listitem")).to_have_text([dump(2).url])
        await expect(headline(page)).to_contain_text("This page was reloaded")

        await start(page, client)
        for view in ("Incidents", "Validator", "Validator"):
            await page.get_by_role("link", name=view).click()
        await expect(page.locator("main")).to_contain_text("Checking 2 distributions…")
        checker.go_on.set()
        await expect(headline(page)).to_contain_text("No errors found")


async def test_a_description_that_is_slow_to_arrive_is_waited_for(bus, page, monkeypatch):
    monkeypatch.setattr(route, "HEARTBEAT_S", 0.02)
    checker = Checker(goes_on=True, reads=False)
    await page.clock.install()
    async with serving(bus, check=checker, public_check=True) as client:
        await start(page, client)
        for _ in range(5):
            await page.evaluate(NEXT_LINE)
            await page.clock.fast_forward(15_000)
        checker.read.set()
        await expect(headline(page)).to_contain_text("No errors found")


async def test_an_address_without_its_scheme_is_taken_as_one(bus, page):
    checker = Checker(goes_on=True)
    async with serving(bus, check=checker, public_check=True) as client:
        await page.goto(f"{client.base_url}/#/validator")
        await page.get_by_label("Access token").fill(TOKEN)
        await check(page, "No errors found", " 127.0.0.1:9/catalog.ttl\n")
        await expect(page.get_by_label("Description, or its URL")).to_have_value("https://127.0.0.1:9/catalog.ttl")
        await check(page, "must start with https:// or http://", "ftp://127.0.0.1/catalog.ttl")
    assert [source.location for source in checker.given] == ["https://127.0.0.1:9/catalog.ttl"]
