"""The catalog service with a real broker and rollup: what it withdraws, what it keeps, and what it need not read."""

import asyncio
import json
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from disthealth_catalog import service
from disthealth_cli.commands import monitored
from disthealth_core.bus import asking, names
from disthealth_core.bus.log import append, last_position
from disthealth_core.messages.events import Registered, Withdrawn, encode
from disthealth_core.messages.queries import Declared
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.contacts import store_contacts
from disthealth_core.records.erased import ERASED, key_of
from disthealth_core.records.logins import KEYED_URLS, with_secrets
from disthealth_core.records.sources import READINGS, SOURCES, add_source, readings
from tests.support.catalogues import AT, contacts, events, fleet, monitored_names, read_again, statuses
from tests.support.events import declaration, registered
from tests.support.samples import PREFIXES
from tests.support.site import Page
from tests.support.waiting import soon


@pytest.fixture
def source(site):
    return Source.at_url(f"{site.url}/c")


async def listed(bus):
    return [one.location.rpartition("/")[2] for one in await readings(bus)]


async def test_a_shrunken_source_is_believed_when_three_readings_agree_also_across_a_restart(
    bus, site, source, catalog
):
    site.pages["/c"] = fleet(range(30))
    async with catalog():
        await read_again(bus, source)
        site.pages["/c"] = fleet([0, 30])
        assert (await read_again(bus, source)).shrinkage.missing == 29
    async with catalog():
        reading = await read_again(bus, source)
        assert "in doubt" in monitored.in_words(reading)
        known = await statuses(bus)
        assert (reading.shrinkage.readings, len(known), len(await contacts(bus, known))) == (2, 31, 31)
        assert (await read_again(bus, source)).shrinkage is None
    assert len(await statuses(bus)) == 2
    assert await contacts(bus, known) == {"0": {"0@ships.example"}, "30": {"30@ships.example"}}
    assert b"@" not in encode(await events(bus))


@pytest.mark.parametrize(
    ("links", "code"),
    [("dcat:dataset <a>, <b>", "linked-dataset-failed"), ("dcat:catalog <above-a>, <b>", "linked-catalogues")],
)
async def test_a_link_that_fails_keeps_what_it_led_to(bus, site, source, catalog, links, code):
    site.pages = {"/c": Page(f"{PREFIXES} <> {links} .".encode()), "/a": fleet([1]), "/b": fleet([2])}
    site.pages["/above-a"] = Page(f"{PREFIXES} <> dcat:catalog <a> .".encode())
    async with catalog():
        await read_again(bus, source)
        site.pages |= {"/a": Page(status=500), "/above-a": Page(status=500), "/b": fleet([3])}
        reading = await read_again(bus, source)
        assert (reading.distributions, [one.code for one in reading.warnings]) == (2, [code])
        known = await statuses(bus)
        assert (await contacts(bus, known)).keys() == {"1", "3"}
        await monitored.remove(bus, source)
    assert (await statuses(bus), await contacts(bus, known)) == ([], {})


async def test_signed_links_succeed_each_other_and_their_keys_stay_in_the_records(bus, site, catalog):
    source = Source.at_url(f"{site.url}/c?ticket=letmein")
    async with catalog():
        for signature in ("hunter1", "hunter2"):
            before, position = await statuses(bus), await last_position(bus, names.EVENTS)
            site.pages["/c"] = fleet(range(30), f"?sig={signature}")
            assert (await read_again(bus, source)).shrinkage is None
        logged = await events(bus, position)
        site.pages["/c"].body += b"# Other bytes"
        await read_again(bus, source)
    assert [type(event) for event in await events(bus, position)] == [Registered] * 30 + [Withdrawn] * 30
    successors = dict(zip((one.id for one in before), (one.id for one in await statuses(bus)), strict=True))
    assert {event.data.succeeds: event.subject for event in logged[:30]} == successors
    assert {event.subject: event.data.successor for event in logged[30:]} == successors
    assert (await with_secrets(bus, logged[0].data))[0].url == f"{AT}0?sig=hunter2"
    assert (len(await KEYED_URLS.all(bus)), b"hunter" in encode(await events(bus))) == (30, False)


async def test_a_succession_that_was_interrupted_is_finished(bus, site, source, catalog):
    old = declaration(f"{AT}old", source=source.location)
    new = declaration(f"{AT}1", source=source.location, media_type=None, kind="other", succeeds=old.id)
    for one in (old, new):
        await append(bus, registered(one))
    site.pages["/c"] = fleet([1])
    async with catalog():
        await read_again(bus, source)
    last = (await events(bus))[-1]
    assert (last.subject, last.data.successor) == (old.id, new.id)


