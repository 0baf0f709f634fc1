"""Pushes and public rechecks, through real gateways and the real catalog service."""

import asyncio
import json
import os
import runpy
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from disthealth_cli.commands import monitored
from disthealth_core.bus import asking, names
from disthealth_core.bus.log import append, last_position
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.queries import Declared
from disthealth_core.messages.sources import Source
from disthealth_core.records import rechecks
from disthealth_core.records.erased import ERASED, key_of
from disthealth_core.records.sources import add_source, readings
from tests.integration.catalog.test_kinds import package
from tests.integration.gateway.harness import BEARER, TOKEN, happen, refusal, serving
from tests.support.catalogues import AT, contacts, events, fleet, monitored_names, read_again, statuses
from tests.support.events import declaration, probed
from tests.support.samples import PREFIXES
from tests.support.site import Page
from tests.support.waiting import soon


@pytest.fixture
async def client(bus, catalog):
    """In place of the scheduler and the probe, each id that is asked for is noted in `checked` and found usable."""

    async def check(request):
        ids = msgspec.json.decode(request.data, type=Recheck).ids
        gateway.checked += ids
        await request.respond(b"")
        for status in await statuses(bus):
            if status.id in ids and status.label != "unreachable":
                await append(bus, probed(declaration(status.url, keyed_id=status.id), valid=True))

    async def due(request):
        await request.respond(msgspec.json.encode(datetime.now(UTC)))

    await bus.nats.subscribe(names.RECHECK, cb=check)
    await bus.nats.subscribe(names.NEXT_CHECK, cb=due)
    async with catalog(), serving(bus) as gateway:
        gateway.checked = []
        yield gateway


@pytest.fixture
async def source(bus, site, client):
    site.pages["/c"] = fleet([1, 2])
    await read_again(bus, added := Source.at_url(f"{site.url}/c?ticket=letmein"))
    return added


async def push(client, source, text, **parameters):
    parameters = {"source": source.location, **parameters}
    return await client.put("/api/datasets", params=parameters, content=PREFIXES + text, headers=BEARER)


async def test_a_push_replaces_its_datasets_alone_and_is_answered_with_their_statuses(bus, client, source):
    old = (await statuses(bus))[0]
    text = f"<urn:1> dcat:contactPoint <mailto:new@ships.example>; void:dataDump <{AT}new?key=hunter2> ."
    page = (await push(client, source, text, wait="true")).json()
    assert [(one["url"], one["label"]) for one in page["items"]] == [(f"{AT}new?key=***", "usable")]
    assert (page["total"], page["withdrawn"], page["pending"], client.checked) == (1, 1, 0, [page["items"][0]["id"]])
    assert (await events(bus, 2))[0].data.succeeds == old.id
    assert await contacts(bus, [old, *await statuses(bus)]) == {
        "2": {"2@ships.example"},
        "new?key=***": {"new@ships.example"},
    }
    # The catalogue is as it was, and a reading that begins after the push has the last word.
    await read_again(bus, Source.at_url(source.keyed_url))
    assert await monitored_names(bus) == ["1", "2"]


async def test_a_shared_url_stays_with_its_other_datasets(bus, client, source):
    async def owners():
        known = await statuses(bus)
        return [[one.iri for one in status.datasets] for status in known], await contacts(bus, known)

    await push(client, source, f"<urn:1> dcat:contactPoint <mailto:1@ships.example>; void:dataDump <{AT}2> .")
    assert await owners() == ([["urn:1", "urn:2"]], {"2": {"1@ships.example", "2@ships.example"}})
    await client.delete("/api/datasets", params={"source": source.location, "iri": "urn:2"}, headers=BEARER)
    assert await owners() == ([["urn:1"]], {"2": {"1@ships.example"}})
    assert (await push(client, source, "<urn:1> a dcat:Dataset; dct:title 'Nothing' .")).json()["withdrawn"] == 1


async def test_a_reading_that_began_before_a_push_does_not_undo_it(bus, site, client, source):
    has_begun, may_end = threading.Event(), threading.Event()

    def slow(_):
        has_begun.set()
        may_end.wait(30)
        page = fleet([1, 2, 3])
        return Page(page.body + f"<urn:1> void:dataDump <{AT}stale> .".encode())

    site.pages["/c"] = slow
    await add_source(bus, source)
    await asyncio.to_thread(has_begun.wait, 30)
    await push(client, source, f"<urn:1> dcat:contactPoint <mailto:new@ships.example>; void:dataDump <{AT}new> .")
    await client.delete("/api/datasets", params={"source": source.location, "iri": "urn:2"}, headers=BEARER)
    may_end.set()
    await monitored.next_reading(bus, source)
    assert await contacts(bus, await statuses(bus)) == {"3": {"3@ships.example"}, "new": {"new@ships.example"}}
    assert await monitored_names(bus) == ["3", "new"]


async def test_a_push_brings_nothing_back_that_was_erased(bus, client, source):
    await ERASED.put(bus, key_of("url", f"{AT}ann"), datetime.now(UTC))
    await push(client, source, f"<urn:3> void:dataDump <{AT}ann>, <{AT}3> .")
    assert await monitored_names(bus) == ["1", "2", "3"]


