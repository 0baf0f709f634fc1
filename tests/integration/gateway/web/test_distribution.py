"""The page of one distribution in a real browser."""

from msgspec.structs import replace
from playwright.async_api import expect

from disthealth.documents import Column, Dataset, Evidence, Hop, Notice
from disthealth_core.bus import names
from disthealth_core.messages.outcomes import MEANINGS
from tests.integration.gateway.harness import TOKEN, happen, lapse, moved, table, version
from tests.integration.gateway.web.register import PHONE, announce, dump, focused, section, usable
from tests.support.browser import MARKUP
from tests.support.events import DAY_S, declaration, imported, probed, registered, withdrawn

DUMP = dump(1)


async def test_it_follows_a_failure_with_its_evidence_through_to_a_withdrawal(bus, client, page):
    main, steps = page.locator("main"), page.locator(".timeline li")
    await happen(bus, registered(DUMP))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(main).to_contain_text("It has not been checked yet")

    seen = Evidence(hops=(Hop(method="GET", url=DUMP.url, status_code=401),), headers=(("server", "x"),), body="Log in")
    await happen(
        bus,
        probed(DUMP, valid=False),
        probed(DUMP, "not-found", status_code=404, message="It answers 404."),
        probed(DUMP, "auth-required", status_code=401, message="It answers 401.", evidence=seen),
    )
    await expect(main).to_contain_text("It cannot be fetched now. When it last could, it was not valid")
    await expect(main).to_contain_text("Failing, with 6 days of grace left")
    await expect(page.locator(".evidence pre")).to_have_text(
        ["Broken on line 2.", f"GET {DUMP.url} → 401 server: x Log in"]
    )
    await expect(steps.nth(0)).to_contain_text("It answers 401.")
    await expect(steps.nth(1)).to_contain_text("It answers 404.")

    await happen(bus, withdrawn(DUMP))
    await page.reload()
    await expect(main).to_contain_text("No catalogue declares this distribution any more")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Maps 001")


async def test_another_entry_at_its_url_is_explained_and_then_takes_its_place(bus, client, page):
    wrong = dump(1, media_type="text/csv", kind="other")
    await usable(bus, DUMP)
    await happen(bus, registered(wrong), probed(wrong, "content-type-mismatch"))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(page.locator("main")).to_contain_text("A badge is for the URL, and shows the worst of its entries.")
    await page.get_by_role("link", name="As CSV").press("Enter")
    await expect(page.locator("main")).to_contain_text("Not the declared format")

    await happen(bus, withdrawn(wrong))
    await expect(page.locator("main")).to_contain_text("This URL is now declared in another way")
    await page.get_by_role("link", name="As N-Triples").click()
    await expect(page.locator("main")).to_contain_text("a quick look found valid N-Triples")


async def test_a_failure_that_an_incident_explains_leads_to_its_host(bus, client, page):
    await usable(bus, DUMP)
    await happen(bus, probed(DUMP, "server-error"))
    await announce(bus, host="127.0.0.1", outcome="server-error", affected=30)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(page.locator(".notice.bad")).to_contain_text("127.0.0.1: server error for 30 distributions.")


async def scheduling(bus):
    """Gives the requests for a check that the scheduler gets."""
    asked = []

    async def scheduler(request):
        asked.append(request.data)
        await request.respond(b"")

    await bus.nats.subscribe(names.RECHECK, cb=scheduler)
    return asked


async def test_a_visitor_has_a_failure_checked_again_and_hears_when_to_try_again(bus, client, page):
    asked = await scheduling(bus)
    await happen(bus, registered(DUMP), probed(DUMP, "not-found"))
    await page.set_viewport_size(PHONE)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    button, result = page.get_by_role("button", name="Check now"), page.locator("form").get_by_role("status")
    await expect(button).to_be_in_viewport()
    await button.press("Enter")
    await expect(result).to_have_text("It will be checked as soon as its host has room.")
    await button.press("Enter")
    await expect(result).to_have_text("A check was asked for a short while ago. Try again in 5 minutes.")
    await happen(bus, probed(DUMP, valid=True))
    await expect(result).to_contain_text("It has been checked again.")
    await expect(section(page, "State").locator(".pill")).to_contain_text("Usable")
    await expect(focused(page)).to_have_text("Check now")
    assert [DUMP.id.encode() in request for request in asked] == [True]


