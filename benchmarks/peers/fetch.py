"""Bare aiohttp reading the start of each URL in a list of [url, media type], and judging nothing."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
import uvloop

SLICE_BYTES = 256 * 1024


async def main(urls: list[str], concurrency: int) -> None:
    async def work() -> int:
        answered = 0
        for url in remaining:
            async with session.get(url) as response:
                size = 0
                while size < SLICE_BYTES and (chunk := await response.content.readany()):
                    size += len(chunk)
                answered += response.ok
        return answered

    remaining = iter(urls)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        print(sum(await asyncio.gather(*(work() for _ in range(concurrency)))))


uvloop.run(main([url for url, _ in json.loads(Path(sys.argv[1]).read_text())], int(sys.argv[2])))
