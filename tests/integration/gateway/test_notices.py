"""Incidents and the way out of the mail, over HTTP."""

from datetime import UTC, datetime

import jsonschema
import msgspec
from playwright.async_api import expect

from disthealth_core.bus import names
from disthealth_core.bus.log import store
from disthealth_core.messages.events import encode
from disthealth_core.messages.incidents import Incident, IncidentEvent
from disthealth_core.records.mail import LAST, ROUNDS, LastRound, is_unsubscribed, token_for
from tests.integration.gateway.harness import metric, refusal, serving
from tests.support.browser import MARKUP

NOW = datetime.now(UTC)
ADDRESS = "data@city.example"


async def announce(bus, number, phase, **fields):
    incident = Incident(id=str(number), message="Down.", opened_at=NOW, **{"kind": "host", **fields})
    kind = f"disthealth.incident.{phase}.v1"
    event = IncidentEvent(id=f"{number}-{phase}", subject=incident.id, time=NOW, type=kind, data=incident)
    await store(bus, f"{names.INCIDENT}.{phase}.{number}", encode(event))
    return event


async def test_incidents_are_listed_newest_first_counted_and_described(bus, client):
    async def listed(**parameters):
        page = (await client.get("/api/incidents", params=parameters)).json()
        rest = await listed(**parameters | {"cursor": page["next"]}) if page["next"] else []
        return [int(one["id"]) for one in page["items"]] + rest

    await announce(bus, 1, "opened", host="a.example")
    await announce(bus, 2, "opened", kind="offline")
    await announce(bus, 3, "opened", host="b.example")
    closing = await announce(bus, 1, "closed", host="a.example", closed_at=NOW)
    assert await listed() == await listed(limit=1) == [3, 2, 1]
    assert [await listed(open=True), await listed(open=False), await listed(kind="host")] == [[3, 2], [1], [3, 1]]
    assert await listed(host="b.example") == [3]
    assert [await metric(client, 'open_incidents{kind="host"}'), await metric(client, "incidents_total")] == [1, 3]
    described = (await client.get("/asyncapi.json")).json()
    assert described["channels"]["incidents"]["address"] == f"{names.INCIDENT}.{{phase}}.{{id}}"
    schema = {**described["components"]["messages"]["IncidentEvent"]["payload"], "components": described["components"]}
    jsonschema.validate(msgspec.json.decode(encode(closing)), schema)


async def test_opening_the_link_changes_nothing_and_one_post_unsubscribes(bus, client):
    path = f"/unsubscribe/{await token_for(bus, ADDRESS)}"
    page = await client.get(path)
    assert ('<form method="post"' in page.text, await is_unsubscribed(bus, ADDRESS)) == (True, False)
    # RFC 8058 allows either encoding of the form.
    for body in ({"data": {"List-Unsubscribe": "One-Click"}}, {"files": {"List-Unsubscribe": (None, "One-Click")}}):
        assert ((await client.post(path, **body)).status_code, await is_unsubscribed(bus, ADDRESS)) == (200, True)
        await client.post(path, params={"undo": True})
        assert not await is_unsubscribed(bus, ADDRESS)
    for wrong in (path[:-1], path[:-32] + "0" * 32, "/unsubscribe/*"):
        assert [refusal(await client.request(method, wrong)) for method in ("GET", "POST")] == [404, 404]


async def test_the_page_on_a_phone_is_styled_names_the_register_and_knows_who_has_unsubscribed(bus, page):
    await ROUNDS.put(bus, LAST, LastRound(number=1, ended_at=NOW, sender_name=f"Register {MARKUP}"))
    async with serving(bus, public_url="https://health.example") as client:
        link = f"{client.base_url}/unsubscribe/{await token_for(bus, ADDRESS)}"
        await page.set_viewport_size({"width": 320, "height": 600})
        await page.goto(link)
        await expect(page.get_by_role("main")).to_contain_text(f"from Register {MARKUP} at health.example")
        await expect(page.get_by_role("button")).to_have_css("font-weight", "600")
        assert await page.evaluate("document.documentElement.scrollWidth") == 320
        await page.get_by_role("button", name="Unsubscribe").click()
        await expect(page.get_by_role("heading")).to_have_text("You are unsubscribed")
        await page.goto(link)
        await expect(page.get_by_role("heading")).to_have_text("You have unsubscribed already")
        await page.get_by_role("button", name="Subscribe again").click()
        await expect(page.get_by_role("heading")).to_have_text("You are subscribed again")
        await page.goto(f"{client.base_url}/no/such/page/")
        await expect(page.get_by_role("banner")).to_have_css("color", "rgb(255, 255, 255)")
    assert not await is_unsubscribed(bus, ADDRESS)