async def test_a_check_of_what_does_not_fail_takes_the_token(bus, client, page):
    asked = await scheduling(bus)
    await usable(bus, DUMP)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    result = page.locator("form").get_by_role("status")
    await page.get_by_role("button", name="Check now").press("Enter")
    await expect(result).to_have_text("While it does not fail, a check takes the operator's access token.")
    assert (await result.bounding_box())["y"] < (await focused(page).bounding_box())["y"]
    for token, answer in (("wrong", "This access token is wrong."), (TOKEN, "It will be checked")):
        await focused(page).fill(token)
        await page.keyboard.press("Enter")
        await expect(result).to_contain_text(answer)
    assert [DUMP.id.encode() in request for request in asked] == [True]


async def test_a_fault_of_the_deep_parse_is_its_evidence_and_stays_in_sight_when_the_file_goes(bus, client, page):
    await usable(bus, DUMP)
    await happen(bus, imported(DUMP, valid=False, job="ours"))
    state, found = section(page, "State"), "What the parse of the whole file foundBroken on line 9."
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(state.locator(".evidence")).to_have_text(found)
    assert (await state.inner_text()).count("Broken on line 9.") == 1

    for grace_s, advice in ((DAY_S, "remove the distribution.Mend the file"), (0, "at where the data is now")):
        await happen(bus, probed(DUMP, "not-found", message="It answers 404.", grace_s=grace_s))
        await page.reload()
        for words in ("It answers 404.", "When it last could, it was not valid N-Triples.", found, advice):
            await expect(state).to_contain_text(words)


async def test_a_file_that_has_always_been_invalid_is_not_shown_as_wholly_fine(bus, client, page):
    await happen(bus, registered(DUMP), probed(DUMP, valid=True), imported(DUMP, valid=False))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    card = section(page, "Availability")
    await expect(card).to_contain_text("It answered 100% of the time that it was monitored, but the file has never")
    await expect(card.locator("li").last).to_have_class("invalid")
    await happen(bus, probed(DUMP, fingerprint="v2", valid=True))
    await expect(card).to_contain_text("but the file was not always valid.")


async def test_a_very_long_url_leaves_the_state_in_sight(bus, client, page):
    long = declaration("http://127.0.0.1/query?where=" + "x" * 7000 + "&f=json")
    await happen(bus, registered(long), probed(long, "not-found"))
    await page.set_viewport_size(PHONE)
    await page.goto(f"{client.base_url}/#/distributions/{long.id}")
    await expect(section(page, "State").locator(".pill")).to_be_in_viewport(ratio=1)
    await expect(page.locator("main header a")).to_have_attribute("href", long.url)
    for view in (f"distributions/{long.id}", "distributions", ""):
        await page.goto(f"{client.base_url}/#/{view}")
        await expect(page.locator("main .url").first).to_contain_text("xx&f=json")
        assert await page.evaluate("document.documentElement.scrollHeight") < 4 * PHONE["height"]


async def test_it_shows_its_columns_its_count_over_time_and_its_updates(bus, client, page):
    mills = table("mills", title="Mills as CSV", datasets=(Dataset(title="Mills", frequency_days=7),))
    await happen(bus, registered(mills), *version(mills, 1, 100, "id name"))
    await page.goto(f"{client.base_url}/#/distributions/{mills.id}")
    data, steps = section(page, "Data"), page.locator(".timeline li")
    await expect(data.locator("dd")).to_have_text(
        ["100 records", "None seen since it was first read", "Every 7 days, as declared", "Atom feed"]
    )
    await expect(page.locator("main header")).to_contain_text("MillsMills as CSV")

    await happen(bus, *version(mills, 2, 20_000, "id name"), *version(mills, 3, 3, "id year"))
    await expect(data.locator(".column-names li")).to_have_text(["id string", "year string"])
    await expect(data).to_contain_text("from 100 records to 3. The least was 3, and the most 20,000.")
    await expect(data.locator(".columns li")).to_contain_text([": 100 records", ": 20,000 records", ": 3 records"])
    await expect(data.locator("dd time")).to_have_count(1)
    await expect(steps).to_contain_text(
        [
            "3 records, from 20,000. Lost 1 column: “name”. Gained 1 column: “year”.",
            "20,000 records, from 100.",
            "Usable",
        ]
    )
    await expect(steps).to_have_count(3)
    await expect(section(page, "Details")).not_to_contain_text("another version")
    feed = await client.get("/" + await data.get_by_role("link", name="Atom feed").get_attribute("href"))
    assert feed.text.count("Updated: Mills") == 2
    await expect(section(page, "State").locator(".notice > strong")).to_have_text(
        ["Columns removed", "Records dropped"]
    )


