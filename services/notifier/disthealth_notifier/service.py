"""The notifier on the bus."""

import asyncio

from disthealth_core.bus.connection import Bus
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.http.web import Web
from disthealth_core.messages.jobs import Heartbeat
from disthealth_notifier.settings import NotifierSettings
from disthealth_notifier.webhooks.sender import post_to_webhooks


async def run(bus: Bus, web: Web, settings: NotifierSettings) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(beat(bus, lambda: Heartbeat(service="notifier", instance=instance_name())))
        group.create_task(post_to_webhooks(bus, web, settings.links))
