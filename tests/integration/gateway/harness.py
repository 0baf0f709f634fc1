"""A real gateway and rollup in the test's own event loop, fed with made-up events."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import cache
from unittest.mock import patch

import httpx
import pytest_asyncio
from msgspec.structs import replace

from disthealth_cli.settings import StorageSettings, SystemSettings
from disthealth_cli.up.services import SERVICES
from disthealth_core.bus import asking, names
from disthealth_core.bus.log import append, last_position
from disthealth_core.health.watch import HealthWatch
from disthealth_core.http.web import Web
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.settings import WebSettings
from disthealth_gateway import service
from disthealth_gateway.app import application
from disthealth_gateway.settings import GatewaySettings
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.views.status import status_of
from tests.support.events import declaration, parsed, probed, registered, withdrawn
from tests.support.services import running
from tests.support.waiting import free_port

TOKEN = "test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
DUMP = declaration()
in_shared_loop = pytest_asyncio.fixture(loop_scope="session")


def status_after(declared, *events):
    ledger = Ledger()
    for position, event in enumerate((registered(declared), *events), 1):
        ledger.apply(position, event)
    return status_of(ledger.records[declared.id])


async def no_check(subject, deep, has_token):
    yield []


class _AnsweringGateway:
    """Stands for the gateway of each request, since building the routes takes longer than most tests."""

    current = ContextVar("gateway")

    def __getattr__(self, name):
        return getattr(self.current.get(), name)


@cache
def _shared_application():
    return application(_AnsweringGateway())


def _application(gateway):
    async def call(*request):
        _AnsweringGateway.current.set(gateway)
        await _shared_application()(*request)

    return call


@asynccontextmanager
async def serving(bus, *, check=no_check, allow_private=True, port=0, expected_services=(), **settings):
    """Gives a client for the gateway."""
    settings = GatewaySettings(**{"token": TOKEN, **settings})
    with service.listen("127.0.0.1", port) as listener, patch.object(service, "application", _application):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            Web(WebSettings(allow_private=allow_private)) as web,
            # The tests speak plain HTTP, and loading the certificates would take longer than most of them.
            httpx.AsyncClient(base_url=url, timeout=30, verify=False) as client,
            running(service.run(bus, web, listener, settings, check, HealthWatch(bus, expected_services))),
        ):
            await client.options("/")
            yield client


@asynccontextmanager
async def validating(bus, folder, **web):
    """As `serving`, with the real validator, put together as `up` does it."""
    settings = {one.name: one.type() for one in fields(SystemSettings)} | {
        "storage": StorageSettings(data_dir=folder),
        "gateway": GatewaySettings(port=(port := free_port()), token=TOKEN, public_check=True),
        "web": WebSettings(timeout_s=20, **web),
    }
    with patch.object(service, "application", _application):
        async with (
            httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=60, verify=False) as client,
            running(SERVICES["gateway"].serve(bus, SystemSettings(**settings))) as gateway,
        ):
            while not gateway.done():
                with suppress(httpx.ConnectError):
                    await client.options("/")
                    break
                await asyncio.sleep(0.01)
            yield client


def ago(event, **time):
    return replace(event, time=datetime.now(UTC) - timedelta(**time))


def version(declared, number, rows, columns="id", **seen):
    """The probe and our own parse of one version of a table."""
    mark = f"v{number}"
    return (
        probed(declared, fingerprint=mark, valid=True, syntax="text/csv", **seen),
        parsed(declared, rows, columns, digest=mark, fingerprint=mark),
    )


def table(name, **fields):
    return declaration(f"http://127.0.0.1/{name}.csv", kind="other", media_type="text/csv", **fields)


def moved(old, new):
    """As the catalog service logs a new URL. `new` must say that it `succeeds` the old."""
    gone = withdrawn(old)
    return registered(new), replace(gone, data=replace(gone.data, successor=new.id))


def lapse(declared):
    """It was usable ten days ago, and has met a rate limit for the last nine."""
    limited = [probed(declared, "rate-limited", message="It answers 429.") for _ in range(3)]
    story = {11: registered(declared), 10: probed(declared, valid=True), **dict(zip((9, 5, 1), limited, strict=True))}
    return [ago(event, days=days) for days, event in story.items()]


async def happen(bus, *events):
    """Returns when the rollup has read them, and has published the changes and updates that they led to."""
    for event in events:
        await append(bus, event)
    overview = await asking.ask(bus, Summarise(at_least=await last_position(bus, names.EVENTS)), Overview)
    async with asyncio.timeout(30):
        for stream, last in ((names.CHANGES, overview.sequence), (names.UPDATES, overview.updates)):
            while await last_position(bus, stream) < last:
                await asyncio.sleep(0.005)


async def flap(bus, times, start=0, declared=DUMP):
    """That many changes: usable for an even number, invalid for an odd one."""
    flips = (probed(declared, fingerprint=f"v{n}", valid=n % 2 == 0) for n in range(start, start + times))
    await happen(bus, registered(declared), *flips)


class Stream:
    def __init__(self, response):
        self.response, self.lines, self.last_id = response, response.aiter_lines(), None

    async def changes(self, count):
        found = []
        async with asyncio.timeout(30):
            while len(found) < count:
                field, _, value = (await anext(self.lines)).partition(": ")
                if field == "id":
                    self.last_id = int(value)
                elif field == "data":
                    found.append(json.loads(value)["data"])
                    assert found[-1]["sequence"] == self.last_id
        return found

    async def new_position(self):
        async for line in self.lines:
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
