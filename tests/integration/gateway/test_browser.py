"""The web page and the badge element in real headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from disthealth.documents import Dataset
from disthealth_core.bus.sources import READINGS, add_source
from disthealth_core.messages.sources import Reading, Source
from tests.integration.gateway.harness import DUMP, TOKEN, flap, happen, metric, serving
from tests.support.events import NT, declaration, imported, probed, registered, withdrawn
from tests.support.site import Page
from tests.support.system import System, catalogue
from tests.support.waiting import free_port

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
EXAMPLE = Path(__file__).parents[3] / "examples/badges.html"
expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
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


async def test_hundreds_of_badges_on_another_origin_share_a_stream_and_change_live(bus, client, site, page):
    declared = [declaration(f"http://127.0.0.1/{n:03}") for n in range(300)]
    await happen(bus, *map(registered, declared), probed(declared[299], valid=True))
    site.pages["/"] = Page(EXAMPLE.read_text().replace(":8080", f":{client.base_url.port}").encode(), "text/html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await page.goto(site.url)
    last = page.locator("disthealth-badge").last
    await expect(last.get_by_role("img")).to_have_text("usable (shallow)")
    await expect(page.locator("disthealth-badge[label=unchecked]")).to_have_count(299)
    assert (await metric(client, "open_streams"), sum("/api/badges" in url for url in requests)) == (1, 3)

    await happen(bus, imported(declared[299], valid=False, message=MARKUP))
    await expect(last.get_by_role("img")).to_have_text("unusable: invalid")
    await last.get_by_role("img").focus()
    await expect(last.get_by_role("tooltip")).to_contain_text(MARKUP)
    await page.keyboard.press("Escape")
    await expect(last.get_by_role("tooltip")).to_be_hidden()
    await last.evaluate("(badge) => (badge.url = 'http://127.0.0.1/other')")
    await expect(last.get_by_role("img")).to_have_text("not monitored")
    assert requests.count(f"{site.url}/") == 1


async def test_a_badge_under_a_strict_policy_catches_up_after_a_disconnect(bus, rollup, site, page):
    port = free_port()
    gateway = f"http://127.0.0.1:{port}"
    html = f'<script src="{gateway}/badge.js"></script><disthealth-badge url="{DUMP.url}"></disthealth-badge>'
    policy = f"default-src 'none'; script-src {gateway}; connect-src {gateway}"
    site.pages["/"] = Page(html.encode(), "text/html", headers={"Content-Security-Policy": policy})
    await flap(bus, 1)
    async with serving(bus, port=port):
        await page.goto(site.url)
        await expect(page.get_by_role("img")).to_have_text("usable (shallow)")
    await page.get_by_role("img").hover()
    await expect(page.get_by_role("tooltip")).to_contain_text("may be out of date")
    await flap(bus, 1, start=1)
    async with serving(bus, port=port):
        await expect(page.get_by_role("img")).to_have_text("unusable: invalid (shallow)")


async def test_strangers_text_stays_text_in_every_view(bus, client, page):
    dataset = Dataset(iri="javascript:alert(1)", title=MARKUP, publisher=MARKUP)
    hostile = declaration("javascript:alert('\"><b>')", datasets=(dataset,), source="javascript:alert(2)")
    source = Source(location="/catalog.ttl")
    await add_source(bus, source)
    await READINGS.put(bus, source.key, Reading(location=source.location, error=f"Cannot read {MARKUP}"))
    await happen(bus, registered(hostile), probed(hostile, "invalid-url", message=MARKUP))
    views = {
        "/": f"Cannot read {MARKUP}",
        "/distributions": "1 distribution",
        f"/distributions/{hostile.id}": "Timeline",
    }
    for view, sign in views.items():
        await page.goto(f"{client.base_url}/#{view}")
        for text in (sign, MARKUP, hostile.url):
            await expect(page.locator("main")).to_contain_text(text)
        assert await page.locator("main :is(b, img[onerror], a[href^=javascript])").count() == 0


async def test_an_operator_finds_what_broke_and_watches_it_change(bus, client, page):
    def dump(number):
        dataset = Dataset(title=f"Maps {number}", publisher="Museum" if number % 2 else "Archive")
        return declaration(f"http://127.0.0.1/{number:03}", datasets=(dataset,))

    rows, main = page.locator("tbody tr"), page.locator("main")
    await page.goto(str(client.base_url))
    await expect(main).to_contain_text("Nothing is monitored yet")
    await happen(bus, *(registered(dump(n)) for n in range(70)), probed(dump(1), "not-found"))
    await expect(main).to_contain_text("Of 70 distributions, 1 cannot be used")

    await page.get_by_role("link", name="Museum").click()
    await expect(rows).to_have_count(1)
    await page.get_by_role("button", name="Remove the filter Publisher").press("Enter")
    await page.get_by_label("State").select_option("Any")
    await page.get_by_role("button", name="Show more").click()
    await expect(rows).to_have_count(70)
    await page.get_by_label("Search").fill("archive maps 068")
    await expect(rows).to_have_count(1)
    await page.reload()

    await page.get_by_role("link", name="Maps 68").click()
    await expect(main).to_contain_text("It has not been checked yet")
    await happen(bus, probed(dump(68), valid=True), probed(dump(68), "server-error"))
    await expect(main).to_contain_text("Failing, with 6 days of grace left")
    await happen(bus, withdrawn(dump(68)))
    await expect(main).to_contain_text("No catalogue declares this distribution any more")


@pytest.fixture
def system(tmp_path, site):
    site.pages |= {"/good": Page(b"<urn:a> <urn:b> <urn:c> .\n", NT), "/broken": Page(b"<urn:a> oops\n", NT)}
    with System(tmp_path, (f"{site.url}/good", NT), token=TOKEN) as started:
        yield started


async def test_the_validator_checks_a_pasted_description_and_a_url(system, site, page):
    async def check(text, outcome):
        await page.get_by_label("Description, or its URL").fill(text)
        await page.get_by_role("button", name="Check").click()
        await expect(page.get_by_role("status")).to_contain_text(outcome)

    description = catalogue(*((f"{site.url}/{name}", NT) for name in ("good", "broken", "gone")))
    site.pages["/catalog.ttl"] = Page(catalogue((f"{site.url}/good", NT)).encode(), "text/turtle")
    await page.goto(f"{system.url}/#/validator")
    await check(description, "Enter this gateway's access token")
    await page.get_by_label("Access token").fill(TOKEN)
    await check(description.replace("Set 1", MARKUP), "2 of 3 distributions cannot be used")
    await expect(page.get_by_role("listitem").filter(has_text=MARKUP)).to_contain_text("What to do")
    await check(f"{site.url}/catalog.ttl", "No errors found")
    await check("not a description", "It could not be checked")
