"""The notifier on the bus. Any number may run: each can raise an alarm, and the one with the lease does the rest."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import until_restored
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.lease import Lease
from disthealth_core.http.web import Web
from disthealth_core.messages.health import SystemHealth
from disthealth_core.messages.jobs import Heartbeat
from disthealth_notifier.channels import Channels
from disthealth_notifier.incidents import conditions
from disthealth_notifier.incidents.book import IncidentBook
from disthealth_notifier.notices.alarm import raise_alarms
from disthealth_notifier.notices.sender import NoticeSender, take_places
from disthealth_notifier.webhooks import post_to_webhooks


async def run(bus: Bus, web: Web, settings: Channels, health: Callable[[], SystemHealth], folder: Path) -> None:
    await _Notifier(bus, web, settings, health).run(folder)


class _Notifier:
    def __init__(self, bus: Bus, web: Web, settings: Channels, health: Callable[[], SystemHealth]) -> None:
        self._web = web
        self._bus, self._settings, self._health, self._timing = bus, settings, health, settings.timing
        self._lease, self._book = Lease(bus, "notifier"), IncidentBook(bus)

    async def run(self, folder: Path) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(beat(self._bus, lambda: Heartbeat(service="notifier", instance=instance_name())))
            for target in self._settings.targets:
                group.create_task(raise_alarms(target, self._health, self._book, folder))
            await self._lease.run(self._lead)

    async def _lead(self) -> None:
        bus, settings, lease = self._bus, self._settings, self._lease
        # Until then a place would lie beyond the end of its stream, and be moved back.
        await until_restored(bus)
        # Before any incident can open, so that a new target hears of the first.
        places = await take_places(bus.patient, settings.targets)
        await persistently("read the incidents", self._book.refresh)
        findings = conditions.FindingsWatch(bus, self._book)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._record_conditions(findings))
            group.create_task(post_to_webhooks(bus, self._web, settings.links, lambda: lease.held))
            for target in settings.targets:
                sender = NoticeSender(bus, settings, target, places[target.key], findings.settled, lambda: lease.held)
                group.create_task(sender.send_incidents())
                group.create_task(sender.send_digests())
            if settings.mail:
                # Late, since the templates take memory that most systems need not spend.
                from disthealth_notifier.mail.rounds import MailRounds

                rounds = MailRounds(bus, settings, settings.mail, lambda: lease.held and not findings.is_offline)
                group.create_task(rounds.run())

    async def _record_conditions(self, findings: conditions.FindingsWatch) -> None:
        sources, health = conditions.SourceWatch(self._bus, self._book, findings, self._timing), self._health
        record = partial(conditions.keep_recorded, self._book, self._timing)

        def no_progress() -> conditions.Present:
            return conditions.no_progress(health(), is_offline=findings.is_offline)

        async with asyncio.TaskGroup() as group:
            group.create_task(findings.run())
            group.create_task(sources.run())
            group.create_task(record("source", sources.look))
            group.create_task(record("offline", findings.own_outage))
            group.create_task(record("storage", lambda: conditions.storage_running_out(health())))
            group.create_task(record("stalled", no_progress, conditions.STALLED_AFTER_S))
