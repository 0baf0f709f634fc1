"""A real gateway and rollup in the test's own event loop, fed with made-up events."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx

from disthealth_core.bus import asking, names
from disthealth_core.bus.log import append, last_position
from disthealth_core.health.watch import HealthWatch
from disthealth_core.http.web import Web
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.settings import WebSettings
from disthealth_gateway import service
from disthealth_gateway.settings import GatewaySettings
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.views.status import status_of
from tests.support.events import declaration, probed, registered
from tests.support.services import running

TOKEN = "test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
DUMP = declaration()


def status_after(declared, *events):
    ledger = Ledger()
    for position, event in enumerate((registered(declared), *events), 1):
        ledger.apply(position, event)
    return status_of(ledger.records[declared.id])


async def no_check(subject, deep, has_token):
    yield 0


@asynccontextmanager
async def serving(bus, *, check=no_check, allow_private=True, port=0, expected_services=(), **settings):
    """Gives a client for the gateway."""
    settings = GatewaySettings(**{"token": TOKEN, **settings})
    with service.listen("127.0.0.1", port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            Web(WebSettings(allow_private=allow_private)) as web,
            # The tests speak plain HTTP, and loading the certificates would take longer than most of them.
            httpx.AsyncClient(base_url=url, timeout=30, verify=False) as client,
            running(service.run(bus, web, listener, settings, check, HealthWatch(bus, expected_services))),
        ):
            await client.options("/")
            yield client


async def happen(bus, *events):
    """Returns when the rollup has read them, and has published the changes that they led to."""
    for event in events:
        await append(bus, event)
    overview = await asking.ask(bus, Summarise(at_least=await last_position(bus, names.EVENTS)), Overview)
    async with asyncio.timeout(30):
        while await last_position(bus, names.CHANGES) < overview.sequence:
            await asyncio.sleep(0.005)


async def flap(bus, times, start=0, declared=DUMP):
    """That many changes: usable for an even number, invalid for an odd one."""
    flips = (probed(declared, fingerprint=f"v{n}", valid=n % 2 == 0) for n in range(start, start + times))
    await happen(bus, registered(declared), *flips)


class Stream:
    def __init__(self, response):
        self.response, self._lines, self.last_id = response, response.aiter_lines(), None

    async def changes(self, count):
        found = []
        async with asyncio.timeout(30):
            while len(found) < count:
                field, _, value = (await anext(self._lines)).partition(": ")
                if field == "id":
                    self.last_id = int(value)
                elif field == "data":
                    found.append(json.loads(value)["data"])
                    assert found[-1]["sequence"] == self.last_id
        return found

    async def new_position(self):
        async for line in self._lines:
            if line.startswith("id: "):
                return int(line[4:])
        return None

    async def sequences(self, count):
        return [change["sequence"] for change in await self.changes(count)]


@asynccontextmanager
async def streaming(client, headers=None, **parameters):
    async with client.stream("GET", "/api/changes/stream", params=parameters, headers=headers) as response:
        assert response.status_code == 200
        yield Stream(response)


def refusal(response):
    """The status of a well-formed problem document."""
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    assert response.json()["detail"]
    return response.status_code


async def metric(client, name):
    lines = (await client.get("/metrics")).text.splitlines()
    return next((float(line.split()[-1]) for line in lines if line.startswith(f"disthealth_{name} ")), None)
