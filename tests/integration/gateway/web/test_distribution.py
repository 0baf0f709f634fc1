"""The page of one distribution in a real browser."""

from playwright.async_api import expect

from disthealth.documents import Evidence, Hop
from disthealth_core.bus import names
from tests.integration.gateway.harness import TOKEN, happen
from tests.integration.gateway.web.register import announce, dump, focused, usable
from tests.support.events import probed, registered, withdrawn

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
    await expect(page.locator(".evidence pre")).to_have_text(f"GET {DUMP.url} → 401 server: x Log in")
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
