"""The bytes decide over a wrong header, a passing error is tried again, and a host gets no request in vain."""

import asyncio
from itertools import chain, repeat

import pytest
from msgspec.structs import replace

from disthealth_cli.check.targets import declared_url
from disthealth_core.content.findings import KilledError
from disthealth_core.content.reader import Expected
from disthealth_core.formats import CSV, EXCEL, GEOJSON, HTML, JSON, KML, PDF, PNG, TSV, WORKBOOK, XML
from disthealth_core.http.samples import Sample
from disthealth_core.messages.jobs import Known
from disthealth_importer.importing import Import
from disthealth_importer.settings import ImportLimits
from disthealth_probe.probing import Memory
from disthealth_scheduler.known import known_of
from disthealth_scheduler.plan import probed as plan_after
from disthealth_scheduler.plan import registered, succeeded
from tests.support.events import START
from tests.support.files import picture, table, xlsx
from tests.support.probing import IN_ONE_LOOP, prober, sampler_for_module, summary
from tests.support.samples import SMALL, TTL, WEB_PAGE, packed, zipped
from tests.support.site import FEBRUARY, Page

pytestmark = IN_ONE_LOOP
shared_sampler = sampler_for_module()
probed = pytest.fixture(prober, name="probed")

MISMATCH, OVERRULED = "content-type-mismatch", "valid generic-type"
TABLE, LARGE, PICTURE = table(3), table(2000), picture("PNG", 700)
RECORDS, BOOK, ARCHIVE = b'[{"id": 1}, {"id": 2}]', xlsx(("a",), (1,)), zipped({"a.csv": table(3)})


