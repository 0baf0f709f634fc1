"""The page of one distribution in a real browser."""

from playwright.async_api import expect

from disthealth.documents import Evidence, Hop
from disthealth_core.bus import names
from tests.integration.gateway.harness import TOKEN, happen
from tests.integration.gateway.web.register import PHONE, SHARED_LOOP, announce, dump, focused, section, usable
from tests.support.events import DAY_S, declaration, imported, probed, registered, withdrawn

pytestmark = SHARED_LOOP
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


async def test_whoever_has_the_token_can_ask_for_a_check(bus, client, page):
    asked = []

    async def scheduler(request):
        asked.append(request.data)
        await request.respond(b"")

    await bus.nats.subscribe(names.RECHECK, cb=scheduler)
    await usable(bus, DUMP)
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    result = page.locator("form").get_by_role("status")
    await page.get_by_role("button", name="Check now").press("Enter")
    await expect(result).to_have_text("Enter this gateway's access token.")
    for token, answer in (("wrong", "This access token is wrong."), (TOKEN, "It will be probed")):
        await focused(page).fill(token)
        await page.keyboard.press("Enter")
        await expect(result).to_contain_text(answer)
    assert [DUMP.id.encode() in request for request in asked] == [True]


async def test_a_fault_of_the_deep_parse_is_its_evidence_and_stays_in_sight_when_the_file_goes(bus, client, page):
    await usable(bus, DUMP)
    await happen(bus, imported(DUMP, valid=False))
    state, found = section(page, "State"), "What the parse of the whole file foundBroken on line 9."
    await page.goto(f"{client.base_url}/#/distributions/{DUMP.id}")
    await expect(state.locator(".evidence")).to_have_text(found)
    assert (await state.inner_text()).count("Broken on line 9.") == 1

    for grace_s, advice in ((DAY_S, "First make the URL give the file again."), (0, "at where the data is now")):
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
