"""The catalog service with a real broker and rollup: what it withdraws, and what it keeps."""

import pytest

from disthealth_catalog import service
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.commands import monitored
from disthealth_core.bus import asking, names
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.events import Withdrawn, decode_event
from disthealth_core.messages.queries import Search
from disthealth_core.messages.sources import Source
from disthealth_core.records.contacts import addresses_for
from disthealth_core.records.sources import SOURCES, add_source, readings
from disthealth_core.settings import WebSettings
from disthealth_rollup import service as rollup
from tests.support.catalogues import AT
from tests.support.events import declaration, registered
from tests.support.samples import PREFIXES
from tests.support.services import running
from tests.support.site import Page
from tests.support.waiting import soon


@pytest.fixture
async def catalog(bus, tmp_path):
    """Starts the service. It reads a source only when that is added."""
    async with Web(WebSettings(allow_private=True)) as web, running(rollup.run(bus, tmp_path / "state")):
        yield lambda: running(service.run(bus, web, SourceLimits(), 3600))


def fleet(numbers):
    sets = (f"[] dcat:contactPoint <mailto:{n}@ships.example>; void:dataDump <{AT}{n}> ." for n in numbers)
    return Page((PREFIXES + "\n".join(sets)).encode())


async def read_again(bus, source):
    await add_source(bus, source)
    return await monitored.next_reading(bus, source)


async def statuses(bus):
    return [one async for one in asking.statuses(bus, Search(at_least=await last_position(bus, names.EVENTS)))]


async def contacts(bus, known):
    found = await addresses_for(bus, [(one.id, one.sources) for one in known])
    return {one.url.removeprefix(AT): {address for address, _ in found[one.id]} for one in known if one.id in found}


async def test_a_shrunken_source_is_in_doubt_across_a_restart_until_three_readings_agree(bus, site, catalog):
    source, site.pages["/c"] = Source.at_url(f"{site.url}/c"), fleet(range(30))
    async with catalog():
        await read_again(bus, source)
        site.pages["/c"] = fleet([0, 30])
        assert (await read_again(bus, source)).in_doubt.missing == 29
    async with catalog():
        reading = await read_again(bus, source)
        assert "in doubt" in monitored.in_words(reading)
        known = await statuses(bus)
        assert (reading.in_doubt.readings, len(known), len(await contacts(bus, known))) == (2, 31, 31)
        assert (await read_again(bus, source)).in_doubt is None
    assert len(await statuses(bus)) == 2
    assert await contacts(bus, known) == {"0": {"0@ships.example"}, "30": {"30@ships.example"}}
    assert not [entry async for batch in read(bus, names.EVENTS) for entry in batch if b"@" in entry.payload]


async def test_a_linked_dataset_that_fails_keeps_what_it_declared(bus, site, catalog):
    source = Source.at_url(f"{site.url}/c")
    site.pages = {"/c": Page(f"{PREFIXES} <> dcat:dataset <a>, <b> .".encode()), "/a": fleet([1]), "/b": fleet([2])}
    async with catalog():
        await read_again(bus, source)
        site.pages |= {"/a": Page(status=500), "/b": fleet([3])}
        reading = await read_again(bus, source)
        assert (reading.distributions, [one.code for one in reading.warnings]) == (2, ["linked-dataset-failed"])
        known = await statuses(bus)
        assert (await contacts(bus, known)).keys() == {"1", "3"}
        await monitored.remove(bus, source)
    assert (await statuses(bus), await contacts(bus, known)) == ([], {})


async def test_a_source_that_was_stored_with_its_key_moves_to_a_name_without_it(bus, site, catalog):
    old, site.pages["/c"] = Source(location=f"{site.url}/c?token=hunter2"), fleet([1])
    await append(bus, registered(declaration(url=f"{AT}1", media_type=None, source=old.location)))
    await add_source(bus, old)
    assert await readings(bus) == []
    async with catalog():

        async def has_moved():
            return await SOURCES.get(bus, old.key) is None

        await soon(has_moved)
    assert [one.location for one in await readings(bus)] == [f"{site.url}/c"]
    assert ([one.sources for one in await statuses(bus)], site.asked[0].query) == (
        [(f"{site.url}/c",)],
        "token=hunter2",
    )
    events = [decode_event(entry.payload) async for batch in read(bus, names.EVENTS) for entry in batch]
    assert [isinstance(event, Withdrawn) for event in events] == [False, False, True]


async def test_a_bug_in_one_reading_costs_only_that_reading(bus, site, catalog, monkeypatch):
    source, site.pages["/c"] = Source.at_url(f"{site.url}/c"), fleet([1])
    async with catalog():
        with monkeypatch.context() as patch:
            patch.setattr(service, "reading", None)
            assert "TypeError" in (await read_again(bus, source)).error
        assert (await read_again(bus, source)).distributions == 1