@pytest.mark.parametrize(
    ("declared", "body", "served", "wanted"),
    [
        *((CSV, TABLE, served, OVERRULED) for served in (HTML, PDF, WORKBOOK, TTL, "video/mp2t")),
        (CSV, b"street\nQuay\nDock\n", HTML, OVERRULED),
        (CSV, b"Trees by street\n\n" + table(9) + b"\nSource: the harbour.\n", HTML, OVERRULED),
        (CSV, b'page,id\n"<p>anubis_challenge</p>",1\n', HTML, OVERRULED),
        (TSV, b"a\tb\n1\t2\n", HTML, OVERRULED),
        (JSON, RECORDS, HTML, OVERRULED),
        (JSON, RECORDS, CSV, OVERRULED),
        (WORKBOOK, BOOK, HTML, OVERRULED),
        (WORKBOOK, BOOK, CSV, OVERRULED),
        (XML, b'<?xml version="1.0"?><trees><tree/></trees>', HTML, OVERRULED),
        (KML, b"<kml><Placemark/></kml>", HTML, OVERRULED),
        (f"{CSV}+zip", ARCHIVE, HTML, OVERRULED),
        (f"{CSV}+gzip", packed(TABLE, "gzip"), HTML, OVERRULED),
        *(("zip", ARCHIVE, served, OVERRULED) for served in (HTML, JSON, PDF)),
        *((None, body, JSON, OVERRULED) for body in (ARCHIVE, TABLE, BOOK)),
        *((None, body, HTML, OVERRULED) for body in (ARCHIVE, TABLE, RECORDS)),
        (None, RECORDS, CSV, OVERRULED),
        (None, TABLE, "application/zip", OVERRULED),
        (None, TABLE, EXCEL, "valid"),
        (None, BOOK, "application/zip", "valid"),
        (JSON, b'[{"id": 1},]', HTML, "parse-error generic-type"),
        (GEOJSON, b'{"error": "No such layer"}', HTML, "parse-error generic-type"),
        (TTL, SMALL, HTML, MISMATCH),
        (TTL, SMALL, CSV, MISMATCH),
        (None, TABLE, TTL, "parse-error"),
        (CSV, SMALL, TTL, MISMATCH),
        (CSV, BOOK, WORKBOOK, MISMATCH),
        (CSV, RECORDS, HTML, MISMATCH),
        (JSON, TABLE, CSV, MISMATCH),
        (XML, b"<div><p>Moved</p></div>", HTML, MISMATCH),
        (f"{CSV}+gzip", packed(WEB_PAGE, "gzip"), HTML, MISMATCH),
        *(
            (CSV, note, HTML, MISMATCH)
            for note in (
                b"",
                WEB_PAGE,
                b"Please log in",
                b"Sorry.\nThe portal is down.\nPlease come back tomorrow.\n",
                b"Moved<br>\nSee the portal<br>\nThanks<br>\n",
                b"<a href='/'>Moved, sorry</a>\n<a href='/b'>Trees, parks</a>\n",
            )
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_the_bytes_decide_for_all_but_rdf(probed, declared, body, served, wanted):
    assert summary(await probed("/a", Page(body, served), declared)) == wanted


async def test_a_table_at_an_access_url_is_no_landing_page_for_being_served_as_one(probed):
    assert summary(await probed("/a", Page(TABLE, HTML), CSV, via="dcat:accessURL")) == OVERRULED


@pytest.mark.parametrize(
    ("declared", "page", "wanted"),
    [
        (CSV, Page(TABLE, HTML), ("successful", 3, False)),
        (None, Page(ARCHIVE, JSON), ("successful", 3, False)),
        (None, Page(RECORDS, HTML), ("successful", 2, False)),
        (CSV, Page(WEB_PAGE, HTML), ("aborted", None, True)),
        (TTL, Page(SMALL, HTML), ("aborted", None, True)),
        (CSV, Page(b'{"status": "Pending", "message": "Check back later"}', JSON), ("aborted", None, False)),
    ],
)
async def test_the_importer_reads_what_the_probe_reads(site, shared_sampler, declared, page, wanted):
    site.pages["/a"] = page
    outcome = await Import(shared_sampler, ImportLimits(), declared_url(f"{site.url}/a", declared)[0], CSV).download(
        None
    )
    assert (outcome.outcome, outcome.record_count, outcome.download_failed) == wanted


def in_turn(*pages):
    turns = chain(pages, repeat(pages[-1]))
    return lambda _: next(turns)


@pytest.mark.parametrize(
    ("pages", "wanted", "requests"),
    [
        *(((Page(status=status), Page(TABLE, CSV)), "valid", 2) for status in (502, 503, 504)),
        ((Page(status=503), Page(status=502), Page(TABLE, CSV)), "server-error", 2),
        ((Page(status=500), Page(TABLE, CSV)), "server-error", 1),
        ((Page(status=503, headers={"Retry-After": 600}), Page(TABLE, CSV)), "server-error", 1),
    ],
)
async def test_one_error_of_a_gateway_is_tried_again(site, probed, pages, wanted, requests):
    report = await probed("/a", in_turn(*pages), CSV)
    assert (summary(report), len(site.asked)) == (wanted, requests)
    assert bool(report.observation.evidence) == (wanted != "valid")


def without_head(page, head):
    return lambda asked: head if asked.method == "HEAD" else page


@pytest.mark.parametrize(
    ("declared", "page", "wanted"),
    [
        (CSV, Page(LARGE, CSV), "GET HEAD HEAD HEAD"),
        (CSV, Page(LARGE, HTML), "GET HEAD HEAD HEAD"),
        (None, Page(LARGE, HTML), "GET HEAD HEAD HEAD"),
        (HTML, Page(WEB_PAGE * 999, HTML, modified=None), "GET HEAD HEAD HEAD"),
        (CSV, Page(TABLE, CSV), "GET GET GET GET"),
        (CSV, Page(LARGE, CSV, modified=None), "GET GET GET GET"),
        (CSV, Page(type=CSV, stream=lambda: [LARGE]), "GET GET GET GET"),
        (CSV, without_head(Page(LARGE, CSV), Page(status=405)), "GET HEAD GET GET GET"),
        (CSV, without_head(Page(LARGE, CSV), Page(LARGE, CSV, modified=FEBRUARY)), "GET HEAD GET GET GET"),
        (CSV, in_turn(Page(LARGE, CSV), Page(status=503), Page(LARGE, CSV)), "GET HEAD GET HEAD HEAD"),
        (CSV, in_turn(Page(LARGE, CSV), Page(LARGE, CSV, modified=FEBRUARY)), "GET HEAD GET HEAD HEAD"),
        (PNG, Page(PICTURE, PNG, modified=None), "GET Range GET GET GET"),
        (PNG, Page(type=PNG, modified=None, stream=lambda: [PICTURE]), "GET GET GET GET"),
    ],
    ids=range(13),
)
async def test_a_head_or_a_range_that_does_not_help_is_not_sent_again(site, probed, declared, page, wanted):
    declaration, memory, found = declared_url(f"{site.url}/a", declared)[0], Memory(86_400), set()
    plan = registered(None, declaration.id, declaration, 0)
    for _ in range(4):
        report = await probed("/a", page, declared, known_of(plan), memory)
        plan = plan_after(plan, report, START, 0, 0)
        found.add(replace(report.observation, start_digest=None, fingerprint=None))
    assert " ".join("Range" if asked.headers["Range"] else asked.method for asked in site.asked) == wanted
    assert len(found) == 1


async def test_a_recheck_asks_for_a_range_that_was_ignored(site, probed):
    memory = Memory(86_400)
    for _ in range(2):
        await probed("/a", Page(PICTURE, PNG), PNG, Known(), memory)
    assert sum(bool(asked.headers["Range"]) for asked in site.asked) == 2


async def test_small_files_that_travel_together_each_get_their_own_parse(shared_sampler, monkeypatch):
    async def parsed(body, media_type=CSV):
        found = await shared_sampler.judge(Sample(body, is_whole=True), Expected(media_type=media_type, url=""), {})
        return found.records

    async def counted(function, *arguments, cpu_s):
        calls.append(function.__name__)
        if calls == ["parse_starts"] * 2:
            raise KilledError
        return await call(function, *arguments, cpu_s=cpu_s)

    # A workbook starts the parser's process.
    await parsed(BOOK, WORKBOOK)
    call, calls = shared_sampler.sandbox.call, []
    monkeypatch.setattr(shared_sampler.sandbox, "call", counted)
    for _ in range(2):
        assert await asyncio.gather(*(parsed(table(rows)) for rows in (1, 2, 3))) == [1, 2, 3]
    assert calls == ["parse_starts"] * 2 + ["parse_start"] * 3


async def test_only_the_url_itself_has_answered_and_a_recheck_does_not_forget_that(site, probed):
    old = declared_url(f"{site.url}/a", CSV)[0]
    new = replace(old, url=f"{site.url}/b", succeeds=old.id)
    plan = plan_after(registered(None, old.id, old, 0), await probed("/a", Page(TABLE, CSV), CSV), START, 0, 0)
    assert known_of(plan, from_nothing=True) == Known(has_answered=True)
    assert not known_of(succeeded(plan, new.id, new)).has_answered
