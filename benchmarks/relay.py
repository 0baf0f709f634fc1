"""The least that an import outcome's way to a subscriber can cost.

Two processes stand in for the listener and the rollup. They do no work, and only pass the bytes from stream to stream.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from multiprocessing import Process

import nats
import uvloop
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig

from benchmarks.measure import show
from tests.support.broker import Broker

_STREAMS = ("outcomes", "events", "changes")
_ASKING, _PLAIN = b"?" * 300, b"!" * 300


async def _hear(client: Client, stream: str, **options: object) -> nats.js.JetStreamContext.PushSubscription:
    config = ConsumerConfig(ack_policy=AckPolicy.NONE, mem_storage=True)
    return await client.jetstream().subscribe(stream, config=config, manual_ack=True, **options)


async def _relay(url: str, source: str, target: str) -> None:
    client = await nats.connect(url)

    async def forward(message: Msg) -> None:
        if source == "outcomes" and message.data == _ASKING:
            await client.request("lookup", message.data)
        await client.request(target, message.data)

    async def answer(question: Msg) -> None:
        await question.respond(question.data)

    if source == "events":
        await client.subscribe("lookup", cb=answer)
    await _hear(client, source, cb=forward)
    await asyncio.Future()


def _run_relay(url: str, source: str, target: str) -> None:
    uvloop.run(_relay(url, source, target))


async def _declare(url: str) -> None:
    async with await nats.connect(url) as client:
        for stream in _STREAMS:
            await client.jetstream().add_stream(name=stream, subjects=[stream])


async def _measure(url: str) -> list[float]:
    async with await nats.connect(url) as client:
        changes = await _hear(client, "changes")

        async def through(payload: bytes) -> None:
            await client.request("outcomes", payload)
            await changes.next_msg(timeout=20)

        await through(_PLAIN)
        ways = (lambda: client.request("$JS.API.INFO"), lambda: through(_PLAIN), lambda: through(_ASKING))
        took: list[list[float]] = [[] for _ in ways]
        for _ in range(200):
            for way, times in zip(ways, took, strict=True):
                await asyncio.sleep(0.02)
                started = time.perf_counter()
                await way()
                times.append(1000 * (time.perf_counter() - started))
    return [statistics.median(times) for times in took]


def idle_relay(_: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, ExitStack() as running:
        uvloop.run(_declare(broker.url))
        for streams in (_STREAMS[:2], _STREAMS[1:]):
            (relay := Process(target=_run_relay, args=(broker.url, *streams))).start()
            running.callback(relay.kill)
        bare, plain, asking = uvloop.run(_measure(broker.url))
    show(
        "an idle relay through three streams",
        f"{plain:.1f} ms, {plain / bare:.1f}x a bare request",
        f"with a lookup {asking:.1f} ms, {asking / bare:.1f}x",
    )
