"""The list of distributions in a real browser."""

import codecs
import csv

from playwright.async_api import expect

from disthealth.documents import Dataset
from tests.integration.gateway.harness import happen, serving
from tests.integration.gateway.web.register import dump, focused, usable
from tests.support.events import probed, registered
from tests.support.waiting import free_port


async def test_back_and_reload_keep_the_rows_the_scroll_and_the_focus(bus, client, page):
    await happen(bus, *(registered(dump(n, publisher="Museum" if n < 160 else "Mills")) for n in range(170)))
    rows, count = page.locator("tbody tr"), page.locator("main").get_by_role("status")
    await page.goto(f"{client.base_url}/#/distributions")
    await expect(count).to_have_text("50 of 170 distributions")
    for typed, found in (("m", 170), ("museum", 160)):
        await page.get_by_label("Search").fill(typed)
        await page.wait_for_url(f"**?q={typed}")
        await expect(count).to_have_text(f"50 of {found} distributions")
    for shown in (50, 100):
        await page.get_by_role("button", name="Show more").press("Enter")
        await expect(focused(page)).to_have_text(f"Maps {shown:03}")
    await page.get_by_role("link", name="Maps 120").focus()
    scroll = await page.evaluate("scrollY")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Maps 120")

    for come_back in (page.go_back, page.reload):
        await come_back()
        await expect(focused(page)).to_have_text("Maps 120")
        assert (await rows.count(), await page.evaluate("scrollY"), scroll > 5000) == (150, scroll, True)
    await page.go_back()
    await expect(count).to_have_text("50 of 170 distributions")
    await expect(page.get_by_label("Search")).to_have_value("")


async def test_the_list_says_when_it_cannot_load_and_recovers_by_itself(bus, rollup, page):
    await happen(bus, *(registered(dump(n)) for n in range(60)), probed(dump(7), "not-found"))
    port, rows, trouble = free_port(), page.locator("tbody tr:visible"), page.get_by_role("alert")
    async with serving(bus, port=port) as client:
        await page.goto(f"{client.base_url}/#/distributions")
        await expect(rows).to_have_count(50)
    await page.get_by_role("button", name="Show more").click()
    await expect(trouble).to_contain_text("The gateway does not answer")
    await expect(trouble).to_be_in_viewport()
    await page.get_by_label("State").select_option("Unreachable")
    await expect(rows).to_have_count(0)
    async with serving(bus, port=port):
        await expect(rows).to_have_count(1)
        await expect(trouble).to_be_hidden()
        await happen(bus, probed(dump(8), "not-found"))
        await expect(rows).to_have_count(2)


async def test_a_publisher_is_picked_exactly_and_exported_with_its_accents(bus, client, page):
    both = (Dataset(title="Shared", publisher="Musée d'Orléans"), Dataset(title="Ours", publisher="City Archive"))
    await usable(
        bus, dump(1, datasets=both), dump(2, publisher="City Archive Friends"), dump(3, publisher="Archive City")
    )
    rows = page.locator("tbody tr")
    await page.goto(f"{client.base_url}/#/distributions")
    for words, found in (('"city archive"', 2), ("musee orleans", 1), ("", 3)):
        await page.get_by_label("Search").fill(words)
        await expect(rows).to_have_count(found)
    await page.get_by_label("Publisher").select_option("City Archive")
    await expect(rows).to_have_count(1)
    await expect(rows).to_contain_text("Musée d'Orléans, City Archive")
    await expect(rows.get_by_role("link")).to_have_text("Ours")

    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download as CSV").click()
    saved = (await (await download.value).path()).read_bytes()
    (row,) = csv.DictReader(saved.decode("utf-8-sig").splitlines())
    assert (saved[:3], row["url"], "Musée d'Orléans" in str(row)) == (codecs.BOM_UTF8, dump(1).url, True)
