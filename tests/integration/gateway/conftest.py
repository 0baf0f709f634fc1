"""These tests share one browser. Its connection belongs to an event loop, so they and their fixtures share that too."""

import logging
from pathlib import Path

import pytest
import pytest_asyncio

from disthealth_rollup import service as rollup_service
from tests.integration.gateway.harness import in_shared_loop, serving
from tests.support.broker import bus_of
from tests.support.browser import chromium, page_in
from tests.support.services import running


def pytest_collection_modifyitems(items):
    for item in items:
        if pytest_asyncio.is_async_test(item) and item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.asyncio(loop_scope="session"), append=False)


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    """uvicorn turns an exception into a line in the log, which would fail no test."""
    yield
    records = [record for when in ("call", "teardown") for record in caplog.get_records(when)]
    errors = [record.getMessage() for record in records if record.levelno >= logging.ERROR]
    # The garbage collector says this during any test, also of the tasks of earlier ones.
    assert [one for one in errors if not one.startswith("Task was destroyed")] == []


@in_shared_loop
async def bus(broker):
    async with bus_of(broker) as connection:
        yield connection


@in_shared_loop
async def rollup(bus, tmp_path):
    async with running(rollup_service.run(bus, tmp_path / "snapshot")) as task:
        yield task


@in_shared_loop
async def client(bus, rollup):
    async with serving(bus) as started:
        yield started


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as started:
        yield started


@in_shared_loop
async def page(browser):
    async with page_in(browser) as opened:
        yield opened