async def test_sources_that_were_stored_with_their_keys_stay_apart_and_lose_nothing(bus, site, catalog):
    site.pages["/c"] = Page(status=404)
    olds = [
        Source(location=f"{site.url}/c?key=first"),
        Source(location=f"{site.url}/c?sid=second", keyed_url=f"{site.url}/c?sid=second&token=third"),
    ]
    for n, old in enumerate(olds):
        await append(bus, registered(one := declaration(f"{AT}{n}?sig=hunter2", source=old.location)))
        await store_contacts(bus, old.location, [(one.id, "ann@ships.example", "")])
        await SOURCES.put(bus, old.key, old)
    ids = [one.id for one in await statuses(bus)]
    assert await readings(bus) == []
    async with catalog():

        async def has_moved():
            is_read = all(one.read_at for one in await readings(bus))
            return is_read and (await SOURCES.all(bus)).keys().isdisjoint(old.key for old in olds)

        await soon(has_moved)
    known = await statuses(bus)
    assert (await listed(bus), [one.id for one in known]) == (["c", "c#key-2"], ids)
    assert sorted(one.sources for one in known) == [(f"{site.url}/c",), (f"{site.url}/c#key-2",)]
    assert await contacts(bus, known) == {f"{n}?sig=***": {"ann@ships.example"} for n in range(2)}
    assert {asked.query for asked in site.asked} == {"key=first", "sid=second&token=third"}
    assert await last_position(bus, names.CHANGES) == 0


async def test_another_key_is_another_source_until_the_old_key_is_refused_for_the_same_catalogue(bus, site, catalog):
    given = {"key=a": fleet([1]), "key=b": fleet([2])}
    site.pages["/c"] = lambda asked: given.get(asked.query) or Page(status=403)

    def keyed(key):
        return Source.at_url(f"{site.url}/c?key={key}")

    async with catalog():
        await monitored.add(bus, keyed("a"))
        del given["key=a"]
        assert "c#key-2: 1 distribution" in await monitored.add(bus, keyed("b"))
        await monitored.add(bus, Source.at_url(f"{site.url}/c#key-2"))
        assert (await listed(bus), await monitored_names(bus)) == (["c", "c#key-2"], ["1", "2"])

        given["key=new"] = fleet([1, 3])
        await monitored.add(bus, keyed("new"))

        async def has_new_key():
            found = await readings(bus)
            return len(await SOURCES.all(bus)) == 2 and [one.distributions for one in found if not one.error] == [2, 1]

        await soon(has_new_key)
        assert (await listed(bus), await monitored_names(bus)) == (["c", "c#key-2"], ["1", "2", "3"])
        assert await monitored.remove(bus, keyed("b")) == f"{site.url}/c#key-2"
    assert await monitored_names(bus) == ["1", "3"]


async def test_keys_that_are_added_at_once_get_a_name_each(bus):
    added = await asyncio.gather(*(add_source(bus, Source.at_url(f"{AT}c?key={n % 5}")) for n in range(10)))
    assert len({one.location for one in added}) == len(await SOURCES.all(bus)) == 5


async def test_what_was_erased_is_not_registered_again_and_is_no_shrinkage(bus, site, source, catalog):
    site.pages["/c"] = fleet(range(25))
    site.pages["/c"].body += f"<urn:24> dct:title 'Ann'@nl, 'Anne'@fr; void:dataDump <{AT}23> .".encode()
    async with catalog():
        await read_again(bus, source)
        erasures = [("dataset", "urn:24"), ("contact", "22@ships.example"), *(("url", f"{AT}{n}") for n in range(22))]
        for kind, name in erasures:
            await ERASED.put(bus, key_of(kind, name), datetime.now(UTC))
        assert (await read_again(bus, source)).shrinkage is None
    assert await monitored_names(bus) == ["22", "23"]
    assert await contacts(bus, await statuses(bus)) == {"23": {"23@ships.example"}}
    assert "Ann" not in repr([one async for one in asking.declarations(bus, Declared(source=source.location))])


async def test_what_was_erased_is_not_brought_back_inside_other_texts(bus, site, source, catalog):
    gone = f"{AT}ann.csv"
    text = f"""
        <urn:1> dct:title "Ask ann@home.example."; dct:publisher <{gone}>; dcat:distribution <urn:1:a> .
        <urn:1:a> dct:title "Copy of {gone}, and of {AT}1"; dcat:downloadURL <{AT}1> .
        <urn:2> void:dataDump <{AT}viewer?src={quote(gone, "")}&zoom=2>, <{gone}.gz> .
        <{gone}#b> void:dataDump <{AT}viewer?src={quote(f"{AT}get?id=1&year=2026", "")}> ."""
    site.pages["/c"] = Page((PREFIXES + text).encode())
    for kind, name in (("url", gone), ("url", f"{AT}get?id=1"), ("contact", "ann@home.example")):
        await ERASED.put(bus, key_of(kind, name), datetime.now(UTC))
    async with catalog():
        await read_again(bus, source)
    first, second, viewer = await statuses(bus)
    assert viewer.datasets[0].iri == "[erased]#b"
    assert (first.title, first.datasets[0].title) == (f"Copy of [erased] and of {AT}1", "Ask [erased]")
    assert ("ann" in repr(first.datasets), second.url) == (False, f"{gone}.gz")