async def test_500_columns_fit_a_phone_by_table_and_stay_unfolded(bus, client, page):
    wide = table("wide")
    probe, parse = version(wide, 1, 5)
    columns = tuple(Column(name=f"{MARKUP}{'w' * 80}{n}", type="date", table=f"Sheet {n // 300}") for n in range(500))
    await happen(bus, registered(wide), probe, replace(parse, data=replace(parse.data, columns=columns)))
    await page.set_viewport_size(PHONE)
    await page.goto(f"{client.base_url}/#/distributions/{wide.id}")
    data, shown = section(page, "Data"), page.locator(".column-names li:visible")
    await expect(data.locator("summary")).to_have_text(["Sheet 0: 300 columns", "Sheet 1: 200 columns"])
    await expect(data).to_contain_text("Only the first 500 columns are listed.")
    await data.locator("summary").last.press("Enter")
    await happen(bus, probed(wide, "not-found", grace_s=0))
    await expect(section(page, "State")).to_contain_text("Dead link")
    await expect(shown).to_have_count(200)
    await expect(shown.last).to_have_text(f"{columns[-1].name} date")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_an_old_link_leads_to_the_new_url_whose_history_goes_on(bus, client, page):
    second = dump(2, succeeds=DUMP.id)
    third = dump(3, succeeds=second.id)
    await happen(bus, registered(DUMP), probed(DUMP, "not-found"), *moved(DUMP, second), *moved(second, third))
    await happen(bus, probed(third, valid=True))
    await page.goto(f"{client.base_url}/#/hosts")
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(page.locator("main header a")).to_have_text(third.url)
    await expect(page.locator("main")).to_contain_text("It has a new URL")
    await expect(page.locator(".timeline li")).to_contain_text(["Usable", f"At its earlier URL {DUMP.url}"])
    await expect(page.locator(".snippet code").last).to_contain_text(f"/#/distributions/{third.id})")
    await page.go_back()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Hosts")


async def test_a_verdict_from_outside_does_not_pass_for_ours(bus, client, page):
    await usable(bus, DUMP)
    await happen(bus, imported(DUMP))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    for title in ("State", "Timeline", "Details"):
        await expect(section(page, title)).to_contain_text("by an outside importer")
    await happen(bus, imported(DUMP, valid=False, job="ours"))
    await expect(page.locator(".timeline li")).to_contain_text(
        ["this monitor's parse", "outside", "monitor's quick look"]
    )
    await expect(section(page, "State")).not_to_contain_text("outside")


async def test_a_state_that_lapsed_is_called_not_observed(bus, client, page):
    *within_grace, last = lapse(DUMP)
    await happen(bus, *within_grace)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    state = section(page, "State")
    await expect(state).to_contain_text("That is as it was last seen. No check since")
    await happen(bus, last)
    await expect(state.locator(".pill")).to_have_text("Not observed")
    await expect(state).to_contain_text("its earlier state no longer counts")
    await expect(page.locator(".timeline .pill")).to_have_text(["Not observed", "Usable shallow"])


async def test_every_code_has_the_words_of_the_one_table(bus, client, page):
    codes = [code for code, meaning in MEANINGS.items() if meaning.kind != "error"]
    warnings = tuple(Notice(code=code, message="So it is.") for code in (*codes, "constructor"))
    await happen(bus, registered(DUMP), probed(DUMP, warnings=warnings))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    titles = [MEANINGS[code].title for code in codes]
    await expect(section(page, "State").locator(".notice > strong")).to_have_text([*titles, "constructor"])
    await expect(section(page, "State").locator(".notice p")).to_have_text(["So it is."] * len(warnings))
    await page.get_by_role("link", name="Distributions", exact=True).click()
    errors = sorted((one.title for one in MEANINGS.values() if one.kind == "error"), key=str.lower)
    await expect(page.locator("[name=Problem] option")).to_have_text(["Any", *errors])


async def test_an_id_that_is_unknown_or_mangled_is_no_dead_end(bus, client, page):
    await usable(bus, DUMP)
    for id in ("0" * 20, DUMP.id[:12]):
        await page.goto(f"{client.base_url}/#/distributions/{id}")
        await expect(page.locator("main")).to_contain_text("was erased or withdrawn")
        await page.get_by_role("link", name="Search all distributions").click()
        await expect(page.locator("tbody tr")).to_have_count(1)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}).")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Maps 001")


async def test_our_own_parse_stays_on_the_timeline_when_an_outside_verdict_overrules_it(bus, client, page):
    await usable(bus, DUMP)
    await happen(bus, imported(DUMP, job="ours"), imported(DUMP, valid=False))
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(page.locator(".timeline .pill")).to_have_text(["Invalid", "Usable", "Usable shallow"])
