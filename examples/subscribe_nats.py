"""Print what becomes unusable, with a plain NATS client: subscribe_nats.py [NATS URL]"""

import asyncio
import json
import sys

import nats


async def main(url: str = "nats://127.0.0.1:4222") -> None:
    bus = await nats.connect(url, max_reconnect_attempts=-1)
    # The broker remembers a durable consumer's place, so a restart goes on where it stopped.
    changes = await bus.jetstream().subscribe("disthealth.usability.unusable.*", durable="my-alerts")
    async for message in changes.messages:
        data = json.loads(message.data)["data"]
        print(data["sequence"], data["current"]["state"], data["url"], flush=True)
        await message.ack()


asyncio.run(main(*sys.argv[1:]))