async def test_pages_that_are_the_same_are_not_parsed_again(bus, site, source, catalog, parser):
    def first(asked):
        is_known = asked.headers["If-None-Match"] == '"1"'
        return Page(status=304) if is_known else Page(fleet([1]).body + b"<> hydra:next <2> .", headers={"ETag": '"1"'})

    def second(name):
        return Page(json.dumps({"@context": "context", "void:dataDump": f"{AT}{name}"}).encode())

    context = Page(b'{"@context": {"void": "http://rdfs.org/ns/void#"}}')
    site.pages = {"/c": first, "/2": second(2), "/context": context}
    async with catalog():
        for change, is_parsed, known in [
            ({}, True, ["1", "2"]),
            ({}, False, ["1", "2"]),
            ({"/2": second(3)}, True, ["1", "3"]),
            ({"/context": Page(b'{"@context": {}}')}, True, ["1"]),
        ]:
            parser.calls.clear()
            site.pages |= change
            site.asked.clear()
            assert (await read_again(bus, source)).distributions == len(known)
            assert (bool(parser.calls), await monitored_names(bus), len(site.methods("/2"))) == (is_parsed, known, 1)


async def test_a_file_that_is_the_same_is_parsed_again_only_when_the_log_has_changed(
    bus, saved, catalog, parser, monkeypatch
):
    source = Source(location=str(saved(fleet([1]).body)))

    async def is_parsed():
        parser.calls.clear()
        await read_again(bus, source)
        return bool(parser.calls)

    async def lost(*_):
        return None

    async with catalog():
        assert [await is_parsed(), await is_parsed()] == [True, False]
        saved(fleet([2]).body)
        assert [await is_parsed(), await is_parsed()] == [True, False]
        monkeypatch.setattr(service, "entry_at", lost)
        assert await is_parsed()


async def test_other_bytes_that_declare_the_same_are_not_compared_with_the_log(
    bus, saved, catalog, parser, monkeypatch
):
    def export(day, order, address="jane@example.org"):
        lines = (f"[] void:dataDump <{AT}{name}> ; dcat:contactPoint <mailto:{address}> ." for name in order)
        return saved(fleet([1]).body + f'<urn:portal> dct:modified "2026-03-0{day}" . {" ".join(lines)}'.encode())

    source, asked, ask = Source(location=str(export(1, "23"))), [], service.logged_for
    monkeypatch.setattr(service, "logged_for", lambda *query: asked.append(query) or ask(*query))

    async def work():
        parser.calls.clear()
        asked.clear()
        assert (await read_again(bus, source)).distributions == 3
        return bool(parser.calls), bool(asked)

    async with catalog():
        assert await work() == (True, True)
        export(2, "32")
        assert [await work(), await work()] == [(True, False), (False, False)]
        export(2, "32", "john@example.org")
        assert await work() == (True, True)
        export(2, "34", "john@example.org")
        assert (await work(), await monitored_names(bus)) == ((True, True), ["1", "3", "4"])


async def test_a_bug_in_one_reading_costs_only_that_reading(bus, site, source, catalog, monkeypatch):
    site.pages["/c"] = fleet([1])
    async with catalog():
        with monkeypatch.context() as patch:
            patch.setattr(service, "reading", None)
            assert "TypeError" in (await read_again(bus, source)).error
        assert (await read_again(bus, source)).distributions == 1


async def test_an_erased_dataset_that_is_only_linked_is_not_requested(bus, site, source, catalog):
    site.pages = {"/c": Page(f"{PREFIXES} <> dcat:dataset <a>, <ann> .".encode()), "/a": fleet([1])}
    await ERASED.put(bus, key_of("dataset", f"{site.url}/ann"), datetime.now(UTC))
    async with catalog():
        assert ((await read_again(bus, source)).warnings, site.methods("/ann")) == ((), [])


async def test_a_key_that_an_earlier_release_logged_is_masked_at_the_first_start(bus, site, catalog):
    source = await add_source(bus, Source.at_url(f"{site.url}/c?key=letmein"))
    old = declaration(f"{AT}1?sig=hunter2", source=source.location, media_type=None, kind="other")
    await append(bus, registered(old))
    last = Reading(location=source.location, added_at=source.added_at, read_at=datetime.now(UTC))
    await READINGS.put(bus, source.key, last)
    site.pages["/c"] = fleet([1], "?sig=hunter2")

    async def is_masked():
        return [(one.id, one.url) for one in await statuses(bus)] == [(old.id, f"{AT}1?sig=***")]

    async with catalog():
        await soon(is_masked)
