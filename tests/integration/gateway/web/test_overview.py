"""The overview, and the views of hosts, publishers, datasets and incidents, in a real browser."""

from datetime import timedelta

from playwright.async_api import expect

from disthealth.documents import Dataset
from disthealth_core.bus.heartbeat import send_heartbeat
from disthealth_core.messages.jobs import Heartbeat
from tests.integration.gateway.harness import ago, happen, serving, table, version
from tests.integration.gateway.web.register import (
    NOW,
    PHONE,
    announce,
    dump,
    focused,
    section,
    unreadable_catalogue,
    usable,
)
from tests.support.browser import MARKUP
from tests.support.events import declaration, imported, probed, registered


async def test_a_host_that_fails_within_grace_is_named_with_its_count_and_a_link(bus, client, page):
    down, rest = [dump(n, "down.test") for n in range(30)], [dump(n) for n in range(30, 38)]
    await usable(bus, *down, *rest)
    await happen(bus, *(probed(one, "network-error") for one in down), *map(imported, rest))
    await announce(bus, host="down.test", outcome="network-error", affected=30)
    await page.goto(str(client.base_url))
    await expect(page.locator("main section").first).to_contain_text("down.test: no answer for 30 distributions.")
    # Read at once: the first drawing must be right, not only a later one.
    assert await page.locator(".lead").inner_text() == "Of 38 distributions, 30 are failing, still within grace."
    await expect(section(page, "Hosts that fail most").get_by_role("listitem")).to_have_text(["down.test30 of 30"])
    await expect(page.locator("main")).not_to_contain_text("Nothing fails")
    await expect(section(page, "Latest changes")).not_to_contain_text("Usable")

    await page.get_by_role("region", name="Counts").get_by_role("link", name="Failing 30").click()
    await expect(page.locator("tbody tr")).to_have_count(30)
    await expect(page.get_by_label("State")).to_have_value("failing")
    await page.get_by_role("link", name="Datasets").click()
    await expect(page.locator("tbody tr").first.locator(".pill")).to_have_text(["Usable", "Failing"])


async def test_a_small_host_that_is_wholly_down_is_among_the_worst_and_all_can_be_sorted(bus, client, page):
    large = [dump(10 * host + n, f"large-{host}.test") for host in range(7) for n in range(10)]
    small = dump(99, "small.test")
    await usable(bus, *large, small)
    await happen(bus, *(probed(one, "not-found", grace_s=0) for one in [*large[::2], small]))
    await page.goto(str(client.base_url))
    await expect(section(page, "Hosts that fail most")).to_contain_text("small.test1 of 1")

    await page.get_by_role("link", name="Show all hosts").press("Enter")
    links = page.locator("tbody a")
    await expect(links).to_have_count(8)
    await expect(links.last).to_have_text("small.test")
    await page.get_by_label("Sort by").select_option("Largest share that fails")
    await expect(links.first).to_have_text("small.test")
    await page.get_by_label("Search").fill("LARGE-3")
    await expect(links).to_have_text(["large-3.test"])


async def test_a_live_update_leaves_the_focus_on_its_link_and_the_trend_keeps_a_short_outage(bus, client, page):
    first, *others = declared = [dump(n) for n in range(10)]
    await usable(bus, *declared)
    await happen(bus, probed(first, "not-found", grace_s=0))
    await page.goto(str(client.base_url))
    await page.get_by_role("link", name=first.url).focus()
    await happen(bus, *(probed(one, "not-found", grace_s=0) for one in others[:2]))
    await expect(section(page, "Latest changes").get_by_role("link")).to_have_count(3)
    await expect(focused(page)).to_have_text(first.url)

    await happen(bus, *(probed(one, "not-found", grace_s=0) for one in others[2:]), *map(probed, declared[::-1][:9]))
    await expect(page.get_by_role("link", name=first.url)).to_have_count(0)
    assert await page.evaluate("document.activeElement.localName") == "section"
    await expect(section(page, "Failures over time")).to_contain_text("at worst: 10 unreachable")


