"""Other formats through the probe and the importer: ranges, map services, resuming, checksums and local files."""

import hashlib
import re
from itertools import count

import pytest
from msgspec.structs import replace

from disthealth_cli.check.targets import declared_url
from disthealth_core.formats import CSV, PNG, WORKBOOK
from disthealth_core.messages.jobs import Known
from disthealth_importer.importing import Import
from disthealth_importer.settings import ImportLimits
from disthealth_probe.probe import probe
from tests.support import files
from tests.support.files import picture, table
from tests.support.parsing import streamed
from tests.support.samples import BYTES, HTML, JSONLD, NT, SMALL, TTL, WEB_PAGE, checked, gist, packed, served, zipped
from tests.support.site import FEBRUARY, JANUARY, Page

# Each is well past the slice.
TABLE, PICTURE = table(30_000), picture("PNG", 700)
CONTEXT = '</context>; rel="http://www.w3.org/ns/json-ld#context"'


@pytest.fixture
def probed(site, sampler):
    async def run(page, media_type=None, known=None, path="/a", **declared):
        site.pages["*"] = page
        declaration = replace(declared_url(site.url + path, media_type)[0], **declared)
        return await probe(sampler, declaration, None, known or Known())

    return run


@pytest.fixture
def imported(site, sampler):
    async def run(page, **declared):
        site.pages["/a"] = page
        declaration = replace(declared_url(f"{site.url}/a", CSV)[0], **declared)
        return await Import(sampler, ImportLimits(), declaration, CSV).download(None)

    return run


def ranged(body, media_type=BYTES, *, break_at=None, later=JANUARY):
    """A static file server. `later` is the date that it gives a part."""

    def page(asked):
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", asked.headers["Range"] or "")):
            return Page(body, media_type, break_at=break_at)
        part = body[int(wanted[1]) :]
        headers = {"Content-Range": f"bytes {wanted[1]}-{len(body) - 1}/{len(body)}"}
        return Page(part, media_type, 206, headers, later, break_at=break_at if len(part) > (break_at or 0) else None)

    return page


def summary(result):
    verdict = result.verdict and (result.verdict.reason or "valid")
    return " ".join([verdict or result.observation.outcome, *(one.code for one in result.observation.warnings)])


async def test_one_range_request_finds_a_cut_container(site, probed):
    cut_zip = zipped({"a.png": PICTURE})[:-9000]
    cases = [
        (ranged(PICTURE, PNG), PNG, "valid", 2),
        (ranged(PICTURE[:-9000], PNG), PNG, "parse-error", 2),
        (ranged(cut_zip, "application/zip"), "zip", "parse-error", 2),
        # The server ignores ranges, or the file changed between the two requests.
        (Page(PICTURE[:-9000], PNG), PNG, "valid", 2),
        (ranged(PICTURE[:-9000], PNG, later=FEBRUARY), PNG, "valid", 2),
        (Page(PICTURE[:-9000], PNG, headers={"Accept-Ranges": "none"}), PNG, "valid", 1),
        # Its header states its size, or it has no end to look at.
        (Page(files.geopackage(30_000)[:-4096]), "gpkg", "parse-error", 1),
        (ranged(TABLE, CSV), CSV, "valid", 1),
    ]
    for page, media_type, wanted, requests in cases:
        site.asked.clear()
        assert (summary(await probed(page, media_type)).split()[0], len(site.asked)) == (wanted, requests)


async def test_a_format_without_a_deep_parse_is_not_downloaded(site):
    site.pages["/a"] = Page(picture("TIFF", 700), "image/tiff")
    (status,) = await checked(url=f"{site.url}/a", media_type="tiff", deep=True)
    assert (gist(status), status.usability.shallow, site.methods("/a")) == ("usable", True, ["GET"])


@pytest.mark.parametrize(
    ("page", "via", "wanted"),
    [
        (Page(WEB_PAGE, HTML), "dcat:accessURL", "ok landing-page"),
        (Page(WEB_PAGE, BYTES), "dcat:accessURL", "ok landing-page"),
        (Page(table(2), CSV), "dcat:accessURL", "valid"),
        (Page(WEB_PAGE, HTML), "dcat:downloadURL", "content-type-mismatch"),
        (Page(WEB_PAGE, HTML), "schema:contentUrl", "content-type-mismatch"),
    ],
)
async def test_only_an_access_url_may_be_a_web_page(probed, page, via, wanted):
    assert summary(await probed(page, CSV, via=via)) == wanted


async def test_the_headers_reach_the_rdf_parser(site, probed):
    site.pages["/context"] = Page(b'{"@context": {"n": "urn:t:n"}}', JSONLD)
    linked = Page(b'{"@id": "urn:s", "n": 1}', "application/json", headers={"Link": CONTEXT})
    assert summary(await probed(linked, JSONLD)) == "valid generic-type"
    assert summary(await probed(Page(SMALL, TTL, headers={"X-SQL-State": "S1TAT"}), TTL)) == "valid partial-dump"
    brotli = Page(b"\x0b\x02\x80<urn:s>\x03", "application/x-brotli")
    assert summary(await probed(brotli, NT)) == "ok generic-type not-judged"


async def test_plain_rdf_takes_any_syntax_and_no_web_page(probed):
    assert summary(await probed(Page(SMALL, "application/rdf+xml"), "RDF")) == "valid"
    assert summary(await probed(Page(b"Not found", "text/plain"), "RDF")) == "parse-error"
    assert summary(await probed(Page(WEB_PAGE, HTML), "RDF")) == "content-type-mismatch"


