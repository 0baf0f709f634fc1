"""Server-sent changes: nothing missed, nothing repeated, whatever happens to the client or the broker."""

import asyncio
import shutil
import socket
from contextlib import AsyncExitStack

import httpx
import pytest
from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_core import subscriptions as feed
from disthealth_core.bus import names
from disthealth_core.bus.log import call, store
from disthealth_core.messages.events import encode
from disthealth_gateway import server
from disthealth_rollup.fold.ledger import Ledger
from tests.integration.gateway.harness import DUMP, flap, happen, metric, refusal, serving, streaming
from tests.support.events import declaration, probed, registered, withdrawn
from tests.support.waiting import soon


async def publish(bus, sequences, message=None):
    """Changes without a rollup."""
    ledger = Ledger()
    ledger.apply(1, registered(DUMP))
    (model,) = ledger.apply(2, probed(DUMP))
    for sequence in sequences:
        change = replace(model, id=str(sequence), data=replace(model.data, sequence=sequence, message=message))
        await store(bus, names.published_subject(change), encode(change))


async def test_it_starts_now_or_resumes_and_goes_live(bus, client):
    await flap(bus, 3)
    async with (
        streaming(client) as fresh,
        streaming(client, after=0) as whole,
        streaming(client, {"Last-Event-ID": "2"}, after=0) as resumed,
        streaming(client, after=999) as beyond,
    ):
        await flap(bus, 2, start=3)
        assert await whole.sequences(5) == [1, 2, 3, 4, 5]
        assert await resumed.sequences(3) == [3, 4, 5]
        assert await fresh.sequences(2) == await beyond.sequences(2) == [4, 5]
    assert refusal(await client.get("/api/changes/stream", headers={"Last-Event-ID": "x"})) == 400


async def test_a_client_that_heard_no_change_still_knows_where_to_resume(bus, client):
    await flap(bus, 3)
    async with streaming(client) as stream:
        assert await anext(stream.response.aiter_raw()) == b"retry: 1000\nid: 3\n\n"


async def test_a_heartbeat_comes_only_when_asked_for_and_while_changes_would_be_heard(broker, bus, monkeypatch):
    monkeypatch.setattr(feed, "NUDGE_S", 0.05)
    beat = b'event: heartbeat\ndata: {"sequence":0}\n\n'
    async with serving(bus) as client, streaming(client, heartbeat=True) as asked, streaming(client) as plain:
        chunks, plain_chunks = asked.response.aiter_raw(), plain.response.aiter_raw()
        assert (await anext(chunks)).startswith(b"retry: 1000\nid: 0\n" + beat)
        while beat not in await anext(chunks):
            assert b"data" not in await anext(plain_chunks)
        monkeypatch.setattr(feed, "_CURRENT_S", 0.1)
        broker.stop()
        while beat in await anext(chunks):
            assert b"data" not in await anext(plain_chunks)
        await chunks.aclose()
        await plain_chunks.aclose()
        broker.start()


async def test_a_client_far_behind_is_served_from_the_log_while_more_arrives(bus, monkeypatch):
    monkeypatch.setattr(feed, "KEPT", 5)
    monkeypatch.setattr(feed, "PAGE", 7)
    await publish(bus, range(1, 101))
    async with serving(bus) as client, streaming(client, after=3) as stream:
        await publish(bus, range(101, 301))
        assert await stream.sequences(297) == list(range(4, 301))


async def test_filters_hold_also_for_a_withdrawal(bus, client):
    ours = declaration("http://a.example.org/1", datasets=(Dataset(iri="urn:ours", publisher="Museum"),))
    theirs = declaration("http://b.example.org/2", datasets=(Dataset(iri="urn:theirs"),))
    await flap(bus, 2, declared=theirs)
    await flap(bus, 2, declared=ours)
    await happen(bus, withdrawn(theirs), withdrawn(ours))
    for filters, wanted in [
        ({"url": "HTTP://A.example.org/1#part"}, [3, 4, 6]),
        ({"dataset": "urn:ours"}, [3, 4, 6]),
        ({"host": "a.example.org"}, [3, 4, 6]),
        ({"state": "unusable"}, [2, 4]),
        ({"state": "withdrawn", "publisher": "Museum"}, [6]),
    ]:
        async with streaming(client, after=0, **filters) as stream:
            assert await stream.sequences(len(wanted)) == wanted


