"""Print each change of usability with the Python client: subscribe.py [NATS URL] [FIRST SEQUENCE]"""

import asyncio
import sys

from disthealth.client import connect


async def main(url: str = "nats://127.0.0.1:4222", start: str = "1") -> None:
    async with connect(url) as client:
        async for change in client.changes(start=int(start)):
            data = change.data
            print(data.sequence, data.current.state if data.current else "withdrawn", data.url, flush=True)


asyncio.run(main(*sys.argv[1:]))
