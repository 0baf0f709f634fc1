"""Updates of the data over HTTP: as pages, on the stream and in the feed."""

import asyncio
import json
from xml.etree import ElementTree

from disthealth.documents import Dataset
from tests.integration.gateway.harness import happen, metric, refusal, streaming, table, version
from tests.support.events import probed, registered

MILLS = table("mills", datasets=(Dataset(iri="urn:mills", title="Mills", publisher="Museum", hvd_categories=("x",)),))
ROADS = table("roads", datasets=(Dataset(iri="urn:roads", title="Roads", publisher="Works"),))


async def update_thrice(bus):
    await happen(bus, registered(MILLS), registered(ROADS), *version(MILLS, 1, 100, "id name"), *version(ROADS, 1, 10))
    await happen(bus, *version(MILLS, 2, 120, "id name"), *version(ROADS, 2, 11), *version(MILLS, 3, 3, "id year"))


async def events(stream, count):
    """The id of each, and its CloudEvent."""
    found, lines, last_id = [], stream.lines, None
    async with asyncio.timeout(30):
        while len(found) < count:
            field, _, value = (await anext(lines)).partition(": ")
            if field == "id":
                last_id = value
            elif field == "data":
                found.append((last_id, json.loads(value)))
    return found


async def test_updates_are_paged_newest_first_and_take_the_filters(bus, client):
    async def listed(**parameters):
        page = (await client.get("/api/updates", params=parameters)).json()
        rest = await listed(**parameters | {"cursor": page["next"]}) if page["next"] else []
        return [one["recordCount"] for one in page["items"]] + rest

    await update_thrice(bus)
    assert await listed() == await listed(limit=1) == [3, 11, 120]
    assert await metric(client, "updates_total") == 3
    for filters in ({"publisher": "Museum"}, {"url": MILLS.url}, {"highValue": True}, {"warning": "records-dropped"}):
        assert (filters, await listed(limit=1, **filters)) == (filters, [3, 120])
    assert (await listed(dataset="urn:roads"), await listed(q="road"), await listed(host="x")) == ([11], [11], [])
    latest = (await client.get("/api/updates")).json()["items"][0]
    wanted = {"id": MILLS.id, "previousRecordCount": 120, "addedColumns": ["year"], "removedColumns": ["name"]}
    assert {key: latest[key] for key in wanted} == wanted
    assert latest["time"] == (await client.get(f"/api/distributions/{MILLS.id}")).json()["updatedAt"]
    assert [refusal(await client.get(f"/api/updates?{query}")) for query in ("cursor=x", "sort=url")] == [400, 400]


async def test_the_stream_gives_updates_only_when_asked_and_resumes_by_id(bus, client):
    await update_thrice(bus)
    async with (
        streaming(client, events="update", after=0) as whole,
        streaming(client, {"Last-Event-ID": "2"}, events="update") as resumed,
        streaming(client, events="update", after=0, publisher="Works") as filtered,
        streaming(client) as unasked,
    ):
        await happen(bus, *version(ROADS, 3, 12), probed(MILLS, "not-found", grace_s=0))
        assert [one["recordCount"] for one in await whole.changes(4)] == [120, 11, 3, 12]
        assert (await resumed.sequences(2), await filtered.sequences(2)) == ([3, 4], [2, 4])
        assert {event["type"] for _, event in await events(unasked, 3)} == {"disthealth.usability.changed.v1"}


async def test_a_stream_of_both_kinds_misses_and_repeats_nothing_wherever_it_is_resumed(bus, client):
    def names(found):
        return sorted((event["type"], event["data"]["sequence"]) for _, event in found)

    both = {"events": ["usability", "update"]}
    await update_thrice(bus)
    async with streaming(client, {"Last-Event-ID": "0-0"}, **both) as stream:
        heard = await events(stream, 13)
    assert (len(set(names(heard))), heard[-1][0]) == (13, "10-3")
    for place in (0, 5, 11):
        async with streaming(client, {"Last-Event-ID": heard[place][0]}, **both) as stream:
            assert names(await events(stream, 12 - place)) == names(heard[place + 1 :])
    for after, rest in ((0, heard), (heard[5][0], heard[6:])):
        async with streaming(client, after=after, **both) as stream:
            assert names(await events(stream, len(rest))) == names(rest)
    assert refusal(await client.get("/api/changes/stream", params=both | {"after": 3})) == 400
    assert refusal(await client.get("/api/changes/stream", params=both, headers={"Last-Event-ID": "3"})) == 400


async def test_the_feed_has_updates_only_when_asked(bus, client):
    async def entries(query):
        feed = ElementTree.fromstring((await client.get(f"/feed.atom?{query}")).content)
        return [(one.findtext("{*}title"), one.findtext("{*}content")) for one in feed.findall("{*}entry")]

    await update_thrice(bus)
    await happen(bus, probed(ROADS, "not-found", grace_s=0))
    assert [title for title, _ in await entries("")] == ["Cannot be used: Roads"]
    mixed = await entries("events=usability&events=update&limit=3")
    assert [title for title, _ in mixed] == ["Cannot be used: Roads", "Updated: Mills", "Updated: Roads"]
    latest, _ = await entries("events=update&publisher=Museum")
    assert latest[1].endswith("3 records, from 120. Added: year. Removed: name.")
