"""What `status` waits for right after a first start. The rollup is real, and the readings are made up."""

from datetime import UTC, datetime

import pytest

from disthealth_cli.commands import monitored
from disthealth_core.bus import asking
from disthealth_core.bus.log import append
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.messages.sources import Reading
from disthealth_rollup import service as rollup
from tests.support.events import declaration, registered
from tests.support.services import running

UNREAD, READ = Reading(location="a"), Reading(location="a", read_at=datetime.now(UTC))


@pytest.fixture(autouse=True)
async def with_rollup(bus, tmp_path):
    async with running(rollup.run(bus, tmp_path)):
        yield


def read_in_turn(monkeypatch, *answers):
    """The catalog service gives these one after another, and logs its distribution when it has read the source."""
    left = list(answers)

    async def readings(bus, patience_s=None):
        if left[0] is READ:
            await append(bus, registered(declaration()))
        return [left.pop(0) if len(left) > 1 else left[0]]

    monkeypatch.setattr(monitored, "readings", readings)
    monkeypatch.setattr(monitored, "_MOMENT_S", 30 if READ in answers else 0.2)


async def test_the_answer_takes_in_a_reading_that_ends_in_a_moment(bus, monkeypatch):
    read_in_turn(monkeypatch, UNREAD, UNREAD, READ)
    assert await monitored.readings_once_begun(bus) == ([READ], 1)


async def test_a_long_reading_is_not_waited_for(bus, monkeypatch):
    read_in_turn(monkeypatch, UNREAD)
    assert await monitored.readings_once_begun(bus) == ([UNREAD], 0)


async def test_nothing_is_waited_for_once_there_is_something_to_show(bus, monkeypatch):
    await append(bus, registered(declaration()))
    await asking.ask(bus, Search(at_least=1), StatusPage)
    read_in_turn(monkeypatch, UNREAD, READ)
    assert await monitored.readings_once_begun(bus) == ([UNREAD], 0)


async def test_without_a_catalog_service_there_are_no_readings(bus):
    assert await monitored.readings_once_begun(bus) == ([], 0)