async def test_a_catalogue_that_fails_at_first_start_gives_one_story(bus, client, page):
    await page.goto(str(client.base_url))
    await expect(page.locator("main")).to_contain_text("Nothing is monitored yet")
    await unreadable_catalogue(bus)
    await page.reload()
    await expect(page.locator(".lead")).to_have_text("No distribution is known until a catalogue can be read.")
    await expect(page.locator("main")).not_to_contain_text("still monitored")


async def test_an_incident_names_its_catalogue_and_a_mistyped_filter_is_not_called_an_outage(bus, client, page):
    await announce(bus, kind="source", source="/catalog.ttl", message="It lacks 40.")
    await page.goto(f"{client.base_url}/#/incidents")
    await expect(page.locator("tbody .subject")).to_have_text("Trouble with a catalogue (/catalog.ttl). It lacks 40.")
    await page.goto(f"{client.base_url}/#/distributions?state=broken")
    await expect(page.get_by_role("alert")).to_contain_text("Check the filters")


async def test_a_silent_gateway_is_not_live(client, page):
    await page.clock.install()
    await page.goto(str(client.base_url))
    await expect(page.locator("#connection")).to_have_text("Live")
    # The stream that is open stays so, and no other can take its place.
    await page.route("**/api/**", lambda route: route.abort())
    await page.clock.fast_forward(13_000)
    await expect(page.locator("#connection")).to_have_text("Reconnecting")


async def test_every_view_says_when_the_monitor_is_not_at_work(bus, rollup, page):
    async with serving(bus, expected_services=("probe",)) as client:
        for trouble in (None, "The store is full."):
            await send_heartbeat(bus, Heartbeat(service="probe", instance="one", trouble=trouble))
        await page.goto(f"{client.base_url}/#/hosts")
        await expect(page.locator("#health")).to_contain_text("The store is full.")


async def test_a_publisher_reaches_its_report_feed_and_datasets_by_keyboard(bus, client, page):
    ours = [dump(1, publisher="City Archive", iri="urn:org:city")]
    ours.append(declaration("http://127.0.0.1/dead", datasets=ours[0].datasets))
    await usable(bus, *ours, dump(2, publisher="City Archive", iri="urn:org:town"))
    await happen(bus, probed(ours[1], "not-found", grace_s=0))
    await page.goto(f"{client.base_url}/#/publishers")
    await expect(page.locator("tbody a")).to_have_text(["City Archive"] * 2)
    await page.get_by_label("Sort by").focus()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")

    await expect(page.locator(".lead")).to_have_text("Of 2 distributions, 1 cannot be used (50%).")
    await expect(page).to_have_title("City Archive · disthealth")
    for name in ("Report, to read", "Atom feed"):
        document = await client.get("/" + await page.get_by_role("link", name=name).get_attribute("href"))
        assert (document.status_code, "/dead" in document.text) == (200, True)

    for health, found in (("Usable", 0), ("Partly usable", 1)):
        await page.get_by_label("Health").select_option(health)
        await expect(page.locator("tbody tr")).to_have_count(found)
    await page.get_by_role("link", name="Maps 001").press("Enter")
    await expect(section(page, "Health")).to_contain_text("Partly usable")
    await expect(page.locator("tbody tr")).to_have_count(2)
    await expect(section(page, "Badge")).to_contain_text('<disthealth-badge dataset="urn:set:1">')


