import logging

import pytest

from disthealth_rollup import service as rollup_service
from tests.integration.gateway.harness import serving
from tests.support.services import running


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    """uvicorn turns an exception into a line in the log, which would fail no test."""
    yield
    records = [record for when in ("call", "teardown") for record in caplog.get_records(when)]
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []


@pytest.fixture
async def rollup(bus, tmp_path):
    async with running(rollup_service.run(bus, tmp_path / "snapshot")) as task:
        yield task


@pytest.fixture
async def client(bus, rollup):
    async with serving(bus) as started:
        yield started
