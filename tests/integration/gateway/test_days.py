"""Trends, availability and reports over several days, from events with past times."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.integration.gateway.harness import happen
from tests.support.events import declaration, probed, registered

MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=3)
NIGHT, OLD, BAD = (declaration(f"http://127.0.0.1/{name}") for name in ("night", "old", "bad"))


def at(hours):
    return MIDNIGHT + timedelta(hours=hours)


def hours_of(point):
    return (datetime.fromisoformat(point["time"]) - MIDNIGHT) / timedelta(hours=1)


async def live_through(bus):
    """NIGHT is down for three hours around midnight, OLD dies two days before, and BAD is invalid in between."""
    story = [
        *((-97, registered(one)) for one in (NIGHT, OLD, BAD)),
        *((-96, probed(one, valid=True)) for one in (NIGHT, OLD, BAD)),
        (-48, probed(OLD, "not-found", grace_s=0)),
        (-3, probed(BAD, fingerprint="v2", valid=False)),
        (-2, probed(BAD, "server-error")),
        (-0.75, probed(BAD, fingerprint="v3", valid=True)),
        (-0.5, probed(NIGHT, "server-error", grace_s=0)),
        (2.5, probed(NIGHT)),
        (30, probed(BAD, fingerprint="v4", valid=False)),
    ]
    await happen(bus, *(replace(event, time=at(hours)) for hours, event in story))


async def test_the_trend_gives_each_hour_one_moment_and_counts_nothing_twice(bus, client):
    await live_through(bus)
    points = {hours_of(one): one for one in (await client.get("/api/trend")).json()["items"]}
    assert {hours: sum(one["peak"].values()) for hours, one in points.items()} == {
        -96: 0, -48: 1, -3: 2, -2: 2, -1: 2, 2: 2, 30: 2,
    }  # fmt: skip
    assert (points[-2]["failing"], points[-2]["onlyFailing"]) == (1, 0)
    assert (points[-1]["labels"], points[2]["labels"]) == (
        {"unreachable": 2, "usable": 1},
        {"unreachable": 1, "usable": 2},
    )


async def test_an_outage_across_midnight_is_shared_between_its_days(bus, client):
    await live_through(bus)
    days = {
        one["date"]: one for one in (await client.get(f"/api/distributions/{NIGHT.id}/availability")).json()["days"]
    }
    found = [days[at(hours).date().isoformat()] for hours in (-120, -48, -24, 0, 24)]
    assert [one["share"] for one in found] == pytest.approx([None, 1, 23.5 / 24, 21.5 / 24, 1], abs=1e-5)
    assert [(one["probes"], one["failures"]) for one in found[2:4]] == [(1, 1), (1, 0)]


async def test_a_report_sorts_by_the_start_of_its_period_and_has_a_point_for_each_day(bus, client):
    async def report(from_hours):
        days = (datetime.now(UTC) - at(from_hours)) / timedelta(days=1)
        found = (await client.get("/api/report", params={"days": days})).json()
        return found, [[one["url"] for one in found[name]] for name in ("newlyBroken", "stillBroken", "mended")]

    await live_through(bus)
    assert (await report(-72))[1] == [[BAD.url, OLD.url], [], [NIGHT.url]]
    assert (await report(12))[1] == [[BAD.url], [OLD.url], []]
    found, lists = await report(-24)
    assert lists == [[BAD.url], [OLD.url], [NIGHT.url]]
    assert (found["repairs"], found["medianTimeToRepairS"]) == (2, (3 + 2.25) / 2 * 3600)
    assert [(hours_of(one), one["labels"]["unreachable"]) for one in found["trend"]] == [(-24, 2), (0, 1), (24, 1)]
    period = (datetime.fromisoformat(found["end"]) - at(-24)) / timedelta(hours=1)
    assert found["availability"] == pytest.approx((2 * period - 3 - 1.25) / (3 * period), abs=0.001)