async def test_every_view_fits_a_phone_and_strangers_text_stays_text(bus, client, page):
    long = MARKUP + "w" * 150
    dataset = Dataset(iri="javascript:alert(1)", title=long, publisher=long, publisher_iri="javascript:alert(2)")
    hostile = declaration("javascript:alert('\"><b>')", datasets=(dataset,), source="javascript:alert(3)")
    await usable(bus, dump(1, "w" * 60 + ".test"))
    await happen(bus, registered(hostile), probed(hostile, "invalid-url", message=long, note=long))
    shrunk = table("shrunk", datasets=(dataset,), title=long)
    await happen(bus, registered(shrunk), *version(shrunk, 1, 9, long), *version(shrunk, 2, 1))
    await announce(bus, kind="source", message=long, closed_at=NOW + timedelta(hours=2))
    await page.set_viewport_size(PHONE)
    views = ["", "distributions", f"distributions/{hostile.id}", "publishers", "publishers/javascript%3Aalert(2)"]
    views += ["datasets", "datasets/javascript%3Aalert(1)", "incidents", "updates", f"distributions/{shrunk.id}"]
    others = {"hosts": "www.test", "formats": "N-Triples", "validator": "Access token", "audit": "Public key"}
    for view, sign in (dict.fromkeys(views, MARKUP) | others).items():
        await page.goto(f"{client.base_url}/#/{view}")
        await expect(page.locator("main")).to_contain_text(sign)
        assert await page.locator("main :is(b, img[onerror], a[href^=javascript])").count() == 0
        assert (view, await page.evaluate("document.documentElement.scrollWidth")) == (view, PHONE["width"])
    assert (await page.get_by_role("banner").bounding_box())["height"] < PHONE["height"] / 5


async def test_small_formats_that_are_wholly_dead_are_among_the_worst_and_all_formats_can_be_seen(bus, client, page):
    large = [dump(10 * kind + n, kind="other", media_type=f"text/x-{kind}") for kind in range(8) for n in range(10)]
    dead = [dump(n, kind="other", media_type="application/pdf") for n in (98, 99)]
    await happen(bus, *map(registered, large + dead), *(probed(one, "not-found") for one in large[::2] + dead))
    await page.goto(str(client.base_url))
    figures = section(page, "Formats that fail most").locator(".figure")
    await expect(figures).to_have_text(["5 of 10"] * 5 + ["2 of 2"])
    await page.get_by_role("link", name="Show all formats").press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(9)
    await page.get_by_role("link", name="PDF").click()
    await expect(page.locator("main").get_by_role("status")).to_have_text("2 distributions")


async def test_a_host_is_found_by_a_pasted_url(bus, client, page):
    hosts = ("data.test", "data.test:8443", "other.test")
    await usable(bus, *(dump(n, host) for n, host in enumerate(hosts)))
    await page.goto(f"{client.base_url}/#/hosts")
    for pasted, found in (
        ("https://me@DATA.test:443/a/b.csv?page=2", hosts[:2]),
        ("other.test/dump.nt", hosts[2:]),
        ("https://data.test:8443", hosts[1:2]),
    ):
        await page.get_by_label("Search").fill(pasted)
        await expect(page.locator("tbody a")).to_have_text(list(found))


async def test_every_dataset_is_listed_and_leads_somewhere_and_its_counts_add_up(bus, client, page):
    maps, blank = (Dataset(iri="urn:maps", title="Maps"),), (Dataset(title='The "old" mills', publisher="Museum"),)
    gone, unjudged = (declaration(f"http://127.0.0.1/{name}", datasets=maps) for name in ("caf%C3%A9.nt", "export"))
    mill = declaration("http://127.0.0.1/mill", datasets=blank, title="All mills")
    await happen(bus, *map(registered, (gone, unjudged, mill)), probed(gone, "not-found"), probed(unjudged))
    await page.goto(str(client.base_url))
    links = page.locator("tbody a")
    await page.get_by_role("link", name="Datasets").click()
    await expect(links).to_have_text(["Maps", 'The "old" mills'])
    await links.last.click()
    await expect(page.get_by_role("heading", level=1)).to_have_text('The "old" mills')
    await expect(links).to_have_text(["All mills"])
    await expect(page.locator("tbody .url")).to_have_text([mill.url])
    await page.go_back()
    await page.get_by_label("Search").fill("museum")
    await expect(links).to_have_count(0)
    await page.get_by_label("Search").fill("map")
    await page.get_by_role("link", name="Maps").click()
    sentence = "Of its 2 distributions, 1 cannot be used and 1 has not been validated."
    await expect(section(page, "Health")).to_contain_text(sentence)
    await expect(links).to_have_text(["café.nt", "N-Triples"])


