"""Anybody can connect, and that must cost neither the other clients nor the monitoring anything."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth_gateway import server
from disthealth_gateway.capacity import Capacity, client_at
from tests.integration.gateway.harness import metric, refusal, serving, streaming
from tests.support.waiting import soon


@given(st.integers(8, 10**7))
def test_half_of_the_descriptors_stay_free_and_streams_leave_room_for_requests(free):
    capacity = Capacity.within(free)
    assert 0 < capacity.streams_per_client < capacity.streams < capacity.connections <= free // 2


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("2001:db8::1", "2001:db8::ffff:2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("::ffff:192.0.2.1", "192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
    ],
)
def test_a_client_is_an_ipv4_address_or_an_ipv6_network(one, other, is_same):
    assert (client_at(one) == client_at(other)) is is_same


async def test_streams_are_limited_for_each_client_and_in_all(bus, rollup, monkeypatch):
    monkeypatch.setattr(Capacity, "of_this_process", lambda: Capacity(20, 3, 2))
    first, second = ({"X-Forwarded-For": f"192.0.2.{n}"} for n in (1, 2))
    async with serving(bus) as client:
        async with streaming(client, first), streaming(client, first), streaming(client, second):
            answers = [await client.get("/api/changes/stream", headers=who) for who in (first, second)]
            assert [(refusal(one), one.headers["connection"]) for one in answers] == [(429, "close"), (503, "close")]
        await soon(lambda: metric(client, "open_streams"), 0)
        async with streaming(client, first):
            assert await metric(client, "open_streams") == 1


async def test_a_flood_of_silent_connections_loses_its_oldest_and_shuts_nobody_out(bus, rollup, monkeypatch):
    monkeypatch.setattr(Capacity, "of_this_process", lambda: Capacity(8, 4, 2))
    async with serving(bus) as client, streaming(client), AsyncExitStack() as stack:
        readers = []
        for _ in range(30):
            reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
            stack.callback(writer.close)
            readers.append(reader)
        assert (await client.get("/api/about")).status_code == 200
        assert (await readers[0].read()).startswith(b"HTTP/1.1 503")
        dropped = await asyncio.wait_for(asyncio.gather(*(reader.read() for reader in readers[:24])), 10)
        assert (len(dropped), [reader.at_eof() for reader in readers[24:]]) == (24, [False] * 6)
        assert (await client.get("/api/changes")).status_code == 200


async def test_blank_lines_do_not_keep_an_idle_connection_open(bus, monkeypatch):
    async with serving(bus) as client:
        reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
        writer.write(b"HEAD /api/about HTTP/1.1\r\n\r\n")
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        monkeypatch.setattr(server, "HEAD_S", 0.05)
        writer.write(b"\r\n")
        assert await asyncio.wait_for(reader.read(), 20) == b""
        writer.close()
