"""One distribution: its answer, its timeline and its availability."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from disthealth.documents import Dataset, Notice
from disthealth_core.bus.log import stamp
from disthealth_core.bus.names import NEXT_CHECK
from disthealth_core.messages.events import WHOLE_LOG, Interruption, Outage, Resumed, WentOffline
from disthealth_core.messages.queries import Availability, MeasureAvailability
from tests.integration.gateway.harness import DUMP, flap, happen, lapse, moved, refusal, table, version
from tests.support.events import declaration, imported, probed, registered, withdrawn
from tests.support.stored import stored

NOON = datetime(2026, 3, 30, 12, tzinfo=UTC)
ELSEWHERE = declaration(source="/other.ttl")
UP, DOWN, IN, OUT = probed(DUMP), probed(DUMP, "not-found"), registered(DUMP), withdrawn(DUMP)
SKIPPED = probed(DUMP, "not-checked", warnings=(Notice(code="skipped", message="By the policy."),))


def resumed(cause, hours_ago, now=NOON):
    since = now - timedelta(hours=hours_ago)
    return Resumed(**stamp("test"), subject=WHOLE_LOG, data=Interruption(cause=cause, since=since))


def offline(hours_ago):
    return WentOffline(**stamp("test"), subject=WHOLE_LOG, data=Outage(since=NOON - timedelta(hours=hours_ago)))


def dated(by_hours_ago, now=NOON):
    return [replace(event, time=now - timedelta(hours=hours)) for hours, event in by_hours_ago.items()]


def availability(events, now):
    with stored() as store:
        store.apply(*events)
        store.now = now
        return store.ask(MeasureAvailability(id=DUMP.id), Availability)


@pytest.mark.parametrize(
    ("by_hours_ago", "share", "today"),
    [
        ({}, None, None),
        ({10: UP}, 1, 1),
        ({24: UP, 6: DOWN, 5: DOWN, 4: DOWN, 3: UP}, 21 / 24, 9 / 12),
        ({48: DOWN, 12: UP}, 12 / 48, 1),
        ({2000: DOWN, 12: UP}, 12 / (29 * 24 + 12), 1),
        ({4: UP, -30: DOWN}, 1, 1),
        ({96: UP, 72: probed(DUMP, "rate-limited"), 24: DOWN}, 3 / 4, 0),
        # All the time in which we could not look is left out, once it is longer than grace.
        ({400: DOWN, 390: UP, 380: probed(DUMP, "rate-limited"), 100: probed(DUMP, "rate-limited")}, 1 / 2, None),
        # Withdrawn, also with a probe that was still under way; and withdrawn by only one of two catalogues.
        ({100: UP, 90: DOWN, 86: OUT, 85: DOWN, 7: IN, 6: UP}, 16 / 20, 1),
        ({100: UP, 90: DOWN, 80: OUT}, 1 / 2, None),
        ({101: registered(ELSEWHERE), 100: UP, 90: OUT, 50: DOWN}, 1 / 2, 0),
        # Off limits, or excused by the policy.
        ({100: UP, 90: DOWN, 80: SKIPPED}, 1 / 2, None),
        ({100: UP, 90: probed(DUMP, "not-found", excused=True)}, 1, None),
        # The monitor was stopped, was offline, is still offline, or had its clock set back.
        ({100: UP, 90: DOWN, 6: resumed("stopped", 88), 3: UP}, 13 / 18, 1 / 2),
        ({100: UP, 90: DOWN, 79: offline(80), 10: resumed("offline", 80)}, 1 / 3, 0),
        ({100: UP, 90: DOWN, 79: offline(80)}, 1 / 2, None),
        ({100: UP, 50: DOWN, 40: resumed("clock", 39)}, 1 / 2, 0),
    ],
)
def test_availability_is_a_share_of_the_time_that_was_watched(by_hours_ago, share, today):
    found = availability(dated({9000: IN, **by_hours_ago}), NOON)
    assert (found.share, found.days[-1].share) == pytest.approx((share, today), abs=1e-6)
    assert (len(found.days), found.days[-1].day) == (30, NOON.date())


@settings(max_examples=25)
@given(
    st.dictionaries(st.integers(1, 200), st.booleans()), st.lists(st.tuples(st.integers(0, 200), st.integers(1, 60)))
)
def test_availability_agrees_with_counting_hour_by_hour(probes, stops):
    events = dated({9000: IN} | {hours: UP if ok else DOWN for hours, ok in sorted(probes.items())[::-1]})
    events += [dated({end: resumed("stopped", end + length)})[0] for end, length in stops]
    watched = [
        probes[min(probed_at for probed_at in probes if probed_at >= hour)]
        for hour in range(1, max(probes, default=0) + 1)
        if not any(end < hour <= end + length for end, length in stops)
    ]
    assert availability(events, NOON).share == pytest.approx(sum(watched) / len(watched) if watched else None, abs=1e-6)


async def test_availability_across_days_leaves_out_a_withdrawal_and_a_stop(bus, client):
    now = datetime.now(UTC)
    story = {241: IN, 240: UP, 216: DOWN, 192: OUT, 97: IN, 96: UP, 24: resumed("stopped", 72, now)}
    await happen(bus, *(replace(event, id=stamp("test")["id"]) for event in dated(story, now)))
    found = (await client.get(f"/api/distributions/{DUMP.id}/availability")).json()
    assert found["share"] == pytest.approx(0.75, abs=0.001)
    assert [sum(day[count] for day in found["days"]) for count in ("probes", "failures")] == [3, 1]
    assert found["days"][-7]["share"] is None


async def test_the_timeline_tells_what_no_change_does(bus, client):
    def failure(outcome, code):
        return probed(DUMP, outcome, status_code=code, grace_s=0 if code == 401 else 3600)

    long_ago = replace(probed(DUMP, status_code=206), time=datetime.now(UTC) - timedelta(days=60))
    await happen(bus, registered(DUMP), long_ago, probed(DUMP), imported(DUMP), failure("server-error", 503))
    await happen(bus, probed(DUMP), probed(DUMP, "rate-limited"), failure("not-found", 404), failure("not-found", 404))
    await happen(bus, failure("auth-required", 401), failure("not-found", 404), withdrawn(DUMP))
    path = f"/api/distributions/{DUMP.id}/timeline"
    moments = (await client.get(path)).json()["items"]
    assert [(one["what"], one["label"], one["statusCode"], one["reachable"]) for one in moments] == [
        ("probe", "reachable", 206, True),
        ("verdict", "usable", 200, True),
        ("probe", "usable", 503, True),
        ("probe", "usable", 200, True),
        ("probe", "usable", 404, True),
        ("probe", "unreachable", 401, False),
        ("probe", "unreachable", 404, False),
        ("withdrawn", None, None, False),
    ]
    assert (await client.get(path, params={"limit": 6})).json() == {"items": moments[2:], "earlier": 2}


async def test_it_names_the_other_entries_at_its_url_and_leads_on_to_them_once_withdrawn(bus, client):
    async def scheduler(question):
        await question.respond(b'"2030-01-01T00:00:00Z"')

    await bus.nats.subscribe(NEXT_CHECK, cb=scheduler)
    wrong, right = declaration(datasets=(Dataset(title="Mills"),)), declaration(media_type="text/csv", kind="other")
    await happen(bus, registered(wrong), registered(right))
    answer = (await client.get(f"/api/distributions/{wrong.id}")).json()
    assert ([one["id"] for one in answer["siblings"]], answer["nextCheckAt"]) == ([right.id], "2030-01-01T00:00:00Z")
    await happen(bus, withdrawn(wrong))
    gone = await client.get(f"/api/distributions/{wrong.id}")
    assert (refusal(gone), gone.json()["withdrawn"]["datasets"]) == (404, [{"title": "Mills"}])
    assert [one["id"] for one in gone.json()["successors"]] == [right.id]


async def test_history_outlives_a_withdrawal_and_pages_backwards(bus, client):
    await happen(bus, registered(DUMP))
    path = f"/api/distributions/{DUMP.id}"
    assert (await client.get(path)).json()["label"] == "unchecked"
    assert (await client.get(f"{path}/history")).json() == {"items": [], "earlier": 0}
    await flap(bus, 3)
    await flap(bus, 1, declared=declaration("http://127.0.0.1/other"))
    await happen(bus, withdrawn(DUMP))

    async def history(**parameters):
        answer = (await client.get(f"{path}/history", params=parameters)).json()
        return [change["data"]["sequence"] for change in answer["items"]], answer["earlier"]

    assert refusal(await client.get(path)) == 404
    assert await history() == ([1, 2, 3, 5], 0)
    assert await history(limit=2) == ([3, 5], 2)
    assert await history(limit=2, before=3) == ([1, 2], 0)


async def test_a_state_that_lapsed_is_not_observed_from_the_first_probe_that_told_nothing(bus, client):
    async def shown():
        status = (await client.get(f"/api/distributions/{DUMP.id}")).json()
        (badge,) = (await client.get("/api/badges", params={"url": DUMP.url})).json()["items"]
        moments = (await client.get(f"/api/distributions/{DUMP.id}/timeline")).json()["items"]
        return status["notObserved"], badge, [(one["label"], one["notObserved"]) for one in moments], moments[-1]

    story = lapse(DUMP)
    await happen(bus, *story[:-1])
    is_lapsed, badge, steps, _ = await shown()
    assert (is_lapsed, badge["text"], steps) == (False, "usable (shallow)", [("usable", False)])

    await happen(bus, story[-1])
    is_lapsed, badge, steps, last = await shown()
    assert (is_lapsed, badge["text"], steps[1:]) == (True, "unknown: not observed", [("unchecked", True)])
    assert badge["explanation"] == f"The monitor could not check it since {story[2].time:%Y-%m-%d}. It answers 429."
    assert datetime.fromisoformat(last["time"]) == story[2].time

    await happen(bus, probed(DUMP), SKIPPED)
    is_lapsed, badge, steps, _ = await shown()
    assert (is_lapsed, badge["text"]) == (False, "unknown: not checked")
    assert steps[2:] == [("usable", False), ("unchecked", False)]


async def test_the_timeline_goes_on_under_a_new_url_and_says_who_judged(bus, client):
    old = table("old")
    new = table("new", succeeds=old.id)
    await happen(bus, registered(old), *version(old, 1, 10), imported(old, valid=False), *moved(old, new))
    await happen(bus, *version(new, 2, 12))
    moments = (await client.get(f"/api/distributions/{new.id}/timeline")).json()["items"]
    assert [(one["what"], one["label"], one["origin"], one["url"]) for one in moments] == [
        ("probe", "usable", "probe", old.url),
        ("verdict", "usable", "importer", old.url),
        ("verdict", "invalid", "outside", old.url),
        ("probe", "usable", "probe", new.url),
        ("verdict", "usable", "importer", new.url),
        ("update", "usable", None, new.url),
    ]
    assert (await client.get(f"/api/distributions/{old.id}")).json()["withdrawn"]["successor"] == new.id
