"""The rollup on a real broker: each change exactly once, whatever happens around it."""

import asyncio
import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from disthealth.documents import Dataset
from disthealth.errors import BusError
from disthealth_core import caches
from disthealth_core.bus import asking, names, projection
from disthealth_core.bus.aside import list_set_aside
from disthealth_core.bus.connection import connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, last_position, store
from disthealth_core.messages.events import NewerFormatError, decode_change, decode_event
from disthealth_core.messages.queries import BadQueryError, Overview, Search, StatusPage, Summarise
from disthealth_core.settings import Address
from disthealth_rollup import service as rollup
from disthealth_rollup.store.database import Storage
from disthealth_rollup.store.state import State
from tests.support.events import declaration, imported, probed, registered, withdrawn
from tests.support.services import running
from tests.support.system import disthealth
from tests.support.waiting import soon

DUMP = declaration()
# A rollup that dies when it has written its records and their position, and is about to commit them.
KILLED_AT_COMMIT = """
import asyncio, os, pathlib, signal, sys
from disthealth_core.bus.connection import connected
from disthealth_core.settings import Address
from disthealth_rollup import service
from disthealth_core import caches

def doomed(*arguments, open_writer=caches.open_writer):
    connection = open_writer(*arguments)
    connection.execute("PRAGMA cache_size = 1")  # so that the transaction has reached the disk
    connection.set_trace_callback(lambda sql: sql == "COMMIT" and os.kill(os.getpid(), signal.SIGKILL))
    return connection

async def main():
    async with connected(Address(url=sys.argv[1])) as bus:
        await service.run(bus, pathlib.Path(sys.argv[2]))

caches.open_writer = doomed
asyncio.run(main())
"""


async def stored_changes(bus):
    return [decode_change(entry.payload).data async for batch in read(bus, names.CHANGES) for entry in batch]


async def flap(bus, times, start=0):
    for number in range(start, start + times):
        await append(bus, probed(DUMP, fingerprint=f"v{number}", valid=number % 2 == 0))


async def until_changes(bus, count):
    await soon(lambda: last_position(bus, names.CHANGES), count)


async def search(bus, **filters):
    at_least = await last_position(bus, names.EVENTS)
    return await asking.ask(bus, Search(at_least=at_least, **filters), StatusPage)


async def asks_for_repair(bus):
    try:
        await asking.ask(bus, Search(), StatusPage, patience_s=0)
    except BusError as refusal:
        return "disthealth repair" in str(refusal)
    return False


async def test_three_replicas_in_one_folder_publish_each_change_once(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    async with (
        connected(Address(url=broker.url)) as second,
        connected(Address(url=broker.url)) as third,
        running(rollup.run(bus, tmp_path)),
        running(rollup.run(second, tmp_path)),
        running(rollup.run(third, tmp_path)),
    ):
        await flap(bus, 200)
        await until_changes(bus, 200)
    changes = await stored_changes(bus)
    assert [(change.sequence, change.caused_by) for change in changes] == [(n, n + 1) for n in range(1, 201)]


def change_a_record(path):
    saved = path.read_bytes()
    assert b'"fingerprint":"v4"' in saved
    path.write_bytes(saved.replace(b'"fingerprint":"v4"', b'"fingerprint":"v3"'))


def change_the_layout(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 7")


def blank_an_index(path):
    with closing(sqlite3.connect(path)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'by_mended_at'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


@pytest.fixture
def applied(monkeypatch):
    """The positions of the events that any rollup folds."""
    positions, apply = [], State.apply

    def noting(state, entry, event):
        positions.append(entry.position)
        apply(state, entry, event)

    monkeypatch.setattr(State, "apply", noting)
    return positions


@pytest.mark.parametrize(
    "harm",
    [
        None,
        Path.unlink,
        change_a_record,
        change_the_layout,
        blank_an_index,
        pytest.param(lambda path: os.truncate(path, 9000), id="cut"),
        pytest.param(lambda path: path.write_text("Not a database. " * 20), id="overwritten"),
    ],
)
async def test_a_restart_reads_only_new_events_unless_the_database_was_harmed(bus, tmp_path, applied, harm):
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path)):
        await flap(bus, 5)
        await until_changes(bus, 5)
    if harm:
        harm(tmp_path / "rollup.sqlite")
    await flap(bus, 4, start=5)
    applied.clear()
    async with running(rollup.run(bus, tmp_path)):
        await until_changes(bus, 9)
        assert [status.reachability.fingerprint for status in (await search(bus)).items] == ["v8"]
    assert applied[-10:] == list(range(1 if harm else 7, 11))
    assert [change.current.state for change in await stored_changes(bus)] == (["usable", "unusable"] * 5)[:9]


async def test_changes_that_were_committed_and_not_published_are_published_after_a_restart(bus, tmp_path, applied):
    await append(bus, registered(DUMP))
    await flap(bus, 3)
    with closing(Storage(tmp_path)) as storage:
        async for batch in read(bus, names.EVENTS):
            for entry in batch:
                storage.database.state.apply(entry, decode_event(entry.payload))
    applied.clear()
    async with running(rollup.run(bus, tmp_path)):
        await search(bus)
    assert ([change.caused_by for change in await stored_changes(bus)], applied) == ([2, 3, 4], [])


async def test_a_kill_in_the_middle_of_a_transaction_loses_and_repeats_nothing(broker, bus, tmp_path, applied):
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "state")):
        await flap(bus, 2)
        await search(bus)
    await flap(bus, 5, start=2)
    killed = await asyncio.create_subprocess_exec(
        sys.executable, "-c", KILLED_AT_COMMIT, broker.url, tmp_path / "state"
    )
    assert (await killed.wait(), await last_position(bus, names.CHANGES)) == (-signal.SIGKILL, 7)
    await flap(bus, 1, start=7)
    applied.clear()
    async with running(rollup.run(bus, tmp_path / "state")):
        assert (await search(bus, state="unusable")).total == 1
    assert applied == [4, 5, 6, 7, 8, 9]
    assert [change.caused_by for change in await stored_changes(bus)] == list(range(2, 10))


