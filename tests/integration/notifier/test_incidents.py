"""Incidents and their notices."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from disthealth_core.bus import names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.heartbeat import send_heartbeat
from disthealth_core.bus.log import call, store
from disthealth_core.health import diagnosis
from disthealth_core.health.watch import HealthWatch
from disthealth_core.messages.events import Outage, encode
from disthealth_core.messages.health import Concern, SystemHealth
from disthealth_core.messages.incidents import Incident, IncidentEvent
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.sources import Reading, Shrinkage
from disthealth_core.records.incidents import IncidentList
from disthealth_core.records.mail import undelivered
from disthealth_core.records.sources import READINGS
from disthealth_core.settings import Address
from disthealth_notifier.incidents import conditions
from disthealth_notifier.incidents.book import IncidentBook, Symptoms, Trouble
from disthealth_notifier.notices import alarm
from disthealth_notifier.notices.sender import PLACES, TargetPlace
from disthealth_notifier.notices.targets import targets_at
from tests.integration.notifier.harness import Chat, Register, notifying
from tests.support.events import START, probed
from tests.support.services import running
from tests.support.system import disthealth
from tests.support.waiting import soon

# Apprise still imports it.
pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")


async def test_a_dead_host_is_one_incident_with_a_notice_at_each_end(bus, register, chat):
    big, _ = await register.add("big.example", 30), await register.add("other.example", 5)
    async with notifying(bus, chat):
        register.answer(big, "network-error")
        await soon(chat.titles, ["big.example is down"])
        assert await register.incidents() == [("big.example", 30, "open")]
        del register.declared[big[0].id]
        await soon(register.incidents, [("big.example", 29, "open")])
        register.answer(big, "ok")
        await soon(chat.titles, ["big.example is down", "big.example is back"])
    assert await register.incidents() == [("big.example", 29, "closed")]
    assert "This affects 30 distributions." in chat.notices[0]["message"]
    published = [entry async for batch in read(bus, names.INCIDENTS) for entry in batch]
    assert [(entry.subject, json.loads(entry.payload)["type"]) for entry in published] == [
        (f"disthealth.incident.{phase}.1", f"disthealth.incident.{phase}.v1")
        for phase in ("opened", "updated", "closed")
    ]


async def test_restarts_and_a_second_notifier_announce_nothing_twice(broker, bus, register, chat):
    links = await register.add("dead.example", 6)
    await register.probe(links, "network-error")
    async with connected(Address(url=broker.url)) as other, notifying(bus, chat), notifying(other, chat):
        await soon(chat.titles, ["dead.example is down"])
    async with notifying(bus, chat):
        await asyncio.sleep(0.3)
    await register.probe(links, "ok")
    async with notifying(bus, chat):
        await soon(chat.titles, ["dead.example is down", "dead.example is back"])
    assert await register.incidents() == [("dead.example", 6, "closed")]


async def test_without_a_scheduler_an_incident_stays_open(bus, chat):
    await IncidentBook(bus).report(Trouble("host", "dead.example"), Symptoms("No answer.", 3))
    async with notifying(bus, chat):
        await asyncio.sleep(0.3)
    assert await Register(bus).incidents() == [("dead.example", 3, "open")]


async def test_our_own_outage_is_one_incident_and_no_host_or_source_gets_its_own(bus, register, chat):
    links, now = await register.add("a.example", 5) + await register.add("b.example", 5), datetime.now(UTC)
    register.outage = Outage(since=now, silent_hosts=("a.example", "b.example", "c.example"))
    async with notifying(bus, chat):
        await soon(register.incidents, [("offline", 10, "open")])
        await READINGS.put(bus, "key", Reading(location="https://a.example/catalog", read_at=now, error="No answer."))
        await register.probe(links, "network-error")
        await asyncio.sleep(0.4)
        await register.probe(links, "ok")
        register.outage = None
        await soon(chat.titles, ["The monitor is offline", "The monitor is online"])
    assert await register.incidents() == [("offline", 10, "closed")]


async def test_a_source_that_fails_or_is_in_doubt_and_storage_that_runs_out_are_incidents(bus, register, chat):
    doubt = Shrinkage(since=datetime.now(UTC), missing=40, readings=1, readings_needed=3)
    health = [SystemHealth(warnings=(Concern(topic="disk", message="The disk is 91% full."),))]
    await READINGS.put(bus, "a", Reading(location="https://a.example/c", distributions=7, error="It gave 500."))
    await READINGS.put(bus, "b", Reading(location="/b.ttl", distributions=60, shrinkage=doubt))

    async def listed():
        return sorted(await register.incidents())

    async with notifying(bus, chat, health=lambda: health[-1]):
        await soon(listed, [("source", 7, "open"), ("source", 40, "open"), ("storage", 0, "open")])
        await READINGS.put(bus, "a", Reading(location="https://a.example/c", distributions=7))
        await READINGS.delete(bus, "b")
        health.append(SystemHealth())
        await soon(listed, [("source", 7, "closed"), ("source", 40, "closed"), ("storage", 0, "closed")])
        await soon(lambda: len(chat.notices), 6)
    assert any("The disk is 91% full." in notice["message"] for notice in chat.notices)


async def test_the_real_health_of_a_store_that_fills_and_of_a_stuck_service_gives_incidents(
    bus, register, chat, monkeypatch
):
    async def listed():
        return sorted(await register.incidents())

    monkeypatch.setattr(conditions, "STALLED_AFTER_S", 0.0)
    monkeypatch.setattr(diagnosis, "START_UP_S", 0.0)
    await register.add("a.example", 20)
    watch = HealthWatch(bus, ("probe",), max_store=(await call(bus, "INFO"))["storage"])
    async with running(watch.watch()), notifying(bus, chat, health=watch.health):
        await send_heartbeat(bus, Heartbeat(service="probe", instance="one", trouble="It is stuck."))
        await soon(listed, [("stalled", 0, "open"), ("storage", 0, "open")])
        await send_heartbeat(bus, Heartbeat(service="probe", instance="one"))
        await soon(listed, [("stalled", 0, "closed"), ("storage", 0, "open")])


async def test_a_target_that_is_down_loses_nothing_and_repeats_nothing_for_the_others(bus, register, chat, caplog):
    links, both = await register.add("dead.example", 3), ["dead.example is down", "dead.example is back"]
    with Chat() as broken:
        broken.is_down = True
        async with notifying(bus, broken, chat):
            await register.probe(links, "server-error")
            await soon(chat.titles, both[:1])
            await register.probe(links, "ok")
            await soon(chat.titles, both)
            await soon(lambda: undelivered(bus), {"notice": 2, "mail": 0})
        broken.is_down = False
        async with notifying(bus, broken, chat):
            await soon(broken.titles, both)
    assert (chat.titles(), await undelivered(bus)) == (both, {"notice": 0, "mail": 0})
    assert ("--notify number 1 (JSON) did not take" in caplog.text, "secret-path" in caplog.text) == (True, False)


async def test_a_digest_has_the_changes_outside_incidents_and_comes_only_with_news(bus, register, chat):
    register.grace_s = 0
    dead, links = await register.add("dead.example", 5), await register.add("fine.example", 5)
    async with notifying(bus, chat, digest_interval_s=0.1):
        await register.probe(dead, "server-error")
        await register.probe(links[:1], "not-found")
        await soon(lambda: sorted(chat.titles()), ["Digest: 1 became unusable", "dead.example is down"])
        await register.probe([*dead, links[0]], "ok")
        await soon(lambda: sorted(chat.titles()[2:]), ["Digest: 1 no longer unusable", "dead.example is back"])
        await asyncio.sleep(0.3)
    digests = [notice["message"] for notice in chat.notices if notice["title"].startswith("Digest")]
    assert [("http://fine.example/0" in text, "dead.example" in text) for text in digests] == [(True, False)] * 2


async def test_a_digest_names_the_link_that_did_not_come_back_with_its_host(bus, register, chat):
    links, now = await register.add("dead.example", 4), datetime.now(UTC)
    fell_s = (now - START).total_seconds() - 100
    await register.log(*(probed(one, "server-error", grace_s=0, at_s=fell_s) for one in links))
    await register.probe(links[1:], "ok")
    # At this interval a host has settled a minute after its incident.
    times = {"opened_at": now - timedelta(seconds=100), "closed_at": now - timedelta(seconds=70)}
    incident = Incident(id="1", kind="host", host="dead.example", message="Down.", **times)
    event = IncidentEvent(id="1", subject="1", time=now, type="disthealth.incident.closed.v1", data=incident)
    await store(bus, f"{names.INCIDENT}.closed.1", encode(event))
    await PLACES.put(
        bus, targets_at([chat.target])[0].key, TargetPlace(incident=1, event=99, digested_at=incident.closed_at)
    )
    async with notifying(bus, chat, digest_interval_s=0.1):
        await soon(chat.titles, ["Digest: 1 became unusable"])
    assert links[0].url in chat.notices[0]["message"]


async def test_writers_that_race_open_and_close_an_incident_once(bus):
    books, trouble = [IncidentBook(bus) for _ in range(4)], Trouble("host", "dead.example")
    await asyncio.gather(*(book.report(trouble, Symptoms("No answer.", 3)) for book in books))
    await asyncio.gather(*(book.close(trouble) for book in books))
    assert [entry.subject.split(".")[2] async for batch in read(bus, names.INCIDENTS) for entry in batch] == [
        "opened",
        "closed",
    ]


async def test_incidents_are_listed_newest_first_in_pages(bus):
    book, listing = IncidentBook(bus), IncidentList()
    for name in "abc":
        await book.report(Trouble("host", name), Symptoms("No answer."))
    first = await listing.newest(bus, limit=2)
    await book.close(Trouble("host", "a"))
    rest = await listing.newest(bus, limit=2, before=int(first.next))
    assert ([one.host for one in (*first.items, *rest.items)], rest.next) == (["c", "b", "a"], None)
    assert [one.host for one in (await listing.newest(bus, is_open=False)).items] == ["a"]


async def test_old_incidents_leave_memory_and_are_still_listed_and_counted(bus):
    async def hosts(**filters):
        page = await listing.newest(bus, **filters)
        return "".join(one.host for one in page.items), page.next

    book, listing = IncidentBook(bus), IncidentList(kept=2)
    for name in "abcdefgb":
        await book.report(Trouble("host", name), Symptoms("No answer."))
        if name != "c":
            await book.close(Trouble("host", name))
    assert (await hosts(), listing.total, len(listing._by_number)) == (("bgfedcba", None), 8, 3)
    assert (await hosts(host="b"), await hosts(is_open=True)) == (("bb", None), ("c", None))
    pages, before = [], None
    while not pages or before:
        page, before = await hosts(limit=3, is_open=False, before=before and int(before))
        pages.append(page)
    assert (pages, await hosts(limit=3)) == (["bgf", "edb", "a"], ("bgf", "10"))


async def test_the_command_prints_incidents_with_strangers_text_made_harmless(broker, bus):
    book = IncidentBook(bus)
    await book.report(Trouble("host", "old.example"), Symptoms("No answer.", 3))
    await book.close(Trouble("host", "old.example"))
    await book.report(Trouble("host", "dead.example"), Symptoms("It said \x1b[2J.", 1200))
    done = await asyncio.to_thread(disthealth, "incidents", "--open", "--nats", broker.url)
    assert done.stdout.partition("Z  ")[2] == "open    host  dead.example  1,200 distributions\n  It said \ufffd[2J.\n"


def test_a_trial_notice_names_the_target_that_refuses_it_and_shows_no_secret(chat):
    with Chat() as broken:
        broken.is_down = True
        done = disthealth("trial-notice", DISTHEALTH_NOTIFY=f"{chat.target} {broken.target}")
    verdicts = [line.partition(".")[0] for line in done.stdout.splitlines()]
    assert verdicts == ["--notify number 1 (JSON) took it", "--notify number 2 (JSON) did not take it"]
    assert (done.returncode, chat.titles()) == (1, ["A trial notice from disthealth"])
    assert "secret-path" not in done.stdout + done.stderr


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_broker_that_stores_nothing_is_told_of_directly(bus, chat, tmp_path, monkeypatch, restarts):
    def alarming():
        return running(alarm.raise_alarms(*targets_at([chat.target]), lambda: health[-1], IncidentBook(bus), tmp_path))

    async def recover():
        health.append(SystemHealth())
        await soon(chat.titles, ["The monitor makes no progress", "The monitor is working again"])
        await soon(lambda: list(tmp_path.glob("alarm-*")), [])

    monkeypatch.setattr(alarm, "ALARM_AFTER_S", 0.0)
    monkeypatch.setattr(alarm, "_OVER_AFTER_S", 0.1)
    health = [SystemHealth(faults=(Concern(topic="store", message="The store is full."),))]
    async with alarming():
        await soon(lambda: len(list(tmp_path.glob("alarm-*"))), 1)
        if not restarts:
            await recover()
    if restarts:
        async with alarming():
            await recover()
    assert chat.notices[0]["message"].startswith("The store is full.")