async def test_changes_can_be_polled(bus, client):
    await flap(bus, 5)
    for query, wanted in {"limit=2": ["4", "5"], "after=1&limit=2": ["2", "3"], "after=5": [], "after=9": []}.items():
        assert [change["id"] for change in (await client.get(f"/api/changes?{query}")).json()["items"]] == wanted


async def test_one_subscription_feeds_every_client(bus, client):
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(streaming(client)) for _ in range(30)]
        await flap(bus, 1)
        assert [await stream.sequences(1) for stream in streams] == [[1]] * 30
        assert (await call(bus, f"STREAM.INFO.{names.CHANGES}"))["state"]["consumer_count"] == 1
    await soon(lambda: metric(client, "open_streams"), 0)


async def test_a_client_that_does_not_read_is_dropped_and_delays_nobody(bus, monkeypatch):
    monkeypatch.setattr(server, "STALLED_S", 0.5)
    async with serving(bus) as client:
        with socket.socket() as deaf:
            deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            deaf.connect(("127.0.0.1", client.base_url.port))
            deaf.sendall(b"GET /api/changes/stream HTTP/1.1\r\n\r\n")
            await soon(lambda: metric(client, "open_streams"), 1)
            async with streaming(client) as stream:
                heard, _ = await asyncio.gather(stream.sequences(200), publish(bus, range(1, 201), "x" * 50_000))
                assert heard == list(range(1, 201))
                await soon(lambda: metric(client, "open_streams"), 1)


async def test_it_answers_503_while_the_broker_is_down_and_then_goes_on(broker, bus, client):
    async def status(path):
        return (await client.get(path)).status_code

    await flap(bus, 1)
    async with streaming(client, after=0) as stream:
        broker.stop()
        await soon(lambda: bus.nats.is_connected, False)
        for path in ("/api/distributions", "/api/changes/stream", "/badge.svg?url=x", "/healthz"):
            assert refusal(await client.get(path)) == 503
        assert (await status("/"), await metric(client, "bus_connected")) == (200, 0)
        broker.start()
        await flap(bus, 2, start=1)
        assert await stream.sequences(3) == [1, 2, 3]
    await soon(lambda: status("/api/distributions"), 200)


async def test_a_stream_goes_on_after_the_log_lost_its_tail(broker, bus, tmp_path):
    await publish(bus, [1])
    broker.stop()
    shutil.copytree(broker.folder, tmp_path / "earlier")
    broker.start()
    await soon(lambda: bus.nats.is_connected and bus.nats.stats["reconnects"], 1)
    async with serving(bus) as client, streaming(client) as stream:
        await publish(bus, [2, 3, 4])
        assert await stream.sequences(3) == [2, 3, 4]
        broker.stop()
        shutil.rmtree(broker.folder)
        shutil.copytree(tmp_path / "earlier", broker.folder)
        broker.start()
        assert await stream.new_position() == 1
        await publish(bus, [2], "anew")
        assert [change["message"] for change in await stream.changes(1)] == ["anew"]


async def test_stopping_ends_open_streams_and_waiting_requests(bus):
    async with httpx.AsyncClient(verify=False) as outsider, AsyncExitStack() as stack:
        async with serving(bus) as client:
            outsider.base_url = client.base_url
            waiting = asyncio.ensure_future(outsider.get("/api/summary"))  # there is no rollup
            stream = await stack.enter_async_context(streaming(outsider))
        for cut_off in (stream.changes(1), waiting):
            with pytest.raises(httpx.TransportError):
                await cut_off


async def test_head_does_not_hold_a_stream_open(client):
    assert (await client.head("/api/changes/stream")).headers["content-type"].startswith("text/event-stream")
    assert await metric(client, "open_streams") == 0
