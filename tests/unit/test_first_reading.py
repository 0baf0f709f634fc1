"""When `status` asks once more, because it found nothing right after a first start."""

from datetime import UTC, datetime, timedelta

import pytest

from disthealth_cli.commands import monitored
from disthealth_core.messages.sources import Reading


@pytest.mark.parametrize(
    ("ages_s", "wanted"),
    [([None, None, 0], True), ([0], True), ([3600], False), ([None, 3600], False)],
    ids=["it ends meanwhile", "it has just ended", "it was long ago", "a long one ends meanwhile"],
)
async def test_only_a_quick_reading_that_has_just_ended_is_a_reason(monkeypatch, ages_s, wanted):
    async def readings(_):
        age_s = ages_s.pop(0)
        return [Reading(location="a", read_at=None if age_s is None else datetime.now(UTC) - timedelta(seconds=age_s))]

    monkeypatch.setattr(monitored, "readings", readings)
    monkeypatch.setattr(monitored, "_MOMENT", timedelta(minutes=1))
    assert (await monitored.were_just_read(None, await readings(None)), ages_s) == (wanted, [])


async def test_without_a_source_or_a_reading_there_is_none(monkeypatch):
    monkeypatch.setattr(monitored, "_MOMENT", timedelta(0))
    assert [await monitored.were_just_read(None, known) for known in ([], [Reading(location="a")])] == [False, False]