async def test_a_full_disk_is_said_and_the_work_goes_on(bus, tmp_path, monkeypatch, caplog):
    open_writer = caches.open_writer

    def with_no_room_to_grow(path, *more):
        connection = open_writer(path, *more)
        if path:
            connection.execute("PRAGMA max_page_count = 1")
        return connection

    async def is_on_disk():
        return "is kept in" in caplog.text

    caplog.set_level("INFO")
    monkeypatch.setattr(projection, "_TRY_DISK_EVERY_S", 0.05)
    declared = [declaration(f"http://host/{'long' * 100}/{number}") for number in range(30)]
    with monkeypatch.context() as full:
        full.setattr(caches, "open_writer", with_no_room_to_grow)
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        async with running(rollup.run(bus, tmp_path)):
            for one in declared:
                await append(bus, registered(one))
                await append(bus, probed(one, valid=True))
            assert (await search(bus, state="usable")).total == 30
            assert "(database or disk is full), and keeps its state in memory" in caplog.text
            full.undo()
            await append(bus, withdrawn(declared[0]))
            await soon(is_on_disk)
            assert (await search(bus)).total == 29
    assert [change.sequence for change in await stored_changes(bus)] == list(range(1, 32))
    with closing(Storage(tmp_path)) as storage:
        assert storage.database.state.ledger.position == 61


async def test_a_folder_that_cannot_be_made_does_not_stop_it(bus, tmp_path, caplog):
    (tmp_path / "file").touch()
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "file" / "state")):
        assert (await search(bus)).total == 1
    assert "(Not a directory), and keeps its state in memory" in caplog.text


async def test_a_database_from_a_lost_tail_is_not_believed(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    broker.stop()
    shutil.copytree(broker.folder, tmp_path / "earlier")
    broker.start()
    async with running(rollup.run(bus, tmp_path / "state")):
        await append(bus, probed(DUMP, valid=True))
        await until_changes(bus, 1)
        await search(bus)
    broker.stop()
    shutil.rmtree(broker.folder)
    shutil.copytree(tmp_path / "earlier", broker.folder)
    broker.start()
    await append(bus, probed(DUMP, "not-found"))
    async with running(rollup.run(bus, tmp_path / "state")):
        assert [status.label for status in (await search(bus)).items] == ["unreachable"]


async def test_it_goes_on_after_the_broker_is_killed(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "state")):
        await flap(bus, 3)
        broker.stop()
        broker.start()
        await flap(bus, 3, start=3)
        await until_changes(bus, 6)


