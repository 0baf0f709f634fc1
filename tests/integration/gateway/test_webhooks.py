"""Webhooks, registered at a gateway and posted by the notifier to real loopback receivers."""

import asyncio
import json
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest
from standardwebhooks import Webhook

from disthealth.documents import Dataset
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import store
from disthealth_core.http.web import Web
from disthealth_core.records.webhooks import PROGRESS, DeliveryProgress
from disthealth_core.settings import Address, WebSettings
from disthealth_notifier.links import Links
from disthealth_notifier.waiting import pause_after
from disthealth_notifier.webhooks import sender
from tests.integration.gateway.harness import BEARER, flap, happen, metric, refusal, serving
from tests.support.events import declaration, probed, registered, withdrawn
from tests.support.services import running
from tests.support.site import Page, redirect
from tests.support.waiting import soon


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(sender, "pause_after", lambda _: 0.05)


@asynccontextmanager
async def posting(bus, allow_private=True):
    async with (
        Web(WebSettings(allow_private=allow_private)) as web,
        running(sender.post_to_webhooks(bus, web, Links("https://health.example"))),
    ):
        yield


@pytest.fixture
async def notifier(bus):
    async with posting(bus):
        yield


async def register(client, url, **filters):
    answer = await client.post("/api/webhooks", json={"url": url, **filters}, headers=BEARER)
    assert answer.status_code == 201
    return answer.json()


async def deliveries(client, field):
    return [hook["delivery"].get(field) for hook in (await client.get("/api/webhooks", headers=BEARER)).json()["items"]]


def received(site, path):
    return [json.loads(asked.body)["data"]["sequence"] for asked in site.asked if asked.path == path]


def test_pauses_double_up_to_five_minutes():
    assert [pause_after(failures) for failures in (1, 2, 3, 9, 10, 10**6)] == [1, 2, 4, 256, 300, 300]


async def test_later_changes_come_signed_and_in_order_however_the_receiver_fails(bus, client, notifier, site):
    answers = [Page(status=500), Page(hang_up=True), redirect("/elsewhere", 307), Page(status=404)]
    site.pages["/hook"] = lambda _: answers.pop(0) if answers else Page()
    await flap(bus, 1)
    hook = await register(client, f"{site.url}/hook")
    await flap(bus, 3, start=1)
    await soon(lambda: received(site, "/hook"), [2, 2, 2, 2, 2, 3, 4])
    verified = [Webhook(hook["secret"]).verify(asked.body, dict(asked.headers))["id"] for asked in site.asked]
    assert verified == list("2222234")
    assert len({asked.headers["webhook-id"] for asked in site.asked}) == 3


async def test_a_dead_or_silent_receiver_delays_no_other(bus, client, notifier, site):
    site.pages |= {"/dead": Page(status=503), "/silent": Page(delay_s=60), "/fine": Page()}
    for path in site.pages:
        await register(client, site.url + path)
    await flap(bus, 5)
    await soon(lambda: deliveries(client, "position"), [0, 0, 5])
    await soon(lambda: deliveries(client, "error"), ["The server answered 503 Service Unavailable.", None, None])
    assert (received(site, "/fine"), set(received(site, "/dead"))) == ([1, 2, 3, 4, 5], {1})
    assert await metric(client, "failing_webhooks") == 1


async def test_a_publisher_hears_only_of_their_own(bus, client, notifier, site):
    site.pages["*"] = Page()
    ours = declaration("http://127.0.0.1/ours", datasets=(Dataset(iri="urn:ours", publisher="Museum"),))
    await register(client, f"{site.url}/publisher", publisher="Museum")
    await register(client, f"{site.url}/broken", distributionUrl=ours.url, state="unusable")
    await flap(bus, 2)
    await flap(bus, 2, declared=ours)
    await happen(bus, withdrawn(ours))
    await soon(lambda: (received(site, "/publisher"), received(site, "/broken")), ([3, 4, 5], [4]))


async def test_a_post_says_whose_link_it_is_and_what_to_do_even_when_it_is_late(bus, client, site):
    site.pages["/hook"] = Page()
    datasets = (Dataset(iri="urn:maps", title="Maps", publisher="Museum", publisher_iri="urn:museum"),)
    dump = declaration(datasets=datasets)
    await register(client, f"{site.url}/hook", state="unusable")
    await happen(bus, registered(dump), probed(dump, "not-found"), probed(dump, valid=False))
    async with posting(bus):
        await soon(lambda: received(site, "/hook"), [1, 2])
    late, current = (json.loads(asked.body) for asked in site.asked)
    assert (late["data"]["problem"], late["data"]["remedy"]) == ("not-found", None)
    assert current["data"].pop("remedy").startswith("Mend the file")
    as_published = (await client.get("/api/changes?after=1")).json()["items"][0]
    assert current == as_published | {
        "data": as_published["data"]
        | {
            "publisher": "Museum",
            "publisherIri": "urn:museum",
            "datasets": [{"iri": "urn:maps", "title": "Maps", "publisher": "Museum", "publisherIri": "urn:museum"}],
            "problem": "parse-error",
            "page": f"https://health.example/#/distributions/{dump.id}",
        }
    }


