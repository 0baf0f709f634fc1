"""The live badge in real headless Chromium, on another origin."""

import html
import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from disthealth.documents import Dataset
from disthealth_gateway.capacity import Capacity
from tests.integration.gateway.harness import DUMP, flap, happen, metric, serving
from tests.support.browser import MARKUP
from tests.support.events import declaration, imported, probed, registered
from tests.support.site import Page
from tests.support.waiting import free_port

EXAMPLE = Path(__file__).parents[4] / "examples/badges.html"


async def show(page, site, gateway, *badges):
    """Each badge is a URL, or a dict of attributes. The page has a strict policy."""
    attributes = (badge if isinstance(badge, dict) else {"url": badge} for badge in badges)
    written = (" ".join(f'{name}="{html.escape(value)}"' for name, value in one.items()) for one in attributes)
    body = "".join(f"<disthealth-badge {one}></disthealth-badge>" for one in written)
    policy = f"default-src 'none'; script-src {gateway}; connect-src {gateway}"
    site.pages["/"] = Page(
        f'<script src="{gateway}/badge.js"></script>{body}'.encode(),
        "text/html; charset=utf-8",
        headers={"Content-Security-Policy": policy},
    )
    await page.goto(site.url)
    return page.get_by_role("img")


async def test_hundreds_of_badges_share_a_stream_and_change_live(bus, client, site, page):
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


async def test_either_spelling_of_a_url_a_very_long_one_and_a_dataset_all_follow_changes(bus, client, site, page):
    datasets = (Dataset(iri="urn:menus"),)
    cafe, long = (declaration(f"http://127.0.0.1/{name}", datasets=datasets) for name in ("café.ttl", "€" * 8000))
    ftp = declaration("ftp://127.0.0.1/dump")
    not_checked = probed(ftp, "not-checked", message="Only http and https are checked.")
    await happen(bus, *map(registered, (cafe, long, ftp)), probed(cafe, valid=True), probed(long), not_checked)
    shown = (long.url, cafe.url, "http://127.0.0.1/caf%c3%a9.ttl", {"dataset": "urn:menus"}, ftp.url, "x" * 9000, "")
    badges = await show(page, site, client.base_url, *shown)
    rest = ["unknown: not checked", "no status", "no status"]
    await expect(badges).to_have_text(["reachable", "usable (shallow)", "usable (shallow)", "usable", *rest])

    await happen(bus, imported(cafe, valid=False), imported(long))
    await expect(badges).to_have_text(["usable", "unusable: invalid", "unusable: invalid", "partly usable", *rest])
    await badges.nth(4).focus()
    await expect(page.get_by_role("tooltip")).to_have_text(
        "The monitor could not check it. Only http and https are checked."
    )


async def test_badges_outlast_a_proxy_that_refuses_for_a_while_or_refuses_one_url(bus, client, site, page):
    asked = []

    async def proxy(route):
        asked.append(route.request)
        cors = {"Access-Control-Allow-Origin": "*"}
        if len(asked) == 1:
            await route.fulfill(status=429, headers=cors)
        elif route.request.method == "POST":
            await route.abort()
        elif "forbidden" in route.request.url:
            await route.fulfill(status=400, headers=cors)
        else:
            await route.continue_()

    await flap(bus, 1)
    await page.route("**/api/badges*", proxy)
    badges = await show(page, site, client.base_url, "x" * 8000, "http://127.0.0.1/forbidden", DUMP.url)
    await expect(badges).to_have_text(["no status", "no status", "usable (shallow)"])
    await flap(bus, 1, start=1)
    await expect(badges.last).to_have_text("unusable: invalid (shallow)")
    # The 429, the batch again, its two halves, the long URL, and the change.
    assert len(asked) == 6


async def test_a_badge_catches_up_after_a_disconnect_even_when_no_stream_is_free(bus, rollup, site, page, monkeypatch):
    port = free_port()
    await flap(bus, 1)
    async with serving(bus, port=port) as client:
        badge = await show(page, site, client.base_url, DUMP.url)
        await expect(badge).to_have_text("usable (shallow)")
    await badge.hover()
    await expect(page.get_by_role("tooltip")).to_contain_text("may be out of date")
    await flap(bus, 1, start=1)
    monkeypatch.setattr(Capacity, "of_this_process", lambda: Capacity(100, 0, 1))
    async with serving(bus, port=port):
        await expect(badge).to_have_text("unusable: invalid (shallow)")


async def test_a_datasets_badge_follows_a_url_that_it_gains_from_another_dataset(bus, client, site, page):
    ours, theirs = Dataset(iri="urn:ours"), Dataset(iri="urn:theirs")
    good, gone = declaration(datasets=(ours,)), declaration("http://127.0.0.1/gone", datasets=(theirs,))
    await happen(bus, registered(good), registered(gone), probed(good, valid=True), probed(gone, "not-found"))
    await page.clock.install()
    badge = await show(page, site, client.base_url, {"dataset": ours.iri})
    await expect(badge).to_have_text("usable")
    await happen(bus, registered(declaration(gone.url, datasets=(ours, theirs))))
    await page.clock.fast_forward(10_000)
    await expect(badge).to_have_text("partly usable")


@pytest.mark.parametrize(
    "markup",
    [
        '<script src="{gateway}/badge.js" defer></script><disthealth-badge url="{url}">',
        '<script src="{gateway}/badge.js" type="module"></script><disthealth-badge url="{url}">',
        '<script src="/copy.js"></script><script src="/copy.js"></script><disthealth-badge {copied} url="{url}">',
    ],
    ids=["classic", "module", "copied, twice"],
)
async def test_the_script_works_however_it_is_included_and_adds_no_global(bus, client, site, page, markup):
    await flap(bus, 1)
    body = markup.format(gateway=client.base_url, url=DUMP.url, copied=f'gateway="{client.base_url}"')
    script = (await client.get("/badge.js")).content
    site.pages |= {"/": Page(body.encode(), "text/html"), "/copy.js": Page(script, "text/javascript; charset=utf-8")}
    await page.goto(site.url)
    await expect(page.get_by_role("img")).to_have_text("usable (shallow)")
    names = re.findall(r"^(?:class|const|function) (\w+)", script.decode(), re.MULTILINE)
    assert "ChangeStream" in names
    assert await page.evaluate(f"[{', '.join(f'typeof {name}' for name in names)}]") == ["undefined"] * len(names)
