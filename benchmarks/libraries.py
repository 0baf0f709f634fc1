"""What is gained where httpx, rdflib and FastStream are bypassed."""

import sys
import tempfile
from functools import partial

import uvloop

from benchmarks import corpus, nginx, synthetic
from benchmarks.measure import alternating, show, timed
from benchmarks.probing import CONCURRENCY, REGISTER
from benchmarks.tools import HERE
from tests.support.broker import Broker

_URLS, _TRIPLES = REGISTER // 10, 100_000


def bypasses(runs: int) -> None:
    def compare(work: str, count: int, commands: dict[str, tuple[object, ...]]) -> None:
        contenders = {
            name: partial(
                timed, [sys.executable, str(HERE / "peers" / str(script)), *map(str, rest)], lambda n: int(n) == count
            )
            for name, (script, *rest) in commands.items()
        }
        (used, quick), (bypassed, slow) = alternating(contenders, runs).items()
        show(work, f"{used} {quick}", f"{bypassed} {slow}", f"{slow.seconds / quick.seconds:.1f}x")

    with nginx.serving() as port:
        urls = (corpus.catalogue(_URLS, port)[1], CONCURRENCY)
        fetching = {"aiohttp": ("fetch.py", *urls), "httpx": ("bypassed.py", "fetch_with_httpx", *urls)}
        compare(f"the starts of {_URLS:,} files", _URLS, fetching)
    dump = corpus.dump(_TRIPLES, "ttl")
    rewriting = {name: ("bypassed.py", f"rewrite_with_{name}", dump) for name in ("pyoxigraph", "rdflib")}
    compare(f"reading and writing {_TRIPLES:,} triples", _TRIPLES, rewriting)
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        events = uvloop.run(synthetic.fill(broker.url, _URLS, rounds=29))
        faststream = ("bypassed.py", "read_with_faststream", broker.url, events)
        compare(f"reading {events:,} events", events, {"nats-py": ("read.py", broker.url), "FastStream": faststream})