@pytest.mark.parametrize(("media_type", "body"), [(CSV, TABLE), (HTML, WEB_PAGE * 999)], ids=["table", "page"])
async def test_the_digest_of_the_start_depends_on_the_bytes_alone(probed, media_type, body):
    pages = [
        Page(body, media_type),
        Page(type=media_type, stream=lambda: [body[:7], body[7:]]),
        Page(packed(body, "gzip"), media_type, headers={"Content-Encoding": "gzip"}),
        Page(body.replace(b"o", b"0"), media_type),
    ]
    digests = [(await probed(page, media_type)).observation.start_digest for page in pages]
    assert digests[0] == digests[1] == digests[2] != digests[3]


async def test_a_head_repeats_what_the_bytes_showed(site, probed):
    page = Page(b"a,b\n\xe9,1\n" * 2000, BYTES)
    read = (await probed(page, CSV)).observation
    known = Known(fingerprint=read.fingerprint, judged=True, syntax=read.syntax, warnings=read.warnings)
    assert (await probed(page, CSV, known)).observation == replace(read, start_digest=None)
    assert ([one.code for one in read.warnings], site.methods("/a")) == (["generic-type", "not-utf-8"], ["GET", "HEAD"])


async def test_judging_rdf_alone_asks_a_table_only_for_its_headers(site):
    site.pages["/a"] = Page(TABLE, CSV)
    (status,) = await checked(url=f"{site.url}/a", media_type=CSV, judge="rdf", deep=True)
    assert (gist(status), site.methods("/a")) == ("reachable", ["HEAD"])


async def test_a_deep_verdict_counts_records_and_leaves_the_kind():
    status = await served(Page(TABLE, CSV), CSV, deep=True)
    assert (gist(status), status.kind, status.record_count, status.triple_count) == ("usable", "other", 30_000, None)


@pytest.mark.parametrize("body", [table(3), TABLE], ids=["read by the shallow parse", "streamed"])
async def test_an_import_describes_the_file_and_a_probe_does_not(site, sampler, body):
    site.pages["/a"], declared, parses = Page(packed(body, "gzip"), CSV), declared_url(f"{site.url}/a", CSV)[0], []
    await probe(sampler, declared, on_parse=parses.append)
    job = Import(sampler, ImportLimits(), declared, CSV)
    await job.download(None)
    assert [one.name for one in job.parsed.columns] == ["ship", "port", "tons"]
    assert (job.parsed.data_digest, parses[0].data_digest) == (streamed(CSV, body).data_digest, None)


async def test_a_workbook_that_is_zipped_for_each_request_has_one_fingerprint(site, sampler, probed):
    book, seconds = (
        zipped(files.xlsx_parts("<row><c><v>1</v></c></row>" * 3) | {"xl/media/a.png": PICTURE}),
        count(2, 2),
    )

    def export(_):
        second = next(seconds)
        body = files.rezipped(book, (2026, 1, 1, 0, 0, second), {"docProps/core.xml": f"<a>{'b' * second}</a>"})
        return Page(type=BYTES, modified=None, stream=lambda: [body])

    seen = (await probed(export, WORKBOOK)).observation
    outcome = await Import(sampler, ImportLimits(), declared_url(f"{site.url}/a", WORKBOOK)[0], WORKBOOK).download(None)
    assert (outcome.outcome, outcome.fingerprint) == ("successful", seen.fingerprint)


async def test_a_download_goes_on_where_it_broke_off(site, imported):
    outcome = await imported(ranged(TABLE, CSV, break_at=350_003))
    assert (outcome.outcome, outcome.record_count, outcome.downloaded_bytes) == ("successful", 30_000, len(TABLE))
    assert [asked.headers["If-Range"] for asked in site.asked] == [None, JANUARY, JANUARY]


async def test_a_part_of_another_version_is_never_joined_on(imported):
    outcome = await imported(ranged(TABLE, CSV, break_at=100_003, later=FEBRUARY))
    assert (outcome.outcome, outcome.download_failed, outcome.downloaded_bytes) == ("aborted", True, 3 * 100_003)


@pytest.mark.parametrize(("hashed", "codes"), [(table(3), []), (table(4), ["wrong-checksum"])], ids=["same", "other"])
async def test_a_checksum_that_is_contradicted_is_a_warning(imported, hashed, codes):
    outcome = await imported(Page(table(3), CSV), checksum=f"sha1:{hashlib.sha1(hashed).hexdigest()}")
    assert (outcome.outcome, [warning.code for warning in outcome.warnings]) == ("successful", codes)


@pytest.mark.parametrize(
    ("name", "content", "media_type", "wanted"),
    [
        ("ships.csv", table(0), None, ("empty", 0, False)),
        ("ships.csv", WEB_PAGE, None, ("parse-error", None, False)),
        ("ships.txt", table(3), None, ("usable", 3, False)),
        ("ships", files.xlsx(("a",), (1,)), WORKBOOK, ("usable", 1, False)),
        ("ships.owl", b"@prefix t: <urn:t:> . t:a t:b t:c .", None, ("usable", None, False)),
        ("ships.tif", picture("TIFF")[:-99], None, ("parse-error", None, True)),
    ],
    ids=range(6),
)
async def test_a_local_file_of_any_format_is_judged(tmp_path, name, content, media_type, wanted):
    (tmp_path / name).write_bytes(content)
    (status,) = await checked(file=tmp_path / name, media_type=media_type)
    assert (gist(status), status.record_count, status.usability.shallow) == wanted
