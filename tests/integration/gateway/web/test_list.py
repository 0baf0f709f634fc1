"""The list of distributions in a real browser."""

import asyncio
import codecs
import csv
from datetime import timedelta

import pytest
from playwright.async_api import expect

from disthealth.documents import Dataset
from tests.integration.gateway.harness import happen, serving
from tests.integration.gateway.web.register import NOW, dump, focused, unreadable_catalogue, usable
from tests.support.events import probed, registered
from tests.support.waiting import free_port


async def test_back_and_reload_keep_the_rows_the_scroll_and_the_focus(bus, client, page):
    await happen(bus, *(registered(dump(n, publisher="Museum" if n < 160 else "Mills")) for n in range(170)))
    rows, count = page.locator("tbody tr"), page.locator("main").get_by_role("status")
    await page.clock.set_fixed_time(NOW)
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
    await expect(rows).to_contain_text("City Archive, Musée d'Orléans")
    await expect(rows.get_by_role("link")).to_have_text("Ours")

    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download as CSV").click()
    saved = (await (await download.value).path()).read_bytes()
    (row,) = csv.DictReader(saved.decode("utf-8-sig").splitlines())
    assert (saved[:3], row["url"], "Musée d'Orléans" in str(row)) == (codecs.BOM_UTF8, dump(1).url, True)
    await rows.get_by_role("link").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Ours")


async def test_the_readers_row_stays_in_its_place_when_others_join_above_it(bus, client, page):
    async def join(numbers):
        declared = [dump(n) for n in numbers]
        await happen(bus, *map(registered, declared), *(probed(one, "not-found") for one in declared))

    await join(range(200, 260))
    count, row = page.locator("main").get_by_role("status"), page.get_by_role("link", name="Maps 245")
    await page.goto(f"{client.base_url}/#/distributions")
    await row.focus()
    top = (await row.bounding_box())["y"]
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Maps 245")
    await join(range(100, 108))
    await page.go_back()
    await expect(focused(page)).to_have_text("Maps 245")
    assert (await row.bounding_box())["y"] == pytest.approx(top, abs=1.5)

    # Not every browser keeps what is in sight still by itself.
    await page.evaluate("document.documentElement.style.overflowAnchor = 'none'")
    await join(range(60))
    await expect(count).to_have_text("128 distributions")
    await expect(focused(page)).to_have_text("Maps 245")
    assert (await row.bounding_box())["y"] == pytest.approx(top, abs=2.5)


async def test_empty_lists_name_the_catalogue_that_cannot_be_read_and_the_menus_fill_later(bus, client, page):
    await unreadable_catalogue(bus)
    await page.clock.install()
    for view in ("hosts", "publishers", "datasets", "distributions"):
        await page.goto(f"{client.base_url}/#/{view}")
        status = page.locator("main").get_by_role("status")
        await expect(status).to_have_text("No distribution is known until a catalogue can be read.")
        await expect(page.locator("main .notice")).to_contain_text("Cannot read it.")
    await usable(bus, dump(1))
    await expect(page.get_by_label("Publisher").locator("option")).to_have_text(["Any", "Museum"])
    await usable(bus, dump(2, publisher="Mills", kind="other", media_type="text/csv"))
    await page.clock.fast_forward(10_000)
    await expect(page.get_by_label("Publisher").locator("option")).to_have_text(["Any", "Mills", "Museum"])
    await expect(page.locator("[name=Format] option")).to_have_text(["Any", "CSV", "N-Triples"])
    await page.get_by_label("Search").fill("nothing")
    await expect(status).to_have_text("No distribution fits these filters.")


async def test_each_search_is_one_step_back(bus, client, page):
    await usable(bus, dump(1))
    await page.clock.set_fixed_time(NOW)
    await page.goto(f"{client.base_url}/#/distributions")
    search = page.get_by_label("Search")

    async def type_in(*texts):
        for text in texts:
            await search.fill(text)
            await page.wait_for_url(f"**?q={text}")

    await type_in("mus", "musx", "mus", "museum", "mills")
    await search.press("Enter")
    await type_in("millstone")
    await page.clock.set_fixed_time(NOW + timedelta(minutes=1))
    await type_in("millstones")
    for earlier in ("millstone", "mills", "museum", ""):
        await page.go_back()
        await expect(search).to_have_value(earlier)


async def test_old_rows_do_not_pass_for_the_answer_to_a_new_search(bus, client, page):
    await usable(bus, dump(1), dump(2))
    await page.goto(f"{client.base_url}/#/distributions")
    count, may_answer = page.locator("main").get_by_role("status"), asyncio.Event()
    await expect(count).to_have_text("2 distributions")

    async def slowly(route):
        await may_answer.wait()
        await route.continue_()

    await page.route("**/api/distributions?q=*", slowly)
    await page.get_by_label("Search").fill("002")
    await expect(count).to_have_text("Loading…")
    await expect(page.get_by_role("table")).to_have_css("opacity", "0.4")
    may_answer.set()
    await expect(count).to_have_text("1 distribution")
    await expect(page.get_by_role("table")).to_have_css("opacity", "1")


async def test_every_filter_in_force_is_shown_and_can_be_removed(bus, client, page):
    await usable(bus, dump(1))
    chips, count = page.locator(".chip"), page.locator("main").get_by_role("status")
    await page.goto(f"{client.base_url}/#/distributions?label=usable&failing=true&state=usable&host=127.0.0.1")
    await expect(page.get_by_label("State").and_(page.locator("select"))).to_have_value("usable")
    await expect(chips).to_contain_text(["Failing: true", "State: usable", "Host: 127.0.0.1"])
    await expect(count).to_have_text("No distribution fits these filters.")
    await chips.first.press("Enter")
    await expect(count).to_have_text("1 distribution")
    await expect(focused(page)).to_have_attribute("name", "q")

    await page.goto(f"{client.base_url}/#/hosts?hots=127.0.0.1")
    await expect(page.get_by_role("alert")).to_contain_text("Check the filters")
    await chips.click()
    await expect(count).to_have_text("1 host")


async def test_high_value_data_is_picked_in_each_list_and_has_a_report(bus, client, page):
    valued = dump(1, datasets=(Dataset(iri="urn:roads", title="Roads", hvd_categories=("urn:mobility",)),))
    await usable(bus, valued, dump(2))
    for view in ("datasets", "distributions"):
        await page.goto(f"{client.base_url}/#/{view}")
        for choice, title in (("No", "Maps 002"), ("Yes", "Roads")):
            await page.get_by_label("High-value").select_option(choice)
            await expect(page.locator("tbody a")).to_have_text([title])
    boxes = [await control.bounding_box() for control in await page.locator(".filters label").all()]
    assert len({box["y"] for box in boxes}) == 1
    report = await page.locator("main").get_by_role("link", name="Report").get_attribute("href")
    assert report == "api/report?highValue=true&format=html"
    await page.get_by_role("link", name="Roads").click()
    await expect(page.locator("main")).to_contain_text("One of the EU's high-value datasets")
