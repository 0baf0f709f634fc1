"""A real notifier and rollup on a real broker. The hosts and their probes are made up, so no URL is requested."""

import asyncio
import json
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from disthealth_core.bus import asking, names
from disthealth_core.bus.log import append, last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.events import Withdrawal, encode
from disthealth_core.messages.health import SystemHealth
from disthealth_core.messages.incidents import Timing
from disthealth_core.messages.jobs import Findings, HostDown, OpenIncident
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.records.incidents import IncidentList
from disthealth_core.settings import WebSettings
from disthealth_core.urls import host_of
from disthealth_notifier import service
from disthealth_notifier.channels import Channels, Links
from disthealth_notifier.notices.sender import PLACES
from disthealth_notifier.notices.targets import targets_at
from disthealth_scheduler.plan import HOST_FAILURES
from tests.support.events import DAY_S, declaration, probed, registered, withdrawn
from tests.support.services import running
from tests.support.site import Page, Site
from tests.support.waiting import soon

QUICK = Timing(interval_s=1.0, grace_s=7 * DAY_S, least_step_s=0.1)


class Register:
    """Stands in for the scheduler. Only a test probes, and a host is down when all of its three or more links are."""

    def __init__(self, bus):
        self.bus, self.grace_s = bus, 7 * DAY_S
        self.declared, self.outcomes, self.outage = {}, {}, None

    async def add(self, host, size, **fields):
        links = [declaration(f"http://{host}/{number}", **fields) for number in range(size)]
        self.declared |= {link.id: link for link in links}
        await self.log(*map(registered, links))
        await self.probe(links)
        return links

    async def succeed(self, links, mark):
        """Each gets a successor under a new URL. Gives those, and the withdrawals that are still to be logged."""
        new = [replace(link, url=f"{link.url.partition('?')[0]}?v={mark}", succeeds=link.id) for link in links]
        self.declared |= {link.id: link for link in new}
        await self.log(*map(registered, new))
        return new, [
            replace(withdrawn(old), data=Withdrawal(source=old.source, successor=link.id))
            for old, link in zip(links, new, strict=True)
        ]

    def answer(self, links, outcome):
        self.outcomes |= {link.id: outcome for link in links}

    async def probe(self, links, outcome=None, **seen):
        if outcome:
            self.answer(links, outcome)
        outcomes = ((link, self.outcomes.get(link.id, "ok")) for link in links)
        await self.log(*(probed(link, ending, grace_s=self.grace_s, **seen) for link, ending in outcomes))

    async def log(self, *events):
        """Returns when the rollup has read them."""
        await asyncio.gather(*(append(self.bus, event) for event in events))
        await asking.ask(self.bus, Search(at_least=await last_position(self.bus, names.EVENTS), limit=1), StatusPage)

    async def incidents(self):
        found = (await IncidentList().newest(self.bus)).items
        return [(one.host or one.kind, one.affected, "closed" if one.closed_at else "open") for one in found]

    @asynccontextmanager
    async def scheduling(self):
        async def on_question(request):
            incidents, by_host = msgspec.json.decode(request.data, type=dict[str, OpenIncident]), defaultdict(list)
            for key, link in self.declared.items():
                by_host[host_of(link.url)].append(self.outcomes.get(key, "ok"))
            dead = {host: ends for host, ends in by_host.items() if set(ends) <= HOST_FAILURES and len(ends) > 2}
            down = (HostDown(host=h, affected=len(ends), outcome=ends[0], message="Down.") for h, ends in dead.items())
            findings = Findings(
                down=() if self.outage else tuple(down),
                well=tuple((host, None) for host in incidents.keys() - dead.keys()),
                outage=self.outage,
                reachable=len(self.declared),
                position=await last_position(self.bus, names.EVENTS),
            )
            await request.respond(encode(findings))

        subscription = await self.bus.nats.subscribe(names.FINDINGS, cb=on_question)
        yield
        await subscription.unsubscribe()


class Chat(Site):
    """Takes Apprise's json:// notices."""

    def __init__(self):
        super().__init__({"*": self._take})
        self.is_down, self.notices = False, []
        self.target = f"json://127.0.0.1:{self.server_port}/secret-path"

    def _take(self, asked):
        if not self.is_down:
            self.notices.append(json.loads(asked.body))
        return Page(status=503 if self.is_down else 200)

    def titles(self):
        return [notice["title"] for notice in self.notices]


@asynccontextmanager
async def notifying(bus, *chats, health=SystemHealth, timing=QUICK, digest_interval_s=3600.0, **more):
    settings = Channels(
        links=Links("https://health.example"),
        timing=timing,
        digest_interval_s=digest_interval_s,
        targets=targets_at(chat.target for chat in chats),
        **more,
    )

    async def has_its_places():
        """A new target hears only of what is logged from then on."""
        return (await PLACES.all(bus)).keys() >= {target.key for target in settings.targets}

    with TemporaryDirectory() as folder:
        async with (
            Web(WebSettings(allow_private=True)) as web,
            running(service.run(bus, web, settings, health, Path(folder))),
        ):
            await soon(has_its_places)
            yield
