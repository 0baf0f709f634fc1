"""Import outcomes from any importer, on a real broker."""

import json

import pytest

from disthealth.client import connect
from disthealth.documents import ImportOutcome
from disthealth.errors import BusError
from disthealth_core.bus import names
from disthealth_core.bus.aside import list_set_aside
from disthealth_core.bus.log import append, last_position, store
from disthealth_importer_listener import service as listener
from disthealth_rollup import service as rollup
from tests.support.events import NT, declaration, probed, registered
from tests.support.services import running
from tests.support.waiting import free_port, soon

URL = "http://127.0.0.1/dump"
DECLARED = [
    declaration(URL),
    declaration(URL, media_type="text/turtle"),
    declaration(URL, media_type="text/csv", kind="other"),
]


@pytest.fixture
async def client(broker, bus, tmp_path):
    for declared in DECLARED:
        await append(bus, registered(declared))
        await append(bus, probed(declared))
    async with running(rollup.run(bus, tmp_path / "snapshot")), connect(broker.url) as connected:
        yield connected


async def labels(client):
    return {status.media_type: status.label for status in await client.status(URL)}


def failure(**fields):
    return ImportOutcome(**{"url": URL, "fingerprint": "v1", "outcome": "failed", "error": "line 9", **fields})


@pytest.mark.parametrize(("media_type", "turtle"), [(None, "invalid"), ("Application/N-Triples+gzip", "reachable")])
async def test_an_outcome_applies_to_its_type_or_else_to_all_rdf_at_the_url(bus, client, media_type, turtle):
    async with running(listener.run(bus)):
        await client.report_import(failure(media_type=media_type))
        await soon(lambda: labels(client), {NT: "invalid", "text/turtle": turtle, "text/csv": "reachable"})


async def test_an_outside_importers_message_shows_no_key_and_no_mail_address(bus, client):
    async with running(listener.run(bus)):
        await client.report_import(failure(error=f"Line 9 of {URL}?api_key=hunter2 has jane@city.example"))
        await soon(lambda: labels(client), {NT: "invalid", "text/turtle": "invalid", "text/csv": "reachable"})
    assert {one.message for one in await client.status(URL)} == {None, f"Line 9 of {URL}?api_key=*** has ***@***"}


async def test_a_fingerprint_without_a_date_counts_until_the_etag_changes(bus, client):
    async def label():
        return (await labels(client))[NT]

    await append(bus, probed(DECLARED[0], fingerprint="|88|etag:a", valid=True))
    await soon(label, "usable")
    async with running(listener.run(bus)):
        await client.report_import(failure(media_type=NT, fingerprint="|88"))
        await soon(label, "invalid")
    await append(bus, probed(DECLARED[0], fingerprint="|88|etag:b", valid=True))
    await soon(label, "usable")


async def test_outcomes_wait_for_a_listener_that_is_down_and_keep_their_order(bus, client):
    for _ in range(10):
        await client.report_import(failure(media_type=NT))
        await client.report_import(failure(media_type=NT, outcome="successful", triple_count=5))
    async with running(listener.run(bus)):
        await soon(lambda: last_position(bus, names.CHANGES), 23)
    heard = [change.data.current.state async for change in client.changes(start=4, follow=False)]
    assert heard == ["unusable", "usable"] * 10


async def test_what_cannot_be_used_is_set_aside_with_its_reason_and_holds_up_nothing(bus, client):
    sound = {"url": URL, "fingerprint": "v1", "outcome": "failed"}
    odd = {
        "malformed": rb'{"url": "http:\/\/me:hunter2@127.0.0.1\/dump", oops',
        "enum value 'fine'": json.dumps(sound | {"outcome": "fine"}).encode(),
        "`fingerprint`": json.dumps(sound | {"fingerprint": None}).encode(),
        "unknown URL: http://127.0.0.1/other": json.dumps(
            sound | {"url": "http://me:hunter2@127.0.0.1/other"}
        ).encode(),
        "type text/n3": json.dumps(sound | {"mediaType": "text/n3"}).encode(),
    }
    async with running(listener.run(bus)):
        for payload in odd.values():
            await store(bus, names.IMPORT_OUTCOME, payload)
        await client.report_import(failure())
        await soon(lambda: last_position(bus, names.CHANGES), 5)
    notes = await list_set_aside(bus)
    assert [reason in note.reason for reason, note in zip(odd, notes, strict=True)] == [True] * len(odd)
    assert "hunter2" not in repr(notes)


async def test_the_listener_makes_its_durable_anew_when_it_is_deleted(bus, client):
    async with running(listener.run(bus)):
        await client.report_import(failure(media_type=NT))
        await soon(lambda: last_position(bus, names.CHANGES), 4)
        await bus.jetstream.delete_consumer(names.IMPORTS, "importer-listener")
        await client.report_import(failure(media_type="text/turtle"))
        await soon(lambda: last_position(bus, names.CHANGES), 5)


async def test_a_subscriber_misses_nothing_when_the_broker_is_killed(broker, bus, client):
    changes = client.changes(start=3)
    first = await anext(changes)
    broker.stop()
    broker.start()
    await append(bus, probed(DECLARED[0], "blocked"))
    assert (first.data.sequence, (await anext(changes)).data.sequence) == (3, 4)
    await changes.aclose()


async def test_connecting_to_nothing_says_so():
    with pytest.raises(BusError, match="nothing listens there"):
        async with connect(f"nats://me:hunter2@127.0.0.1:{free_port()}"):
            pass
