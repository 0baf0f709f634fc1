"""A large host dies in a large register: how many notices it gives, and what finding and telling that weighs.

Every service is real and runs in its own process. The hosts, the chat service and the mail server are on loopback.
The register's first probes are made up, to save the time that they would take.
"""

import asyncio
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import psutil
import uvloop
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from msgspec.structs import replace

from benchmarks.measure import Scales, show
from benchmarks.tools import DISTHEALTH
from disthealth.documents import Dataset
from disthealth_cli.up.services import needed
from disthealth_core.bus import asking, names, streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.log import append, last_position
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import encode
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.records.contacts import store_contacts
from disthealth_core.records.incidents import IncidentList
from disthealth_core.records.mail import LAST_MAILS
from disthealth_core.settings import Address
from tests.support.broker import Broker
from tests.support.events import NT, declaration, probed, registered
from tests.support.site import Page, Site
from tests.support.waiting import free_port, soon

SIZE, ON_DEAD_HOST, OTHER_HOSTS, PUBLISHERS = 100_000, 15_000, 8, 500
# With the default of a day, closing an incident would take six minutes.
INTERVAL_S = 3600
_WELL, _DOWN = Page(b"<urn:a> <urn:b> <urn:c> .\n", NT), Page(status=503)
_AT_ONCE = 1000


def dead_host(_: int, size: int = SIZE, on_dead_host: int = ON_DEAD_HOST) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        broker = stack.enter_context(Broker(Path(folder, "nats")))
        dying, chat, *others = (stack.enter_context(Site({"*": _WELL})) for _ in range(2 + OTHER_HOSTS))
        smtp = Controller(Sink(), hostname="127.0.0.1", port=free_port())
        smtp.start()
        stack.callback(smtp.stop)
        links = [
            _declared(dying if number < on_dead_host else others[number % OTHER_HOSTS], number, size)
            for number in range(size)
        ]
        options = [
            *("--nats", broker.url, "--data-dir", folder, "--port", str(free_port())),
            *("--interval", f"{INTERVAL_S}s", "--no-deep", "--allow-private", "--digest-interval", "20s"),
            *("--notify", f"json://127.0.0.1:{chat.server_port}/", "--mail-publishers"),
            *("--smtp", f"smtp://127.0.0.1:{smtp.port}", "--mail-from", "register@example.org"),
        ]

        def start(service: str) -> int:
            return stack.enter_context(_running([DISTHEALTH, "run", service, *options]))

        uvloop.run(_outage(broker.url, links, on_dead_host, dying, chat, start))


async def _outage(
    url: str, links: list[Declaration], on_dead_host: int, dying: Site, chat: Site, start: Callable[[str], int]
) -> None:
    async with connected(Address(url=url), patience_s=10) as bus:

        async def failing() -> int | None:
            return (await asking.ask(bus, Search(failing=True, limit=1), StatusPage, 60)).total

        async def mailed() -> int:
            return sum(len(last.failing) for last in (await LAST_MAILS.all(bus)).values())

        await _fill(bus, links)
        start("rollup")
        await asking.ask(bus, Search(limit=1, at_least=await last_position(bus, names.EVENTS)), StatusPage, 600)
        pids = {service: start(service) for service in needed(deep=False) if service != "rollup"}
        with Scales(pids["notifier"]) as notifier, Scales(pids["scheduler"]) as scheduler:
            await soon(lambda: len(dying.asked) > 20, within_s=300)
            dying.pages["*"], died_at, asked = _DOWN, time.monotonic(), len(dying.asked)
            await soon(lambda: len(chat.asked), 1, 300)
            noticed_s, requests = time.monotonic() - died_at, len(dying.asked) - asked
            # As a whole interval would: every one of its distributions fails, and its publishers are mailed.
            for first in range(0, on_dead_host, _AT_ONCE):
                ids = tuple(link.id for link in links[first : min(first + _AT_ONCE, on_dead_host)])
                await bus.nats.request(names.RECHECK, encode(Recheck(ids=ids, thorough=False)), 30)
            await soon(failing, on_dead_host, 600)
            await soon(mailed, on_dead_host, 300)
            dying.pages["*"] = _WELL
            await soon(lambda: len(chat.asked) >= 2, within_s=300)
            # Longer than a digest interval, so that any further notice would have come.
            await asyncio.sleep(25)
            processor_s = sum(psutil.Process(pids["notifier"]).cpu_times()[:2])
        incidents = (await IncidentList().newest(bus)).items
    show(
        f"a dead host of {on_dead_host:,} among {len(links):,} distributions",
        f"notices: {[json.loads(asked.body)['title'] for asked in chat.asked]}",
        f"incidents' counts: {[incident.affected for incident in incidents]}",
        f"the first after {noticed_s:.1f} s and {requests} requests to the host",
        f"the notifier took at most {notifier.largest_mb:.0f} MB, and {processor_s:.1f} s of processor time",
        f"the scheduler took at most {scheduler.largest_mb:.0f} MB",
    )


async def _fill(bus: Bus, links: list[Declaration]) -> None:
    await streams.declare(bus)
    contacts = ((link.id, f"data@{link.datasets[0].publisher}.example", "") for link in links)
    await store_contacts(bus, links[0].source, sorted(contacts))
    # The scheduler leaves a distribution alone for this long after a probe.
    rested = timedelta(seconds=INTERVAL_S / 24)
    for first in range(0, len(links), _AT_ONCE):
        some = links[first : first + _AT_ONCE]
        await append(bus, *map(registered, some))
        probes = (probed(link, valid=True) for link in some)
        await append(bus, *(replace(event, time=event.time - rested) for event in probes))


def _declared(site: Site, number: int, size: int) -> Declaration:
    publisher = f"museum{number * PUBLISHERS // size}"
    dataset = Dataset(iri=f"urn:dataset:{number // 6}", title=f"Maps, part {number // 6}", publisher=publisher)
    return declaration(f"{site.url}/files/collection/{number}/dump.nt", datasets=(dataset,))


@contextmanager
def _running(command: list[str]) -> Iterator[int]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()