async def test_a_publisher_is_followed_through_a_rename_and_told_apart_by_its_iri(bus, client, notifier, site):
    def published_by(name, iri):
        return declaration(f"http://127.0.0.1/{iri}", datasets=(Dataset(publisher=name, publisher_iri=iri),))

    site.pages["*"] = Page()
    await flap(bus, 1, declared=published_by("Archive", "urn:city"))
    for path, publisher in (("/name", "Archive"), ("/iri", "urn:city"), ("/twin", "urn:town")):
        await register(client, site.url + path, publisher=publisher)
    await soon(lambda: deliveries(client, "publisherIris"), [["urn:city"], None, None])
    assert [bool(warning) for warning in await soon_warned(client)] == [False, False, True]
    await flap(bus, 1, start=1, declared=published_by("City Archive", "urn:city"))
    await flap(bus, 1, declared=published_by("City Archive", "urn:town"))
    await soon(lambda: [received(site, path) for path in ("/name", "/iri", "/twin")], [[2], [2], [3]])
    await soon(lambda: deliveries(client, "warning"), [None, None, None])


async def soon_warned(client):
    async def is_warned():
        return any(await deliveries(client, "warning"))

    await soon(is_warned)
    return await deliveries(client, "warning")


@pytest.mark.parametrize("status", [410, 429, 503])
async def test_a_410_disables_a_webhook_and_retry_after_pauses_it_also_across_a_restart(bus, client, site, status):
    pause = {} if status == 410 else {"Retry-After": "3600"}
    site.pages |= {"/refusing": Page(status=status, headers=pause), "/fine": Page()}
    for path in site.pages:
        await register(client, site.url + path)
    for start in (0, 5):
        async with posting(bus):
            await flap(bus, 5, start=start)
            await soon(lambda: deliveries(client, "position"), [0, start + 5])
            await soon(lambda: deliveries(client, "failures"), [1, None])
            await asyncio.sleep(0.15)
    assert [bool(time) for time in await deliveries(client, "disabledAt")] == [status == 410, False]
    assert received(site, "/refusing") == [1]


async def test_a_webhook_stored_by_release_1_0_0_keeps_its_secret_and_place(bus, rollup, site):
    site.pages["/hook"] = Page()
    secret = "whsec_" + b64encode(b"s" * 32).decode()
    hook = {
        "url": f"{site.url}/hook",
        "secret": secret,
        "selection": {},
        "createdAt": "2026-03-01T00:00:00Z",
        "after": 1,
    }
    await store(bus, "$KV.DISTHEALTH.webhook.old", json.dumps(hook).encode())
    await store(bus, "$KV.DISTHEALTH.webhook-progress.old", b'{"position": 2}')
    await flap(bus, 4)
    async with posting(bus):
        await soon(lambda: received(site, "/hook"), [3, 4])
    assert [Webhook(secret).verify(asked.body, dict(asked.headers))["id"] for asked in site.asked] == ["3", "4"]


async def test_delivery_goes_on_where_it_was_after_a_restart(bus, client, site):
    site.pages["/hook"] = Page()
    await register(client, f"{site.url}/hook")
    async with posting(bus):
        await flap(bus, 2)
        await soon(lambda: deliveries(client, "position"), [2])
    await flap(bus, 2, start=2)
    async with posting(bus):
        await soon(lambda: received(site, "/hook"), [1, 2, 3, 4])


async def test_of_two_notifiers_one_delivers(broker, bus, client, notifier, site):
    site.pages["/hook"] = Page()
    async with connected(Address(url=broker.url)) as other_bus, posting(other_bus):
        await register(client, f"{site.url}/hook")
        await flap(bus, 20)
        await soon(lambda: deliveries(client, "position"), [20])
    assert received(site, "/hook") == list(range(1, 21))


async def test_a_store_can_be_listed_although_a_key_was_overwritten_meanwhile(bus):
    async def advance():
        for position in range(10):
            await PROGRESS.put(bus, "hook", DeliveryProgress(position=position))

    await advance()
    for _ in range(4):
        listed, _ = await asyncio.gather(PROGRESS.all(bus), advance())
        assert list(listed) == ["hook"]


async def test_a_removed_webhook_hears_no_more(bus, client, notifier, site):
    site.pages["*"] = Page()
    removed = await register(client, f"{site.url}/removed")
    path = f"/api/webhooks/{removed['id']}"
    assert (await client.delete(path, headers=BEARER)).status_code == 204
    assert refusal(await client.delete(path, headers=BEARER)) == 404
    await register(client, f"{site.url}/kept")
    await flap(bus, 3)
    await soon(lambda: deliveries(client, "position"), [3])
    assert received(site, "/removed") == []


async def test_a_password_is_sent_to_the_receiver_and_shown_to_nobody(bus, client, notifier, site):
    site.pages["/hook"] = Page()
    hook = await register(client, site.url.replace("//", "//me:hunter2@") + "/hook")
    await flap(bus, 1)
    await soon(lambda: received(site, "/hook"), [1])
    assert site.asked[0].headers["Authorization"] == f"Basic {b64encode(b'me:hunter2').decode()}"
    listed = (await client.get("/api/webhooks", headers=BEARER)).text
    assert (f"{site.url}/hook" in listed, "hunter2" in listed, hook["secret"] in listed) == (True, False, False)


async def test_targets_pass_the_guard_when_registered_and_again_when_posted_to(bus, rollup, site):
    async def is_blocked():
        return "--allow-private" in str(await deliveries(client, "error"))

    async with serving(bus) as client:
        await register(client, f"{site.url}/hook")
        misspelt = {"url": site.url, "datset": "urn:x"}
        assert refusal(await client.post("/api/webhooks", json=misspelt, headers=BEARER)) == 422
    async with serving(bus, allow_private=False) as client, posting(bus, allow_private=False):
        assert refusal(await client.post("/api/webhooks", json={"url": site.url}, headers=BEARER)) == 422
        await flap(bus, 1)
        await soon(is_blocked)
    assert site.asked == []
