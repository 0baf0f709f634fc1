"""The rollup on a real broker: each change exactly once, whatever happens around it."""

import shutil

import pytest

from disthealth.documents import Dataset
from disthealth.errors import BusError
from disthealth_core.bus import asking, names
from disthealth_core.bus.aside import list_set_aside
from disthealth_core.bus.connection import Address, connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, last_position, store
from disthealth_core.messages.events import NewerFormatError, decode_change
from disthealth_core.messages.queries import BadQueryError, Overview, Search, StatusPage, Summarise
from disthealth_rollup import service as rollup
from tests.support.events import declaration, imported, probed, registered, withdrawn
from tests.support.services import running
from tests.support.waiting import soon

DUMP = declaration()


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


async def test_three_replicas_publish_each_change_once(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    async with (
        connected(Address(url=broker.url)) as second,
        connected(Address(url=broker.url)) as third,
        running(rollup.run(bus, tmp_path / "a")),
        running(rollup.run(second, tmp_path / "b")),
        running(rollup.run(third, tmp_path / "c")),
    ):
        await flap(bus, 200)
        await until_changes(bus, 200)
    changes = await stored_changes(bus)
    assert [(change.sequence, change.caused_by) for change in changes] == [(n, n + 1) for n in range(1, 201)]


@pytest.mark.parametrize("harm", ["none", "deleted", "damaged", "cut"])
async def test_a_restart_carries_on_whatever_became_of_the_snapshot(bus, tmp_path, harm):
    snapshot = tmp_path / "snapshot"
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, snapshot)):
        await flap(bus, 5)
        await until_changes(bus, 5)
        await search(bus)
    saved = snapshot.read_bytes()
    snapshot.unlink()
    if harm != "deleted":
        snapshot.write_bytes({"none": saved, "damaged": saved[:-9] + b"X" + saved[-8:], "cut": saved[:-30]}[harm])
    await flap(bus, 4, start=5)
    async with running(rollup.run(bus, snapshot)):
        await until_changes(bus, 9)
    assert [change.current.state for change in await stored_changes(bus)] == (["usable", "unusable"] * 5)[:9]


async def test_a_snapshot_from_a_lost_tail_is_not_believed(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    broker.stop()
    shutil.copytree(broker.folder, tmp_path / "earlier")
    broker.start()
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        await append(bus, probed(DUMP, valid=True))
        await until_changes(bus, 1)
        await search(bus)
    broker.stop()
    shutil.rmtree(broker.folder)
    shutil.copytree(tmp_path / "earlier", broker.folder)
    broker.start()
    await append(bus, probed(DUMP, "not-found"))
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        assert [status.label for status in (await search(bus)).items] == ["unreachable"]


async def test_it_goes_on_after_the_broker_is_killed(broker, bus, tmp_path):
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        await flap(bus, 3)
        broker.stop()
        broker.start()
        await flap(bus, 3, start=3)
        await until_changes(bus, 6)


async def test_it_stops_rather_than_build_on_a_change_that_is_not_its_own(bus, tmp_path):
    await store(bus, f"{names.USABILITY}.usable.x", b"{}")
    await append(bus, registered(DUMP))
    await flap(bus, 3)

    async def complaint():
        with pytest.raises(BusError) as refusal:
            await asking.ask(bus, Search(), StatusPage, patience_s=0)
        return "disthealth repair" in str(refusal.value)

    async with running(rollup.run(bus, tmp_path / "snapshot")):
        await soon(complaint)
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
    await store(bus, f"{names.EVENT}.registered.x", b'{"logformat": 2}')
    with pytest.RaisesGroup(pytest.RaisesExc(NewerFormatError, match="format 2")):
        await rollup.run(bus, tmp_path / "snapshot")


async def test_searches_filter_and_page_in_url_order(bus, tmp_path):
    museum, archive = (
        Dataset(iri=f"urn:{name}", title=f"{name} maps", publisher=name) for name in ("Museum", "Archive")
    )
    declared = [declaration(f"http://host{n % 2}/{n}", datasets=(museum if n < 6 else archive,)) for n in range(10)]
    async with running(rollup.run(bus, tmp_path / "snapshot")):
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
        first = await search(bus, dataset="urn:Museum", limit=4)
        assert (first.total, await found(dataset="urn:Museum", cursor=first.next)) == (6, [3, 5])
        summary = (await asking.ask(bus, Summarise(), Overview)).summary
        assert (summary.total, summary.problems) == (9, {"not-found": 3, "parse-error": 1})
        with pytest.raises(BadQueryError):
            await search(bus, cursor="nonsense")
