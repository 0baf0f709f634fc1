"""The libraries that disthealth bypasses, each doing the work of the peer that it is timed beside."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop


async def fetch_with_httpx(listed: str, concurrency: str) -> int:
    import httpx

    async def work() -> int:
        answered = 0
        for url in remaining:
            async with client.stream("GET", url) as response:
                async for _ in response.aiter_raw():
                    if response.num_bytes_downloaded >= 256 * 1024:
                        break
                answered += response.is_success
        return answered

    remaining = (url for url, _ in json.loads(Path(listed).read_text()))
    async with httpx.AsyncClient(trust_env=False) as client:
        return sum(await asyncio.gather(*(work() for _ in range(int(concurrency)))))


async def rewrite_with_rdflib(path: str) -> int:
    from rdflib import Graph

    graph = Graph().parse(path)
    graph.serialize(format="turtle")
    return len(graph)


async def rewrite_with_pyoxigraph(path: str) -> int:
    from pyoxigraph import RdfFormat, parse, serialize

    quads = list(parse(path=path))
    serialize(quads, format=RdfFormat.TURTLE)
    return len(quads)


async def read_with_faststream(url: str, events: str) -> int:
    from faststream import AckPolicy
    from faststream.nats import JStream, NatsBroker, PullSub

    from disthealth_core.bus import names
    from disthealth_core.messages.events import decode_event

    async def undecoded(message):
        return message.body

    broker, seen, done = NatsBroker(url, logger=None, apply_types=False, serializer=None), 0, asyncio.Event()
    stream, pull = JStream(names.EVENTS, declare=False), PullSub(1000)

    @broker.subscriber(f"{names.EVENT}.>", stream=stream, pull_sub=pull, decoder=undecoded, ack_policy=AckPolicy.ACK)
    async def take(payload):
        nonlocal seen
        decode_event(payload)
        if (seen := seen + 1) == int(events):
            done.set()

    await broker.start()
    await done.wait()
    await broker.stop()
    return seen


print(uvloop.run(globals()[sys.argv[1]](*sys.argv[2:])))