async def test_bad_input_is_refused_and_changes_nothing(bus, client, source):
    position, named = await last_position(bus, names.EVENTS), {"source": source.location}
    many = "".join(f"<urn:{n}> a dcat:Dataset; dct:title 'a' ." for n in range(1001))
    answers = [
        await client.put("/api/datasets", params=named, content=fleet([3]).body),
        await client.delete("/api/datasets", params=named | {"iri": "urn:1"}),
        await client.delete("/api/sources", params={"url": source.location}),
        await client.put("/api/datasets", content=fleet([3]).body, headers=BEARER),
        await push(client, source, "", wait="soon"),
        await push(client, Source(location=f"{AT}other"), "<urn:1> a dcat:Dataset ."),
        await client.delete("/api/datasets", params=named | {"iri": "urn:9"}, headers=BEARER),
        await client.delete("/api/sources", params={"url": f"{source.location}?ticket=wrong"}, headers=BEARER),
        await client.put("/api/datasets", params=named, content=os.urandom(800_000), headers=BEARER),
        await client.put("/api/datasets", params=named, headers=BEARER),
        *[
            await client.put("/api/datasets", params=named, json={"success": True, "result": slip}, headers=BEARER)
            for slip in (package(1) | {"resources": "oops"}, package(1) | {"resources": [f"{AT}1"]})
        ],
        *[
            await push(client, source, text)
            for text in ("oops", "<urn:1> a dcat:Dataset .", "[] void:dataDump <a> .", many)
        ],
    ]
    assert list(map(refusal, answers)) == [401] * 3 + [400] * 2 + [404] * 3 + [413] + [422] * 7
    assert (await last_position(bus, names.EVENTS), len(await readings(bus))) == (position, 1)


async def test_a_source_is_removed_by_its_name(bus, client, source):
    assert (await client.delete("/api/sources", params={"url": source.location}, headers=BEARER)).status_code == 202

    async def is_withdrawn():
        return not await statuses(bus)

    await soon(is_withdrawn)


async def test_the_example_pushes_what_ckan_shows_under_the_iris_of_its_search(bus, site, client, monkeypatch):
    def answer(result):
        return Page(json.dumps({"help": "", "success": True, "result": result}).encode(), "application/json")

    monkeypatch.setenv("DISTHEALTH_TOKEN", TOKEN)
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/push_from_ckan.py"))["push"]
    site.pages["/api/3/action/package_search"] = answer({"count": 2, "results": [package(0), package(1)]})
    await read_again(bus, source := Source.at_url(f"{site.url}/api/3/action/package_search"))
    site.pages["/api/3/action/package_show"] = answer(package(0) | {"resources": [{"id": "r0", "url": f"{AT}new"}]})
    assert await asyncio.to_thread(example, site.url, str(client.base_url), "1") == [f"usable {AT}new"]
    site.pages["/api/3/action/package_show"] = Page(status=403)
    await asyncio.to_thread(example, site.url, str(client.base_url), "2")
    (left,) = [one async for one in asking.declarations(bus, Declared(source=source.location, at_least=6))]
    assert (left.url, left.succeeds) == (f"{AT}new", (await events(bus))[0].subject)


async def test_anybody_may_have_a_failure_checked_again_but_not_over_and_over(bus, site, client, source):
    dead, fine = (event.data for event in await events(bus))
    await happen(bus, probed(dead, "not-found"), probed(fine, valid=True))
    site.pages["/c"] = fleet([1, 2, 3])

    async def ask(gateway, declared, **options):
        return await gateway.post(f"/api/distributions/{declared.id}/recheck", **options)

    async with serving(bus) as other:
        answers = await asyncio.gather(*(ask(gateway, dead) for gateway in (client, other) * 3))
    assert (sorted(one.status_code for one in answers), client.checked) == ([202] + [429] * 5, [dead.id])
    assert 290 < max(int(one.headers.get("retry-after", 0)) for one in answers) <= 300
    assert [refusal(await ask(client, one)) for one in (fine, declaration())] == [401, 404]

    async def is_read_again():
        return len(await statuses(bus)) == 3

    await soon(is_read_again)
    assert [(await ask(client, one, headers=BEARER)).status_code for one in (dead, fine)] == [202, 202]
    assert await rechecks.READINGS_ASKED.get(bus, source.key) > datetime.now(UTC) + timedelta(minutes=59)


async def test_the_limits_of_the_public_end_in_time(bus, monkeypatch):
    monkeypatch.setattr(rechecks, "IN_ALL", 2)
    start = datetime(2026, 1, 5, tzinfo=UTC)
    asked = [("a", 0), ("b", 1), ("c", 20), ("c", 60), ("a", 299), ("a", 300)]
    waits = [await rechecks.claim(bus, name, start + timedelta(seconds=at_s)) for name, at_s in asked]
    assert [wait and wait.seconds for wait in waits] == [None, None, 40, None, 1, None]