async def test_an_invalid_file_that_fails_too_counts_once(bus, client, page):
    both, failing = [dump(n, "both.test") for n in range(3)], [dump(n, "failing.test") for n in range(3, 7)]
    story = [*map(registered, both + failing), *(probed(one, valid=one in failing) for one in both + failing)]
    story += [probed(one, "not-found") for one in both + failing]
    await happen(bus, *(ago(event, hours=3) for event in story))
    await page.goto(str(client.base_url))
    now = section(page, "Failures over time").locator("li").last
    await expect(now).to_contain_text("at worst: 0 unreachable, 3 invalid, 4 failing")
    await expect(page.locator(".lead")).to_contain_text("and 7 are failing, still within grace. 3 are both.")
    for title, figures in (("Hosts", ["4 of 4", "3 of 3"]), ("Publishers", ["7 of 7"]), ("Formats", ["7 of 7"])):
        await expect(section(page, f"{title} that fail most").locator(".figure")).to_have_text(figures)
    await page.get_by_role("link", name="Show all hosts").click()
    await expect(page.locator("tbody a")).to_have_text(["failing.test", "both.test"])


async def test_what_shrank_lost_columns_or_is_overdue_leads_to_its_full_list(bus, client, page):
    def named(title, **more):
        return table(title, datasets=(Dataset(iri=f"urn:{title}", title=title, publisher="Museum", **more),))

    shrunk, narrow, late = [named(f"Shrunk{n}") for n in range(4)], named("Narrow"), named("Late", frequency_days=1)
    await happen(bus, *map(registered, (*shrunk, narrow, late)), probed(late, last_modified=NOW - timedelta(days=22)))
    for one in shrunk:
        await happen(bus, *version(one, 1, 100), *version(one, 2, 200), *version(one, 3, 3))
    await happen(bus, *version(narrow, 1, 5, "id name"), *version(narrow, 2, 5))
    card, rows = section(page, "Data that shrank or is late"), page.locator("tbody tr")
    await page.goto(str(client.base_url))
    await expect(card.locator("li a")).to_have_text(["Shrunk3", "Shrunk2", "Shrunk1", "Narrow", "Late"])
    for link, count, words in (
        ("Records dropped: 4 distributions", 4, "It went from 200 records to 3."),
        ("Columns removed: 1 distribution", 1, "It has lost 1 column: name."),
        ("Show all updates", 9, "5 records, as before. Lost 1 column: “name”."),
        ("Overdue: 1 dataset", 1, "Overdue"),
    ):
        await page.get_by_role("link", name="Overview").click()
        await card.get_by_role("link", name=link).press("Enter")
        await expect(rows).to_have_count(count)
        await expect(rows.first).to_contain_text(words)
        await expect(page.locator(".chip")).to_have_count(0)
    await rows.get_by_role("link").click()
    await expect(section(page, "Health")).to_contain_text("None of its dataset's files has changed")


async def test_an_auditor_finds_the_checkpoint_and_its_key(bus, client, page):
    await usable(bus, dump(1))
    await page.goto(str(client.base_url))
    await page.get_by_role("link", name="For auditors").press("Enter")
    key = (await client.get("/api/about")).json()["checkpointKey"]
    await expect(page.locator("main code")).to_contain_text([key, f"--checkpoint checkpoint.txt --key '{key}'"])
    await expect(page.locator("main")).to_contain_text("all 2 events")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download").click()
    assert (await (await download.value).path()).read_bytes() == (await client.get("/api/checkpoint")).content
