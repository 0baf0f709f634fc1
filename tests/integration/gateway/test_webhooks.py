"""Webhooks, registered at a gateway and posted by the notifier to real loopback receivers."""

import asyncio
import json
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest
from standardwebhooks import Webhook

from disthealth.documents import Dataset
from disthealth_core import subscriptions
from disthealth_core.bus import names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import last_position, store
from disthealth_core.bus.streams import declare_lease, own_streams
from disthealth_core.http.web import Web
from disthealth_core.messages.events import erased_output
from disthealth_core.records.webhooks import PROGRESS, DeliveryProgress
from disthealth_core.settings import Address, WebSettings
from disthealth_notifier import webhooks
from disthealth_notifier.channels import Links
from tests.integration.gateway.harness import BEARER, flap, happen, in_shared_loop, metric, refusal, serving
from tests.integration.notifier.harness import notifying
from tests.support.events import declaration, imported, probed, registered, withdrawn
from tests.support.services import running
from tests.support.site import Page, redirect
from tests.support.waiting import free_port, soon


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(webhooks, "RETRY_S", (0.05, 0.05))


@asynccontextmanager
async def posting(bus, allow_private=True):
    async with (
        Web(WebSettings(allow_private=allow_private)) as web,
        running(webhooks.post_to_webhooks(bus, web, Links("https://health.example"), lambda: True)),
    ):
        yield


@in_shared_loop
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


async def update(bus, declared, *versions):
    """Each version but a distribution's first is an update."""
    for version in versions:
        parsed = imported(declared, fingerprint=f"v{version}", job="own", digest=str(version), record_count=version)
        await happen(bus, registered(declared), probed(declared, fingerprint=f"v{version}", valid=True), parsed)


def kinds(site, path):
    posts = [json.loads(asked.body) for asked in site.asked if asked.path == path]
    return [(post["type"].split(".")[2], post["data"]["sequence"]) for post in posts]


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


async def test_of_two_notifiers_one_delivers_and_the_old_lease_is_gone(broker, bus, client, site):
    site.pages["/hook"] = Page()
    await declare_lease(bus, "webhooks")
    async with connected(Address(url=broker.url)) as other_bus, notifying(bus), notifying(other_bus):
        await register(client, f"{site.url}/hook")
        await flap(bus, 20)
        await soon(lambda: deliveries(client, "position"), [20])
    assert received(site, "/hook") == list(range(1, 21))
    assert names.lease_stream("webhooks") not in await own_streams(bus)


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


async def test_a_url_is_called_as_it_was_given_and_its_keys_are_shown_nowhere(bus, client, notifier, site, caplog):
    query = "sp=%2Ftriggers%2Frun&sig=hunter2%2B%3d&token=hunter2&a=1"
    answers = {"/fine": Page(), "/moved": redirect(f"/elsewhere?{query}"), "/gone": Page(hang_up=True)}
    site.pages |= answers | {"/garbled": Page(wire=[f"POST /garbled?{query} HTTP/1.1\r\n\r\n".encode()])}
    for url in (*(site.url + path for path in site.pages), f"http://127.0.0.1:{free_port()}/"):
        await register(client, f"{url}?{query}")
    await register(client, f"{site.url}/none", distributionUrl=[f"http://127.0.0.1/?{query}"])
    await flap(bus, 1)

    async def failing():
        return [bool(error) for error in await deliveries(client, "error")]

    await soon(failing, [False, True, True, True, True, False])
    listed = await client.get("/api/webhooks", headers=BEARER)
    assert {asked.query for asked in site.asked} == {query}
    assert listed.json()["items"][0]["url"] == f"{site.url}/fine?sp=%2Ftriggers%2Frun&sig=***&token=***&a=1"
    assert ("did not take change 1" in caplog.text, "hunter2" in listed.text + caplog.text) == (True, False)