async def test_it_stops_rather_than_build_on_a_change_that_is_not_its_own(bus, tmp_path):
    await store(bus, f"{names.USABILITY}.usable.x", b"{}")
    await append(bus, registered(DUMP))
    await flap(bus, 3)
    async with running(rollup.run(bus, tmp_path / "state")):
        await soon(lambda: asks_for_repair(bus))
    assert await last_position(bus, names.CHANGES) == 1


async def test_a_malformed_event_is_skipped_and_listed_once(bus, tmp_path):
    await append(bus, registered(DUMP))
    await store(bus, f"{names.EVENT}.reachability.x", b"\xff not JSON")
    await flap(bus, 1)
    for name in "ab":
        async with running(rollup.run(bus, tmp_path / name)):
            await search(bus)
    assert [change.caused_by for change in await stored_changes(bus)] == [3]
    assert [note.message for note in await list_set_aside(bus)] == ["\\xff not JSON"]


async def test_an_event_from_a_newer_format_stops_it(bus, tmp_path):
    await store(bus, f"{names.EVENT}.registered.x", b'{"logformat": 99}')
    with pytest.RaisesGroup(pytest.RaisesExc(NewerFormatError, match="format 99")):
        await rollup.run(bus, tmp_path / "state")


async def test_searches_filter_and_page_in_url_order(bus, tmp_path):
    museum, archive = (
        Dataset(iri=f"urn:{name}", title=f"{name} maps", publisher=name) for name in ("Museum", "Archive")
    )
    declared = [declaration(f"http://host{n % 2}/{n}", datasets=(museum if n < 6 else archive,)) for n in range(10)]
    async with running(rollup.run(bus, tmp_path / "state")):
        for number, one in enumerate(declared):
            await append(bus, registered(one))
            await append(bus, probed(one, "not-found") if number % 3 == 0 else probed(one, valid=True))
        await append(bus, imported(declared[1], valid=False))
        await append(bus, withdrawn(declared[9]))

        async def found(**filters):
            return [int(status.url[-1]) for status in (await search(bus, **filters)).items]

        assert await found(state="unusable") == [0, 6, 1, 3]
        assert await found(state="unusable", publisher="Museum", host="host1") == [1, 3]
        assert await found(problem="parse-error") == [1]
        assert await found(q="ARCHIVE host0") == [6, 8]
        assert await found(url="HTTP://host1/5#part") == await found(id=declared[5].id) == [5]
        long = declaration("http://host/" + "€" * 8000)
        await append(bus, registered(long))
        asked = [long.url, "HTTP://HOST1:80/5", "http://host1/9", "http://host1/5"]
        at_urls = await asking.at_urls(bus, asked, await last_position(bus, names.EVENTS))
        assert [[status.url for status in some] for some in at_urls] == [[long.url], asked[3:], [], asked[3:]]
        await append(bus, withdrawn(long))
        first = await search(bus, dataset="urn:Museum", limit=4)
        assert (first.total, await found(dataset="urn:Museum", cursor=first.next)) == (6, [3, 5])
        summary = (await asking.ask(bus, Summarise(), Overview)).summary
        assert (summary.total, summary.problems) == (9, {"not-found": 3, "parse-error": 1})
        with pytest.raises(BadQueryError):
            await search(bus, cursor="nonsense")


async def test_the_commands_take_the_filters(broker, bus, tmp_path, monkeypatch):
    async def run(*arguments):
        return await asyncio.to_thread(disthealth, *arguments, "--nats", broker.url)

    # The gateway's address, which must not become a filter.
    monkeypatch.setenv("DISTHEALTH_HOST", "0.0.0.0")
    museum = Dataset(publisher="Musée", publisher_iri="urn:museum")
    gone, *failing = (declaration(f"http://host/{name}", datasets=(museum,)) for name in "abc")
    for event in (registered(gone), probed(gone, "not-found"), registered(DUMP), probed(DUMP, "not-found")):
        await append(bus, event)
    for one in failing:
        for event in (registered(one), probed(one, valid=True), probed(one, "server-error")):
            await append(bus, event)
    async with running(rollup.run(bus, tmp_path)):
        status = await run("status", "--failing", "--search", "musee", "--reverse", "--format", "json")
        report = await run("report", "--publisher", "urn:museum", "--host", "host")
    assert [one["url"] for one in json.loads(status.stdout)["distributions"]] == ["http://host/c", "http://host/b"]
    assert report.stdout.startswith("3 distributions of Musée")
    assert "Newly broken: 1\n  http://host/a\n" in report.stdout
