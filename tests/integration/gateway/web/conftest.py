"""These tests share one browser. Its connection belongs to an event loop, so they and their fixtures share that too."""

import pytest_asyncio

from disthealth_core.bus import streams
from disthealth_core.bus.connection import connected
from disthealth_core.settings import Address
from disthealth_rollup import service as rollup_service
from tests.integration.gateway.harness import serving
from tests.support.browser import chromium, page_in
from tests.support.services import running

in_shared_loop = pytest_asyncio.fixture(loop_scope="session")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as started:
        yield started


@in_shared_loop
async def page(browser):
    async with page_in(browser) as opened:
        yield opened


@in_shared_loop
async def bus(broker):
    async with connected(Address(url=broker.url), patience_s=10) as connection:
        await streams.declare(connection)
        yield connection


@in_shared_loop
async def rollup(bus, tmp_path):
    async with running(rollup_service.run(bus, tmp_path / "snapshot")) as task:
        yield task


@in_shared_loop
async def client(bus, rollup):
    async with serving(bus) as started:
        yield started
