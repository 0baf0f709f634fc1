"""Starts the notifier."""

import asyncio
import logging

from disthealth_cli.up.wiring import Options, Wiring
from disthealth_core.http.web import Web
from disthealth_notifier import service

log = logging.getLogger("disthealth.notifier")


def check(options: Options) -> None:
    options.notices.settings(options.monitor, options.gateway, options.web)


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    settings = options.notices.settings(options.monitor, options.gateway, options.web)
    if settings.mail and not options.notices.public_url:
        log.warning(
            "Mail links to %s, also for unsubscribing. If publishers cannot reach that, give --public-url.",
            settings.links.public_url,
        )
    watch = wiring.health_watch()
    async with Web(wiring.web_settings()) as web, asyncio.TaskGroup() as group:
        group.create_task(watch.run())
        await service.run(wiring.bus, web, settings, watch.health, wiring.folder.path)
