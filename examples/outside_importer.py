"""An outside importer: load one monitored dump with rdflib, and report how that went.

Usage: python outside_importer.py URL [NATS_URL]
"""

import asyncio
import sys
from urllib.request import urlopen

import rdflib

from disthealth.client import connect
from disthealth.documents import ImportOutcome


def load(url: str, media_type: str | None, fingerprint: str | None) -> ImportOutcome:
    about = {"url": url, "media_type": media_type, "fingerprint": fingerprint}
    try:
        with urlopen(url, timeout=60) as response:
            data = response.read()
    except OSError as error:
        # A download that fails says nothing about the file.
        return ImportOutcome(**about, outcome="aborted", error=str(error))
    try:
        graph = rdflib.Graph().parse(data=data, format=media_type, publicID=url)
    except (SyntaxError, rdflib.exceptions.ParserError) as error:
        return ImportOutcome(**about, outcome="failed", error=str(error))
    return ImportOutcome(**about, outcome="successful", triple_count=len(graph))


async def main(url: str, nats: str = "nats://127.0.0.1:4222") -> None:
    async with connect(nats) as client:
        for status in await client.status(url):
            if status.kind == "rdf" and status.reachability and status.reachability.fingerprint:
                # Taken before the download: if the file changes meanwhile, the verdict goes stale at the next probe.
                outcome = await asyncio.to_thread(load, status.url, status.media_type, status.reachability.fingerprint)
                await client.report_import(outcome)
                print(outcome.outcome)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