async def test_a_webhook_that_lost_its_key_gets_it_back_and_misses_nothing(bus, client, notifier, site):
    site.pages["/hook"] = lambda asked: Page(status=200 if asked.query == "sig=key" else 401)
    hook = await register(client, f"{site.url}/hook")
    await flap(bus, 2)
    await soon(lambda: bool(site.asked))
    path, given = f"/api/webhooks/{hook['id']}", {"url": f"{site.url}/hook?sig=key"}
    assert refusal(await client.patch(path, json=given)) == 401
    assert refusal(await client.patch(path, json={"url": "hook"}, headers=BEARER)) == 422
    assert refusal(await client.patch(f"/api/webhooks/{'0' * 20}", json=given, headers=BEARER)) == 404
    assert (await client.patch(path, json=given, headers=BEARER)).status_code == 204
    await soon(lambda: deliveries(client, "position"), [2])
    taken = [Webhook(hook["secret"]).verify(one.body, dict(one.headers))["id"] for one in site.asked if one.query]
    assert (taken, await deliveries(client, "error")) == (["1", "2"], [None])


async def test_updates_go_only_to_those_who_ask_and_go_on_after_a_restart(bus, client, site):
    async def positions():
        return [await last_position(bus, names.CHANGES)] * 2 + [start]

    site.pages["*"] = Page()
    first, second, third = (declaration(f"http://127.0.0.1/{number}") for number in range(3))
    await update(bus, first, 1, 2)
    await soon(lambda: last_position(bus, names.UPDATES), 1)
    start = await last_position(bus, names.CHANGES)
    await register(client, f"{site.url}/unasked")
    both = await register(client, f"{site.url}/both", events=["usability", "update"])
    await register(client, f"{site.url}/some", events=["update"], distributionUrl=[first.url, third.url])
    async with posting(bus):
        await update(bus, first, 3)
        await soon(lambda: deliveries(client, "updatePosition"), [None, 2, 2])
        await soon(lambda: deliveries(client, "position"), await positions())
    await update(bus, second, 1, 2)
    await update(bus, third, 1, 2)
    async with posting(bus):
        await soon(lambda: deliveries(client, "updatePosition"), [None, 4, 4])
        await soon(lambda: deliveries(client, "position"), await positions())
    changes = kinds(site, "/unasked")
    assert kinds(site, "/some") == [("updated", 2), ("updated", 4)]
    assert {kind for kind, _ in changes} == {"changed"}
    assert sorted(kinds(site, "/both"), key=lambda post: post[0]) == [*changes, *(("updated", n) for n in (2, 3, 4))]
    posts = [asked for asked in site.asked if asked.path == "/both"]
    assert len({asked.headers["webhook-id"] for asked in posts}) == len(posts)
    bodies = {
        body["id"]: body["data"]
        for body in (Webhook(both["secret"]).verify(one.body, dict(one.headers)) for one in posts)
    }
    assert [bodies["update-2"][key] for key in ("previousRecordCount", "recordCount", "page")] == [
        2,
        3,
        f"https://health.example/#/distributions/{first.id}",
    ]


async def test_an_update_is_retried_in_order_and_has_no_state_to_filter_on(bus, client, notifier, site):
    answers, asking = [Page(status=500)] * 2, {"url": f"{site.url}/hook", "events": ["update"]}
    site.pages["/hook"] = lambda _: answers.pop() if answers else Page()
    assert refusal(await client.post("/api/webhooks", json=asking | {"state": "usable"}, headers=BEARER)) == 422
    await register(client, **asking)
    await update(bus, declaration(), 1, 2, 3)
    await soon(lambda: received(site, "/hook"), [1, 1, 1, 2])
    assert len({asked.headers["webhook-id"] for asked in site.asked}) == 2


async def test_an_erased_position_is_passed_over(bus, site, monkeypatch):
    monkeypatch.setattr(subscriptions, "NUDGE_S", 0.05)
    site.pages["/hook"] = Page()
    async with serving(bus) as client:
        await register(client, f"{site.url}/hook", events=["usability", "update"])
        for stream in (names.CHANGES, names.UPDATES):
            await store(bus, names.erased_subject(stream), erased_output(1))
        async with posting(bus):
            await soon(lambda: deliveries(client, "updatePosition"), [1])
            await soon(lambda: deliveries(client, "position"), [1])
    assert site.asked == []


async def test_a_post_names_the_publisher_that_the_webhook_asks_for(bus, client, notifier, site):
    site.pages["/hook"] = Page()
    await register(client, f"{site.url}/hook", publisher="Mills")
    await flap(bus, 1, declared=declaration(datasets=tuple(Dataset(publisher=name) for name in ("City", "Mills"))))
    await soon(lambda: [json.loads(asked.body)["data"]["publisher"] for asked in site.asked], ["Mills"])
